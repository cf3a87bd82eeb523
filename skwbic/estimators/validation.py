"""Turns data as users hold it into float64 arrays, or says what is wrong with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from skwbic.models.base import Array

LABEL_TYPES = ("categor", "enum", "str", "large_string", "dictionary")
DATE_TYPES = ("date", "timestamp", "period")
DURATION_TYPES = ("timedelta", "duration")
DAY = np.timedelta64(1, "D")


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


def frame_columns(X: Any) -> dict[Any, Any] | None:
    """Return the columns of a pandas or polars frame by name, and None for anything else."""
    return {name: X[name] for name in X.columns} if hasattr(X, "columns") else None


def count_rows(X: Any) -> int:
    """Return the number of rows of X, in any form that an estimator accepts."""
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X if hasattr(X, "__len__") else np.asarray(X))


def holds_labels(column: Any) -> bool:
    """Whether a frame's column is categorical or text."""
    kind = str(column.dtype).lower()
    return kind.startswith(LABEL_TYPES) or (
        kind == "object" and any(isinstance(value, str) for value in column)
    )


def holds_dates(column: Any) -> bool:
    """Whether a frame's column, or an array, holds points in time."""
    kind = str(column.dtype).lower()
    return kind.startswith(DATE_TYPES) or (
        kind == "object" and any(hasattr(value, "toordinal") for value in column)
    )


def holds_numbers(column: Any) -> bool:
    """Whether a frame's column is neither labels nor times."""
    is_duration = str(column.dtype).lower().startswith(DURATION_TYPES)
    return not (holds_labels(column) or holds_dates(column) or is_duration)


def _as_days(values: Any, kind: str) -> Array:
    """Return durations in days, and times in days since 1970."""
    unit = "timedelta64[us]" if kind.startswith(DURATION_TYPES) else "datetime64[us]"
    times = np.asarray(values, dtype=unit)
    return (times - np.zeros((), unit)) / DAY


def column_as_numbers(column: Any, name: Any) -> Array:
    """Return a frame's column as floats, with NaN for what is missing."""
    kind = str(column.dtype).lower()
    if holds_labels(column):
        raise ValueError(
            f"Column {name!r} holds categories or text, which are not numbers. Encode it first, "
            "for instance with OneHotEncoder(drop='first') in a ColumnTransformer."
        )
    if kind.startswith("period"):
        return _as_days(column.dt.to_timestamp(), kind)
    if holds_dates(column) or kind.startswith(DURATION_TYPES):
        return _as_days(column, kind)
    if kind == "object" and hasattr(column, "isna"):
        column = column.mask(column.isna(), np.nan)
    return check_array(
        column, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0
    )


def _plain(values: Any) -> Any:
    """Turn times into days, and into NaN the masked entries that scikit-learn would unhide."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return _as_days(values, str(values.dtype))
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def check_finite(values: Array, what: str) -> None:
    """Refuse missing and infinite values, naming `what` holds them."""
    if not np.isfinite(values).all():
        missing = np.isnan(values)
        problem, rows = ("NaN", missing) if missing.any() else ("infinity", np.isinf(values))
        raise ValueError(
            f"{what} contains {problem}, first in row {np.argwhere(rows)[0, 0]}. Criteria compare "
            "models on the same rows, so none is dropped for you: drop or impute them first."
        )


def as_numbers(X: Any, estimator: BaseEstimator | None = None) -> Array:
    """Return a finite, two-dimensional float64 copy of X."""
    if hasattr(X, "columns") and len(set(X.columns)) < len(X.columns):
        raise ValueError("X has columns of the same name. Give each column its own.")
    columns = frame_columns(X)
    if columns:
        X = np.column_stack([column_as_numbers(column, name) for name, column in columns.items()])
    elif hasattr(X, "to_frame"):
        X = np.asarray(X)  # scikit-learn's message for a 1-D array names the remedy
    array = check_array(
        _plain(X),
        dtype=np.float64,
        ensure_all_finite=False,
        copy=True,
        estimator=estimator,
        input_name="X",
    )
    if not np.isfinite(array).all():
        for name, values in zip(columns or range(array.shape[1]), array.T, strict=True):
            check_finite(values, f"Column {name!r} of X")
    return np.asarray(array)


def read_features(estimator: BaseEstimator, X: Any, *, reset: bool) -> Array:
    """Return X as numbers; record its columns on `estimator`, or check them against it."""
    if hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return as_numbers(X, estimator)
    array = as_numbers(X, estimator)
    validate_data(estimator, array, reset=reset, skip_check_array=True)
    return array


def require_target(estimator: BaseEstimator, y: Any) -> None:
    """Refuse a missing y, in the words that scikit-learn uses."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def read_target(estimator: BaseEstimator, y: Any, *, multi_output: bool = False) -> Array:
    """Return a numeric y as a finite float64 copy, one-dimensional unless `multi_output`."""
    require_target(estimator, y)
    if columns := frame_columns(y):
        y = np.column_stack([column_as_numbers(column, name) for name, column in columns.items()])
    elif hasattr(y, "to_frame"):
        if holds_labels(y):
            raise ValueError(
                "y holds categories or text, which are not numbers. To model classes, use "
                "BayesLogisticClassifier; a selector takes it as its estimator."
            )
        y = column_as_numbers(y, "y")
    array = check_array(
        _plain(y),
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=False,
        copy=True,
        input_name="y",
    )
    check_finite(array, "y")
    return np.asarray(array if multi_output or array.ndim == 1 else column_or_1d(array, warn=True))


def read_per_row(values: ArrayLike, n_rows: int, name: str, *, allow_zero: bool = False) -> Array:
    """Return one positive number a row, from as many numbers or from one."""
    array = column_as_numbers(values, name) if hasattr(values, "to_frame") else values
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
    "exposure": partial(read_per_row, allow_zero=False),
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
    weights = read_per_row(
        1.0 if sample_weight is None else sample_weight, len(X), "sample_weight", allow_zero=True
    )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be a non-zero number.")
    return Table(X, y, np.ascontiguousarray(weights), read_row_data(len(X), **row_data))


def feature_names(estimator: Any) -> list[str]:
    """Return the names of a fitted estimator's columns, or x0, x1, ..."""
    default = [f"x{i}" for i in range(estimator.n_features_in_)]
    return list(getattr(estimator, "feature_names_in_", default))
