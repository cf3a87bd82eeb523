from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from skwbic.models.subsets import SubsetSpace
from skwbic.sampling.subsets import Effort, search


def main_effects(size, uniform=True):
    return SubsetSpace([(i,) for i in range(size)], np.zeros(size, bool), uniform=uniform)


def assert_finds(space, score, expected):
    visits = search(space, score, Effort(64, 2**21), np.random.default_rng(0))
    assert visits.warning is None
    assert visits.errors.max() <= 0.02
    assert np.all(np.abs(visits.weights @ visits.subsets - expected) <= 4 * visits.errors + 1e-12)
    return visits


def test_independent_effects_get_their_own_probabilities():
    log_odds = np.linspace(-5, 5, 40)

    visits = assert_finds(main_effects(40), lambda x: x @ log_odds, 1 / (1 + np.exp(-log_odds)))

    assert np.any(np.all(visits.subsets == (log_odds > 0), axis=1))


@pytest.mark.parametrize("uniform", [False, True])
def test_a_hierarchy_matches_its_list(uniform):
    effects = [*combinations(range(4), 1), *combinations(range(4), 2), (0, 1, 2)]
    space = SubsetSpace(effects, np.arange(11) == 3, uniform=uniform)
    gains, listed = np.random.default_rng(1).normal(size=11), space.enumerate(1000)
    expected = softmax(listed @ gains + space.log_prior(listed)) @ listed

    assert_finds(space, lambda subsets: subsets @ gains, expected)


def test_distant_modes_get_their_shares():
    space, first = main_effects(10), np.arange(10) < 5

    def score(subsets):
        distance = (subsets != first).sum(axis=1)
        return np.logaddexp(np.log(0.8) - 12 * distance, np.log(0.2) - 12 * (10 - distance))

    assert_finds(space, score, np.where(first, 0.8, 0.2))


def test_a_search_that_runs_out_says_so():
    visits = search(
        main_effects(60), lambda x: 0.0 * x[:, 0], Effort(16, 100), np.random.default_rng(0)
    )

    assert "Raise max_subsets" in visits.warning
