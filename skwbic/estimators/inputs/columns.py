"""Reads the columns of any data frame or array, and encodes them the one way."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from sklearn.utils import check_array

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

UNSEEN = -1
"""The code of a level that the fit did not see."""
MAX_DUMMIES = 2000
EPOCH, DAY, BRIEF = np.datetime64(0, "D"), np.timedelta64(1, "D"), np.timedelta64(1, "s")
"""Days since 1970 are good to about 0.3 µs, so times within `BRIEF` count from their first."""
MANY_LEVELS, MOSTLY = 20, 0.9
"""Text of more levels, with this share of numerals among them, is a damaged column of numbers."""
NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?")


class Column(NamedTuple):
    """One column of a user's table."""

    name: Any
    values: Array
    """Floats: numbers, days, or positions in `levels`. NaN is missing."""
    levels: tuple[Any, ...] | None = None
    """The labels of a categorical or text column, in its own order or else sorted."""
    ordered: bool = False
    times: Array | None = None
    """The points in time that `values` rounds, or that its labels spell."""

    @property
    def is_time(self) -> bool:
        """Whether a fit takes it for times. A few dates in text are labels, as of survey waves."""
        return self.times is not None and (self.levels is None or len(self.levels) > MANY_LEVELS)

    def numbers(self, origin: np.datetime64 = EPOCH) -> Array:
        """Return the values, with times in days since `origin`; labels are refused."""
        if self.levels is not None and not self.is_time:
            raise ValueError(
                f"Column {self.name!r} holds categories or text, where numbers are needed. Convert "
                "it, leave it out, or encode it with OneHotEncoder in a ColumnTransformer."
            )
        return self.values if self.times is None else (self.times - origin) / DAY

    def unlabelled(self) -> Self:
        """Return it with any dates in text taken for times, however few they are."""
        return self if self.times is None else self._replace(levels=None)

    def origin(self) -> np.datetime64:
        """Return the time from which to count, so that rounding merges no times."""
        times = np.empty(0) if self.times is None else self.times[~np.isnat(self.times)]
        is_brief = len(times) and times.min() < times.max() < times.min() + BRIEF
        return times.min() if is_brief else EPOCH


def is_frame(X: Any) -> bool:
    """Whether X is a data frame, of any library."""
    return is_into_dataframe(X)


def is_series(values: Any) -> bool:
    """Whether `values` is a frame's column, of any library."""
    return is_into_series(values)


def as_frame(X: Any) -> Any:
    """Return a data frame of any library behind narwhals's one interface."""
    try:
        return nw.from_native(X, eager_only=True)
    except nw.exceptions.DuplicateError:
        raise ValueError("X has columns of the same name. Give each column its own.") from None


def target_names(y: Any) -> list[str]:
    """Return the name of each column of a y that `fit` has accepted."""
    if is_frame(y):
        return [str(name) for name in y.columns]
    if is_series(y):
        return [str(y.name or "y")]
    width = np.asarray(y).shape[1:] or (1,)
    return [f"y{i}" for i in range(width[0])] if width[0] > 1 else ["y"]


