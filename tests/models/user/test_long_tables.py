"""Curves on many rows, which are condensed, and sampled without annealing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

from skwbic import BayesCurveRegressor, BayesPolyRegressor, priors
from tests.support import assert_close_to

rng = np.random.default_rng(0)
x, NOISE, SIGMA = rng.lognormal(size=3000), rng.normal(size=3000), rng.uniform(0.5, 2, 3000)
X, WIDE = x[:, None], stats.norm(0, 10)


@pytest.mark.parametrize("variance", [None, 1])
def test_errors_hold_over_seeds_against_the_linear_model(variance):
    y, rows = (
        1 + np.log1p(x) + SIGMA * NOISE,
        {"sigma": SIGMA, "sample_weight": np.arange(3000) % 3},
    )
    exact = BayesPolyRegressor(prior=priors.Normal(10), noise_variance=variance, sampler="exact")
    exact.fit(np.log1p(X), y, **rows)
    model = BayesCurveRegressor(
        lambda x, a, b: a + b * np.log1p(x), {"a": WIDE, "b": WIDE}, noise_variance=variance
    )
    misses = []
    for seed in range(8):
        model.set_params(random_state=seed).fit(X, y, **rows)
        for name in ["wbic", "log_marginal_likelihood"]:
            found = model.criterion(name)
            misses.append((found.score - exact.criterion(name).score) / found.score_error)

    assert np.mean(np.abs(misses) <= 2) >= 0.87
    assert model.bic_ == pytest.approx(exact.bic_, abs=1e-6)
    assert_allclose(model.predict(X)[:20], model.predict(X[:20]), atol=1e-5)


def test_a_smooth_curve_is_evaluated_at_few_points():
    sizes = []

    def decay(x, size, rate):
        sizes.append(np.broadcast(x, size).size)
        return size * np.exp(-rate * x)

    y, prior = decay(x, 3, 0.7) + 0.2 * NOISE, {"size": WIDE, "rate": stats.loguniform(0.01, 10)}
    model = BayesCurveRegressor(decay, prior, random_state=0).fit(X, y)

    assert model.criterion("wbic").score_error <= 0.1
    assert sum(sizes) < 2000 * len(x)
    expected = optimize.curve_fit(decay, x, y, p0=[3, 0.7])[0]
    assert_allclose(list(model.max_likelihood_params_.values()), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "func",
    [
        lambda x, a, b: a * (x > b),
        lambda x, a, b: np.exp(-(((x - b) * 300 / a) ** 2)),
        lambda x, a, b: a * np.abs(x - b),
        lambda x, a, b: np.sin(20 * a * x + b),
    ],
    ids=["step", "narrow line", "kink", "fast wave"],
)
def test_a_rough_curve_keeps_the_likelihood_of_all_the_rows(func):
    prior = dict.fromkeys("ab", stats.uniform(0.1, 3))
    y, theta = func(x, 1, 1) + 0.3 * NOISE, np.random.default_rng(1).uniform(0.1, 3.1, (300, 2))
    model = BayesCurveRegressor(func, prior, noise_variance=0.09).fit(X, y)._model
    expected = stats.norm.logpdf(y, func(x, theta[:, :1], theta[:, 1:]), 0.3).sum(axis=1)

    found = model.log_likelihood(model.space.from_values(theta))

    assert np.all(np.abs(found - expected) < 0.03 + 1e-4 * (expected.max() - expected))


def test_a_plateau_beside_a_sharp_peak_is_weighed():
    def bump(x, centre):
        return 0.4 * np.exp(-(((x - centre) / 0.05) ** 2))

    y, grid = bump(x, 1.0) + NOISE, np.r_[np.linspace(0.5, 30, 3000), 1000]
    heights = np.array([stats.norm.logpdf(y, bump(x, centre)).sum() for centre in grid])
    expected = logsumexp(heights, b=np.gradient(grid) * np.r_[np.ones(3000), 0.5] / 999.5)
    model = BayesCurveRegressor(bump, {"centre": stats.uniform(0.5, 999.5)}, noise_variance=1)

    found = model.set_params(random_state=0).fit(X, y).criterion("log_marginal_likelihood")

    assert_close_to(found, expected, slack=0.02)
