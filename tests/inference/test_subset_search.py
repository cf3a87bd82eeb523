from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, softmax

from skwbic.inference.subsets.search import Effort, correct, search
from skwbic.inference.subsets.space import SubsetSpace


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

    visits = assert_finds(main_effects(40), lambda x: x @ log_odds, expit(log_odds))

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


def test_a_search_of_biased_scores_is_corrected_by_the_true_ones():
    log_odds, bias = np.linspace(-3, 3, 30), np.where(np.arange(30) == 15, 1.0, 0.05)
    rough = search(
        main_effects(30),
        lambda x: x @ (log_odds + bias),
        Effort(64, 2**21),
        np.random.default_rng(0),
    )

    visits = correct(rough, lambda x: x @ log_odds)

    assert len(visits.subsets) < len(rough.subsets) / 5
    assert visits.errors.max() < 0.03
    assert np.all(np.abs(visits.weights @ visits.subsets - expit(log_odds)) < 4 * visits.errors)
    assert correct(rough, lambda x: x @ -log_odds) is None
    assert correct(rough, lambda x: np.full(len(x), -np.inf)) is None
