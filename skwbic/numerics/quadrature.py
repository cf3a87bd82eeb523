"""Integration in one dimension, for densities that may be narrow or have several modes."""

from collections.abc import Callable

import numpy as np

from skwbic.numerics.arrays import Array

STEP = 0.35
"""On a log scale the trapezoid rule is exact to about exp(-pi² / STEP)."""
DEPTH = 32.0
"""Where the log density is this far below its peak, it is left out."""
MAX_BEND = 0.7
"""The second difference at a peak, above which the grid is too coarse for it."""


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    """Return log(sum(exp(values))) of values that are not all -inf, in half SciPy's time."""
    peak = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def trapezoid_nodes(
    log_density: Callable[[Array], Array], low: float, high: float, step: float = STEP
) -> tuple[Array, Array]:
    """Return the nodes that matter between `low` and `high`, and the log of their masses."""
    nodes = np.arange(low, high + step, step)
    values = log_density(nodes)
    before, middle, after = values[:-2], values[1:-1], values[2:]
    rounding = 1e-14 * np.abs(middle)
    bends = (2 * middle - before - after - rounding) * ((middle >= before) & (middle >= after))
    matters = values >= values.max() - DEPTH
    # A peak that falls between two nodes may be higher than either shows.
    matters[1:-1] |= middle + bends > values.max() - DEPTH
    bend = bends[matters[1:-1]].max(initial=0.0)
    if bend <= MAX_BEND or step < 1e-7:
        return nodes[matters], values[matters] + np.log(step)
    finer = step * max(0.8 * np.sqrt(MAX_BEND / bend), 1 / 32)
    padded = np.convolve(matters, [1, 1, 1], "same") > 0
    edges = np.flatnonzero(np.diff(np.r_[False, padded, False])).reshape(-1, 2)
    parts = [trapezoid_nodes(log_density, nodes[a], nodes[b - 1], finer) for a, b in edges]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def gauss_rule(points: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """Return `size` points and weights with the same first 2 x size moments (Golub and Welsch)."""
    vectors = np.empty((size, len(points)))
    vector = np.sqrt(weights)
    for k in range(size):
        for _ in range(2):
            vector = vector - (vectors[:k] @ vector) @ vectors[:k]
        vectors[k] = vector / np.linalg.norm(vector)
        vector = points * vectors[k]
    nodes, rotation = np.linalg.eigh((vectors * points) @ vectors.T)
    return np.clip(nodes, points.min(), points.max()), np.square(rotation[0])
