from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, softmax

from skwbic.inference.subsets.moves import Landscape, Moves
from skwbic.inference.subsets.search import QUICK, correct, mend, remembering, search, shorten
from skwbic.inference.subsets.space import SubsetSpace


def main_effects(size, uniform=True):
    return SubsetSpace([(i,) for i in range(size)], np.zeros(size, bool), uniform=uniform)


def hierarchy(uniform):
    effects = [*combinations(range(4), 1), *combinations(range(4), 2), (0, 1, 2)]
    return SubsetSpace(effects, np.arange(11) == 3, uniform=uniform)


def run(space, score, effort=QUICK, deadline=np.inf):
    landscape = Landscape(space, score, np.eye(len(space.forced)), deadline)
    return search(landscape, effort, np.random.default_rng(0))


def assert_finds(space, score, expected):
    visits, found = run(space, score)
    assert found.status == "converged"
    assert visits.errors.max() <= 0.02
    assert np.all(np.abs(visits.probabilities - expected) <= 4 * visits.errors + 1e-12)
    return visits


@pytest.mark.parametrize("kind", ["flip", "jump"])
def test_each_move_leaves_the_posterior_alone(kind):
    space, rng = hierarchy(uniform=False), np.random.default_rng(0)
    gains, listed, likeness = rng.normal(size=11), space.enumerate(1000), rng.random((11, 11))
    landscape = Landscape(space, lambda subsets: subsets @ gains, likeness)
    weights = softmax(landscape(listed))
    moves = Moves(landscape, rng.choice(listed, 200, p=softmax(listed @ -gains)), rng)
    subsets = start = rng.choice(listed, 10_000, p=weights)

    for _ in range(20):
        proposed, log_ratio = getattr(moves, kind)(subsets)
        moved = np.log(rng.random(10_000)) < log_ratio + landscape(proposed) - landscape(subsets)
        subsets = np.where(moved[:, None], proposed, subsets)

    assert np.any(subsets != start, axis=1).mean() > 0.3
    np.testing.assert_allclose(subsets.mean(axis=0), weights @ listed, atol=4 * 0.005)


def test_independent_effects_get_their_own_probabilities():
    log_odds = np.linspace(-12, 12, 40)

    visits = assert_finds(main_effects(40), lambda x: x @ log_odds, expit(log_odds))

    assert np.any(np.all(visits.subsets == (log_odds > 0), axis=1))


@pytest.mark.parametrize("uniform", [False, True])
def test_a_hierarchy_matches_its_list(uniform):
    space = hierarchy(uniform)
    gains, listed = np.random.default_rng(1).normal(size=11), space.enumerate(1000)
    expected = softmax(listed @ gains + space.log_prior(listed)) @ listed

    assert_finds(space, lambda subsets: subsets @ gains, expected)


def test_distant_modes_get_their_shares():
    space, first = main_effects(10), np.arange(10) < 5

    def score(subsets):
        distance = (subsets != first).sum(axis=1)
        return np.logaddexp(np.log(0.8) - 12 * distance, np.log(0.2) - 12 * (10 - distance))

    assert_finds(space, score, np.where(first, 0.8, 0.2))


@pytest.mark.parametrize("limit", [{"effort": QUICK._replace(max_steps=20)}, {"deadline": 0.0}])
def test_a_search_that_runs_out_says_so(limit):
    visits, found = run(main_effects(60), lambda x: 0.0 * x[:, 0], **limit)

    assert found.is_pending
    assert ("max_time" in found.note) == ("deadline" in limit)
    assert np.exp(visits.log_weights).sum() == pytest.approx(1, abs=0.01)


def test_a_search_of_biased_scores_is_corrected_by_the_true_ones():
    log_odds, bias = np.linspace(-3, 3, 30), np.where(np.arange(30) == 15, 1.0, 0.05)
    rough = run(main_effects(30), lambda x: x @ (log_odds + bias))[0]
    short, chances = shorten(rough, 512)

    visits, is_good = correct(short, chances, short.subsets @ log_odds)

    assert is_good
    assert len(visits.subsets) < len(rough.subsets) / 5
    assert visits.errors.max() < 0.03
    assert np.all(np.abs(visits.probabilities - expit(log_odds)) < 4 * visits.errors)
    assert not correct(short, chances, short.subsets @ -log_odds)[1]
    assert not correct(short, chances, np.full(len(chances), -np.inf))[1]


def test_a_poor_guide_is_mended_effect_by_effect():
    log_odds, bias = np.linspace(-1, 1, 30), np.resize([0.5, -0.5], 30)

    def guide(subsets):
        return subsets @ (log_odds + bias)

    short, chances = shorten(run(main_effects(30), guide)[0], 512)
    visits, is_good = correct(short, chances, short.subsets @ log_odds)

    assert not is_good
    np.testing.assert_allclose(mend(guide, short, visits)(np.eye(30)), log_odds, atol=0.03)


def test_a_costly_score_is_asked_about_each_subset_once():
    asked = []

    def score(subsets):
        asked.extend(map(tuple, subsets))
        return subsets @ np.array([1.0, 2.0, 4.0])

    remembered, subsets = remembering(score), np.random.default_rng(0).random((2, 20, 3)) < 0.5

    np.testing.assert_array_equal([remembered(x) for x in subsets], subsets @ [1, 2, 4])
    assert len(asked) == len(set(asked))
