"""Finds the copies of a peak: like terms may swap places, signs may flip, and angles may turn."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skwbic.numerics.arrays import Array

MAX_BLOCKED = 24
"""With more parameters than this, only single ones are tried in each other's places."""
FOLDING_PASSES = 4


class Swaps(NamedTuple):
    """Maps of the parameters, one a row, that take `values` to `signs * values[sources]`."""

    sources: Array
    signs: Array

    def of(self, values: Array) -> Array:
        """Return the images of `values`, with the maps on the last axis but one."""
        return self.signs * values[..., self.sources]

    def take(self, index: Array) -> "Swaps":
        """Return some of the maps."""
        return Swaps(self.sources[index], self.signs[index])


def likely_swaps(peaks: Array) -> Swaps:
    """Return the maps that are worth trying, the identity first.

    Each of `peaks` suggests one from the first by the order of its magnitudes. The others change
    one or two signs, or exchange two evenly spaced runs of parameters, as like terms are listed.
    """
    top, n_dim = peaks[0], peaks.shape[1]
    order = np.argsort(np.abs(peaks), axis=1)
    suggested = order[0][np.argsort(order, axis=1)]
    first, second = (np.eye(n_dim, dtype=bool)[index] for index in np.triu_indices(n_dim))
    flips = np.where(first | second, -1.0, 1.0)
    exchanges = set()
    for i, j in combinations(range(n_dim), 2):
        for stride in range(1, n_dim if n_dim <= MAX_BLOCKED else 2):
            sources = list(range(n_dim))
            for k in range(0, n_dim - j if n_dim <= MAX_BLOCKED else 1, stride):
                if sources[i + k] != i + k:
                    break
                sources[i + k], sources[j + k] = j + k, i + k
                exchanges.add(tuple(sources))
    exchanged = np.array(sorted(exchanges), dtype=int).reshape(-1, n_dim)
    return Swaps(
        np.vstack([suggested, np.tile(np.arange(n_dim), (len(flips), 1)), exchanged]),
        np.vstack([np.copysign(1.0, peaks * top[suggested]), flips, np.ones(exchanged.shape)]),
    )


def mirror_images(top: Array, swaps: Swaps, limit: int) -> Array:
    """Apply `swaps` to `top` until nothing new appears, or the images are more than `limit`."""
    images = top[None]
    while len(images) <= limit:
        grown = np.unique(swaps.of(images).reshape(-1, len(top)), axis=0)
        if len(grown) == len(images):
            break
        images = grown
    return images


def holds(function: Callable[[Array], Array], points: Array, images: Array) -> Array:
    """Return whether `function` is unchanged under each map; `images` is (points, maps, n_dim)."""
    kept = np.ones(images.shape[1], dtype=bool)
    for expected, mapped in zip(function(points), images, strict=True):
        for i in np.flatnonzero(kept):
            kept[i] = np.allclose(function(mapped[i : i + 1])[0], expected, rtol=1e-7, atol=1e-7)
    return kept


def has_period(function: Callable[[Array], Array], points: Array, shifts: Array) -> Array:
    """Return whether `function` repeats after each of `shifts`, and is not just flat along it."""
    repeats = holds(function, points, points[:, None] + shifts)
    return repeats & ~holds(function, points, points[:, None] + shifts / math.e)


def _turned(offsets: Array, periods: Array) -> Array:
    return offsets - periods * np.round(offsets / np.where(periods, periods, 1))


def fold(draws: Array, reference: Array, swaps: Swaps, periods: Array) -> Array:
    """Return the image of each draw that lies by `reference`. A period of 0 means none."""
    each, centre = np.arange(len(draws)), reference
    for _ in range(FOLDING_PASSES):
        scale = np.abs(_turned(draws - centre, periods)).mean(axis=0) + 1e-300
        for _ in range(draws.shape[1]):
            offsets = _turned(swaps.of(draws) - centre, periods)
            nearest = np.square(offsets / scale).sum(axis=2).argmin(axis=1)
            draws = centre + offsets[each, nearest]
            if not nearest.any():
                break
        centre = draws.mean(axis=0)
    return draws


def nearest_copy(draws: Array, copies: Array, periods: Array) -> Array:
    """Return the index of the copy by which each draw lies."""
    offsets = _turned(draws[:, None] - copies, periods)
    scale = np.abs(offsets[:, 0]).mean(axis=0) + 1e-300
    return np.square(offsets / scale).sum(axis=2).argmin(axis=1)
