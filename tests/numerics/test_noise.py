import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skwbic.numerics.noise import read_noise

Z = np.linspace(-6, 6, 13)
CASES = [("normal", stats.norm()), ("student-t", stats.t(2.5))]


@pytest.mark.parametrize(("name", "distribution"), CASES)
def test_density_and_derivatives_match_scipy(name, distribution):
    noise, step = read_noise(name, 2.5), 1e-4
    below, here, above = (distribution.logpdf(Z + shift) for shift in (-step, 0, step))

    assert_allclose(noise.log_density(3 * Z, 3), here - np.log(3))
    assert_allclose(noise.weight(Z) * Z, (below - above) / (2 * step), atol=1e-6)
    assert_allclose(noise.curvature(Z), (2 * here - below - above) / step**2, atol=1e-5)


@pytest.mark.parametrize(("name", "distribution"), CASES)
def test_information_is_the_variance_of_the_score(name, distribution):
    noise = read_noise(name, 2.5)
    location = distribution.expect(lambda z: (noise.weight(z) * z) ** 2)
    log_scale = distribution.expect(lambda z: (noise.weight(z) * z**2 - 1) ** 2)
    assert_allclose(noise.information, [location, log_scale], rtol=1e-6)
