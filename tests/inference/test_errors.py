import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from skwbic.inference.estimates import bridge, controlled, mean_of_groups, stein_controls, summarise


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


def bridge_between_normals(gap, seed):
    draws = np.random.default_rng(seed).normal(size=(2, 8, 64)) + np.array([gap, 0])[:, None, None]
    return bridge(*(5 + stats.norm.logpdf(draws, gap) - stats.norm.logpdf(draws)))


@pytest.mark.parametrize("gap", [1.0, 3.0])
def test_errors_of_a_bridge_hold_over_seeds(gap):
    values, errors = np.array([bridge_between_normals(gap, seed)[:2] for seed in range(100)]).T
    assert np.mean(np.abs(values - 5) < 2 * errors) >= 0.93
    assert errors.mean() < 1.5 * values.std()


def test_a_bridge_whose_ends_do_not_overlap_is_a_guess_that_beats_nobody():
    found = bridge_between_normals(12.0, 0)
    assert found.status == "unmixed"
    assert np.isnan(found.standard_error)
    assert not found.is_below(found.value + 1e6)


def autoregression(memory, seed, start=0.0):
    shocks = np.random.default_rng(seed).normal(size=(20, 128))
    shocks[1:] *= np.sqrt(1 - memory**2)
    shocks[0] += start
    return lfilter([1], [1, -memory], shocks, axis=0)


@pytest.mark.parametrize(
    ("memory", "start", "least", "most"),
    [(0.0, 0, 0.97, 1), (0.5, 0, 0.97, 1), (0.97, 0, 0, 0.02), (0.7, 3, 0, 0.02)],
    ids=["independent", "forgetful", "sticky", "drifting"],
)
def test_only_chains_that_forget_their_start_count_as_mixed(memory, start, least, most):
    found = [summarise(autoregression(memory, seed, start)) for seed in range(100)]
    assert least <= np.mean([each.status == "converged" for each in found]) <= most
