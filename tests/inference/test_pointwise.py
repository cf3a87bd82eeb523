import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

from skwbic import BayesCountRegressor, BayesPolyRegressor, WBICSelector, priors
from skwbic.inference.criteria.pointwise import PointwiseRun, leave_one_out_terms, waic_terms
from skwbic.inference.measurement import Quantity
from skwbic.inference.run import Refinement
from tests.support import assert_close_to


def test_the_example_of_the_loo_package(public_file):
    log_likelihood = np.loadtxt(public_file("loo_example_loglik.csv"), delimiter=",").T

    loo = leave_one_out_terms(log_likelihood, np.ones(32))

    fitted = logsumexp(log_likelihood, axis=1, b=1 / 1000).sum()
    assert loo.scores.sum() == pytest.approx(-83.589, abs=0.01)
    assert fitted - loo.scores.sum() == pytest.approx(3.33, abs=0.005)
    assert loo.pareto_k.max() == pytest.approx(0.48, abs=0.005)
    assert waic_terms(log_likelihood).scores.sum() == pytest.approx(-83.527, abs=0.01)


@pytest.mark.parametrize("name", ["looic", "waic"])
def test_sampled_scores_scatter_about_the_exact_ones_as_their_errors_say(cars, name):
    weights = np.resize([1, 0.4, 3, 0], 50)
    misses = []
    for seed in range(20):
        analysis = BayesPolyRegressor(random_state=seed).fit(*cars, weights)._analysis
        exact = analysis.pointwise(name)
        settings, (source, _) = analysis.sampler.settings, analysis.sampler.source(1.0)
        run = PointwiseRun(name, analysis.model, source, settings)
        Refinement(run, settings).measure(Quantity.PREDICTIVE)
        found = run.latest
        assert found.total.error <= 0.1
        np.testing.assert_allclose(found.scores, exact.scores, atol=0.15)
        misses.append((found.total.value - exact.total.value) / found.total.error)

    assert np.mean(np.abs(misses) < 2) >= 0.9
    assert np.std(misses) > 0.4


@pytest.mark.parametrize("n_rows", [15, 1000])
def test_leave_one_out_of_counts_matches_integration(n_rows):
    y = np.random.default_rng(0).poisson(3, n_rows)
    log_rate = np.linspace(-2, 3, 2001)
    terms = stats.poisson.logpmf(y[:, None], np.exp(log_rate))
    joint = terms.sum(axis=0) + stats.norm.logpdf(log_rate, scale=2)
    expected = (logsumexp(joint) - logsumexp(joint - terms, axis=1)).sum()

    model = BayesCountRegressor(
        0, family="poisson", prior=priors.Normal(2), tol=0.02, random_state=0
    )
    model.fit(np.zeros((n_rows, 1)), y)

    assert_close_to(model.criterion("looic"), expected, max_error=0.02)
    assert model.pareto_k_.shape == (n_rows,)


@pytest.fixture
def counts():
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (60, 1))
    return X, rng.poisson(np.exp(1 + X[:, 0]))


def test_weights_are_repeated_rows(counts):
    X, y = counts
    repeats = np.arange(60) % 3

    weighted = BayesCountRegressor(random_state=0).fit(X, y, repeats)
    repeated = BayesCountRegressor(random_state=0).fit(X.repeat(repeats, 0), y.repeat(repeats))

    assert (weighted.looic_, weighted.waic_) == pytest.approx((repeated.looic_, repeated.waic_))


def test_a_row_that_sways_the_fit_warns(counts):
    X, y = counts
    X[7], y[7] = 6.0, 1
    model = BayesCountRegressor(random_state=0).fit(X, y)

    with pytest.warns(ConvergenceWarning, match="Pareto k exceeds 0.7 in 1 row"):
        model.criterion("looic")
    assert model.pareto_k_.argmax() == 7


def test_a_missed_tolerance_warns(counts):
    model = BayesCountRegressor(tol=1e-3, max_steps=100, random_state=0).fit(*counts)

    with pytest.warns(ConvergenceWarning, match="stopped at an error of .* above tol=0.001"):
        assert model.criterion("waic").score_error > 1e-3


def test_a_selector_shows_pareto_k(counts):
    search = WBICSelector(BayesCountRegressor(), {"degree": [0, 1]}, criterion="looic")

    results = search.set_params(random_state=0).fit(*counts).results_

    assert search.best_params_ == {"degree": 1}
    assert np.all(results["max_pareto_k"] < 0.7)
    assert results["difference_error"][0] > 1


def test_a_beaten_candidate_is_sampled_down_to_tol_only_on_request(counts):
    model = BayesCountRegressor(tol=0.004, random_state=0)
    search = WBICSelector(model, {"degree": [0, 1]}, criterion="waic").fit(*counts)

    assert search.results_["score_error"][0] > 0.004 >= search.results_["score_error"][1]
    lone = model.set_params(degree=0).fit(*counts)
    assert search.estimators_[0].criterion("waic") == lone.criterion("waic")
