"""Forecasts of the rows that follow those of the fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skwbic.estimators.base.regression import ROWS_AT_ONCE, BayesRegressor, intervals, mean_and_std
from skwbic.estimators.inputs.clock import find_clock
from skwbic.estimators.inputs.validation import Table, feature_names
from skwbic.models.linear.model import LinearModel
from skwbic.models.series.autoregression import AutoregressiveModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive


class Forecaster(BayesRegressor):
    """A regressor whose errors may be an autoregression."""

    def _autoregression(self, table: Table, linear: LinearModel, order: int) -> AutoregressiveModel:
        """Check that the rows are a series, and return its model."""
        if table.row_data or np.any(table.weights != 1):
            raise ValueError(
                "ar_order takes each row as one step of a series, so it cannot take sample_weight "
                "or sigma. Leave them out, or use ar_order=0."
            )
        self._clock_ = find_clock(table.X, feature_names(self), self._schema_.dates)
        return AutoregressiveModel(linear, order)

    def _forecasts(self, X: Any) -> Iterator[Predictive]:
        if not isinstance(self._model, AutoregressiveModel):
            return super()._forecasts(X)
        X = self._read_new(X)
        if self._clock_:
            self._clock_.check_next(X)
        return self._model.forecasts(np.split(X, range(ROWS_AT_ONCE, len(X), ROWS_AT_ONCE)))

    def forecast(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the rows that follow the last one of the fit, continuing from its residuals.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_features)
            The next rows, in order and with none left out.
        return_std : bool, default=False
            Also return the standard deviation of each new observation.

        Returns
        -------
        mean : ndarray of shape (n_steps,)
        std : ndarray of shape (n_steps,)
            Only if `return_std`.
        """
        found = mean_and_std(self._forecasts(X))
        return found if return_std else found[0]

    def forecast_interval(self, X: ArrayLike, coverage: float = 0.95) -> Array:
        """Return central intervals, in shape (n_steps, 2), for the rows that `forecast` takes."""
        return intervals(self._forecasts(X), coverage)
