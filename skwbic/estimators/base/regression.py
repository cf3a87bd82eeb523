"""Standard deviations and intervals for any regressor that has a predictive distribution."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.inputs.validation import read_per_row, read_target
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.numerics.predictive import Predictive, Quantiles, central_intervals

ROWS_AT_ONCE = 512
"""Rows in one predictive distribution, which may hold a number for each draw and row."""


def mean_and_std(predictives: Iterator[Predictive]) -> tuple[Array, Array]:
    """Join the means and standard deviations of blocks of rows."""
    mean, variance = np.hstack([[block.mean(), block.variance()] for block in predictives])
    return mean, np.sqrt(variance)


def intervals(predictives: Iterator[Quantiles], coverage: float) -> Array:
    """Join the central intervals of blocks of rows, in shape (rows, 2)."""
    return np.vstack([central_intervals(block, coverage) for block in predictives])


def r_squared(estimator: Any, y: Any, predicted: Any, sample_weight: ArrayLike | None) -> float:
    """Return R², with y read as `fit` reads it."""
    observed = read_target(estimator, y, multi_output=True)
    return r2_score(observed, predicted, sample_weight=sample_weight)


class NumericTargetMixin(RegressorMixin):
    """A regressor whose y may be anything that counts as a number, such as a duration."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² of the predictions."""
        return r_squared(self, y, self.predict(X), sample_weight)


class BayesRegressor(NumericTargetMixin, BayesEstimator):
    """A regressor of one output. A subclass gives `_mean` and `_predictive`."""

    def _mean(self, X: Array) -> Array:
        """Return the posterior mean of y at each row of X."""
        raise NotImplementedError

    def _predictive(self, X: Array, scales: Array | None) -> Predictive:
        """Return the distribution of y at these sigmas or exposures; with None, of its mean."""
        raise NotImplementedError

    def _predictives(self, X: Any, kind: str, **row_data: ArrayLike | None) -> Iterator[Predictive]:
        """Yield the predictive distributions of blocks of rows."""
        X = self._read_new(X)
        scales = None
        if one_of(kind, "kind", ["observation", "mean"]) == "observation":
            scales = self._row_scales(len(X), **row_data)
        for start in range(0, len(X), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            yield self._predictive(X[rows], None if scales is None else scales[rows])

    def _forecasts(self, X: Any) -> Iterator[Predictive]:
        """Yield those of the rows that follow the fit's: any new rows, if they are independent."""
        return self._predictives(X, "observation")

    def _row_scales(self, n_rows: int, sigma: ArrayLike | None = None) -> Array:
        """Return the error bars of new rows. One bar shared by all training rows carries over."""
        if sigma is None:
            bars = self._table_.row_data.get("sigma", np.ones(1))
            if not np.allclose(bars, bars[0], rtol=1e-6, atol=0):
                raise ValueError(
                    "The model was fitted with error bars, so the spread of a new observation "
                    "needs its own: pass sigma, or ask for predict_interval(X, kind='mean')."
                )
            sigma = bars[0]
        return read_per_row(sigma, n_rows, "sigma")

    def predict(
        self, X: ArrayLike, return_std: bool = False, *, sigma: ArrayLike | None = None
    ) -> Array | tuple[Array, Array]:
        """Predict with the posterior mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation, its noise included.
        sigma : float or array-like of shape (n_samples,), default=None
            The error bars of the new rows, if `fit` had error bars.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        if return_std:
            return mean_and_std(self._predictives(X, "observation", sigma=sigma))
        return self._mean(self._read_new(X))

    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.95,
        *,
        kind: str = "observation",
        sigma: ArrayLike | None = None,
    ) -> Array:
        """Return central posterior intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.95
        kind : {"observation", "mean"}, default="observation"
            Whether to cover a new observation, or the curve itself.
        sigma : float or array-like of shape (n_samples,), default=None
            The error bars of the new rows, if `fit` had error bars.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        return intervals(self._predictives(X, kind, sigma=sigma), coverage)
