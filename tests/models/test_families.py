import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, ndtri

from skwbic.models.families import Bernoulli, Multinomial, NegativeBinomial, Poisson, Residuals
from skwbic.models.likelihood import LinearLikelihood
from skwbic.models.noise import Noise

FAMILIES = [Bernoulli(), Multinomial(3), Poisson(), NegativeBinomial(), Residuals(Noise(3), 0.1)]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: type(family).__name__)
def test_derivatives_match_differences(family):
    rng = np.random.default_rng(0)
    y = rng.integers(2 if isinstance(family, Bernoulli) else 3, size=20).astype(float)
    weights = rng.uniform(0.5, 2, 20)
    likelihood = LinearLikelihood(family, rng.normal(size=(2, 20)), rng.normal(size=20), y, weights)
    size = likelihood.n_coefficients
    point = rng.normal(size=size + family.n_extra)
    steps = 1e-5 * np.eye(len(point))

    ahead, behind = likelihood(point + steps), likelihood(point - steps)
    slopes, hessian = ((high - low) / 2e-5 for high, low in zip(ahead, behind, strict=True))

    np.testing.assert_allclose(likelihood(point[None])[1][0], slopes, atol=1e-6)
    np.testing.assert_allclose(likelihood.curvature(point), -hessian[:size, :size], atol=1e-6)
    root, points = rng.normal(size=(size, 3)), np.array([point, point / 2])
    traces = [np.trace(root.T @ likelihood.curvature(each) @ root) for each in points]
    np.testing.assert_allclose(likelihood.curvature_trace(points, root), traces)
    np.testing.assert_allclose(likelihood.pointwise(point + steps) @ weights, ahead[0])


@pytest.mark.parametrize("dispersion", [30.0, 1e-3, 1e-4, 1e-14])
def test_negative_binomial_stays_accurate_up_to_the_poisson_limit(dispersion):
    y, eta = np.array([0.0, 3.0, 50.0]), np.full((1, 1, 3), np.log(7))
    family, extra = NegativeBinomial(), np.array([[ndtri(dispersion / (1 + dispersion))]])
    oracle = stats.nbinom(1 / dispersion, 1 / (1 + 7 * dispersion))

    found = family.kernel(eta, extra, y)[0] + family.base(extra, y)[0]

    expected = (oracle if dispersion > 1e-10 else stats.poisson(7)).logpmf(y)
    np.testing.assert_allclose(found[0], expected, atol=1e-9)


def test_log_odds_of_any_size_do_not_overflow():
    eta = np.array([-1e4, -30, 0, 30, 1e4])
    found = Bernoulli().kernel(eta[None, None], np.empty((1, 0)), np.ones(5))[0]
    np.testing.assert_allclose(found[0], log_softmax([0 * eta, eta], axis=0)[1], atol=1e-15)
