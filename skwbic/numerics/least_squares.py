"""One pass over the data, after which a normal linear model never needs the rows again."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from scipy.linalg.lapack import dgeqrt

from skwbic.numerics.arrays import Array
from skwbic.numerics.polynomial import PolynomialBasis
from skwbic.numerics.rows import blocks

ROUNDING_LEVEL = 1e-13
"""Residuals below this share of max|y| are rounding."""


def rss_floor(y: Array, precisions: Array) -> float:
    """Return the least residual sum of squares that rounding lets one tell from zero."""
    size = np.abs(y).max() or 1.0
    if not 1e-140 < size < 1e140:
        raise ValueError(
            f"y reaches {size:.0e}, whose square floats cannot hold. Change its units."
        )
    return float(precisions.sum() * (ROUNDING_LEVEL * size) ** 2)


def triangular_factor(basis: PolynomialBasis, X: Array, Y: Array, precisions: Array) -> Array:
    """Return R of the QR factorisation of sqrt(precisions) x [design, Y], block by block."""
    n_terms = len(basis.terms)
    width = n_terms + Y.shape[1]
    factor = np.empty((0, width))
    for rows in blocks(len(X), width, at_least=4 * width):
        done = len(factor)
        stacked = np.empty((done + rows.stop - rows.start, width), order="F")
        root = np.sqrt(precisions[rows, None])
        stacked[:done] = factor
        np.multiply(basis(X[rows]), root, out=stacked[done:, :n_terms])
        np.multiply(Y[rows], root, out=stacked[done:, n_terms:])
        panel = min(*stacked.shape, 4 + width // 8, 64)
        factor = np.triu(dgeqrt(panel, stacked, overwrite_a=True)[0][:width])
    return factor


def reduced_svd(factor: Array, basis: PolynomialBasis, total: float) -> tuple[Array, Array, Array]:
    """Decompose the `factor` of a design whose precisions sum to `total`, to its numerical rank."""
    left, singular, right = np.linalg.svd(factor, full_matrices=False)
    kept = singular > basis.tolerance * singular.max(initial=np.sqrt(total))
    return left[:, kept], singular[kept], right[kept]


class LeastSquares:
    """The projection of y on orthonormal coordinates that span the design.

    A row's variance is s² sigma², and it counts `weights` times. With an intercept, the first
    coordinate is the constant and the others span the centred columns.

    Attributes
    ----------
    projection : ndarray of shape (rank,)
        The least-squares coordinates; each has variance s².
    rss : float
        The residual sum of squares, at least `floor`.
    to_basis, from_basis : ndarray of shape (terms, rank) and (rank, terms)
        Between coordinates and the coefficients of `basis`.
    log_constant : float
        The part of log L that holds no parameter.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        weights: Array,
        sigma: Array | None,
        degree: int,
        *,
        interaction_only: bool = False,
        intercept: bool = True,
        factors: Sequence[range] = (),
    ) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.sigma = np.broadcast_to(1.0, len(y)) if sigma is None else sigma
        precisions = weights if sigma is None else weights / sigma**2
        self.n = float(weights.sum())
        self.log_constant = -self.n / 2 * np.log(2 * np.pi)
        if sigma is not None:
            self.log_constant -= weights @ np.log(sigma)
        self.floor = rss_floor(y, precisions)
        self.basis = PolynomialBasis(
            X,
            precisions,
            degree,
            interaction_only=interaction_only,
            intercept=intercept,
            factors=factors,
        )
        self._offset = float(np.average(y, weights=precisions)) if intercept else 0.0
        self.total_precision = float(precisions.sum())
        self._factor = triangular_factor(self.basis, X, (y - self._offset)[:, None], precisions)
        self._solve()

    def truncated(self, degree: int) -> Self:
        """Return the fit of a lower degree, without another pass over the rows."""
        lower = copy(self)
        lower.basis = self.basis.truncated(degree)
        lower._solve()
        return lower

    def _solve(self) -> None:
        first, n_terms = int(self.basis.intercept), len(self.basis.terms)
        slopes, response = self._factor[first:, first:n_terms], self._factor[first:, -1]
        left, singular, right = reduced_svd(slopes, self.basis, self.total_precision)

        self.rank = first + len(singular)
        self.projection = np.empty(self.rank)
        self.projection[first:] = response @ left
        residual = response - left @ self.projection[first:]
        self.rss = max(float(residual @ residual), self.floor)
        self.to_basis = np.zeros((n_terms, self.rank))
        self.from_basis = np.zeros((self.rank, n_terms))
        self.to_basis[first:, first:] = right.T / singular
        self.from_basis[first:, first:] = singular[:, None] * right
        if first:
            top = self._factor[0] * np.sign(self._factor[0, 0])
            self.projection[0] = top[-1] + self._offset * top[0]
            self.from_basis[0] = top[:n_terms]
            self.to_basis[0] = -top[1:n_terms] @ self.to_basis[1:] / top[0]
            self.to_basis[0, 0] = 1 / top[0]
