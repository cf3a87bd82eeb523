import numpy as np
import pytest
from scipy import stats

from skwbic.sampling.errors import bridge, controlled, mean_of_groups, stein_controls


def test_two_errors_cover_the_mean_of_a_few_skewed_groups():
    samples = np.random.default_rng(0).exponential(size=(1000, 16))
    values, errors = np.array([mean_of_groups(sample)[:2] for sample in samples]).T
    assert 0.94 < np.mean(np.abs(values - 1) < 2 * errors) < 0.99


@pytest.mark.parametrize(("limit", "linear"), [(None, 1.0), (8, 1.0), (2, 0.0)])
def test_controls_cancel_a_quadratic_under_a_normal(limit, linear):
    white = np.random.default_rng(0).normal(size=(8, 32, 6))
    values = np.square(white).sum(axis=-1) + linear * white[..., 0]

    controls = stein_controls(white, -white, limit)

    assert controls.shape[-1] == (limit or 12)
    np.testing.assert_allclose(controlled(values, controls), 6, atol=1e-6)


@pytest.mark.parametrize("gap", [1.0, 12.0])
def test_bridge_is_within_its_error_whether_or_not_its_ends_overlap(gap):
    draws = np.random.default_rng(0).normal(size=(2, 8, 64)) + np.array([gap, 0])[:, None, None]
    ratios = 5 + stats.norm.logpdf(draws, gap) - stats.norm.logpdf(draws)

    found = bridge(*ratios)

    assert abs(found.value - 5) < 3 * found.error
    assert (found.error < 0.1) == (gap == 1)
