"""What reduced-rank regression keeps of the rows, along axes of independent noise."""

import numpy as np

from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import reduced_svd, rss_floor, triangular_factor
from skwbic.numerics.polynomial import PolynomialBasis
from skwbic.numerics.rows import merge_repeats

RESIDUALS_PER_OUTPUT = 2
"""With fewer residual degrees of freedom, the correlations of the noise cannot be estimated."""
DEPENDENT = 1e-6
"""A singular value of the standardised residuals below which one output is made of the others."""


class Projection:
    """The projection of several outputs on orthonormal coordinates that span the inputs.

    Attributes
    ----------
    Z : ndarray of shape (rank of X, outputs)
        The least-squares coordinates; each has its output's noise variance.
    rss : ndarray of shape (outputs,)
        The residual sums of squares, at least at rounding level.
    is_exact : ndarray of shape (outputs,)
        Whether they are at that level.
    to_raw, from_raw : ndarray of shape (features, rank of X) and (rank of X, features)
        Between coordinates and the coefficients of X.
    n_correlations : int
        Those that `decorrelate` has estimated.
    interpolates : bool
        Whether X can fit any Y, so that no residual is left to measure the noise by.
    """

    def __init__(self, X: Array, Y: Array, weights: Array, intercept: bool) -> None:
        table, weights = merge_repeats(np.hstack([X, Y]), weights)
        X, Y = np.hsplit(table, [X.shape[1]])
        centre = np.average(table, axis=0, weights=weights) * intercept
        self.x_centre, self.y_centre = np.split(centre, [X.shape[1]])
        basis = PolynomialBasis(X, weights, 1, intercept=intercept)
        first = int(intercept)
        factor = triangular_factor(basis, X, Y - self.y_centre, weights)[first:, first:]
        inputs, outputs = np.hsplit(factor, [X.shape[1]])
        left, singular, right = reduced_svd(inputs[: X.shape[1]], basis, weights.sum())

        self.Z = left.T @ outputs[: len(left)]
        outputs[: len(left)] -= left @ self.Z
        floors = [rss_floor(y, weights) for y in Y.T]
        self.rss = np.maximum(np.square(outputs).sum(axis=0), floors)
        self.is_exact = self.rss <= floors
        unit = basis.to_monomials.diagonal()[first:]
        self.to_raw = unit[:, None] * right.T / singular
        self.from_raw = singular[:, None] * right / np.where(unit == 0, np.inf, unit)
        self.interpolates = min(len(X), weights.sum()) - first <= len(singular)
        self._freedom = weights.sum() - first - len(singular)
        self._residuals, self._n = outputs, float(weights.sum())
        self._turn: tuple[Array, Array] | None = None
        self.n_correlations = 0

    def decorrelate(self) -> None:
        """Replace the outputs by their canonical variates, if BIC favours correlated noise.

        The choice rests on the residuals at full rank, so it is the same at every rank. Along the
        new axes both these residuals and Z are uncorrelated, so a variance for each axis reaches
        the maximum under a full covariance (Anderson, 1951). Volumes, and so densities, are kept.
        """
        size, lengths = len(self.rss), np.sqrt(self.rss)
        is_short = self._freedom < RESIDUALS_PER_OUTPUT * size or len(self._residuals) < size
        if size == 1 or self.is_exact.any() or is_short:
            return
        _, singular, right = np.linalg.svd(self._residuals / lengths, full_matrices=False)
        n_pairs = size * (size - 1) // 2
        # Bartlett's factor makes the likelihood ratio chi-squared in small samples too.
        ratio = ((2 * size + 5) / 3 - 2 * self._freedom) * np.log(singular + 1e-300).sum()
        if singular.min() < DEPENDENT or ratio < n_pairs * np.log(self._n):
            return
        unit = np.exp(np.log(singular * lengths).mean())
        whiten = unit * right.T / singular / lengths[:, None]
        canonical = np.linalg.svd(self.Z @ whiten)[2]
        self._turn = whiten @ canonical.T, canonical @ (singular[:, None] * right * lengths) / unit
        self.Z, self.rss = self.to_axes(self.Z), np.full(size, unit**2)
        self.n_correlations = n_pairs

    def to_axes(self, deviations: Array) -> Array:
        """Turn deviations of the outputs, on the last axis, to the axes of `Z` and `rss`."""
        return deviations if self._turn is None else deviations @ self._turn[0]

    def to_outputs(self, deviations: Array) -> Array:
        """Undo `to_axes`."""
        return deviations if self._turn is None else deviations @ self._turn[1]

    def variances_of_outputs(self, variances: Array) -> Array:
        """Return the outputs' variances, from those of independent noise along the axes."""
        return variances if self._turn is None else variances @ np.square(self._turn[1])
