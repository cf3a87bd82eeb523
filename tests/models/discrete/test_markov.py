import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV

from benchmarks.choices import simplest_on_noise as noise
from skwbic import BayesMarkovChain, FullData, SwitchSelector, WBICSelector, criterion_scorer

TEXT = "the cat sat on the mat and the rat ate the hat that the cat had " * 3


def transitions(text, order):
    return [(text[i - order : i], text[i]) for i in range(order, len(text))]


def probability(seen, context, symbol, n_symbols, alpha=1.0):
    total = sum(before == context for before, _ in seen)
    return (seen.count((context, symbol)) + alpha) / (total + n_symbols * alpha)


@pytest.mark.parametrize("order", [0, 1, 3, 40])
def test_criteria_and_terms_match_counting_by_hand(order):
    chain = BayesMarkovChain(order, n_symbols=27, concentration=0.3)
    search = SwitchSelector(chain).fit(TEXT)
    chain, pairs, head = search.best_estimator_, transitions(TEXT, order), [-np.log(27)] * order
    ahead = [probability(pairs[:i], *pair, 27, 0.3) for i, pair in enumerate(pairs)]
    left_out = [probability(pairs[:i] + pairs[i + 1 :], *p, 27, 0.3) for i, p in enumerate(pairs)]
    best = sum(head) + np.log([probability(pairs, *pair, 27, 0) for pair in pairs]).sum()
    contexts = {context for context, _ in pairs}

    assert_allclose(search.log_predictive_[:, 0], [*head, *np.log(ahead)])
    assert chain.log_marginal_likelihood_ == pytest.approx(sum(head) + np.log(ahead).sum())
    assert chain.criterion("looic").score == pytest.approx(sum(head) + np.log(left_out).sum())
    assert chain.bic_ == pytest.approx(-2 * best + 26 * len(contexts) * np.log(len(TEXT)))
    assert sorted(map("".join, chain.contexts_)) == sorted(contexts)


@pytest.mark.parametrize(
    ("order", "prior"),
    [
        (0, dict.fromkeys([1 / 16, 1 / 4, 1, 4, 16, 64], 1 / 12) | {1e12: 1 / 2}),
        (1, dict.fromkeys([1 / 16, 1 / 4, 1, 4, 16], 1 / 5)),
    ],
)
def test_a_learned_concentration_averages_over_fixed_ones(order, prior):
    def chance(pairs):
        """Of the transitions, by the chain rule at each concentration."""
        return sum(
            share * np.prod([probability(pairs[:i], *p, 3, alpha) for i, p in enumerate(pairs)])
            for alpha, share in prior.items()
        )

    text = "aabacaabbaacaaabaa"
    search, pairs = SwitchSelector(BayesMarkovChain(order)).fit(text), transitions(text, order)
    chain, head = search.best_estimator_, -order * np.log(3)
    so_far = head + np.log([chance(pairs[: i + 1]) for i in range(len(pairs))])
    left_out = [chance(pairs) / chance(pairs[:i] + pairs[i + 1 :]) for i in range(len(pairs))]
    following = [chance([*pairs, ("a" * order, symbol)]) / chance(pairs) for symbol in "abc"]
    assert_allclose(search.log_predictive_[:, 0].cumsum()[order:], so_far)
    assert chain.log_marginal_likelihood_ == pytest.approx(so_far[-1])
    assert chain.criterion("looic").score == pytest.approx(head + np.log(left_out).sum())
    assert_allclose(chain.predict_proba(text)[-1], following)

    draws = chain.sample_posterior(40_000)["probabilities"]
    rows = np.array([draws[:, "abc".find(c), "abc".find(symbol)] for c, symbol in pairs])
    waic = head + np.sum(np.log(rows.mean(axis=1)) - np.log(rows).var(axis=1))
    assert chain.criterion("waic").score == pytest.approx(waic, abs=0.1)


@pytest.mark.parametrize("selector", [WBICSelector, SwitchSelector])
def test_random_letters_have_no_memory(selector):
    letters = np.random.default_rng(0).integers(0, 26, 2000)
    assert selector(BayesMarkovChain(), {"order": range(8)}).fit(letters).best_index_ == 0


