"""A model whose likelihood is the user's code: it can be evaluated, and nothing more is known."""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.model import Maximum, SampledModel
from skwbic.inference.rugged.climb import Peaks, Quadratic, climb, polish
from skwbic.inference.rugged.coordinates import Coordinates
from skwbic.inference.rugged.maximise import SAME_HEIGHT, search
from skwbic.inference.rugged.symmetry import (
    Swaps,
    fold,
    has_period,
    holds,
    likely_swaps,
    mirror_images,
    nearest_copy,
)
from skwbic.numerics.arrays import Array
from skwbic.numerics.noise import Noise

MAX_PARAMETERS = 100
MAX_MODES = 400
CHEAP_WORK = 4000
"""In rows x parameters²."""
SAME_PRIOR = 0.01
MAX_COPIES = 8
"""More equal peaks than this, which no swap explains, are taken for a ridge."""
VALLEY = 5.0
"""The nats by which log L must dip between two equal peaks for them to be separate copies."""
SYMMETRY_DRAWS, SYMMETRY_ROWS = 8, 512
"""The posterior draws and the rows on which a symmetry must hold before draws are relabelled."""
PILOT_DRAWS = 512
"""The draws from the prior that set the coordinates."""
TETHER = Noise(1.0)
"""Stands in for the prior while climbing: it has slopes everywhere, and never overrules data."""
MISSED = (
    "The search may have missed the maximum of the likelihood: its best fit was not reached "
    "again from other starts, or was still improving. Narrow the prior, or simplify the model."
)


def check_size(n_parameters: int) -> None:
    """Refuse a model that has no parameters, or too many to search."""
    if not 0 < n_parameters <= MAX_PARAMETERS:
        raise ValueError(
            f"A model needs between 1 and {MAX_PARAMETERS} free parameters; this one has "
            f"{n_parameters}."
        )


