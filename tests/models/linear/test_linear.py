"""The normal linear model against integration that shares none of its algebra."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax
from sklearn.preprocessing import PolynomialFeatures

from skwbic import BayesPolyRegressor, priors
from tests.support import assert_close_to

PRIORS = [
    priors.ZellnerSiow(0.7),
    priors.GPrior(9.0),
    priors.UnitInformation(),
    priors.Normal([2.0, 0.5], mean=[0.3, 1.0]),
    priors.NormalInverseGamma([0.3, 1.0], [2.0, 0.5], 3.0, 2.0),
    priors.Flat(),
]
N = 40
rng = np.random.default_rng(1)
x, sigma = rng.uniform(-1, 2, N), rng.uniform(0.7, 1.4, N)
y = 0.5 + 0.6 * x + sigma * rng.normal(size=N)
X = x[:, None]

every_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
both_noises = pytest.mark.parametrize("known", [None, 1.3])


def log_prior(prior, intercept, slope, variance, known):
    """The density of (intercept, slope, log variance), straight from the priors' definitions."""
    sd, precision = np.sqrt(variance), sigma**-2.0
    slope_sd = sd / np.sqrt(precision @ (x - np.average(x, weights=precision)) ** 2)
    noise = None
    match prior:
        case priors.ZellnerSiow():
            density = stats.cauchy.logpdf(slope, 0, prior.scale * np.sqrt(N) * slope_sd)
        case priors.GPrior():
            density = stats.norm.logpdf(slope, 0, np.sqrt(prior.g) * slope_sd)
        case priors.UnitInformation():
            design = np.c_[np.ones(N), x] / sigma[:, None]
            best, (rss,), *_ = np.linalg.lstsq(design, y / sigma, rcond=None)
            shifts = np.stack([intercept - best[0], slope - best[1]], axis=-1) / sd[:, None]
            unit = stats.multivariate_normal(cov=N * np.linalg.inv(design.T @ design))
            density = unit.logpdf(shifts) - np.log(variance)
            noise = stats.invgamma(0.5, scale=rss / (N - 2) / 2)
        case priors.Flat():
            density = 0 * slope
        case _:
            factor = 1.0
            if isinstance(prior, priors.NormalInverseGamma):
                factor, noise = sd, stats.invgamma(prior.shape, scale=prior.rate)
            density = stats.norm.logpdf(intercept, prior.mean[0], factor * prior.scale[0])
            density += stats.norm.logpdf(slope, prior.mean[1], factor * prior.scale[1])
    return density if known or not noise else density + noise.logpdf(variance) + np.log(variance)


class Grid:
    """The posterior on a grid that widens with the noise."""

    def __init__(self, prior, known, beta):
        steps = np.arange(-8, 8.1, 0.5)
        log_variances = [np.log(known)] if known else np.arange(-3, 6.5 if beta < 1 else 2, 0.1)
        u, v, log_variance = (a.ravel() for a in np.meshgrid(steps, steps, log_variances))
        self.variance = np.exp(log_variance)
        width = np.minimum(np.sqrt(self.variance / (beta * N)), 0.7 if prior is PRIORS[3] else 99)
        best = np.polyfit(x, y, 1, w=1 / sigma)
        self.slope = best[0] + v * width
        self.intercept = best[1] + u * width - v * width * x.mean()
        spread = np.sqrt(self.variance)[:, None] * sigma
        residuals = (y - self.intercept[:, None] - self.slope[:, None] * x) / spread
        self.pointwise = -(residuals**2) / 2 - np.log(np.sqrt(2 * np.pi) * spread)
        self.log_likelihood = self.pointwise.sum(axis=1)
        self.log_mass = (
            log_prior(prior, self.intercept, self.slope, self.variance, known)
            + beta * self.log_likelihood
            + np.log((0.5 * width) ** 2 * (1 if known else 0.1))
        )
        self.weights = softmax(self.log_mass)


def fitted(prior, known, **options):
    return BayesPolyRegressor(prior=prior, noise_variance=known, **options).fit(X, y, sigma=sigma)


@every_prior
@both_noises
def test_tempered_moments_match_a_grid(prior, known):
    beta = 1 / np.log(N)
    grid, model = Grid(prior, known, beta), fitted(prior, known, sampler="exact")
    mean = grid.weights @ grid.log_likelihood

    assert model.criterion("wbic").score == pytest.approx(mean, abs=1e-4)
    variance = grid.weights @ (grid.log_likelihood - mean) ** 2
    assert model.learning_coefficient_ == pytest.approx(beta**2 * variance, abs=1e-4)