def as_array(values: Any, name: str, **options: Any) -> Array:
    """Return what is no frame as a new array of floats, with times in days and NaN if masked."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        values = _from_times(name, values).values
    elif np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)  # scikit-learn would unhide them
    options = {"ensure_all_finite": False, "copy": True, "input_name": name} | options
    return np.asarray(check_array(values, dtype=np.float64, **options))


def read_columns(X: Any, estimator: Any = None) -> dict[Any, Column]:
    """Return the columns of a frame by name, or those of an array as x0, x1 and so on."""
    if is_frame(X) and (frame := as_frame(X)).columns and len(frame):
        return {name: read_column(frame.get_column(name)) for name in frame.columns}
    # scikit-learn's message for a 1-D array names the remedy.
    array = as_array(np.asarray(X) if is_series(X) else X, "X", estimator=estimator, copy=False)
    has_times = isinstance(X, np.ndarray) and X.dtype.kind == "M"
    return {
        f"x{i}": Column(f"x{i}", values, times=X[:, i] if has_times else None)
        for i, values in enumerate(array.T)
    }


def read_column(native: Any, name: Any = None) -> Column:
    """Read a series of any library."""
    series = nw.from_native(native, series_only=True)
    name, dtype = series.name if name is None else name, series.dtype
    if dtype.is_numeric() and not dtype.is_decimal():
        return Column(name, np.asarray(series.to_numpy(), dtype=float))
    if dtype == nw.Boolean:
        return Column(name, np.asarray(series.cast(nw.Float64).to_numpy(), dtype=float))
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _from_times(name, series.to_numpy())
    is_missing = series.is_null().to_numpy()
    present = series.filter(~series.is_null()).to_list()
    is_declared = dtype in (nw.Categorical, nw.Enum)
    if is_declared or any(isinstance(value, str) for value in present):
        # The order of polars's Categorical is that in which the process met its labels.
        has_order = dtype == nw.Enum or (is_declared and series.implementation.is_pandas_like())
        levels = series.cat.get_categories().to_list() if has_order else sorted({*present}, key=str)
        if not is_declared:
            _check_text(name, levels)
        found = Column(name, _codes(present, levels), tuple(levels), dtype == nw.Enum)
    else:
        found = _from_objects(name, present)
    values = np.full(len(is_missing), np.nan)
    values[~is_missing] = found.values
    if found.levels and not is_declared:
        return found._replace(values=values, times=_spelt_times(found.levels, values))
    return found._replace(values=values, times=None if is_missing.any() else found.times)


def _from_times(name: Any, times: Array) -> Column:
    if times.dtype.kind == "m":
        return Column(name, times / DAY)
    return Column(name, (times - EPOCH) / DAY, times=times)


def _from_objects(name: Any, objects: list[Any]) -> Column:
    objects = [getattr(each, "start_time", each) for each in objects]  # a period's first day
    for kinds, unit in [(date | np.datetime64, "M8[us]"), (timedelta | np.timedelta64, "m8[us]")]:
        if objects and isinstance(objects[0], kinds):
            return _from_times(name, np.array(objects, dtype=unit))
    try:
        return Column(name, np.array([float(each) for each in objects]))
    except TypeError as error:
        raise TypeError(f"Column {name!r} holds neither numbers, times nor text: {error}") from None


def _spelt_times(levels: Sequence[Any], codes: Array) -> Array | None:
    """Return each row's time, if every label is one in ISO 8601, which has a single reading."""
    if all(isinstance(level, str) and ISO_TIME.fullmatch(level) for level in levels):
        with suppress(ValueError):  # such as a thirteenth month
            times = np.array([*(level.removesuffix("Z") for level in levels), "NaT"], "M8[us]")
            return times[np.nan_to_num(codes, nan=-1).astype(int)]
    return None


def _check_text(name: Any, levels: Sequence[Any]) -> None:
    others = [level for level in levels if not NUMERAL.fullmatch(str(level))]
    is_identifier = all(isinstance(level, str) and level.isdigit() for level in levels)
    if len(levels) > MANY_LEVELS and len(others) < (1 - MOSTLY) * len(levels) and not is_identifier:
        raise ValueError(
            f"Column {name!r} is text, but looks like numbers, such as {(others or levels)[0]!r} "
            "among them. Convert it to numbers or, if they are labels, to a category."
        )


def _codes(labels: Iterable[Any], levels: Sequence[Any]) -> Array:
    known = {level: code for code, level in enumerate(levels)}
    return np.array([known.get(label, UNSEEN) for label in labels], dtype=float)


