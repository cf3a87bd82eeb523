"""Sweeps each parameter across its prior, for peaks that no slope leads to.

The place of a jump or the frequency of a wave has many narrow peaks. At each value on a grid the
other parameters take a Newton step, and the grid is refined wherever the heights zigzag.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from skwbic.inference.rugged.climb import Landscape, Peaks, climb
from skwbic.numerics.arrays import Array

CELLS = 32
"""The points in a stretch of the grid."""
FIRST_POINTS = 3 * CELLS
MAX_TURNS = 8
"""A stretch whose heights change direction more often is halved, and each half swept again."""
LEAST_CHANGE = 1e-3
"""Heights that differ by fewer nats are level."""
NEAR_ZERO, FINEST = 0.01, 2e-4
"""A period whose prior passes through 0 zigzags there without end. So within this share of the
prior from 0, no stretch is halved below the second."""
STRETCHES_AT_ONCE = 32
MAX_POINTS, LEAST_POINTS = 2**18, 2**11
WORK = 5e7
"""Points x rows, which sets the budget of a sweep between those bounds."""
REACH = 30.0
"""How far a hidden peak is feared to rise above a stretch, in its typical changes of height."""
SWEPT_DRAWS = 2**14
SCATTER_WORK = 9 * SWEPT_DRAWS
"""Points x parameters², at which several rugged parameters are varied together."""
MAX_PAIRED, EXTREME = 12, 0.005
"""The most parameters that are swept in pairs, and the share of a prior beyond its extremes."""
N_CLIMBED = 32
"""The highest local maxima of a sweep, which are climbed."""


class Sweeper:
    """Sweeps a landscape from one point after another.

    Attributes
    ----------
    is_rugged : ndarray of shape (n_dim,)
        Which parameters have needed a finer grid.
    is_resolved : bool
        Whether the latest grids became fine enough wherever a higher peak could hide.
    """

    def __init__(self, landscape: Landscape, draws: Array, rng: np.random.Generator) -> None:
        self.landscape, self.draws, self.rng = landscape, draws, rng
        self.budget = int(np.clip(WORK / landscape.n_rows, LEAST_POINTS, MAX_POINTS))
        self.is_rugged, self.is_resolved = np.zeros(draws.shape[1], dtype=bool), True
        self._ordered, self._each = np.sort(draws, axis=0).T, np.eye(draws.shape[1], dtype=bool)

    def axes(self, base: Array) -> Peaks:
        """Return the peaks that are reached by moving one parameter of the point `base`."""
        top, starts, self.is_resolved = self.landscape.height(base[None])[0], [], True
        for i, moved in enumerate(self._each):
            profile = partial(self._profile(base, moved), moved)
            coords, heights, feared = self._along(profile, i, self.budget)
            self.is_rugged[i] |= len(heights) > FIRST_POINTS
            self.is_resolved &= feared <= max(top, heights.max())
            starts.append(coords[_tops(heights)[:N_CLIMBED]])
        return climb(self.landscape, np.vstack(starts))

    def pairs(self, base: Array) -> Peaks:
        """Return the peaks that need several parameters to move at once.

        The rugged ones are scattered together. And a broad peak hides a narrow one, so each
        smooth one is swept with each other at an extreme, where a width or a rate may sharpen it.
        """
        starts, space, n_dim = [base[None]], self.landscape.space, len(base)
        if self.is_rugged.sum() > 1:
            values = self.draws[: min(self.budget, SCATTER_WORK // n_dim**2), self.is_rugged]
            coords, heights = self._profile(base, self.is_rugged)(self.is_rugged, values)
            starts.append(coords[np.argsort(-heights)[:N_CLIMBED]])
        for held in np.flatnonzero(~self.is_rugged & (n_dim <= MAX_PAIRED)):
            ends = np.quantile(self._ordered[held], [EXTREME, 1 - EXTREME])
            if not space.is_log[held]:
                ends = np.quantile(np.abs(self._ordered[held]), [EXTREME])
            for end, i in product(ends, np.flatnonzero(~self._each[held] & ~self.is_rugged)):
                moved, start = self._each[i], np.where(self._each[held], end, base)
                profile = partial(self._profile(start, moved | self._each[held]), moved)
                budget = self.budget // (4 * n_dim)
                coords, heights, _ = self._along(profile, i, budget)
                if len(heights) > FIRST_POINTS:
                    starts.append(coords[_tops(heights)[: N_CLIMBED // 8]])
        return climb(self.landscape, np.vstack(starts))

    def _profile(self, base: Array, fixed: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Return a function that moves some parameters of `base`; those not `fixed` adjust."""
        steps = 1e-6 * self.landscape.space.width[None]
        for _ in range(2):
            steps = np.maximum(steps, 1e-12 * np.abs(base))
            steps = self.landscape.quadratic(base[None], steps).steps
        step = partial(climb, self.landscape, max_iterations=1, fixed=fixed, steps=steps)

        def profile(moved: Array, values: Array) -> tuple[Array, Array]:
            starts = np.tile(base, (len(values), 1))
            starts[:, moved] = values
            # In parts, since each climber holds a matrix.
            found = [*map(step, np.array_split(starts, 1 + starts.size * len(base) // 2**20))]
            return np.vstack([x.coords for x in found]), np.hstack([x.heights for x in found])

        return profile

    def _along(
        self, profile: Callable[[Array], tuple[Array, Array]], axis: int, budget: int
    ) -> tuple[Array, Array, float]:
        """Return points and heights along one axis, and what a peak between them may reach.

        Stretches are intervals of the ranks of the draws, so the grid is as dense as the prior.
        """
        draws, rng = self._ordered[axis], self.rng
        zero = np.inf if self.landscape.space.is_log[axis] else np.mean(draws < 0)
        # The smallest magnitudes get a stretch of their own, since a period zigzags only there.
        least = np.clip(np.abs(draws).argmin() / len(draws) - 0.5 / CELLS, 0, 1 - 1 / CELLS)
        least = 0.0 if self.landscape.space.is_log[axis] else least
        low, width = np.array([0.0, 0.5, least]), np.array([0.5, 0.5, 1 / CELLS])
        waiting, seen, spent = np.empty((0, 4)), [], 0
        while len(low) and spent < budget:
            # Uneven, or a regular grid would alias with regular data.
            cells = (np.arange(CELLS) + rng.uniform(0.25, 0.75, (len(low), CELLS))) / CELLS
            ranks = (low[:, None] + width[:, None] * cells).ravel() * (len(draws) - 1)
            coords, heights = profile(np.interp(ranks, np.arange(len(draws)), draws)[:, None])
            seen.append((ranks, coords, heights))
            spent += len(ranks)
            heights = heights.reshape(-1, CELLS)
            changes = np.nan_to_num(np.diff(heights), posinf=0, neginf=0)
            turns = [
                np.count_nonzero(np.diff(row[np.abs(row) > LEAST_CHANGE] > 0)) for row in changes
            ]
            best = heights.max(axis=1)
            feared = best + REACH * np.median(np.abs(changes), axis=1)
            is_rough = (np.array(turns) > MAX_TURNS) & (
                (abs(low - zero) > NEAR_ZERO) | (width > FINEST)
            )
            rough = np.column_stack([best, feared, low, width / 2])[is_rough]
            waiting = np.vstack([waiting, rough])
            waiting = waiting[np.argsort(-waiting[:, 0], kind="stable")]
            if spent < budget:
                (_, _, low, width), waiting = (
                    waiting[:STRETCHES_AT_ONCE].T,
                    waiting[STRETCHES_AT_ONCE:],
                )
                low, width = np.r_[low, low + width], np.r_[width, width]
        ranks, coords, heights = map(np.concatenate, zip(*seen, strict=True))
        order = np.argsort(ranks)
        return coords[order], heights[order], waiting[:, 1].max(initial=-np.inf)


def _tops(heights: Array) -> Array:
    """Return the indices of the local maxima, the highest first."""
    padded = np.r_[-np.inf, heights, -np.inf]
    tops = np.flatnonzero((heights > padded[:-2] + LEAST_CHANGE) & (heights >= padded[2:]))
    return tops[np.argsort(-heights[tops])]
