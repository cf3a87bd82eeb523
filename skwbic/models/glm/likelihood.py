"""The likelihood of a table under a family whose predictors are linear in a design."""

from collections.abc import Iterator
from copy import copy
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from skwbic.inference.smooth.newton import Iterate, ascend
from skwbic.models.glm.families import Kernel
from skwbic.numerics.arrays import Array
from skwbic.numerics.polynomial import PolynomialBasis
from skwbic.numerics.rows import blocks

MAX_PARAMETERS = 5_000
MAX_CELLS = 500_000_000
WALKERS_AT_ONCE = 32


def check_size(n_rows: int, n_terms: int, n_predictors: int = 1) -> None:
    """Refuse a model whose Hessian or design would not fit in memory."""
    if n_terms * n_predictors > MAX_PARAMETERS or n_rows * n_terms > MAX_CELLS:
        raise ValueError(
            f"{n_terms * n_predictors:,} coefficients on {n_rows:,} distinct rows pass the limit "
            f"of {MAX_PARAMETERS:,} coefficients or {MAX_CELLS:,} rows x terms. Lower the degree, "
            "or use fewer columns or classes."
        )


def design_of(basis: PolynomialBasis, X: Array, to_basis: Array) -> Array:
    """Return the transpose of `basis(X) @ to_basis`, in shape (coordinates, rows)."""
    design = np.empty((to_basis.shape[1], len(X)))
    for rows in blocks(len(X), max(len(to_basis), X.shape[1]), at_least=64):
        design[:, rows] = to_basis.T @ basis(X[rows]).T
    return design


class LinearLikelihood:
    """log L of points that hold each predictor's coefficients in turn, then the family's extras.

    `design` has shape (coordinates, rows). `offset`, one a row, is added to the predictors.
    """

    def __init__(
        self, family: Kernel, design: Array, offset: Array, y: Array, weights: Array
    ) -> None:
        self.family, self.design, self.offset = family, design, offset
        self.y, self.weights = y, weights
        self.n_coefficients = family.n_predictors * len(design)
        self._has_offset, self._is_weighted = bool(offset.any()), bool(np.any(weights != 1))
        # The base is worth sharing between equal values of a single column, as counts are.
        self._values, self._value_index = y, np.arange(len(y))
        if y.ndim == 1:
            self._values, self._value_index = np.unique(y, return_inverse=True)
        self._value_weights = np.bincount(self._value_index, weights)

    def on(self, design: Array) -> Self:
        """Return the likelihood of the same rows under another design."""
        other = copy(self)
        other.design, other.n_coefficients = design, self.family.n_predictors * len(design)
        return other

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return the coefficients, in shape (walkers, predictors, coordinates), and the extras."""
        shape = len(theta), self.family.n_predictors, len(self.design)
        return theta[:, : self.n_coefficients].reshape(shape), theta[:, self.n_coefficients :]

    def predictors(self, coefficients: Array, rows: slice) -> Array:
        """Return eta, in shape (walkers, predictors, rows)."""
        n_walkers, n_predictors, width = coefficients.shape
        eta = coefficients.reshape(n_walkers * n_predictors, width) @ self.design[:, rows]
        if self._has_offset:
            eta += self.offset[rows]
        return eta.reshape(n_walkers, n_predictors, -1)

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """Return log L and its gradient at each row of `theta`."""
        value, gradient = np.zeros(len(theta)), np.zeros(theta.shape)
        coefficients, extra = self.split(theta)
        by_coefficient, by_extra = np.split(gradient, [self.n_coefficients], axis=1)
        width = 2 * self.family.n_predictors
        for some in blocks(len(theta), width * len(self.y), at_least=WALKERS_AT_ONCE):
            n_walkers = some.stop - some.start
            for rows in blocks(len(self.y), width * n_walkers, at_least=128):
                eta = self.predictors(coefficients[some], rows)
                terms, slope, extra_slope = self.family.kernel(eta, extra[some], self.y[rows])
                weights = self.weights[rows]
                if self._is_weighted:
                    slope *= weights
                value[some] += terms @ weights
                pull = slope.reshape(-1, len(weights)) @ self.design[:, rows].T
                by_coefficient[some] += pull.reshape(n_walkers, self.n_coefficients)
                if extra_slope is not None:
                    by_extra[some] += extra_slope @ weights
        for values in blocks(len(self._values), len(theta)):
            terms, extra_slope = self.family.base(extra, self._values[values])
            value += terms @ self._value_weights[values]
            if extra_slope is not None:
                by_extra += extra_slope @ self._value_weights[values]
        return value, gradient

    def pointwise(self, theta: Array) -> Array:
        """Return log p of one copy of each row, in shape (walkers, rows)."""
        coefficients, extra = self.split(theta)
        terms = self.family.kernel(self.predictors(coefficients, slice(None)), extra, self.y)[0]
        return terms + self.family.base(extra, self._values)[0][:, self._value_index]

    def curvature(self, point: Array) -> Array:
        """Return minus the Hessian of log L in the coefficients."""
        coefficients, extra = self.split(point[None])
        n_predictors, width = coefficients.shape[1:]
        total = np.zeros((n_predictors, n_predictors, width, width))
        for rows in blocks(len(self.y), width * n_predictors**2, at_least=256):
            eta, design = self.predictors(coefficients, rows), self.design[:, rows]
            by_row = self.family.curvature(eta, extra, self.y[rows])[0] * self.weights[rows]
            for other, one in combinations_with_replacement(range(n_predictors), 2):
                total[one, other] += (design * by_row[one, other]) @ design.T
                total[other, one] = total[one, other]
        return total.transpose(0, 2, 1, 3).reshape(self.n_coefficients, self.n_coefficients)

    def curvature_trace(self, theta: Array, root: Array) -> Array:
        """Return the trace of `root.T @ curvature(point) @ root` at each row of `theta`."""
        coefficients, extra = self.split(theta)
        n_predictors, width = coefficients.shape[1:]
        covariance = (root @ root.T).reshape(n_predictors, width, n_predictors, -1).swapaxes(1, 2)
        total = np.zeros(len(theta))
        for rows in blocks(len(self.y), width * n_predictors**2, at_least=256):
            design, y = self.design[:, rows], self.y[rows]
            leverage = ((covariance @ design) * design).sum(axis=2) * self.weights[rows]
            for some in blocks(len(theta), 2 * n_predictors * len(y), at_least=n_predictors):
                eta = self.predictors(coefficients[some], rows)
                total[some] += self.family.curvature_trace(eta, extra[some], y, leverage)
        return total

    def ascend(self, start: Array) -> Iterator[Iterate]:
        """Yield Newton's iterates towards the maximum of L."""
        return ascend(self, self.curvature, start)
