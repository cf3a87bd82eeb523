"""Formulas: what they mean, and what is said of bad ones."""

import numpy as np
import pandas as pd
import pytest

from skwbic import BayesAdditiveRegressor, SubsetSelector

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 2, (90, 3)), columns=["a", "b", "odd (name) | x"])
X["kind"], X["g"], X["flag"] = np.tile(list("pqr"), 30), np.arange(90) // 9, np.arange(90) % 2
y = X.a + (X.kind == "p") + rng.normal(0, 0.3, 90)


def fit(formula, frame=X):
    return BayesAdditiveRegressor(formula, random_state=0).fit(frame, y[: len(frame)])


@pytest.mark.parametrize(
    ("formula", "meaning"),
    [
        ("y ~ a * kind", "a + kind + a:kind"),
        ("a + s(a)", "s(a)"),
        ("s(np.log(a), k=5) - 1", "0 + s(np.log(a), k=5)"),
        ("s(a, kind)", "kind + s(a) + s(a, kind)"),
        ("a + s(a, b)", "a + s(b) + s(a, b)"),
        ("s(`odd (name) | x`) + s(flag)", "s(`odd (name) | x`) + s(flag)"),
        ("np.log(`odd (name) | x`) + {a + b}", "np.log(`odd (name) | x`) + I(a + b)"),
        ("(1|g/kind)", "(1 | g) + (1 | g:kind)"),
        ("(1 | g) + (0 + a | g) + C(flag)", "C(flag) + (1 | g) + (0 + a | g)"),
        ("(kind | g) + s(a, kind)", "kind + s(a) + s(a, kind) + (kind | g)"),
        ("1", "1"),
    ],
)
def test_the_fitted_formula_means_the_same(formula, meaning):
    model = fit(formula)
    assert model.predict(X) == pytest.approx(fit(meaning).predict(X))
    assert model.predict(X) == pytest.approx(fit(model.formula_).predict(X))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + kidn", "'kidn', which is no column of X. Did you mean kind"),
        ("s(bb)", "'bb'"),
        ("np.log(bb)", "'bb'"),
        ("a + (1 | gg)", "'gg'"),
        ("(aa | g)", "'aa'"),
        ("a + (1 | g", "brackets"),
        ("a + 1 | g", "stand alone"),
        ("s(a):b", "stand alone"),
        ("(a || g)", "uncorrelated"),
        ("s(a, b, g)", "no smooth term"),
        ("s(a, bs='cr')", "no smooth term"),
        ("s(a, k=1000)", "between 3 and"),
        ("s(kind)", "curve of a category"),
        ("a ~ b", "left side"),
        ("np.log(y) ~ b", "left side"),
        ("a + * b", "cannot be read"),
        ("a + nonsense(b)", "cannot be evaluated"),
        ("np.log(flag)", r"np.log\(flag\) in the formula is -inf in row 0"),
        ("(flag + I(2 * flag) | g)", "repeat each other"),
        ("0", "nothing to fit"),
        ("", "formula must be"),
        (3, "formula must be"),
        (" * ".join(["a", "b"] * 20), "limit"),
    ],
)
def test_a_bad_formula_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        fit(formula)


def test_too_many_levels_are_refused_by_name():
    ids = pd.DataFrame({"u": np.arange(12_000) % 6000, "v": np.arange(12_000) // 2})
    for formula, name in [("(1 | u) + (1 | v)", r"\(1 \| u\) \(6,000\)"), ("C(u)", r"C\(u\)")]:
        with pytest.raises(ValueError, match=name):
            BayesAdditiveRegressor(formula).fit(ids, ids.u)


def test_names_and_labels_are_never_code(capsys):
    frame = pd.DataFrame({"print(1)": X.a, "kind": X.kind.map("{{print('{}')}}".format)})
    for formula in (None, "s(`print(1)`) + kind", "."):
        assert fit(formula, frame).score(frame, y) > 0.6
    assert not capsys.readouterr().out


@pytest.mark.parametrize("formula", ["a * kind + C(g)", "s(a) + kind + C(g)"])
def test_an_unseen_level_of_a_fixed_effect_gets_the_average(formula):
    model, row = fit(formula), X.iloc[[0] * 30]
    every = row.assign(kind=np.repeat(list("pqr"), 10), g=np.tile(np.arange(10), 3))
    assert model.predict(row[:1].assign(kind="new", g=77)) == pytest.approx(
        model.predict(every).mean()
    )


@pytest.mark.parametrize(
    "name", ["a` + I(print(1) or a) + `a", "size `cm`", "a\\", "1", "it's", ".", "", "x\ny", "in"]
)
def test_no_name_escapes_a_formula_that_is_written_for_it(name, capsys):
    frame = pd.DataFrame({name: X.a, "+ I(print(1)) +": X.flag, "a": X.flag})
    for formula in (None, "."):
        selector = SubsetSelector(BayesAdditiveRegressor(formula), criterion="bic", random_state=0)
        assert list(selector.fit(frame, y).get_feature_names_out()) == [name]
    assert not capsys.readouterr().out


def test_a_name_with_a_dot_needs_no_backticks():
    dotted = X.rename(columns={"a": "a.1", "b": "b.c"})
    found = fit("np.log(a.1) + s(b.c)", dotted).predict(dotted)
    assert found == pytest.approx(fit("np.log(a) + s(b)").predict(X))


def test_new_rows_need_only_the_formulas_columns():
    model = fit("s(a) + C(flag) + (1 | C(g))", X.assign(np=1.0))
    assert model.term_names_ == ["C(flag)[T.1]", "a"]
    assert model.predict(X[["g", "flag", "a"]]) == pytest.approx(model.predict(X.assign(np=1.0)))
    with pytest.raises(ValueError, match="flag"):
        model.predict(X[["g", "a"]])


def test_draws_of_many_levels_are_refused_before_they_take_the_memory():
    model = BayesAdditiveRegressor("(1 | x0)").fit(np.arange(8000)[:, None] // 2, np.arange(8000))
    with pytest.raises(ValueError, match="fewer draws"):
        model.sample_posterior(10**6)
