"""`SubsetSelector` over the terms of a formula."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from skwbic import BayesAdditiveClassifier, BayesAdditiveRegressor, SubsetSelector

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(160, 3)), columns=["a", "b", "c d"])
X["kind"], X["g"] = rng.choice(list("pqr"), 160), np.arange(160) % 8
SIGNAL = np.sin(2 * X.a) + 0.5 * X.b + X.b * (X.kind == "p") + X.g / 4
y = SIGNAL + rng.normal(0, 0.5, 160)


def probabilities(selector):
    return dict(zip(*map(selector.effects_.get, ["name", "inclusion_probability"]), strict=True))


def test_each_column_is_absent_straight_or_curved():
    frame, target = X[["a", "b", "c d"]], np.sin(2 * X.a) + X.b + (y - SIGNAL)
    selector = SubsetSelector(BayesAdditiveRegressor(), random_state=0).fit(frame, target)
    found = probabilities(selector)

    assert list(found) == ["a", "b", "c d", "s(a)", "s(b)", "s(c d)"]
    assert len(selector.model_weights_) == 27
    assert selector.best_estimator_.formula_ == "b + s(a)"
    assert found["s(a)"] > 0.99 > 0.5 > max(found["s(b)"], found["c d"])
    assert selector.inclusion_probabilities_ == pytest.approx(list(found.values())[:3])
    assert list(selector.get_feature_names_out()) == ["a", "b"]
    assert selector.coef_[1:] == pytest.approx([1, 0], abs=0.1)
    assert pickle.loads(pickle.dumps(selector)).score(frame, target) > 0.8


def test_pairs_need_their_lower_orders_and_groups_stay():
    estimator = BayesAdditiveRegressor("s(a) + b:kind + (1 | g)")
    frame = X.assign(unused=np.nan)
    selector = SubsetSelector(estimator, always=["s(a)"], random_state=0).fit(frame, y)
    table = pd.DataFrame(selector.coef_table()).set_index("term")

    assert set(selector.best_params_["subset"]) == {"a", "b", "kind", "b:kind", "s(a)"}
    assert len(selector.model_weights_) == 5
    assert selector.inclusion_probabilities_ == pytest.approx([1, 1, 0, 1, 1, 0], abs=1e-3)
    assert table.loc["b:kind[T.q]", "mean"] == pytest.approx(-1, abs=0.25)
    assert "(1 | g)" in selector.best_estimator_.formula_
    assert "s(a)" in selector.summary()
    assert selector.predict_interval(frame[:2]).shape == (2, 2)


@pytest.mark.parametrize("criterion", ["log_marginal_likelihood", "bic"])
@pytest.mark.parametrize("kind", [BayesAdditiveRegressor, BayesAdditiveClassifier])
def test_weights_are_those_of_separate_fits(kind, criterion):
    noise = np.random.default_rng(1).logistic(size=160)
    target = 0.5 * X.a + 0.25 * X.a**2 + 0.3 * X.b + noise
    target = target > 0 if kind is BayesAdditiveClassifier else target
    selector = SubsetSelector(kind("s(a) + b"), criterion=criterion, model_prior="uniform")
    results = selector.set_params(random_state=0).fit(X, target).results_
    formulas = [" + ".join(["1", *params["subset"]]) for params in results["params"]]
    scores = [kind(f, random_state=0).fit(X, target).criterion(criterion).score for f in formulas]

    assert results["score"] == pytest.approx(scores, abs=0.01 if criterion == "bic" else 0.4)
    assert results["weight"] == pytest.approx(softmax(scores), abs=0.03)


def test_a_search_agrees_with_the_list():
    target = y - SIGNAL + 0.12 * X.a**2 + 0.1 * X.b
    estimator = BayesAdditiveRegressor("s(a) + s(b) + s(a, b, k=3) + kind")
    listed, sampled = (
        SubsetSelector(estimator, max_subsets=limit, random_state=0).fit(X, target)
        for limit in (None, 4)
    )
    assert (listed.search_, sampled.search_) == ("exhaustive", "sampled")
    assert probabilities(sampled) == pytest.approx(probabilities(listed), abs=0.06)


def test_fixed_effects_alone_are_weighed_as_columns_are():
    columns = ["a", "b", "kind"]
    by_formula = SubsetSelector(BayesAdditiveRegressor("a + b + kind"), random_state=0).fit(X, y)
    by_column = SubsetSelector().fit(X[columns], y)

    assert probabilities(by_formula) == pytest.approx(probabilities(by_column))
    assert by_formula.predict(X) == pytest.approx(by_column.predict(X[columns]))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [("0 + a", {}, "intercept"), ("(1 | g)", {}, "no fixed"), ("a", {"groups": [[0]]}, "groups")],
)
def test_what_cannot_be_weighed_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        SubsetSelector(BayesAdditiveRegressor(formula), **options).fit(X, y)
