"""Sampled values against integrals that use no Markov chain and none of the model's algebra."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma, gammaln, k0, logsumexp, polygamma, softmax
from sklearn.exceptions import ConvergenceWarning

from skwbic import BayesReducedRankRegressor, priors
from tests.support import assert_close_to


def prior_coefficients(X, Y, rank, prior, size, rng):
    """Draw A B as the documentation of the priors defines it, for centred X and Y."""
    A = rng.normal(size=(size, X.shape[1], rank))
    B = rng.normal(size=(size, rank, Y.shape[1]))
    if prior is not None:
        return prior.scale**2 * A @ B
    whitener = np.linalg.inv(np.linalg.cholesky(X.T @ X / len(X))).T
    return whitener @ A @ B * np.sqrt(np.square(Y).mean(axis=0) / X.shape[1])


def integrate_noise(rss, n, beta, intercept, variance, shared):
    """Return the log integral of L**beta over the intercept and noise, and log L's moments."""
    size = rss.shape[1] if shared else 1
    rss = rss.sum(axis=1, keepdims=True) if shared else rss
    shape, rate = size * (beta * n - intercept) / 2, beta * rss / 2
    log_mass = -shape * np.log(2 * np.pi) - size * intercept * np.log(beta * n) / 2
    half, spread = size * n / 2, size * intercept / (2 * beta**2) + 0 * rss
    if variance is None:
        log_mass = log_mass + gammaln(shape) - shape * np.log(rate)
        mean = -half * (np.log(2 * np.pi * rate) - digamma(shape)) - shape / beta
        spread += half**2 * polygamma(1, shape) + shape / beta**2 - 2 * half / beta
    else:
        log_mass = log_mass - shape * np.log(variance) - rate / variance
        mean = -half * np.log(2 * np.pi * variance) - rss / (2 * variance)
    return np.sum([log_mass, mean - size * intercept / (2 * beta), spread], axis=2)


@pytest.mark.parametrize(
    ("shape", "prior", "variance", "intercept"),
    [
        ((2, 1, 3), None, None, True),
        ((3, 2, 2), None, None, False),
        ((2, 2, 2), None, 0.5, True),
        ((2, 0, 2), None, None, True),
        ((3, 1, 2), priors.Normal(0.5), None, True),
        ((2, 2, 3), priors.Normal(0.4), 1.5, False),
    ],
)
def test_criteria_match_importance_sampling_from_the_prior(shape, prior, variance, intercept):
    (n_features, rank, n_outputs), n, rng = shape, 14, np.random.default_rng(1)
    X = rng.normal(size=(n, n_features)) @ np.triu(np.full((n_features, n_features), 0.7)) + 0.3
    Y = 0.5 * X[:, :1] + rng.normal(size=(n, n_outputs)) * np.linspace(1, 1.6, n_outputs)
    Xc, Yc = X - intercept * X.mean(axis=0), Y - intercept * Y.mean(axis=0)
    C = prior_coefficients(Xc, Yc, rank, prior, 200_000, rng)
    rss = np.square(Yc).sum(axis=0) + (C * (Xc.T @ Xc @ C - 2 * Xc.T @ Yc)).sum(axis=1)
    beta, noise = 1 / np.log(n), (intercept, variance, prior is not None)
    log_mass, mean, spread = integrate_noise(rss, n, beta, *noise)
    wbic = softmax(log_mass) @ mean
    learning = beta**2 * softmax(log_mass) @ (spread + np.square(mean - wbic))
    log_mass = integrate_noise(rss, n, 1.0, *noise)[0]

    model = BayesReducedRankRegressor(
        rank,
        fit_intercept=intercept,
        prior=prior,
        noise_variance=variance,
        tol=0.03,
        random_state=0,
    ).fit(X, Y)

    evidence = logsumexp(log_mass) - np.log(len(C))
    assert_close_to(model.criterion("log_marginal_likelihood"), evidence, slack=0.03)
    assert_close_to(model.criterion("wbic"), wbic, slack=0.03)
    assert_close_to(model.criterion("learning_coefficient"), learning, slack=0.03, max_error=0.15)
    np.testing.assert_allclose(model.coef_.T, np.tensordot(softmax(log_mass), C, 1), atol=0.04)


