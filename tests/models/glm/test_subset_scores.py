import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skwbic import BayesCountRegressor, BayesLogisticClassifier, SubsetSelector, priors
from skwbic.selection.subsets.submodels import Submodels

EVIDENCE = "log_marginal_likelihood"
HELD = np.array([[0, 0, 0, 0, 0], [0, 1, 1, 0, 0], [1, 0, 1, 0, 1], [1, 1, 1, 1, 1]], bool)


def table(n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, n_columns)) + 0.3
    signal = X[:, :3] @ [0.15, 0.3, 0.6]
    return X, rng.negative_binomial(3, 1 / (1 + np.exp(signal) / 3))


def compare(estimator, most, name):
    """Return scores of which all matter, and the measurements of lone fits."""
    X, y = table()
    X = np.column_stack([1e6 * X[:, :3], np.exp(X[:, 3] / 2), X[:, 0]])
    submodels = Submodels(estimator, X, np.minimum(y, most), {}, seed=0)
    lone = [submodels.fit(held).measure(name) for held in HELD]
    values, errors = np.transpose([each[:2] for each in lone])
    scorer = submodels.fit_largest().model.subsets(name)
    return scorer.score(HELD, -values, np.random.default_rng(0)), values, errors


MODELS = [
    (BayesLogisticClassifier(tol=0.02), 1),
    (BayesLogisticClassifier(fit_intercept=False, tol=0.02), 1),
    (BayesLogisticClassifier(prior=priors.UnitNormal(3), tol=0.02), 2),
    (BayesCountRegressor(family="negative-binomial", tol=0.02), 1000),
]


@pytest.mark.parametrize(("estimator", "most"), MODELS)
def test_batched_evidences_are_those_of_lone_fits(estimator, most):
    scores, values, errors = compare(estimator, most, EVIDENCE)

    assert np.all(np.abs(scores.values - values) <= 4 * np.hypot(scores.errors, errors) + 1e-6)
    assert scores.errors.max() < 0.03
    assert set(scores.statuses) == {"converged"}


@pytest.mark.parametrize(("name", "slack"), [("wbic", 2.0), ("bic", 0.1)])
@pytest.mark.parametrize(("estimator", "most"), MODELS)
def test_other_criteria_are_near_enough_to_guide(estimator, most, name, slack):
    scores, values, _ = compare(clone(estimator).set_params(tol=0.3), most, name)

    assert_allclose(scores.values, values, atol=slack)
    assert set(scores.statuses) == {"short"}


def test_each_subset_keeps_its_own_prior_where_rows_are_saturated():
    rng = np.random.default_rng(1)
    X = rng.lognormal(0, [3, 1, 1], (500, 3))
    y = rng.logistic(size=500) < 30 * X[:, 0] - 3
    estimator = BayesLogisticClassifier(tol=0.03, random_state=1)

    results = SubsetSelector(estimator, random_state=0).fit(X, y).results_

    for i, params in enumerate(results["params"][:3]):
        columns = [int(name[1:]) for name in params["subset"]]
        lone = clone(estimator).fit(X[:, columns], y).criterion(EVIDENCE)
        error = np.hypot(lone.score_error, results["score_error"][i])
        assert abs(results["score"][i] - lone.score) < 4 * error < 0.3


def test_only_subsets_that_matter_are_sampled():
    X, y = table()

    results = SubsetSelector(BayesCountRegressor(), random_state=0).fit(X, y).results_

    is_approximate = np.array(results["status"]) == "approximate"
    assert is_approximate.sum() >= 8
    assert results["weight"][is_approximate].sum() < 1e-4
    assert np.all(results["score_error"][~is_approximate] > 0)


def test_a_skewed_posterior_gets_a_fit_of_its_own():
    X = table()[0][:30, :2]
    X[0, 0] = 1e4

    selector = SubsetSelector(BayesLogisticClassifier(), random_state=0).fit(X, X[:, 0] > 0.3)

    assert selector.best_score_ == selector.best_estimator_.log_marginal_likelihood_


@pytest.mark.parametrize("prior", [None, priors.Normal(1)])
def test_a_search_of_classes_agrees_with_the_list(prior):
    X, y = table(7)
    estimator = BayesLogisticClassifier(prior=prior)
    listed = SubsetSelector(estimator, random_state=1).fit(X, y > 1)

    sampled = SubsetSelector(estimator, max_subsets=1, random_state=0).fit(X, y > 1)

    misses = np.abs(sampled.inclusion_probabilities_ - listed.inclusion_probabilities_)
    assert np.all(misses <= 4 * np.hypot(sampled.inclusion_errors_, listed.inclusion_errors_))
    assert sampled.inclusion_errors_.max() <= 0.03
