"""Turns data as users hold it into float64 arrays, or says what is wrong with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from skwbic.estimators.inputs.columns import (
    EPOCH,
    Column,
    Schema,
    as_array,
    is_frame,
    is_series,
    read_column,
    read_columns,
)
from skwbic.numerics.arrays import Array


class Table(NamedTuple):
    """Validated copies of what `fit` was given."""

    X: Array
    y: Array | None
    weights: Array
    row_data: dict[str, Array]
    """Those of `ROW_DATA` that were given."""

    def counted(self) -> "Table":
        """Return the rows of positive weight."""
        if self.weights.all():
            return self
        keep = self.weights > 0
        return Table(
            self.X[keep],
            None if self.y is None else self.y[keep],
            self.weights[keep],
            {name: values[keep] for name, values in self.row_data.items()},
        )


def count_rows(X: Any) -> int:
    """Return the number of rows of X, in any form that an estimator accepts."""
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X if hasattr(X, "__len__") else np.asarray(X))


def check_finite(values: Array, what: str) -> None:
    """Refuse missing and infinite values, naming `what` holds them."""
    if not np.isfinite(values).all():
        missing = np.isnan(values)
        problem, rows = ("NaN", missing) if missing.any() else ("infinity", np.isinf(values))
        raise ValueError(
            f"{what} contains {problem}, first in row {np.argwhere(rows)[0, 0]}. Criteria compare "
            "models on the same rows, so none is dropped for you: drop or impute them first."
        )


def _check_columns(columns: dict[Any, Column], coded: Array, allow_missing: bool = False) -> Array:
    if not np.isfinite(coded).all():
        for name, values in zip(columns, coded.T, strict=True):
            shown = np.where(np.isnan(values), 0.0, values) if allow_missing else values
            check_finite(shown, f"Column {name!r} of X")
    return coded


def check_complete(columns: dict[Any, Column]) -> None:
    """Refuse missing and infinite values in the columns of X."""
    for name, column in columns.items():
        check_finite(column.values, f"Column {name!r} of X")


def as_numbers(X: Any, estimator: BaseEstimator | None = None) -> Array:
    """Return a finite, two-dimensional float64 copy of X, which has no labels."""
    columns = read_columns(X, estimator)
    return _check_columns(columns, np.column_stack([each.numbers() for each in columns.values()]))


def read_coded(
    estimator: Any, X: Any, *, reset: bool, sample_weight: Any = None, allow_missing: bool = False
) -> Array:
    """Return X as numbers and codes; record its `_schema_` on `estimator`, or check it."""
    columns = read_columns(X, estimator)
    shape = len(next(iter(columns.values())).values), len(columns)
    shown = X if is_frame(X) else np.broadcast_to(0.0, shape)
    validate_data(estimator, shown, reset=reset, skip_check_array=True)
    if reset:
        has_labels = any(column.levels for column in columns.values())
        counted = read_weights(sample_weight, shape[0]) > 0 if has_labels else slice(None)
        schema = Schema.learn(columns, counted)
        estimator._schema_ = schema._replace(fitted=schema.read(columns))
    coded = estimator._schema_.fitted if reset else estimator._schema_.read(columns)
    return _check_columns(columns, coded, allow_missing)


def read_features(estimator: Any, X: Any, *, reset: bool, sample_weight: Any = None) -> Array:
    """Return X as `read_coded` does, with dummies for a regressor's or classifier's categories."""
    coded = read_coded(estimator, X, reset=reset, sample_weight=sample_weight)
    if reset and any(estimator._schema_.levels):
        if not (is_regressor(estimator) or is_classifier(estimator)):
            as_numbers(X)  # which refuses them
        has_intercept = estimator.get_params().get("fit_intercept", True)
        estimator._schema_ = estimator._schema_._replace(n_dropped=int(bool(has_intercept)))
    return estimator._schema_.dummies(coded)


def require_target(estimator: BaseEstimator, y: Any) -> None:
    """Refuse a missing y, in the words that scikit-learn uses."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def _is_text(y: Any) -> bool:
    first = y[:1] if isinstance(y, np.ndarray | list | tuple) and np.ndim(y) else []
    return any(isinstance(value, str) for value in np.ravel(first))