@pytest.mark.parametrize("signal", [0.0, 1.0])
def test_precise_data_under_a_wide_prior_match_quadrature(signal):
    """With one output, the coefficients are normal given the one entry of B."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)) * [0.1, 1, 3, 10]
    y = signal * X.sum(axis=1) + rng.normal(0, 0.1, 300)
    left, singular, _ = np.linalg.svd(X, full_matrices=False)
    z = y @ left
    log_b, step = np.linspace(-30, 6, 4000, retstep=True)
    log_prior = stats.halfnorm.logpdf(np.exp(log_b), scale=10) + log_b + np.log(step)

    def log_integral(beta):
        ratio = beta * np.square(10 * np.exp(log_b)[:, None] * singular) / 0.01
        terms = np.log1p(ratio) + beta * z**2 / 0.01 / (1 + ratio)
        best = stats.norm.logpdf(y, left @ z, 0.1).sum()
        return beta * best + logsumexp(log_prior - terms.sum(axis=1) / 2)

    model = BayesReducedRankRegressor(
        prior=priors.Normal(10), noise_variance=0.01, fit_intercept=False, random_state=0
    ).fit(X, y)

    beta = 1 / np.log(300)
    slope = (log_integral(beta + 1e-4) - log_integral(beta - 1e-4)) / 2e-4
    assert_close_to(model.criterion("wbic"), slope)
    assert_close_to(model.criterion("log_marginal_likelihood"), log_integral(1.0))


@pytest.fixture
def overfitted():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 4))
    return X, np.outer(X[:, 0], [1, 2, -1]) + rng.normal(0, [0.1, 0.3, 1], (200, 3))


def test_controls_do_not_shift_the_plain_average_of_the_likelihood(overfitted):
    X, Y = overfitted
    model = BayesReducedRankRegressor(2, random_state=0).fit(X, Y)
    draws = model.sample_posterior(12_000, beta=1 / np.log(200))
    residuals = Y - draws["intercept"][:, None] - X @ draws["coef"].swapaxes(1, 2)
    variance = draws["noise_variance"]
    rss = np.square(residuals).sum(axis=1)
    plain = -(200 * np.log(2 * np.pi * variance) + rss / variance).sum(axis=1) / 2

    assert_close_to(model.criterion("wbic"), plain.mean(), slack=4 * plain.std() / np.sqrt(8000))


@pytest.mark.parametrize("name", ["wbic", "log_marginal_likelihood", "learning_coefficient"])
def test_the_reported_error_matches_the_spread_over_seeds(overfitted, name):
    fits = [BayesReducedRankRegressor(2, tol=1, random_state=seed) for seed in range(20)]
    _, scores, errors = np.transpose([fit.fit(*overfitted).criterion(name) for fit in fits])

    assert 0.5 < scores.std(ddof=1) / errors.mean() < 1.4


def test_a_run_cut_short_warns(overfitted):
    model = BayesReducedRankRegressor(3, max_steps=1, tol=0.01, random_state=0).fit(*overfitted)

    with pytest.warns(ConvergenceWarning, match="max_steps"):
        found = model.criterion("wbic")
    assert found.status == "unmixed"
    assert np.isnan(found.score_error)


@pytest.mark.parametrize("slope", [30.0, 300.0])
def test_a_prior_at_odds_with_the_data_gives_the_mode_that_has_the_mass(slope):
    """The tempered posterior can fit the slope, or call it noise; no chain crosses between."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    y = slope * x + rng.normal(0, 0.1, 100)
    c = np.linspace(-20, slope + 20, 400_000)[:, None]
    rss = y @ y - 2 * c * (x @ y) + c**2 * (x @ x)
    log_mass, mean, _ = integrate_noise(rss, 100, 1 / np.log(100), False, None, True)
    expected = softmax(log_mass + np.log(k0(np.abs(c[:, 0])))) @ mean

    model = BayesReducedRankRegressor(prior=priors.Normal(1), fit_intercept=False, random_state=0)

    assert_close_to(model.fit(x[:, None], y).criterion("wbic"), expected, slack=0.01)


def test_noise_beyond_double_precision_warns(overfitted):
    model = BayesReducedRankRegressor(noise_variance=1e-30, random_state=0).fit(*overfitted)

    with pytest.warns(ConvergenceWarning, match="double precision"):
        model.criterion("wbic")