class BlackBoxModel(SampledModel):
    """A `SampledModel` on `space`, whose peaks are found by search.

    Draws, as `parameters` and `pointwise_log_likelihood` take them, are made by `complete`.
    """

    space: Coordinates
    n_rows: int
    """The distinct rows."""

    @abstractmethod
    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        """Return draws from the prior, in coordinates."""

    @abstractmethod
    def quadratic(self, coords: Array, steps: Array) -> Quadratic:
        """Return the shape of log L, from finite differences of length `steps`."""

    def complete(self, coords: Array, beta: float, rng: np.random.Generator) -> Array:
        """Turn sampled coordinates into parameters, adding any that were integrated out."""
        return self.space.to_values(coords)

    def count_parameters(self) -> int:
        """Return what BIC charges for, or raise `UndefinedCriterionError`."""
        return self.n_parameters

    @property
    def is_searched(self) -> bool:
        """Whether the search for the peaks has been made."""
        return "_searched" in vars(self)

    @property
    def is_cheap(self) -> bool:
        """Whether the search, if it is still to do, and the sampling take only a few seconds."""
        return self.n_rows * self.n_dim**2 <= CHEAP_WORK * (10 if self.is_searched else 1)

    def maximum(self) -> Maximum:
        coords, warning = self.best_fit
        height = float(self.log_likelihood(coords[None])[0])
        return Maximum(height, self.count_parameters(), warning)

    @cached_property
    def best_fit(self) -> tuple[Array, str | None]:
        """The coordinates of the highest likelihood in the prior's support, and any doubt."""
        peaks, landscape = self._untethered, Likelihood(self, is_tethered=False)
        with np.errstate(all="ignore"):
            coords = polish(landscape, peaks.coords[0], peaks.curvatures[0])
            # Of equal copies, the likeliest under the prior; then positive, ascending values.
            least = self.log_likelihood(coords[None]) - 1e-9
            copies = np.vstack([self.space.from_values(self._images(coords, peaks)), peaks.coords])
            copies = np.vstack([coords, copies[self._height(copies) > least]])
            values = self.space.to_values(copies)
            log_prior = self.log_prior(copies) - self.space.log_jacobian(copies)
        is_less_likely = log_prior < log_prior.max() - SAME_PRIOR
        first = np.lexsort([*values.T[::-1], (values < 0).sum(axis=1), is_less_likely])[0]
        return copies[first], None if self._searched[1] and peaks.arrived[0] else MISSED

    def modes(self, starts: Array) -> tuple[Peaks, bool]:
        """Return the posterior's peaks, roughly, and whether they were few enough to list.

        They are those of the search, those near `starts` or near the best fits (which the tail
        of a prior may reach), and the mirror images of the highest.
        """
        landscape = Likelihood(self)
        with np.errstate(all="ignore"):
            starts = np.vstack([starts, self._untethered.coords])
            peaks = self._searched[0].join(climb(landscape, starts)).distinct(MAX_MODES)
            images = self._images(peaks.coords[0], peaks)
            peaks = peaks.join(climb(landscape, self.space.from_values(images[:MAX_MODES])))
            return peaks.distinct(MAX_MODES), len(images) <= MAX_MODES

    def one_copy(self, draws: Array) -> Array:
        """Return posterior `draws` about one copy of the mode, that of `best_fit`.

        Where terms swap, signs flip or angles turn, each draw is relabelled. Draws about any
        other copy are left out.
        """
        space, n_dim, peaks = self.space, self.n_dim, self._untethered
        best, rows = self.best_fit[0], slice(None, None, 1 + len(self.weights) // SYMMETRY_ROWS)
        reference, tried = space.to_values(best), draws[:SYMMETRY_DRAWS]

        def log_densities(values: Array) -> Array:
            # The columns after those of the coordinates are copied from any draw.
            rest = np.tile(draws[0, n_dim:], (len(values), 1))
            return self.pointwise_log_likelihood(np.hstack([values, rest]), rows)

        with np.errstate(all="ignore"):
            swaps, points = self._swaps(best, peaks), tried[:, :n_dim]
            swaps = swaps.take(holds(log_densities, points, swaps.of(points)))
            periods, turn = np.zeros(n_dim), np.eye(n_dim)
            for trial in np.nan_to_num(space.extent, posinf=0), np.full(n_dim, 2 * np.pi):
                periods = np.where(has_period(log_densities, points, trial * turn), trial, periods)
            folded = fold(draws[:, :n_dim], reference, swaps, periods)

            equal = peaks.coords[peaks.heights > peaks.heights[0] - SAME_HEIGHT]
            copies = fold(np.vstack([folded, space.to_values(equal)]), reference, swaps, periods)
            copies = copies[len(folded) :]
            dips = peaks.heights[0] - self._height(space.from_values((copies + reference) / 2))
        nearest = nearest_copy(folded, np.vstack([reference, copies[dips > VALLEY]]), periods)
        kept = (nearest == 0) | (len(equal) > MAX_COPIES) | (np.mean(nearest == 0) < 0.02)
        return np.hstack([folded, draws[:, n_dim:]])[kept]

    def _height(self, coords: Array) -> Array:
        return np.where(np.isfinite(self.log_prior(coords)), self.log_likelihood(coords), np.nan)

    def _swaps(self, top: Array, peaks: Peaks) -> Swaps:
        """Return the swaps that keep `top` as high as it is, and within the prior's support."""
        values = self.space.to_values(np.vstack([top, peaks.coords]))
        swaps = likely_swaps(values)
        images = swaps.of(values[0])
        coords = self.space.from_values(images)
        heights = np.where(self.space.covers(images), self._height(coords), np.nan)
        return swaps.take(np.r_[0, np.flatnonzero(np.abs(heights - heights[0]) < 0.1)])

    def _images(self, top: Array, peaks: Peaks) -> Array:
        return mirror_images(self.space.to_values(top), self._swaps(top, peaks), MAX_MODES)

    def onto_ridges(self, points: Array, heights: Array) -> Array:
        """Move `points` up to the `heights` across a ridge, hardly along it; drop any that fail."""
        with np.errstate(all="ignore"):
            inside = np.isfinite(self.log_prior(points))
            moved = climb(Likelihood(self), points[inside], heights[inside], max_iterations=24)
        return moved.coords[moved.heights >= heights[inside]]

    @cached_property
    def _untethered(self) -> Peaks:
        starts = self._searched[0].coords[:16]
        with np.errstate(all="ignore"):
            return climb(Likelihood(self, is_tethered=False), starts).distinct(len(starts))

    @cached_property
    def _searched(self) -> tuple[Peaks, bool]:
        # A fixed seed, since BIC carries no Monte Carlo error and must not vary.
        rng = np.random.default_rng(0)
        with np.errstate(all="ignore"):
            peaks, is_sure = search(Likelihood(self), self.sample_prior, rng)
            if not np.isfinite(peaks.heights).any():
                raise UndefinedCriterionError(
                    "The likelihood is zero or NaN at every one of thousands of draws from the "
                    "prior. Move the prior to where the model is defined for all the rows."
                )
            return peaks.distinct(MAX_MODES), is_sure


class Likelihood(NamedTuple):
    """A model's log L as a landscape to climb, held near the prior if `is_tethered`."""

    model: BlackBoxModel
    is_tethered: bool = True

    @property
    def space(self) -> Coordinates:
        return self.model.space

    @property
    def n_rows(self) -> int:
        return self.model.n_rows

    def height(self, coords: Array) -> Array:
        heights = self.model.log_likelihood(coords)
        if self.is_tethered:
            heights = heights - TETHER.loss(self._distance(coords)).sum(axis=1)
        return np.where(np.isfinite(heights), heights, -np.inf)

    def quadratic(self, coords: Array, steps: Array) -> Quadratic:
        gradient, curvature, steps = self.model.quadratic(coords, steps)
        overflowed = ~np.isfinite(gradient.sum(axis=1) + curvature.sum(axis=(1, 2)))
        gradient[overflowed], curvature[overflowed] = 0.0, 0.0
        if self.is_tethered:
            distance = self._distance(coords)
            stiffness = TETHER.weight(distance) / self.space.width**2
            gradient -= stiffness * distance * self.space.width
            curvature += stiffness[:, None] * np.eye(coords.shape[1])
        return Quadratic(gradient, curvature, steps)

    def _distance(self, coords: Array) -> Array:
        return (coords - self.space.centre) / self.space.width
