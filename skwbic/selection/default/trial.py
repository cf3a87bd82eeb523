"""Tests whether a polynomial predicts as well as the smooth."""

from functools import cached_property
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from sklearn.base import clone

from skwbic.estimators.base.fitted import Fitted
from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import LeastSquares
from skwbic.numerics.rows import blocks
from skwbic.selection.candidates.candidate import Candidate
from skwbic.selection.report import SET_ASIDE

WORSE_BY = 4.0
"""The nats, of leave-one-out squared error, by which a polynomial may trail the smooth."""
OUTER, MISSES_BY, FIRST_WILD_DEGREE = 0.05, 4.0, 3
"""From this degree, the outer rows' squared error may be only so many times the smooth's."""
HARMLESS = 0.005
"""The share of the variance of y that a polynomial may lose in either test, and still pass."""
ALONE = 1e-9
"""A row whose leverage is this close to 1 cannot be predicted from the others."""
Data: TypeAlias = tuple[Any, Any, dict[str, Any]]
"""X, y and the parameters of `fit`."""


class Polynomial(Protocol):
    """What the default search needs of a polynomial's model."""

    fit: LeastSquares


class Smooth(Protocol):
    """What it needs of the smooth's."""

    def leverages(self) -> Array:
        """Return the weight of one copy of each row in its own fitted value."""

    def approximate_evidence(self) -> float:
        """Return the log marginal likelihood by Laplace's method."""


def least_squares(polynomial: Candidate) -> LeastSquares:
    """Return a polynomial's least-squares fit."""
    return cast(Polynomial, polynomial.model).fit


def _apply(fit: LeastSquares, X: Array) -> Array:
    """Return a least-squares fit's value at each row, and its variance over the noise's."""
    found = np.empty((2, len(X)))
    for rows in blocks(len(X), len(fit.basis.terms), at_least=256):
        coordinates = fit.basis(X[rows]) @ fit.to_basis
        found[:, rows] = coordinates @ fit.projection, np.square(coordinates).sum(axis=1)
    return found


class Trial:
    """Tests of a polynomial's predictions against the smooth's.

    A polynomial can earn a high score by swinging through a few far rows. It then predicts those
    rows badly from the others, as it will any new ones like them.
    """

    def __init__(self, polynomials: list[Candidate], smooth: Candidate, data: Data) -> None:
        self.smooth, self.data, self.verdicts = smooth, data, dict[int, str | None]()
        self.fits = list(map(least_squares, polynomials))
        self.rows = rows = self.fits[0]
        self.harmless = HARMLESS * rows.rss / rows.n
        self.left_out = np.minimum(rows.weights, 1)
        fitted = Fitted(smooth.final)
        residuals = (rows.y - fitted.mean(fitted.table.counted().X)) / rows.sigma
        self.by_smooth = self._squared_errors(residuals, cast(Smooth, smooth.model).leverages())
        # Not even a line can predict the only row of a level.
        line = _apply(self.fits[min(len(self.fits) - 1, 1)], rows.X)[1] / rows.sigma**2
        self.weights = rows.weights * (line * self.left_out < 1 - ALONE)

    def _squared_errors(self, residuals: Array, leverages: Array) -> Array:
        slack = 1 - leverages * self.left_out
        return np.where(slack > ALONE, np.square(residuals / slack.clip(ALONE)), np.inf)

    def _mean(self, squares: Array, rows: Array | bool = True) -> float:
        kept = (self.weights > 0) & rows
        return float(np.average(squares[kept], weights=self.weights[kept])) if kept.any() else 0.0

    @cached_property
    def outer(self) -> Array:
        """Which rows lie furthest from the centre of the columns that have more than two values."""
        X, weights = self.rows.X, self.rows.weights
        is_inside = (X.min(axis=0) < X) & (X.max(axis=0) > X)
        X = X[:, is_inside.any(axis=0)]
        if not X.size:
            return np.zeros(len(weights), dtype=bool)
        distances = _apply(LeastSquares(X, self.rows.y, weights, None, 1), X)[1]
        order = np.argsort(-distances)
        last = order[np.searchsorted(np.cumsum(weights[order]), OUTER * weights.sum() - 1e-9)]
        return distances >= distances[last] * (1 - 1e-9)

    @cached_property
    def outer_by_smooth(self) -> Array:
        """The smooth's squared errors, when it is fitted without the outer rows."""
        (X, y, params), weights = self.data, self.smooth.weights.copy()
        weights[weights > 0] *= ~self.outer
        refit = Fitted(clone(self.smooth.final).fit(X, y, **params | {"sample_weight": weights}))
        return np.square(
            (self.rows.y - refit.mean(refit.table.X[self.smooth.weights > 0])) / self.rows.sigma
        )

    def objection(self, degree: int) -> str | None:
        """Say how the polynomial fails, if it does."""
        rows, fit = self.rows, self.fits[degree]
        values, leverages = _apply(fit, rows.X)
        squares = self._squared_errors((rows.y - values) / rows.sigma, leverages / rows.sigma**2)
        own, rival = self._mean(squares), self._mean(self.by_smooth)
        if own > rival * np.exp(2 * WORSE_BY / rows.n) + self.harmless:
            return f"{SET_ASIDE}: it predicts left-out rows clearly worse than the smooth does."
        if degree < FIRST_WILD_DEGREE or not self.outer.any() or self.outer.all():
            return None
        X, y, weights, sigma = (x[~self.outer] for x in (rows.X, rows.y, rows.weights, rows.sigma))
        refit = LeastSquares(X, y, weights, sigma, degree, factors=fit.basis.factors)
        squares = np.square((rows.y - _apply(refit, rows.X)[0]) / rows.sigma)
        allowed = (self._mean(squares, self.outer) - self.harmless / OUTER) / MISSES_BY
        if allowed > rival and allowed > self._mean(self.outer_by_smooth, self.outer):
            return f"{SET_ASIDE}: fitted without the outermost rows, it swings far from them."
        return None
