"""What estimators of a single variable share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skwbic.estimators.inputs.columns import is_series, read_column
from skwbic.estimators.inputs.validation import read_features
from skwbic.numerics.arrays import Array


class OneColumnMixin:
    """Takes X as one column, or as a flat sequence, which can mean nothing else."""

    def _as_column(self, X: Any) -> Any:
        return np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X

    def _check_width(self, X: Array) -> Array:
        if X.shape[1] != 1:
            raise ValueError(
                f"{type(self).__name__} models one variable, but X has {X.shape[1]} columns. "
                "Pass one of them."
            )
        return X

    def _read(self, X: Any, *, reset: bool) -> Array:
        if is_series(X):
            column = read_column(X)
            X = column.numbers() if column.times is None else column.times
        return self._check_width(read_features(self, self._as_column(X), reset=reset))

    def _read_new(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._read(X, reset=False)
