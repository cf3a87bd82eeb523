import numpy as np
import pytest
from scipy import stats

from skwbic.inference.criteria.psis import fit_pareto, smooth


def arviz_smooth(log_ratios):
    arviz = pytest.importorskip("arviz")
    if arviz.__version__.startswith("0."):
        return arviz.psislw(log_ratios.copy())
    return pytest.importorskip("arviz_stats.base").array_stats.psislw(-log_ratios, axis=-1)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
@pytest.mark.parametrize("n_draws", [100, 3600])
def test_weights_and_k_match_arviz(n_draws):
    # These tails have a whole number of draws; releases of ArviZ round other lengths differently.
    spreads = np.array([[0.01], [0.5], [1.0], [2.0], [5.0]])
    log_ratios = spreads * np.random.default_rng(0).standard_t(8, (5, n_draws)) + 1e3

    log_weights, pareto_k = smooth(log_ratios)

    expected_weights, expected_k = arviz_smooth(log_ratios)
    np.testing.assert_allclose(pareto_k, expected_k, atol=1e-8)
    np.testing.assert_allclose(log_weights, expected_weights, atol=1e-7)


@pytest.mark.parametrize("shape", [-0.4, 0.0, 0.8])
def test_the_fit_recovers_a_pareto_distribution(shape):
    excesses = stats.genpareto.ppf((np.arange(5000) + 0.5) / 5000, shape, scale=3)

    found_shape, found_scale = fit_pareto(excesses[None])

    assert (found_shape[0], found_scale[0]) == pytest.approx((shape, 3), abs=0.01)


def test_constant_tied_and_overflowing_ratios_give_proper_weights():
    normal = np.random.default_rng(0).normal(size=1000)
    log_ratios = np.array([0 * normal, normal > 2, 1e4 * normal, 1e-14 * normal])

    log_weights, pareto_k = smooth(log_ratios)

    np.testing.assert_allclose(np.exp(log_weights).sum(axis=1), 1)
    np.testing.assert_allclose(log_weights[[0, 3]], -np.log(1000))
    assert pareto_k[0] == pareto_k[3] == 0
    assert pareto_k[2] > 1
