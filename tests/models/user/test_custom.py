import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import digamma, gammaln
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.errors.curve_calibration import Weibull
from skwbic import BayesCustomEstimator, BayesPolyRegressor, WBICSelector, criterion_scorer, priors
from skwbic.exceptions import UndefinedCriterionError
from tests.support import assert_close_to

rng = np.random.default_rng(0)
TIMES = rng.exponential(0.5, (50, 1))
X = rng.normal(size=(60, 1))
y = 1 - X[:, 0] + X[:, 0] ** 2 + rng.normal(size=60)


class Exponential(BayesCustomEstimator):
    def sample_prior(self, size, rng):
        return {"rate": rng.exponential(size=size)}

    def log_prior(self, rate):
        return stats.expon.logpdf(rate)

    def log_likelihood(self, X, y, rate):
        return np.log(rate) - rate * np.abs(X[:, 0])


class Polynomial(BayesCustomEstimator):
    def __init__(self, degree=1, random_state=0):
        self.degree = degree
        self.random_state = random_state

    def sample_prior(self, size, rng):
        return {"coef": rng.normal(0, 3, (size, self.degree + 1))}

    def log_prior(self, coef):
        return stats.norm.logpdf(coef, 0, 3).sum(axis=1)

    def log_likelihood(self, X, y, coef):
        fitted = coef @ np.vander(X[:, 0], self.degree + 1, increasing=True).T
        return -(np.square(y - fitted) + np.log(2 * np.pi)) / 2


class Uniform(Exponential):
    def log_likelihood(self, X, y, rate):
        return np.where(X[:, 0] < rate, -np.log(rate), -np.inf)


@parametrize_with_checks([Exponential(n_walkers=128)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_conjugate_model_matches_its_closed_forms():
    model = Exponential(random_state=0).fit(TIMES)
    n, total, beta = 50, TIMES.sum(), 1 / np.log(50)
    shape, rate = 1 + beta * n, 1 + beta * total
    evidence = gammaln(n + 1) - (n + 1) * np.log(total + 1)
    left_out = stats.lomax.logpdf(TIMES, n, scale=1 + total - TIMES).sum()

    assert_close_to(
        model.criterion("wbic"), n * (digamma(shape) - np.log(rate)) - total * shape / rate
    )
    assert_close_to(model.criterion("log_marginal_likelihood"), evidence)
    assert_close_to(model.criterion("looic"), left_out)
    assert model.bic_ == pytest.approx(-2 * n * (np.log(n / total) - 1) + np.log(n))
    assert model.params_["rate"] == pytest.approx((n + 1) / (total + 1), rel=0.02)
    predictive = stats.lomax.logpdf([0.1, 1.0], n + 1, scale=1 + total)
    assert_allclose(model.score_samples([[0.1], [1.0]]), predictive, atol=0.02)


def test_vector_parameters_match_the_linear_model():
    linear = BayesPolyRegressor(3, prior=priors.Normal(3), noise_variance=1, sampler="exact")
    linear.fit(X, y)
    model = pickle.loads(pickle.dumps(Polynomial(3).fit(X, y)))

    for name in ["wbic", "log_marginal_likelihood", "bic"]:
        assert_close_to(model.criterion(name), linear.criterion(name).score)
    assert_allclose(
        model.max_likelihood_params_["coef"], np.polyfit(X[:, 0], y, 3)[::-1], atol=1e-4
    )
    assert model.sample_posterior(7)["coef"].shape == (7, 4)


def test_the_maximum_matches_scipy_even_at_a_cliff():
    shape, _, scale = stats.weibull_min.fit(TIMES[:, 0], floc=0)
    found = Weibull().fit(TIMES).max_likelihood_params_
    assert found == pytest.approx({"shape": shape, "scale": scale}, rel=1e-3)
    assert Uniform().fit(TIMES).max_likelihood_params_["rate"] == pytest.approx(
        TIMES.max(), rel=1e-5
    )


def test_selectors_and_scorers_take_a_custom_model():
    grid = {"degree": [1, 2, 3]}
    assert WBICSelector(Polynomial(), grid).fit(X, y).best_params_ == {"degree": 2}
    search = GridSearchCV(Polynomial(), grid, scoring=criterion_scorer("bic"), cv=2)
    assert search.fit(X, y).best_params_ == {"degree": 2}


def test_set_params_leaves_a_fit_alone():
    expected = Polynomial(2).fit(X, y).bic_
    assert Polynomial(2).fit(X, y).set_params(degree=1).bic_ == expected


@pytest.mark.parametrize(
    "log_prior", [lambda self, rate: stats.expon.logpdf(rate) + 1, lambda self, rate: -2 * rate]
)
def test_a_prior_without_its_constant_has_no_marginal_likelihood(log_prior):
    model = type("Careless", (Exponential,), {"log_prior": log_prior})().fit(TIMES)
    with pytest.raises(UndefinedCriterionError, match="normalis"):
        model.criterion("log_marginal_likelihood")


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("sample_prior", lambda self, size, rng: rng.random(size), "must return a dict"),
        ("sample_prior", lambda self, size, rng: {"rate": rng.poisson(3, size)}, "continuous"),
        ("sample_prior", lambda self, size, rng: {"rate": rng.normal(size=size)}, "one prior"),
        ("log_prior", lambda self, rate: -rate.sum(), "one number for each of the"),
        ("log_likelihood", lambda self, X, y, rate: -rate[:, 0] * X.sum(), "Do not sum"),
        ("log_likelihood", lambda self, X, y, rate: -rate * X[:, 0].cumsum(), "on its own"),
        ("log_likelihood", lambda self, X, y, rate: -rate * np.r_[X[1:, 0], 0], "on its own"),
    ],
)
def test_mistakes_in_a_definition_are_named(method, function, message):
    with pytest.raises(ValueError, match=message):
        type("Mistaken", (Exponential,), {method: function})().fit(TIMES)


def test_a_selector_scores_a_model_that_has_a_y():
    search = WBICSelector(Polynomial(), {"degree": [1, 2]}, criterion="bic").fit(X, y)

    assert search.score(X, y) == pytest.approx(search.best_estimator_.score(X, y))


def test_shares_that_sum_to_one_are_refused():
    class Shares(Polynomial):
        def sample_prior(self, size, rng):
            return {"coef": rng.dirichlet([1, 1], size)}

    with pytest.raises(ValueError, match="k - 1 of k shares"):
        Shares().fit(X, y)


def test_a_declared_probability_is_not_compared_with_a_density():
    class Labels(Polynomial):
        likelihood_kind = "labels"

    with pytest.raises(ValueError, match="do not compare"):
        WBICSelector([("own", Labels()), ("line", BayesPolyRegressor())]).fit(X, y)
