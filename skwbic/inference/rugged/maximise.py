"""Searches for the peaks of a user's likelihood, by climbing from many starts and by sweeping."""

from collections.abc import Callable

import numpy as np

from skwbic.inference.rugged.climb import Landscape, Peaks, climb
from skwbic.inference.rugged.coordinates import Coordinates
from skwbic.inference.rugged.sweep import SWEPT_DRAWS, Sweeper
from skwbic.numerics.arrays import Array

SAME_HEIGHT = 1e-3
"""Peaks whose heights differ by fewer nats than this are equally good."""
MAX_ROUNDS = 16
QUIET_ROUNDS = 5
"""The rounds without a higher peak that end a search."""
ENOUGH_ARRIVALS = 12
"""The arrivals of fresh starts at the highest peak that end a search after one quiet round."""
MAX_SWEEPS = 8


def search(
    landscape: Landscape,
    sample_prior: Callable[[int, np.random.Generator], Array],
    rng: np.random.Generator,
) -> tuple[Peaks, bool]:
    """Return the peaks that were reached, and whether the highest is to be trusted."""
    peaks, is_sure = _multi_start(landscape, sample_prior, rng)
    if not np.isfinite(peaks.heights).any():
        return peaks, False
    sweeper = Sweeper(landscape, sample_prior(SWEPT_DRAWS, rng), rng)
    for _ in range(MAX_SWEEPS):
        base, top = peaks.coords[peaks.heights.argmax()], peaks.heights.max() + SAME_HEIGHT
        peaks = peaks.join(sweeper.axes(base))
        if not sweeper.is_resolved:
            break
        if peaks.heights.max() < top:
            peaks = peaks.join(sweeper.pairs(base))
        if peaks.heights.max() < top:
            # Random starts seldom meet a narrow peak twice; there the fine grid vouches for it.
            return peaks, is_sure or bool(sweeper.is_rugged.any())
    return peaks, False


def _multi_start(
    landscape: Landscape,
    sample_prior: Callable[[int, np.random.Generator], Array],
    rng: np.random.Generator,
) -> tuple[Peaks, bool]:
    """Return the peaks reached from many starts, and whether the highest was reached again.

    Each round climbs from fresh draws of the prior, and from the highest peaks so far with
    some coordinates drawn anew, which repairs a fit that is right in part.
    """
    space = landscape.space
    size = 16 + 8 * len(space.width)

    def draw(size: int) -> Array:
        return _shrink(sample_prior(size, rng), space, rng)

    peaks = climb(landscape, _promising(landscape, draw(16 * size), size))
    fresh, quiet = peaks.heights, 0
    for _ in range(MAX_ROUNDS):
        top, starts = peaks.heights.max(), _promising(landscape, draw(8 * size), size // 2)
        if np.isfinite(top):
            parents = peaks.distinct(8).coords
            variants = _vary(parents, draw(8 * size), rng)
            starts = np.vstack([starts, _promising(landscape, variants, size // 2)])
        found = climb(landscape, starts)
        peaks, fresh = peaks.join(found), np.r_[fresh, found.heights[: size // 2]]
        quiet = quiet + 1 if found.heights.max() < top + SAME_HEIGHT else 0
        if quiet and np.sum(fresh > top - SAME_HEIGHT) >= ENOUGH_ARRIVALS:
            return peaks, True
        if quiet >= QUIET_ROUNDS and np.sum(peaks.heights > top - SAME_HEIGHT) >= 3:
            return peaks, True
    return peaks, False


def _shrink(draws: Array, space: Coordinates, rng: np.random.Generator) -> Array:
    """Make some parameters of some draws up to a million times smaller, within the support.

    A prior that is too wide by orders of magnitude puts nearly all its draws on a plateau.
    """
    is_shrunk = rng.random(draws.shape) < rng.uniform(-0.7, 1, (len(draws), 1))
    log_factors = is_shrunk * np.log(1e-6) * rng.random(draws.shape)
    shrunk = np.where(space.is_log, draws + log_factors, draws * np.exp(log_factors))
    return np.where((shrunk > space.low) & (shrunk < space.high), shrunk, draws)


def _promising(landscape: Landscape, points: Array, size: int) -> Array:
    """Return `size` of the `points`: half are the highest, and half the first that are possible."""
    heights = landscape.height(points)
    order = np.argsort(-heights, kind="stable")
    rest = np.sort(order[size // 2 : max(size, np.isfinite(heights).sum())])
    return points[np.r_[order[: size // 2], rest][:size]]


def _vary(parents: Array, draws: Array, rng: np.random.Generator) -> Array:
    """Move a few coordinates of a parent to those of each draw, or a part of the way."""
    size, n_dim = draws.shape
    chosen = parents[rng.integers(len(parents), size=(2, size)).min(axis=0)]
    changed = rng.random(draws.shape) < rng.uniform(0, 0.6, (size, 1))
    changed[np.arange(size), rng.integers(n_dim, size=size)] = True
    share = np.minimum(10 ** rng.uniform(-2, 4, (size, 1)), 1)
    return chosen + changed * share * (draws - chosen)
