"""Sweeps each parameter across its prior, for peaks that no slope leads to.

The place of a jump or the frequency of a wave has many narrow peaks. At each value on a grid the
other parameters take a Newton step, and the grid is refined wherever the heights zigzag.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skwbic.inference.rugged.climb import Landscape, Peaks, climb
from skwbic.numerics.arrays import Array

CELLS = 32
"""The points in a stretch of the grid."""
MAX_TURNS = 8
"""A stretch whose heights change direction more often is halved, and each half swept again."""
LEAST_CHANGE = 1e-3
"""Heights that differ by fewer nats are level."""
STRETCHES_AT_ONCE = 32
MAX_POINTS, LEAST_POINTS = 2**18, 2**11
WORK = 5e7
"""Points x rows, which sets the budget of a sweep between those bounds."""
REACH = 30.0
"""How far a hidden peak is feared to rise above a stretch, in its typical changes of height."""
SCATTERED = 2**14
"""The points at which several rugged parameters are varied together."""
N_CLIMBED = 32
"""The highest local maxima of a sweep, which are climbed."""


class Sweep(NamedTuple):
    """What sweeping found."""

    peaks: Peaks
    is_rugged: bool
    """Whether any grid had to be refined."""
    is_resolved: bool
    """Whether the grids became fine enough wherever a higher peak could hide."""


def sweep(
    landscape: Landscape,
    base: Array,
    sample_prior: Callable[[int, np.random.Generator], Array],
    rng: np.random.Generator,
) -> Sweep:
    """Return the peaks that are reached by moving one parameter of the point `base`, or a few."""
    budget = int(np.clip(WORK / landscape.n_rows, LEAST_POINTS, MAX_POINTS))
    draws, steps = sample_prior(SCATTERED, rng), 1e-6 * landscape.space.width[None]
    for _ in range(2):
        steps = landscape.quadratic(base[None], np.maximum(steps, 1e-12 * np.abs(base))).steps

    def profile(moved: Array, values: Array) -> tuple[Array, Array]:
        starts = np.tile(base, (len(values), 1))
        starts[:, moved] = values
        # In parts, since each climber holds a matrix.
        parts = np.array_split(starts, 1 + starts.size * len(base) // 2**20)
        found = [climb(landscape, one, max_iterations=1, fixed=moved, steps=steps) for one in parts]
        return np.vstack([one.coords for one in found]), np.hstack([one.heights for one in found])

    top, each = landscape.height(base[None])[0], np.eye(len(base), dtype=bool)
    starts, is_rugged, is_resolved = [], np.zeros(len(base), dtype=bool), True
    for i, moved in enumerate(each):
        coords, heights, feared = _along(profile, moved, np.sort(draws[:, i]), budget, rng)
        is_rugged[i] = len(heights) > 2 * CELLS
        is_resolved &= feared <= max(top, heights.max())
        padded = np.r_[-np.inf, heights, -np.inf]
        tops = np.flatnonzero((heights > padded[:-2] + LEAST_CHANGE) & (heights >= padded[2:]))
        starts.append(coords[tops[np.argsort(-heights[tops])[:N_CLIMBED]]])
    if is_rugged.sum() > 1:
        coords, heights = profile(is_rugged, draws[:budget, is_rugged])
        starts.append(coords[np.argsort(-heights)[:N_CLIMBED]])
    return Sweep(climb(landscape, np.vstack(starts)), bool(is_rugged.any()), is_resolved)


def _along(
    profile: Callable[[Array, Array], tuple[Array, Array]],
    moved: Array,
    draws: Array,
    budget: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, float]:
    """Return points and heights in the order of one parameter, and what a peak between may reach.

    Stretches are intervals of the ranks of `draws`, so the grid is as dense as the prior.
    """
    low, width = np.array([0.0, 0.5]), np.full(2, 0.5)
    waiting, seen, spent = np.empty((0, 4)), [], 0
    while len(low) and spent < budget:
        # Uneven, or a regular grid would alias with regular data.
        cells = (np.arange(CELLS) + rng.uniform(0.25, 0.75, (len(low), CELLS))) / CELLS
        ranks = (low[:, None] + width[:, None] * cells).ravel() * (len(draws) - 1)
        coords, heights = profile(moved, np.interp(ranks, np.arange(len(draws)), draws)[:, None])
        seen.append((ranks, coords, heights))
        spent += len(ranks)
        heights = heights.reshape(-1, CELLS)
        changes = np.nan_to_num(np.diff(heights), posinf=0, neginf=0)
        turns = [np.count_nonzero(np.diff(row[np.abs(row) > LEAST_CHANGE] > 0)) for row in changes]
        best = heights.max(axis=1)
        feared = best + REACH * np.median(np.abs(changes), axis=1)
        rough = np.column_stack([best, feared, low, width / 2])[np.array(turns) > MAX_TURNS]
        waiting = np.vstack([waiting, rough])
        waiting = waiting[np.argsort(-waiting[:, 0], kind="stable")]
        if spent < budget:
            (_, _, low, width), waiting = waiting[:STRETCHES_AT_ONCE].T, waiting[STRETCHES_AT_ONCE:]
            low, width = np.r_[low, low + width], np.r_[width, width]
    ranks, coords, heights = map(np.concatenate, zip(*seen, strict=True))
    order = np.argsort(ranks)
    return coords[order], heights[order], waiting[:, 1].max(initial=-np.inf)