@every_prior
@both_noises
def test_posterior_matches_a_grid(prior, known):
    grid, model = Grid(prior, known, 1.0), fitted(prior, known, sampler="exact", random_state=0)
    weights = grid.weights

    if not isinstance(prior, priors.Flat):
        assert model.log_marginal_likelihood_ == pytest.approx(logsumexp(grid.log_mass), abs=1e-6)
    assert model.coef_ == pytest.approx([weights @ grid.slope], abs=1e-6)
    assert model.intercept_ == pytest.approx(weights @ grid.intercept, abs=1e-6)

    leave_one_out = -np.log(weights @ np.exp(-grid.pointwise)).sum()
    assert model.criterion("looic").score == pytest.approx(leave_one_out, abs=1e-5)
    spread = weights @ (grid.pointwise - weights @ grid.pointwise) ** 2
    waic = np.sum(np.log(weights @ np.exp(grid.pointwise)) - spread)
    assert model.criterion("waic").score == pytest.approx(waic, abs=1e-5)

    curve, noise = grid.intercept + 5 * grid.slope, 0.5 * np.sqrt(grid.variance)
    mean, std = model.predict([[5]], return_std=True, sigma=0.5)
    assert std**2 == pytest.approx(weights @ ((curve - mean) ** 2 + noise**2), rel=1e-5)
    bounds = model.predict_interval([[5]], 0.9, sigma=0.5)[0]
    covered = [weights @ stats.norm.cdf(bound, curve, noise) for bound in bounds]
    assert covered == pytest.approx([0.05, 0.95], abs=1e-5)

    draws = model.sample_posterior(20_000)
    drawn = draws["intercept"] + 5 * draws["coef"][:, 0]
    band = model.predict_interval([[5]], 0.8, kind="mean")[0]
    assert np.mean(drawn[:, None] < band, axis=0) == pytest.approx([0.1, 0.9], abs=0.01)
    assert draws["noise_variance"].mean() == pytest.approx(weights @ grid.variance, rel=0.01)
    assert len(np.unique(draws["noise_variance"])) > (0 if known else 19_000)


@every_prior
@both_noises
@pytest.mark.parametrize("name", ["wbic", "log_marginal_likelihood", "learning_coefficient"])
def test_sampled_values_scatter_about_the_exact_ones_by_their_error(prior, known, name):
    if isinstance(prior, priors.Flat) and name == "log_marginal_likelihood":
        assert not hasattr(fitted(prior, known), "log_marginal_likelihood_")
        return
    exact = fitted(prior, known, sampler="exact").criterion(name).score
    found = [fitted(prior, known, random_state=seed).criterion(name) for seed in range(20)]

    for estimate in found:
        assert_close_to(estimate, exact, slack=0)
    _, scores, errors = np.transpose(found)
    if errors.mean() > 1e-6:  # else the controls leave only rounding
        assert 0.4 < scores.std(ddof=1) / errors.mean() < 1.5


@pytest.mark.parametrize("intercept", [True, False])
def test_a_raw_prior_reaches_directions_that_the_data_do_not(intercept):
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(2, 1, (5, 3)), rng.normal(size=5), rng.normal(2, 1, (4, 3))
    model = BayesPolyRegressor(
        2,
        fit_intercept=intercept,
        prior=priors.Normal(0.8, 0.1),
        noise_variance=0.3,
        sampler="exact",
    ).fit(X, y)
    monomials = PolynomialFeatures(2, include_bias=intercept).fit(X)
    design, at_new = monomials.transform(X), monomials.transform(new)
    marginal = 0.64 * design @ design.T + 0.3 * np.eye(5)
    gain = 0.64 * np.linalg.solve(marginal, design).T
    coefficients = 0.1 + gain @ (y - 0.1 * design.sum(axis=1))
    covariance = 0.64 * (np.eye(len(gain)) - gain @ design)

    evidence = stats.multivariate_normal(0.1 * design.sum(axis=1), marginal).logpdf(y)
    assert model.log_marginal_likelihood_ == pytest.approx(evidence)
    assert model.coef_ == pytest.approx(coefficients[int(intercept) :])
    mean, std = model.predict(new, return_std=True)
    assert mean == pytest.approx(at_new @ coefficients)
    assert std**2 == pytest.approx(np.diag(at_new @ covariance @ at_new.T) + 0.3)


def test_a_prior_at_odds_with_the_data_is_still_integrated_exactly():
    n = 2000
    y = 1.0 + 0.5 * np.random.default_rng(0).normal(size=n)
    model = BayesPolyRegressor(0, prior=priors.Normal(0.0115), sampler="exact")
    means = np.linspace(-0.5, 1.5, 20_001)
    misfit = n * (y.var() + (y.mean() - means) ** 2)
    log_joint = (
        stats.norm.logpdf(means, 0, 0.0115) + gammaln(n / 2) - n / 2 * np.log(np.pi * misfit)
    )

    found = model.fit(np.zeros((n, 1)), y).log_marginal_likelihood_

    assert found == pytest.approx(logsumexp(log_joint) + np.log(1e-4), abs=1e-6)
