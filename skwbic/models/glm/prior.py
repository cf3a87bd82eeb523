"""The coefficients of a generalised linear model, as independent normals under their prior."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from skwbic import priors
from skwbic.models.glm.families import Family
from skwbic.models.glm.likelihood import design_of
from skwbic.models.linear.priors import ReducedPrior, reduce_prior
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive
from skwbic.numerics.least_squares import LeastSquares

SHARED_VARIANCE = 16.0
"""What the terms share of the default prior's variance, on top of one unit each.

Under one unit alone a strong effect is shrunk so hard that WBIC adds terms to make up for it.
"""
REACH = 4.0
"""The typical deviations from a column's median beyond which a row is far; 2.7 of a normal's."""
TIED = 1e-12
"""Values closer than this share of a column's largest differ by rounding."""
MAX_DISCOUNT = 1e60
"""Keeps the squares of discounts within the range of floats."""


def inflation(rank: int) -> float:
    """Return the default prior's variance, in units, for a model of so many terms."""
    return 1 + SHARED_VARIANCE / max(rank, 1)


def _middle(values: Array, weights: Array) -> Array:
    """Return the lower and the upper weighted median."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return values[order[np.searchsorted(totals, totals[-1] * np.array([0.5 - 1e-10, 0.5 + 1e-10]))]]


def remoteness(column: Array, weights: Array, saturation: Array | None = None) -> Array:
    """Return 1 within `REACH`, rising to a value's distance in typical deviations far beyond it.

    The typical deviation is the median of those that are not 0, so no value of a dummy is far.
    Given the log of the information that a fit has cost each row, its `saturation`, a value is
    also far if it is so from the rows that still inform, or if its own row does not.
    """
    if saturation is not None:
        informed = remoteness(column, weights * np.exp(-saturation))
        return np.maximum.reduce([remoteness(column, weights), informed, saturation / REACH])
    deviations = np.abs(column - _middle(column, weights).mean())
    differs = deviations > TIED * np.abs(column).max()
    if not differs.any():
        return np.ones(len(column))
    distances = deviations / _middle(deviations[differs], weights[differs])[0]
    return np.maximum(np.minimum(np.square(distances / REACH), distances), 1)


def furthest(X: Array, weights: Array, saturation: Array | None) -> Array:
    """Return each row's greatest remoteness in any column."""
    by_column = (remoteness(column, weights, saturation) for column in X.T)
    return reduce(np.maximum, by_column, np.ones(len(X)))


class FixedEffects:
    """The polynomials in X, in coordinates that are independent normals about 0 under `prior`.

    A predictor is `offset(X) + coordinates @ design(X)`. `guess` is a rough one for each row.

    Attributes
    ----------
    precisions : ndarray of shape (width,)
        Of the prior; 0 for a flat intercept. The data reach only the first `rank` coordinates.
    discounts : ndarray of shape (rows,)
        What a far row is divided by, so that it cannot set the width of the default prior.
    """

    def __init__(
        self,
        family: Family,
        X: Array,
        weights: Array,
        guess: Array,
        prior: priors.UnitNormal | priors.Normal,
        *,
        degree: int,
        intercept: bool,
        factors: Sequence[range] = (),
        saturation: Array | None = None,
    ) -> None:
        self.saturation = saturation
        self.remoteness = furthest(X if degree else X[:, :0], weights, saturation)
        self.discounts = np.minimum(self.remoteness, MAX_DISCOUNT ** (1 / max(degree, 1))) ** degree
        fit = LeastSquares(
            X, guess, weights, self.discounts, degree, intercept=intercept, factors=factors
        )
        self.basis, self.rank, self.from_basis = fit.basis, fit.rank, fit.from_basis
        self.has_spread = isinstance(prior, priors.UnitNormal) and fit.rank > intercept
        """Whether the prior's width rests on the spread of X."""
        if isinstance(prior, priors.UnitNormal):
            self._prior = _unit_normal(family, positive(prior.scale, "The prior's scale"), fit)
        elif family.n_predictors > 1 and np.any(prior.mean):
            raise ValueError(
                "With more than two classes the prior's mean must be 0: a mean that all classes "
                "share cancels out of their probabilities."
            )
        else:
            self._prior = reduce_prior(prior, fit)
        self._centre = np.broadcast_to(self._prior.offset, len(self.basis.terms))
        self.width, n_flat = self._prior.to_basis.shape[1], self._prior.n_flat
        self.precisions, self.start = np.ones(self.width), np.zeros(self.width)
        self.precisions[: self.rank] = 1 / self._prior.variances
        self.precisions[:n_flat] = 0.0
        self.start[: self.rank] = self._prior.projection
        self.log_flat_density = self._prior.log_flat_density
        self.improper_factors = frozenset([str(family.flat_intercept)] * n_flat)

    def design(self, X: Array) -> Array:
        """Return the value of each coordinate's polynomial, in shape (width, rows)."""
        return design_of(self.basis, X, self._prior.to_basis)

    def offset(self, X: Array) -> Array:
        """Return the predictor at the centre of the prior."""
        if self._centre[int(self.basis.intercept) :].any():
            return self.basis.combine(X, self._centre)
        return np.full(len(X), self._centre[0])

    def raw(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the intercept and the monomials' coefficients of (draws, predictors, width)."""
        if self._prior.raw is not None:
            mean, to_raw = self._prior.raw
            raw = mean + coordinates @ to_raw.T
        else:
            in_basis = self._centre + coordinates @ self._prior.to_basis.T
            flat = in_basis.reshape(-1, in_basis.shape[2])
            raw = (self.basis.to_monomials @ flat.T).T.reshape(in_basis.shape)
        if self.basis.intercept:
            return raw[..., 0], raw[..., 1:]
        return np.zeros(raw.shape[:-1]), raw


def _unit_normal(family: Family, scale: float, fit: LeastSquares) -> ReducedPrior:
    offset = np.zeros(len(fit.to_basis))
    offset[0] = family.centre if fit.basis.intercept else 0.0
    n_flat = int(fit.basis.intercept and family.flat_intercept is not None)
    return ReducedPrior(
        fit.projection - fit.from_basis @ offset,
        # A design of zeros has no coordinate, but a sampler needs one to move in.
        fit.to_basis if fit.rank else np.zeros((len(offset), 1)),
        n_flat,
        np.array([fit.n * family.unit * inflation(fit.rank) * scale**2]),
        offset,
        # The first coordinate is the intercept times the root of the total precision.
        log_flat_density=-n_flat / 2 * np.log(fit.total_precision),
    )
