"""Many rows of one column, condensed to the few points at which a smooth curve must be known.

In each of some bins of x, a smooth curve is a polynomial to within rounding. Its sum of squares
over the bin's rows is then a quadratic in its values at the bin's Chebyshev points.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from skwbic.numerics.arrays import Array

DEGREE = 8
FEWEST_BINS, SAVING = 6, 4
"""Each grid has `SAVING` times the bins of the last, and that many rows for each point."""
PLACES = -np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE)
TO_COEFFICIENTS = np.linalg.inv(chebvander(PLACES, DEGREE)).T


class Grid:
    """Bins that part both the range and the number of the sorted, distinct `x` evenly."""

    def __init__(self, x: Array, size: int) -> None:
        by_rank = x[np.linspace(0, len(x) - 1, size + 1).astype(int)]
        self.edges = np.unique(np.r_[by_rank, np.linspace(x[0], x[-1], size + 1)])
        inner = self.edges[:-1, None] + np.diff(self.edges)[:, None] * (PLACES[:-1] + 1) / 2
        self.points = np.r_[inner.ravel(), x[-1]][:, None]
        self._windows = DEGREE * np.arange(len(inner))[:, None] + np.arange(DEGREE + 1)

    @classmethod
    def all_for(cls, X: Array) -> Iterator["Grid"]:
        """Yield ever finer grids, while they save work."""
        x, size = np.unique(X) if X.shape[1] == 1 else np.empty(0), FEWEST_BINS
        while SAVING * 2 * size * DEGREE <= len(x):
            yield cls(x, size)
            size *= SAVING

    def coefficients(self, curves: Array) -> Array:
        """Return those of `curves` at the points, in shape (curves, bins, terms)."""
        return (curves[:, self._windows].reshape(-1, DEGREE + 1) @ TO_COEFFICIENTS).reshape(
            len(curves), -1, DEGREE + 1
        )

    def terms(self, x: Array) -> tuple[Array, Array]:
        """Return the bin of each x, and its Chebyshev polynomials there."""
        bins = np.searchsorted(self.edges[1:-1], x)
        return bins, chebvander(2 * (x - self.edges[bins]) / np.diff(self.edges)[bins] - 1, DEGREE)

    def interpolate(self, curves: Array, x: Array) -> Array:
        """Return `curves`, which are given at the points, at x."""
        bins, terms = self.terms(x)
        return np.einsum("crt,rt->cr", self.coefficients(curves)[:, bins], terms)


class Rows(NamedTuple):
    """Data whose sum of squares is `rest` + (y - fitted)² @ precisions."""

    y: Array
    precisions: Array
    rest: float
    evaluate: Callable[[Array], tuple[Array, Array | float]]
    """Gives the fitted values of sets of parameters, and a bound on the square of their error."""

    def fitted(self, values: Array) -> Array:
        """Return the fitted values."""
        return self.evaluate(values)[0]

    def squares(self, fitted: Array) -> Array:
        """Return the sum of squares."""
        return np.square(self.y - fitted) @ self.precisions + self.rest


class Condenser:
    """Reduces the rows of each bin of a `grid` to as many as a polynomial has terms."""

    def __init__(
        self, grid: Grid, x: Array, rows: Rows, curve: Callable[[Array, Array], Array]
    ) -> None:
        self.grid, self.curve = grid, curve
        bins, terms = grid.terms(x)
        table = np.column_stack([terms, rows.y]) * np.sqrt(rows.precisions)[:, None]
        size = len(grid.edges) - 1
        parts = np.split(table, np.searchsorted(bins, np.arange(1, size)))
        padding = np.zeros((DEGREE + 2, DEGREE + 2))
        factors = np.array([np.linalg.qr(np.vstack([part, padding]), mode="r") for part in parts])
        self._factors = factors[:, :-1, :-1].swapaxes(1, 2).copy()
        self._masses = np.bincount(bins, rows.precisions, size)
        y, rest = factors[:, :-1, -1].ravel(), rows.rest + np.square(factors[:, -1, -1]).sum()
        self.rows = Rows(y, np.ones(len(y)), rest, self._evaluate)

    def _evaluate(self, values: Array) -> tuple[Array, Array]:
        coefficients = self.grid.coefficients(self.curve(self.grid.points, values))
        fitted = (coefficients.swapaxes(0, 1) @ self._factors).swapaxes(0, 1)
        # The last two terms stand for those that are left out.
        doubt = (np.square(coefficients[..., -1]) + np.square(coefficients[..., -2])) @ self._masses
        return fitted.reshape(len(values), -1), doubt
