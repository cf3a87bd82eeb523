"""Quantile residuals (Dunn and Smyth, 1996), which are standard normal under any right model."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import ROUNDING_LEVEL
from skwbic.numerics.noise import Noise

FURTHEST = 8.0
"""The largest normal score that a cdf in floats can tell."""
ENDLESS = 40.0
"""Stands for an infinite normal score."""
NARROW = 1e-3
"""A range of normal scores that is no wider counts as one value."""


def normal_scores(below: Array, above: Array) -> tuple[Array, Array]:
    """Turn the two ends of each row's range of the cdf into normal scores."""
    below, above = below.clip(0, 1), np.where(above > 1 - 1e-15, 1.0, above.clip(0))
    return ndtri(below).clip(-ENDLESS, FURTHEST), ndtri(above).clip(-FURTHEST, ENDLESS)


class QuantileResiduals(NamedTuple):
    """One response at a model's best fit, with an entry for each row of positive weight.

    A row's quantile residual lies between `low` and `high`, which differ if y is discrete or
    censored.
    """

    low: Array
    high: Array
    expected: Array | None
    """The fitted mean of y; None for a density."""
    design: Array
    """Shape (rows, parameters): the slopes of the linear predictor in what was fitted."""
    slopes: Array | float = 1.0
    """How fast each row's residual falls as its predictor rises."""
    is_scale_fitted: bool = True
    """Whether a parameter has already made the residuals as wide as they should be."""
    zeros: tuple[Array, Array] | None = None
    """For counts: which rows are 0, and each one's chance of that."""
    leverage: Array | None = None
    """Of one copy of each row. None takes it from `design`."""
    is_drawn: bool = False
    """Whether they are at a draw from the posterior, which does not shrink them as a fit does."""
    part: int | None = None
    """Which class, output or column this is, where there are several."""

    @classmethod
    def of_noise(
        cls, noise: Noise, y: Array, fitted: Array, scale: Array, design: Array, *, is_known: bool
    ) -> list[Self]:
        """Return those of y = fitted + scale x noise; none, if the noise is only rounding."""
        if not is_known and np.median(scale) < 10 * ROUNDING_LEVEL * (np.abs(y).max() or 1.0):
            return []
        z = (y - fitted) / scale
        if not noise.is_normal:
            z = np.copysign(ndtri(stdtr(noise.df, -np.abs(z))).clip(-FURTHEST), z)
        return [cls(z, z, fitted, design, 1 / scale, not is_known)]

    def drawn(self, rows: Array) -> Array:
        """Return a residual for each of `rows`, at a random but repeatable place in its range."""
        low, high = self.low[rows], self.high[rows]
        if not np.any(is_wide := high - low > NARROW):
            return low
        shares = np.empty(len(low))
        shares[np.lexsort([high, low])] = np.random.default_rng(0).uniform(1e-9, 1, len(low))
        sign = np.where(low + high > 0, -1, 1)
        start, end = ndtr(sign * low), ndtr(sign * high)
        return np.where(is_wide, sign * ndtri(start + shares * (end - start)), low)


class Moments(NamedTuple):
    """A standard normal, given that it lies in a range."""

    log_likelihood: Array
    """The log of the range's probability, or of the density if it is one value."""
    mean: Array
    square: Array

    @classmethod
    def between(cls, low: Array, high: Array) -> Self:
        """Return them for each range."""
        middle, is_wide = (low + high) / 2, high - low > NARROW
        single = -np.square(middle) / 2, middle, np.square(middle)
        if not is_wide.any():
            return cls(*single)
        sign = np.where(middle > 0, -1, 1)
        mass = np.abs(ndtr(sign * high) - ndtr(sign * low))
        first, last = (
            np.exp(-np.square(end) / 2) / np.sqrt(2 * np.pi) / (mass + 1e-300)
            for end in (low, high)
        )
        ranged = np.log(mass + 1e-300), first - last, 1 + low * first - high * last
        return cls(*np.where(is_wide, ranged, single))

    @property
    def information(self) -> Array:
        """What each row tells about a shift: 1 if it is exact, and less the wider its range."""
        return np.clip(1 - self.square + np.square(self.mean), 1e-12, 1)


def orthonormal(design: Array, weights: Array | float = 1.0) -> Array:
    """Return a basis of the span of `design` that is orthonormal under `weights`."""
    gram = (design.T * weights) @ design
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    values, axes = np.linalg.eigh(gram / sizes / sizes[:, None])
    kept = values > 1e-13
    return design @ (axes[:, kept] / np.sqrt(values[kept]) / sizes[:, None])