def test_noise_gets_order_zero_and_true_orders_are_still_found():
    def mean_shares(simulate, cases):
        cells = [noise.shares(noise.CHAIN_JUDGES, simulate, *case, repeats=6) for case in cases]
        return pd.DataFrame(cells).mean()

    sizes = [(2, 50), (6, 50), (26, 500), (100, 50), (100, 2000)]
    found = mean_shares(noise.independent, [(("equal", *size), 0) for size in sizes])
    assert found["fixed"] < 0.5 < 0.9 <= min(found["auto"], found["switch"])
    found = mean_shares(noise.chain, [((k, a, 6, 300), k) for k in (1, 2) for a in (0.2, 1)])
    assert min(found["auto"], found["switch"]) >= found["fixed"] - 0.05


def test_the_prior_falls_with_the_order_unless_one_is_given():
    search = WBICSelector(BayesMarkovChain(), {"order": range(3)}).fit("abbabaabbbab")
    scores = search.results_["score"]
    assert_allclose(search.model_weights_, softmax(scores - np.log([1, 4, 16])))
    search.set_params(model_prior=[1, 1, 1]).fit("abbabaabbbab")
    assert_allclose(search.model_weights_, softmax(scores))


def test_wbic_is_the_mean_log_likelihood_of_tempered_draws():
    symbols = np.random.default_rng(0).choice([1, 3], 400, p=[0.7, 0.3])
    chain = BayesMarkovChain(2, n_symbols=4).fit(symbols)
    draws = chain.sample_posterior(20_000, beta=1 / np.log(400))["probabilities"]
    row = {tuple(context): i for i, context in enumerate(chain.contexts_)}
    log_likelihood = -2 * np.log(4) + sum(
        count * np.log(draws[:, row[context], symbol])
        for (context, symbol), count in Counter(transitions(tuple(symbols), 2)).items()
    )
    error = log_likelihood.std() / np.sqrt(20_000)
    assert chain.criterion("wbic").score == pytest.approx(log_likelihood.mean(), abs=4 * error)


@pytest.mark.parametrize("order", [0, 2])
def test_predictions_on_new_text_with_unseen_symbols_and_contexts(order):
    text, new = TEXT.encode(), b"the zebra had a hat"
    chain = BayesMarkovChain(order, n_symbols=256, concentration=1).fit(text)
    seen = transitions(text, order)
    expected = [1 / 256] * order + [probability(seen, *p, 256) for p in transitions(new, order)]
    table = chain.predict_proba(new)
    assert_allclose(np.exp(chain.score_samples(new)), expected)
    assert_allclose(table[np.arange(len(new) - 1), list(new[1:])], expected[1:])
    assert_allclose(table.sum(axis=1), 1)
    assert_allclose(table[np.arange(len(new)), chain.predict(new)], table.max(axis=1))


def test_an_order_longer_than_the_sequence_is_uniform():
    chain = BayesMarkovChain(5).fit("abc")
    assert chain.log_marginal_likelihood_ == pytest.approx(-3 * np.log(3))
    assert_allclose(chain.predict_proba("abcabcab"), 1 / 3)


