import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, ndtri

from skwbic.models.glm.families import FAMILIES, read_family
from skwbic.models.glm.likelihood import LinearLikelihood

ROW_DATA = {
    "sigma": np.linspace(0.5, 2, 20),
    "exposure": np.linspace(0.5, 2, 20),
    "trials": np.arange(20.0) + 3,
    "censored": np.arange(20) % 3 == 0,
}
each_family = pytest.mark.parametrize(
    ("name", "top"), [*((name, 4) for name in FAMILIES), ("logistic", 2), ("ordinal", 2)]
)


def example(name, top):
    """Return a family, with its y and datum."""
    kind = FAMILIES[name]
    y = np.arange(20) % top + (0.3 if kind.kind == "density" else 0.0)
    row_data = {key: values for key, values in ROW_DATA.items() if key == kind.row_data}
    return read_family(name, y, np.ones(20), row_data), y, kind.datum(row_data, 20)


@each_family
def test_derivatives_match_differences(name, top):
    (family, y, datum), rng = example(name, top), np.random.default_rng(0)
    (y, offset), weights = family.observed(y, datum), rng.uniform(0.5, 2, 20)
    likelihood = LinearLikelihood(family, rng.normal(size=(2, 20)), offset, y, weights)
    size = likelihood.n_coefficients
    point = rng.normal(size=size + family.n_extra) / 2
    steps = 1e-5 * np.eye(len(point))

    ahead, behind = likelihood(point + steps), likelihood(point - steps)
    slopes, hessian = ((high - low) / 2e-5 for high, low in zip(ahead, behind, strict=True))

    np.testing.assert_allclose(likelihood(point[None])[1][0], slopes, atol=1e-6)
    np.testing.assert_allclose(likelihood.curvature(point), -hessian[:size, :size], atol=1e-6)
    root, points = rng.normal(size=(size, 3)), np.array([point, point / 2])
    traces = [np.trace(root.T @ likelihood.curvature(each) @ root) for each in points]
    np.testing.assert_allclose(likelihood.curvature_trace(points, root), traces)
    np.testing.assert_allclose(likelihood.pointwise(point + steps) @ weights, ahead[0])


@each_family
def test_the_likelihood_is_that_of_the_distribution(name, top):
    (family, y, datum), rng = example(name, top), np.random.default_rng(0)
    eta = rng.normal(size=(3, family.n_predictors, 20)) / 2
    extra = rng.uniform(0, 0.4, size=(3, family.n_extra))
    observed, offset = family.observed(y, datum)
    low, high = family.cdf_range(eta, extra, y, datum)
    slope = (family.distribution(eta, extra, datum).cdf(y + 1e-7) - low) / 1e-7

    found = np.exp(family.log_density(eta + offset, extra, observed))

    np.testing.assert_allclose(found, np.where(high > low, high - low, slope), 1e-5, 1e-8)


@each_family
def test_draws_have_the_mean_variance_and_quantiles(name, top):
    family, _, datum = example(name, top)
    eta, extra = (
        np.full((20_000, family.n_predictors, 1), 0.7),
        np.full((20_000, family.n_extra), -0.3),
    )
    one = family.distribution(eta[:1], extra[:1], datum[4:5])
    mean = family.mean(eta[:1], extra[:1], datum[4:5]).ravel()

    draws = family.distribution(eta, extra, datum[4:5]).rvs(random_state=np.random.default_rng(0))

    expected = mean @ np.arange(top) if family.kind == "labels" else mean[0]
    assert draws.mean() == pytest.approx(expected, abs=4 * stats.sem(draws)[0])
    assert draws.var() == pytest.approx(one.var().item(), rel=0.1)
    assert np.quantile(draws, 0.8) == pytest.approx(one.ppf(0.8).item(), rel=0.03)


@pytest.mark.parametrize("dispersion", [30.0, 1e-3, 1e-4, 1e-14])
def test_negative_binomial_stays_accurate_up_to_the_poisson_limit(dispersion):
    y, eta = np.array([0.0, 3.0, 50.0]), np.full((1, 1, 3), np.log(7))
    family = read_family("negative-binomial", y, np.ones(3), {})
    extra = np.array([[ndtri(dispersion / (1 + dispersion))]])
    oracle = stats.nbinom(1 / dispersion, 1 / (1 + 7 * dispersion))
    oracle = oracle if dispersion > 1e-10 else stats.poisson(7)

    np.testing.assert_allclose(family.log_density(eta, extra, y)[0], oracle.logpmf(y), atol=1e-9)
    np.testing.assert_allclose(family.distribution(eta, extra, 1.0).cdf(y)[0], oracle.cdf(y))


def test_log_odds_of_any_size_do_not_overflow():
    eta = np.array([-1e4, -30, 0, 30, 1e4])
    found = example("logistic", 2)[0].log_density(eta[None, None], np.empty((1, 0)), np.ones(5))
    np.testing.assert_allclose(found[0], log_softmax([0 * eta, eta], axis=0)[1], atol=1e-15)