def read_target(estimator: BaseEstimator, y: Any, *, multi_output: bool = False) -> Array:
    """Return a numeric y as a finite float64 copy, one-dimensional unless `multi_output`."""
    require_target(estimator, y)
    columns = []
    if is_frame(y):
        columns = list(read_columns(y).values())
    elif is_series(y):
        columns = [read_column(y, "y")]
    elif isinstance(y, np.ndarray) and y.dtype.kind == "M" and y.ndim == 1:
        columns = list(read_columns(y[:, None]).values())
    if any(column.levels for column in columns) or _is_text(y):
        raise ValueError(
            "y holds categories or text, which are not numbers. To model classes, use "
            "BayesLogisticClassifier or BayesAdditiveClassifier; a selector takes either as its "
            "estimator."
        )
    if any(column.origin() != EPOCH for column in columns):
        raise ValueError(
            "y holds times that span under a second, which days since 1970 cannot resolve. "
            "Subtract the first of them: durations keep every nanosecond."
        )
    if columns:
        stacked = np.column_stack([column.values for column in columns])
        y = stacked if is_frame(y) else stacked[:, 0]
    array = as_array(y, "y", ensure_2d=False)
    check_finite(array, "y")
    return np.asarray(array if multi_output or array.ndim == 1 else column_or_1d(array, warn=True))


def read_per_row(values: ArrayLike, n_rows: int, name: str, *, allow_zero: bool = False) -> Array:
    """Return one positive number a row, from as many numbers or from one."""
    array = read_column(values, name).numbers() if is_series(values) else values
    array = np.array(np.asarray(array), dtype=np.float64)
    if array.shape not in [(), (n_rows,)]:
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_rows} rows; "
            f"got shape {array.shape}."
        )
    valid = np.isfinite(array) & (array >= 0 if allow_zero else array > 0)
    if not valid.all():
        raise ValueError(
            f"{name} must be finite and {'not negative' if allow_zero else 'positive'}; "
            f"got {array[~valid][0]}."
        )
    return np.broadcast_to(array, n_rows)


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return how often each row counts."""
    given = 1.0 if sample_weight is None else sample_weight
    weights = read_per_row(given, n_rows, "sample_weight", allow_zero=True)
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be a non-zero number.")
    return np.ascontiguousarray(weights)


def _read_trials(values: ArrayLike, n_rows: int, name: str) -> Array:
    trials = read_per_row(values, n_rows, name, allow_zero=True)
    if np.any(trials % 1):
        raise ValueError(f"{name} must be whole numbers; got {trials[trials % 1 > 0][0]}.")
    return trials


def _read_flags(values: ArrayLike, n_rows: int, name: str) -> Array:
    flags = read_per_row(values, n_rows, name, allow_zero=True)
    if np.any(other := (flags != 0) & (flags != 1)):
        raise ValueError(f"{name} must be True or False, or 1 or 0; got {flags[other][0]:g}.")
    return flags == 1


ROW_DATA: dict[str, Callable[[Any, int, str], Array]] = {
    "sigma": read_per_row,
    "exposure": partial(read_per_row, allow_zero=True),
    "trials": _read_trials,
    "censored": _read_flags,
}
"""How to read each kind of data by row. An estimator takes those that its `fit` names."""


def read_row_data(n_rows: int, **row_data: ArrayLike | None) -> dict[str, Array]:
    """Read those of `row_data` that are not None."""
    given = {name: values for name, values in row_data.items() if values is not None}
    return {name: ROW_DATA[name](values, n_rows, name) for name, values in given.items()}


def read_table(
    X: Array, y: Array | None, sample_weight: ArrayLike | None, **row_data: ArrayLike | None
) -> Table:
    """Gather X and y, which are already read, with their weights and other data by row."""
    if y is not None and len(y) != len(X):
        check_consistent_length(X, y)
    return Table(X, y, read_weights(sample_weight, len(X)), read_row_data(len(X), **row_data))


def feature_names(estimator: Any) -> list[str]:
    """Return the names of the columns that `read_features` gives a fitted estimator."""
    return estimator._schema_.dummy_names


def mean_over_rows(scores: Array, sample_weight: ArrayLike | None) -> float:
    """Return the weighted mean of log densities, of which those of no weight may be -inf."""
    weights = read_weights(sample_weight, len(scores))
    return float(np.average(scores[weights > 0], weights=weights[weights > 0]))
