import numpy as np
import pytest
from numpy.testing import assert_allclose

from skwbic import BayesCountRegressor, BayesLogisticClassifier, SubsetSelector, priors
from skwbic.selection.subsets.screening import Screen
from skwbic.selection.subsets.submodels import Submodels


def table(n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, n_columns)) + 0.3
    signal = X[:, :3] @ [0.15, 0.3, 0.6]
    return X, rng.negative_binomial(3, 1 / (1 + np.exp(signal) / 3))


@pytest.mark.parametrize(
    ("name", "slack"), [("log_marginal_likelihood", 0.2), ("wbic", 2.0), ("bic", 0.1)]
)
@pytest.mark.parametrize(
    ("estimator", "most"),
    [
        (BayesLogisticClassifier(), 1),
        (BayesLogisticClassifier(fit_intercept=False), 1),
        (BayesLogisticClassifier(prior=priors.UnitNormal(3)), 2),
        (BayesCountRegressor(family="negative-binomial"), 1000),
    ],
)
def test_screened_scores_are_near_those_of_lone_fits(estimator, most, name, slack):
    X, y = table()
    X = np.column_stack([1e6 * X, X[:, 0]])
    submodels = Submodels(estimator, X, np.minimum(y, most), {}, seed=0)
    held = np.array([[0, 0, 0, 0, 0], [0, 1, 1, 0, 0], [1, 0, 1, 0, 1], [1, 1, 1, 1, 1]], bool)

    screened = Screen.of(submodels.fit_largest(), name)(held)

    assert_allclose(screened, [submodels.fit(x).measure(name).value for x in held], atol=slack)


@pytest.mark.parametrize("prior", [None, priors.Normal(1)])
def test_a_search_of_classes_agrees_with_the_list(prior):
    X, y = table(7)
    estimator = BayesLogisticClassifier(prior=prior)
    listed = SubsetSelector(estimator, random_state=1).fit(X, y > 1)

    sampled = SubsetSelector(estimator, max_subsets=1, random_state=0).fit(X, y > 1)

    misses = np.abs(sampled.inclusion_probabilities_ - listed.inclusion_probabilities_)
    assert np.all(misses <= 4 * np.hypot(sampled.inclusion_errors_, listed.inclusion_errors_))
    assert sampled.inclusion_errors_.max() <= 0.03
    assert ("Laplace" in sampled.summary()) == (prior is None)
