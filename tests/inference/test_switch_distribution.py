from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from skwbic import switch_distribution


def enumerate_sequences(probabilities, theta, prior):
    """Return p(rows, the next row's model), summed over every switch time and every choice."""
    n_rows, n_models = probabilities.shape
    joint = np.zeros(n_models)
    for switches in product([False, True], repeat=n_rows):
        times = np.flatnonzero(switches) + 1
        last = times[-1] if times.size else 0
        # The next switch comes after row t with probability 1 / (t (t + 1)), given t >= the first
        # possible time s, which has probability 1 / s.
        earlier = np.r_[0, times[:-1]]
        p_times = np.prod(theta * (earlier + 1) / (times * (times + 1)))
        p_times *= 1 - theta + theta * (last + 1) / (n_rows + 1)
        for models in product(range(n_models), repeat=len(times) + 1):
            in_use = np.array(models)[np.r_[0, np.cumsum(switches)]]
            likelihood = probabilities[np.arange(n_rows), in_use[:-1]].prod()
            joint[in_use[-1]] += p_times * prior[list(models)].prod() * likelihood
    return joint


def one_row_at_a_time(terms, theta=0.5):
    prior = np.full(terms.shape[1], -np.log(terms.shape[1]))
    leavable, final, path = prior + np.log(theta), prior + np.log1p(-theta), []
    for i, row in enumerate(terms, start=1):
        pool = np.logaddexp.reduce(leavable + row) - np.log(i + 1) + prior
        leavable = np.logaddexp(leavable + row + np.log(i / (i + 1)), pool + np.log(theta))
        final = np.logaddexp(final + row, pool + np.log1p(-theta))
        path.append(np.logaddexp(leavable, final))
    return -logsumexp(path, axis=1), softmax(path, axis=1)


def test_reference_values():
    probabilities = [[0.5, 0.6, 0.4, 0.2, 0.1, 0.3], [0.1, 0.3, 0.5, 0.7, 0.8, 0.9]]
    result = switch_distribution(np.log(probabilities).T)
    assert result.log_marginal_likelihood == pytest.approx(-4.827919823807543, abs=1e-13)
    assert result.bayes_log_loss[-1] == pytest.approx(5.487059491144914, abs=1e-13)


@pytest.mark.parametrize("theta", [0, 0.2, 0.5, 1])
@pytest.mark.parametrize("prior", [[1, 1], [0.6, 0.1, 0.3], [2, 0, 1]])
def test_recursion_matches_enumeration_of_switch_sequences(theta, prior):
    probabilities = np.random.default_rng(0).uniform(0.01, 2, (5, len(prior)))
    result = switch_distribution(np.log(probabilities), theta=theta, model_prior=prior)
    for n in (1, 2, 5):
        joint = enumerate_sequences(probabilities[:n], theta, np.divide(prior, sum(prior)))
        assert result.switch_log_loss[n - 1] == pytest.approx(-np.log(joint.sum()), abs=1e-12)
        assert_allclose(result.weights_path[n - 1], joint / joint.sum(), atol=1e-13)


@pytest.mark.parametrize(("n_models", "spread"), [(1, 1), (4, 0.1), (4, 2000), (30, 1)])
def test_long_sequences_match_a_plain_loop_in_logs(n_models, spread):
    terms = np.random.default_rng(1).normal(-3, spread, (1003, n_models))
    terms[:500, 0] += spread / 2
    if n_models > 1:
        terms[::97, 1] = -np.inf
    result = switch_distribution(terms)
    loss, weights = one_row_at_a_time(terms)
    assert_allclose(result.switch_log_loss, loss, rtol=1e-11)
    assert_allclose(result.weights_path, weights, atol=1e-8)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.floats(-1e4, 9))
)
def test_switch_never_loses_more_than_ln_2_to_the_bayesian_average(terms):
    result = switch_distribution(terms)
    assert np.all(result.switch_log_loss <= result.bayes_log_loss + np.log(2) + 1e-9)
    assert_allclose(result.weights_path.sum(axis=1), 1)


def test_switch_survives_rows_that_rule_out_each_model_in_turn():
    result = switch_distribution([[0, -np.inf], [-np.inf, 0]])
    assert result.log_marginal_likelihood == pytest.approx(np.log(0.5**4))
    assert result.bayes_log_loss[-1] == np.inf


@pytest.mark.parametrize(
    ("terms", "params", "message"),
    [
        ([0.0, 1.0], {}, "a column for each model"),
        (np.empty((0, 2)), {}, "a row for each"),
        ([[0, np.nan]], {}, "row 0, column 1"),
        ([[0, 0], [-np.inf, -np.inf]], {}, "probability 0 .* row 1"),
        ([[0, 0]], {"theta": 1.5}, "theta"),
        ([[0, 0]], {"model_prior": [1]}, "model_prior"),
    ],
)
def test_bad_input_is_named(terms, params, message):
    with pytest.raises(ValueError, match=message):
        switch_distribution(terms, **params)
