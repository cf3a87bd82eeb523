"""A model whose likelihood is the user's code: it can be evaluated, and nothing more is known."""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import Array, Maximum, SampledModel
from skwbic.models.coordinates import Coordinates
from skwbic.models.maximise import Peaks, Quadratic, climb, polish, search
from skwbic.models.noise import Noise
from skwbic.models.symmetry import mirror_images

MAX_PARAMETERS = 100
MAX_MODES = 400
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
    trusts_prior = True
    """Whether `log_prior` is known to be the normalised density of `sample_prior`."""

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
        return coords, None if self._searched[1] and peaks.arrived[0] else MISSED

    def modes(self, starts: Array) -> tuple[Peaks, bool]:
        """Return the posterior's peaks, roughly, and whether they were few enough to list.

        They are those of the search, those near `starts` or near the best fits (which the tail
        of a prior may reach), and the mirror images of the highest.
        """
        space, landscape = self.space, Likelihood(self)

        def height(values: Array) -> Array:
            coords = space.from_values(values)
            return np.where(
                np.isfinite(self.log_prior(coords)), self.log_likelihood(coords), np.nan
            )

        with np.errstate(all="ignore"):
            starts = np.vstack([starts, self._untethered.coords])
            peaks = self._searched[0].join(climb(landscape, starts)).distinct(MAX_MODES)
            images = mirror_images(space.to_values(peaks.coords), height, MAX_MODES)
            peaks = peaks.join(climb(landscape, space.from_values(images[:MAX_MODES])))
            return peaks.distinct(MAX_MODES), len(images) <= MAX_MODES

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