CODES = np.array(list(TEXT.encode()))
FORMS = {
    "str": TEXT,
    "bytes": TEXT.encode(),
    "beyond ASCII": TEXT.replace("a", "é").replace("t", "猫"),
    "words": [[letter * 3] for letter in TEXT],
    "negative": -(10**12) * CODES,
    "floats": CODES[:, None] * 1.0,
    "category": pd.Series(list(TEXT), dtype="category", name="letter"),
    "nullable": pd.DataFrame({"code": CODES}, dtype="Int64"),
    "polars": pl.DataFrame({"letter": list(TEXT)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_sequence_gives_one_answer_in_every_search(form):
    X, grid, name = FORMS[form], {"order": [0, 1, 2]}, "log_marginal_likelihood"
    expected = [BayesMarkovChain(k).fit(CODES).log_marginal_likelihood_ for k in range(3)]
    selector = WBICSelector(BayesMarkovChain(), grid, criterion=name).fit(X)
    switch = pickle.loads(pickle.dumps(SwitchSelector(BayesMarkovChain(), grid).fit(X)))
    search = GridSearchCV(BayesMarkovChain(), grid, scoring=criterion_scorer(name), cv=FullData())
    assert_allclose(selector.results_["score"], expected)
    assert_allclose(switch.log_predictive_.sum(axis=0), expected)
    assert_allclose(search.fit(X).cv_results_["mean_test_score"], expected)
    winner = BayesMarkovChain(**switch.best_params_).fit(CODES)
    assert switch.score(X) == pytest.approx(winner.score(CODES))


def visits(n_visits, rng):
    """Each starts at "home", which nothing leads to, and then moves by a chain of order 1."""
    after = {
        "home": "shop blog",
        "shop": "cart cart shop",
        "blog": "blog blog shop",
        "cart": "shop",
    }
    found = [["home"] for _ in range(n_visits)]
    for visit in found:
        for _ in range(rng.integers(5)):
            visit.append(str(rng.choice(after[visit[-1]].split())))
    return found


@pytest.mark.parametrize("selector", [WBICSelector, SwitchSelector])
def test_no_transition_crosses_from_one_sequence_to_the_next(selector):
    X = visits(200, np.random.default_rng(0))
    search = selector(BayesMarkovChain(), {"order": range(4)}).fit(X)
    chain = search.best_estimator_
    assert search.best_params_ == {"order": 1}
    assert search.predict_proba(X)[:, list(chain.symbols_).index("home")].max() < 0.01
    assert np.exp(chain.score_samples([["home", "shop"], ["home"]])[[0, 2]]).min() > 0.99


@pytest.mark.parametrize("order", [0, 1, 3])
def test_several_sequences_match_counting_by_hand_with_a_start_marker(order):
    words = TEXT.split()
    pairs = [pair for word in words for pair in transitions("^" * order + word, order)]
    ahead = [probability(pairs[:i], *pair, 20) for i, pair in enumerate(pairs)]
    chain = BayesMarkovChain(order, n_symbols=20, concentration=1)
    search = SwitchSelector(chain).fit([[], *map(list, words)])
    assert_allclose(search.log_predictive_[:, 0], np.log(ahead))
    spelled = ["".join(s or "^" for s in context) for context in search.best_estimator_.contexts_]
    assert sorted(spelled) == sorted({context for context, _ in pairs})
    new = [pair for word in ("that", "zat") for pair in transitions("^" * order + word, order)]
    expected = [probability(pairs, *pair, 20) for pair in new]
    assert_allclose(np.exp(search.score_samples([list("that"), list("zat")])), expected)


@pytest.mark.parametrize(
    "form",
    [
        lambda words: [word.encode() for word in words[::-1]],
        lambda words: tuple(np.array(list(word)) for word in words),
        lambda words: [pd.Series(list(word), dtype="category") for word in words],
        lambda words: pd.Series(map(list, words)),
        lambda words: pl.Series([list(word) for word in words]),
    ],
)
def test_several_sequences_in_any_form_and_order_give_one_answer_in_a_grid_search(form):
    words, name = TEXT.split(), "log_marginal_likelihood"
    expected = BayesMarkovChain(2).fit(list(map(list, words))).log_marginal_likelihood_
    search = GridSearchCV(
        BayesMarkovChain(), {"order": [2]}, scoring=criterion_scorer(name), cv=FullData()
    )
    assert search.fit(form(words)).best_score_ == pytest.approx(expected)


def test_folds_of_a_sequence_are_refused():
    search = GridSearchCV(
        BayesMarkovChain(), {"order": [1]}, scoring=criterion_scorer("bic"), error_score="raise"
    )
    with pytest.raises(ValueError, match="FullData"):
        search.fit(CODES)


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"order": 10**9}, TEXT, "limit of order 1,000"),
        ({"order": 900}, TEXT * 1000, "possible contexts"),
        ({"n_symbols": 10**12}, TEXT, "limit of 10,000,000"),
        ({"n_symbols": 3}, TEXT, "more than n_symbols=3"),
        ({}, "", "0 sample"),
        ({}, [0.5, 1.0], "continuous"),
        ({}, [1.0, np.nan], "NaN"),
        ({}, ["a", np.nan], "missing"),
        ({}, pd.Series(["a", None]), "missing"),
        ({}, np.ones((5, 2), int), "2 columns"),
        ({}, [["a", "b"], "c"], "mixes sequences"),
        ({}, [["a", "b"], ["c", None]], "missing"),
        ({}, [[], []], "0 sample"),
    ],
    ids=range(13),
)
def test_bad_input_is_named(params, X, message):
    with pytest.raises(ValueError, match=message):
        BayesMarkovChain(**params).fit(X)


@pytest.mark.parametrize(("new", "message"), [("zoo", "'z'.*n_symbols"), (b"the", "same kind")])
def test_new_symbols_that_cannot_be_scored_are_named(new, message):
    with pytest.raises(ValueError, match=message):
        BayesMarkovChain().fit(TEXT).score(new)
