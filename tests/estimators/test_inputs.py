"""Data as users hold it gives the clean result, or an error that names the cause."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from skwbic import BayesPolyRegressor
from tests.estimators.every_kind import PROBLEMS, answers, each_of, problem

NUMERIC = [kind for kind in PROBLEMS if kind != "chain"]


def frame(X):
    return pd.DataFrame(X, columns=["age", "smoker"][: X.shape[1]], index=np.arange(len(X))[::-1])


def labelled(values):
    return pd.Series(values) if values.ndim == 1 else frame(values)


def nullable(values):
    table = labelled(values).convert_dtypes()
    return (
        table.astype({"smoker": "boolean"})
        if values.ndim == 2 and values[:, -1].max() == 1 and "smoker" in table
        else table
    )


def in_polars(values):
    integers = values.astype(int)
    return (
        pl.Series(integers)
        if values.ndim == 1
        else pl.DataFrame(dict(zip("ab", integers.T, strict=False)))
    )


def read_only(values):
    values.flags.writeable = False
    return values


FORMS = {
    "pandas": labelled,
    "nullable": nullable,
    "object": lambda values: labelled(values).astype(int).astype(object),
    "polars": in_polars,
    "float32": lambda values: values.astype(np.float32),
    "int8": lambda values: values.astype(np.int8),
    "lists": lambda values: values.tolist(),
    "read-only": read_only,
}


@cache
def clean_answers(kind):
    estimator, X, y = problem(kind)
    return answers(estimator.fit(X, y), X, y)


@each_of(PROBLEMS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(kind, form):
    estimator, X, y = problem(kind)
    held = [None if values is None else FORMS[form](values) for values in (X, y)]
    assert answers(estimator.fit(*held), held[0], y) == pytest.approx(clean_answers(kind))


@each_of(PROBLEMS)
def test_a_fit_keeps_its_own_copy_of_a_memory_map(kind, tmp_path):
    estimator, X, y = problem(kind)
    mapped = np.memmap(tmp_path / "X", float, "w+", shape=X.shape)
    mapped[:] = X
    target = None if y is None else y.copy()
    estimator.fit(mapped, target)

    np.testing.assert_array_equal(mapped, X)
    mapped[:] = 0
    if target is not None:
        target[:] = 0
    assert answers(estimator, X, y) == pytest.approx(clean_answers(kind))


@each_of(kind for kind in PROBLEMS if kind != "additive classes")
@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_a_missing_value_is_named_by_its_column(kind, dtype):
    estimator, X, y = problem(kind)
    X[3, 0] = np.nan
    with pytest.raises(ValueError, match=r"'age'.*(NaN|missing)"):
        estimator.fit(frame(X).astype(dtype), y)


@each_of(kind for kind in PROBLEMS if PROBLEMS[kind][2] is not None)
def test_a_missing_target_is_named(kind):
    estimator, X, y = problem(kind)
    y[3] = np.nan
    with pytest.raises(ValueError, match="y contains NaN"):
        estimator.fit(X, labelled(y).astype("Int64"))


@each_of(["mixture", "histogram"])
def test_a_density_never_takes_the_codes_of_a_category_for_numbers(kind):
    estimator, X, y = problem(kind)
    with pytest.raises(ValueError, match=r"'age'.*OneHotEncoder"):
        estimator.fit(frame(X).astype({"age": "category"}), y)


@each_of(PROBLEMS)
def test_sparse_input_is_refused_by_name(kind):
    estimator, X, y = problem(kind)
    with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
        estimator.fit(sparse.csr_array(X), y)


@each_of(NUMERIC)
@pytest.mark.parametrize("weight", [-1.0, 0.0, np.nan])
def test_bad_weights_are_named(kind, weight):
    estimator, X, y = problem(kind)
    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(X, y, sample_weight=np.full(len(X), weight))


@each_of(kind for kind in NUMERIC if kind != "SwitchSelector")
def test_weights_are_repeated_rows(kind):
    estimator, X, y = problem(kind)
    weights = 1 + np.arange(len(X)) % 3
    rows = np.repeat(np.arange(len(X)), weights)[::-1]
    weighted = answers(estimator.fit(X, y, sample_weight=pd.Series(weights)), X, y)
    repeated = answers(estimator.fit(X[rows], None if y is None else y[rows]), X, y)
    assert weighted == pytest.approx(repeated)


DAYS = np.array([0, 1, 3, 4, 9, 11, 12.5])
TIMES = np.datetime64("2024-02-27") + (24 * DAYS).astype("timedelta64[h]")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"t": TIMES}),
        pd.DataFrame({"t": pd.to_datetime(TIMES).tz_localize("UTC").tz_convert("Asia/Tokyo")}),
        pd.DataFrame({"t": TIMES.astype(object)}, dtype=object),
        pd.DataFrame({"t": TIMES - TIMES[0]}),
        pl.DataFrame({"t": TIMES.astype("datetime64[ms]")}),
        pl.DataFrame({"t": (TIMES - TIMES[0]).astype("timedelta64[ms]")}),
        TIMES[:, None],
    ],
    ids=["pandas", "zoned", "objects", "durations", "polars", "polars durations", "numpy"],
)
def test_times_count_as_days(X):
    model = BayesPolyRegressor().fit(X, 3 * DAYS)
    assert model.coef_ == pytest.approx([3])
    assert model.predict(X) == pytest.approx(3 * DAYS, abs=1e-9)


def test_column_names_label_the_coefficients():
    estimator, X, y = problem("polynomial")
    names = estimator.fit(frame(X), y).term_names_
    assert names == ["age", "smoker", "age^2", "age smoker", "smoker^2"]


def test_masked_values_are_missing():
    estimator, X, y = problem("polynomial")
    with pytest.raises(ValueError, match="contains NaN"):
        estimator.fit(np.ma.masked_greater(X, 30), y)


def test_periods_count_from_their_first_day():
    months = pd.DataFrame({"month": pd.period_range("2024-01", periods=4, freq="M")})
    assert BayesPolyRegressor().fit(months, [0, 31, 60, 91]).coef_ == pytest.approx([1])


TICKS = np.datetime64("2024-02-27T12:00", "ns") + 10 * np.arange(50).astype("timedelta64[ns]")


@pytest.mark.parametrize("times", [TICKS, TICKS - TICKS[0]], ids=["times", "durations"])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, lambda table: table["t"][:, None]])
def test_nanoseconds_are_kept(times, form):
    X, y = form({"t": times}), np.arange(50.0)
    model = BayesPolyRegressor().fit(X, y)

    assert model.coef_ == pytest.approx([86400 / 10e-9])
    assert model.predict(X[40:]) == pytest.approx(y[40:])


def test_a_target_too_fine_for_days_since_1970_is_refused():
    with pytest.raises(ValueError, match="Subtract the first"):
        BayesPolyRegressor().fit(np.arange(50.0)[:, None], pd.Series(TICKS))
