from itertools import product

import numpy as np
import pytest

from skwbic.inference.subsets.space import SubsetSpace, inclusion, inclusion_errors, thin

EFFECTS = [(0,), (1,), (2,), (0, 0), (0, 1), (1, 2), (0, 0, 1)]
NONE = np.zeros(7, dtype=bool)


def test_the_list_holds_just_the_subsets_with_all_their_parents():
    expected = {
        (a, b, c, aa, ab, bc, aab)
        for a, b, c, aa, ab, bc, aab in product([False, True], repeat=7)
        if aa <= a and ab <= (a and b) and bc <= (b and c) and aab <= (aa and ab)
    }
    space = SubsetSpace(EFFECTS, NONE, uniform=False)

    listed = space.enumerate(len(expected))

    assert sorted(map(tuple, listed)) == sorted(expected)
    assert space.enumerate(len(expected) - 1) is None
    assert (
        set(map(tuple, space.prune(np.array(list(product([False, True], repeat=7)))))) == expected
    )


def test_the_prior_is_even_over_the_number_of_free_main_effects():
    space = SubsetSpace(EFFECTS, np.arange(7) == 1, uniform=False)
    listed = space.enumerate(100)

    by_size = np.bincount(listed[:, :3].sum(axis=1), np.exp(space.log_prior(listed)))

    np.testing.assert_allclose(by_size, [0, 1 / 3, 1 / 3, 1 / 3])


def test_the_prior_is_nil_outside_the_space():
    space = SubsetSpace(EFFECTS, np.arange(7) == 1, uniform=False)
    everything = np.array(list(product([False, True], repeat=7)))

    inside = everything[space.log_prior(everything) > -np.inf]

    assert sorted(map(tuple, inside)) == sorted(map(tuple, space.enumerate(100)))


def test_inclusion_errors_match_a_simulation():
    rng = np.random.default_rng(0)
    subsets, scores, errors = rng.random((8, 3)) < 0.5, rng.normal(size=8), rng.uniform(0, 0.1, 8)
    noisy = np.exp(scores + errors * rng.normal(size=(20_000, 8)))
    simulated = noisy @ subsets / noisy.sum(axis=1, keepdims=True)
    weights = np.exp(scores) / np.exp(scores).sum()

    probabilities = inclusion(subsets, weights)
    found = probabilities, inclusion_errors(subsets, probabilities, weights * errors)

    np.testing.assert_allclose(found, [simulated.mean(axis=0), simulated.std(axis=0)], rtol=0.03)


@pytest.mark.parametrize("spread", [0.0, 3.0, 30.0])
def test_thinning_keeps_large_weights_and_running_totals(spread):
    weights = np.exp(spread * np.random.default_rng(0).normal(size=1000))
    weights /= weights.sum()

    thinned = thin(weights, 50)

    assert np.count_nonzero(thinned) <= 50
    np.testing.assert_array_equal(thinned[weights > 0.021], weights[weights > 0.021])
    np.testing.assert_allclose(thinned.cumsum(), weights.cumsum(), atol=1 / 50)
    assert thinned.sum() == pytest.approx(1)