class Schema(NamedTuple):
    """What a fit learnt of the columns of X."""

    names: list[str]
    levels: list[tuple[Any, ...] | None]
    origins: list[np.datetime64]
    dates: list[str]
    """The names of the columns that hold points in time."""
    fitted: Array | None = None
    """The rows of the fit, as `read` gives them."""
    n_dropped: int = 1
    """The first levels that get no dummy; 0 where there is no intercept to stand for them."""

    @classmethod
    def learn(cls, columns: dict[Any, Column], counted: Array | slice = slice(None)) -> Self:
        """Keep the levels that have a `counted` row."""

        def seen(column: Column) -> tuple[Any, ...] | None:
            if column.levels is None or column.is_time:
                return None
            codes = np.unique(column.values[counted])
            return tuple(column.levels[int(code)] for code in codes[codes >= 0])

        is_named = all(isinstance(name, str) for name in columns)
        names = list(columns) if is_named else [f"x{i}" for i in range(len(columns))]
        origins = [column.origin() for column in columns.values()]
        named = zip(names, columns.values(), strict=True)
        dates = [name for name, column in named if column.is_time]
        return cls(names, [seen(column) for column in columns.values()], origins, dates)

    def read(self, columns: dict[Any, Column]) -> Array:
        """Return a new array of numbers and codes, with `UNSEEN` for new levels, NaN if missing."""
        parts = [
            _recode(column, levels) if levels else column.unlabelled().numbers(origin)
            for column, levels, origin in zip(
                columns.values(), self.levels, self.origins, strict=True
            )
        ]
        coded = np.empty((len(parts[0]), len(parts)))
        for rows in blocks(*coded.shape, at_least=1024):  # whole columns would miss the cache
            coded[rows] = np.array([part[rows] for part in parts]).T
        return coded

    @property
    def widths(self) -> list[int]:
        """How many columns `dummies` makes of each."""
        return [max(len(each) - self.n_dropped, 1) if each else 1 for each in self.levels]

    @property
    def factors(self) -> tuple[range, ...]:
        """The dummies of each category."""
        ends = zip(np.cumsum(self.widths).tolist(), self.widths, self.levels, strict=True)
        return tuple(range(end - width, end) for end, width, levels in ends if levels)

    @property
    def dummy_names(self) -> list[str]:
        """The names of the columns that `dummies` makes."""
        return [
            each
            for name, levels in zip(self.names, self.levels, strict=True)
            for each in [f"{name}_{x}" for x in (levels or ())[self.n_dropped :]] or [name]
        ]

    def dummies(self, coded: Array) -> Array:
        """Replace codes by dummies. An unseen level gets the average of the levels' effects."""
        if not any(self.levels):
            return coded
        if sum(map(len, self.factors)) > MAX_DUMMIES:
            name = self.names[int(np.argmax(self.widths))]
            raise ValueError(
                f"Column {name!r} makes {max(self.widths):,} terms, and the categories together "
                f"may make at most {MAX_DUMMIES:,}. Leave it out, merge its rare levels, or give "
                f"it group effects with BayesAdditiveRegressor or BayesAdditiveClassifier."
            )
        parts = []
        for values, levels, width in zip(coded.T, self.levels, self.widths, strict=True):
            part = values[:, None]
            if levels:
                is_level = part == self.n_dropped + np.arange(width)
                share = 1 / len(levels) if len(levels) > self.n_dropped else 0.0
                part = np.where(part == UNSEEN, share, is_level)
            parts.append(part)
        return np.hstack(parts)

    def joined(self, X: Any) -> Any:
        """Return the rows of the fit and then those of X, in a form that a new fit can read."""
        assert self.fitted is not None
        X = X if np.ndim(X) == 2 else np.asarray(X)[:, None]  # one variable may come flat
        columns = read_columns(X)
        both = np.concatenate([self.fitted, self.read(columns)])
        if not is_frame(X):
            return both
        backend, parts = as_frame(X).implementation, {}
        for values, column, levels in zip(both.T, columns.values(), self.levels, strict=True):
            parts[column.name] = nw.new_series(column.name, values, backend=backend)
            if levels:
                labels = [
                    *_labels(Column(None, values[: len(self.fitted)], levels)),
                    *_labels(column),
                ]
                parts[column.name] = nw.new_series(
                    column.name, labels, nw.Categorical, backend=backend
                )
        return nw.from_dict(parts).to_native()


def _labels(column: Column) -> list[str | None]:
    """Return a column's labels as text. `UNSEEN`, in a row that does not count, takes any."""
    return [
        None if np.isnan(x) else str(column.levels[int(x)]) if column.levels else f"{x:.15g}"
        for x in column.values
    ]


def _recode(column: Column, levels: Sequence[Any]) -> Array:
    """Return the positions in `levels` of a column's labels, which may have come as numbers."""
    is_present = ~np.isnan(column.values)
    values, which = np.unique(column.values[is_present], return_inverse=True)
    labels = [column.levels[int(code)] for code in values] if column.levels else values.tolist()
    codes = _codes(labels, levels)
    if labels and codes.max() < 0 and isinstance(labels[0], str) != isinstance(levels[0], str):
        raise ValueError(
            f"Column {column.name!r} had labels like {levels[0]!r} in fit, but now holds "
            f"{labels[0]!r}. Pass a data frame whose columns have the same types."
        )
    found = np.full(len(is_present), np.nan)
    found[is_present] = codes[which]
    return found
