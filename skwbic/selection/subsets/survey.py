"""Weighs subsets, by listing them all or by a sampled search."""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.table import FACTORS
from skwbic.inference.measurement import SURE
from skwbic.inference.subsets.search import correct, search
from skwbic.inference.subsets.space import SubsetSpace, inclusion
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.adapters import PENALISED
from skwbic.selection.parallel import Workers, with_progress
from skwbic.selection.results import TIE
from skwbic.selection.subsets.effects import Effects
from skwbic.selection.subsets.screening import Screen
from skwbic.selection.subsets.submodels import ClosedForms, Refitting, Scores

DOUBTFUL_WEIGHT = 0.01
"""The weight that subsets whose sampling fell short may have together, without a warning."""
CROWDED, FEW_PARAMETERS = 0.75, 6
"""A fit nearly interpolates if its parameters exceed this share of the rows, and this number."""
SCORED_PER_LISTED = 32
"""A search may score this many times `max_subsets`."""


class Survey:
    """The subsets that were weighed.

    Attributes
    ----------
    subsets : ndarray of shape (subsets, effects)
    scores : Scores
    weights : ndarray of shape (subsets,)
    order : ndarray of shape (subsets,)
        Their positions from the best to the worst; of those tied for best, the simplest is first.
    top, best : int
        The position of the largest weight, and of the simplest subset that gives the same fit.
    probabilities, errors : ndarray of shape (effects,)
    doubts : list of str
        What fell short.
    """

    def __init__(
        self,
        effects: Effects,
        space: SubsetSpace,
        scorer: ClosedForms | Refitting,
        *,
        n: float,
        max_subsets: int,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        self.effects, self.space, self.criterion = effects, space, scorer.name
        self.is_closed_form = isinstance(scorer, ClosedForms)
        self.doubts: list[str] = []
        self.max_terms, self.n_screened = len(effects.of_term), 0
        self._term_counts = np.bincount(effects.of_term)
        self._lost = -np.inf, ""
        """Roughly the best log posterior among subsets that have no score, and why it has none."""
        # What is undefined for the least subset is so for all.
        least = self._score(scorer, space.forced[None], Workers())
        if least.values[0] == -np.inf:
            raise UndefinedCriterionError(least.notes[0])
        listed = space.enumerate(max_subsets)
        self.is_exhaustive = listed is not None
        search_errors = np.zeros(len(effects.names))
        if listed is None:
            self.max_terms = max(
                effects.n_distinct - 1, int(space.forced[effects.of_term].sum()) + 1
            )
            search_errors = self._search(scorer, max_subsets, workers, rng)
        else:
            self.subsets, self.n_scored = listed, len(listed)
            self.scores = self._score(scorer, listed, workers)
        self.log_posterior = self.scores.values + space.log_prior(self.subsets)
        if self.is_exhaustive:
            self.weights = softmax(self.log_posterior)
        self.probabilities, errors = inclusion(self.subsets, self.weights, self.scores.errors)
        self.errors = np.hypot(errors, search_errors)
        self._rank()
        self._doubt_scores()
        self._doubt_interpolation(n)

    def _score(self, scorer: ClosedForms | Refitting, subsets: Array, workers: Workers) -> Scores:
        held = subsets[:, self.effects.of_term]
        log_prior = self.space.log_prior(subsets)
        scores = scorer.score(held, log_prior, workers)
        is_lost = scores.values == -np.inf
        if is_lost.any() and self.criterion in PENALISED and scorer.screen:
            likely = scorer.screen(held[is_lost]) + log_prior[is_lost]
            self._lost = max(self._lost, (likely.max(), scores.notes[is_lost][likely.argmax()]))
        return scores

    def _search(
        self,
        scorer: ClosedForms | Refitting,
        max_subsets: int,
        workers: Workers,
        rng: np.random.Generator,
    ) -> Array:
        """Sample the subsets, and return the errors of the inclusion probabilities."""
        quiet, parts = workers._replace(verbose=0), list[Scores]()
        max_scored = max(scorer.effort.max_scored, SCORED_PER_LISTED * max_subsets)
        effort = scorer.effort._replace(max_scored=max_scored)

        def watch(steps: range) -> Iterable[int]:
            return with_progress(steps, len(steps), "Searching") if workers.verbose else steps

        def score(subsets: Array, workers: Workers = quiet) -> Array:
            found, is_small = Scores.undefined(len(subsets)), self._is_small(subsets)
            if is_small.any():
                found.fill(is_small, self._score(scorer, subsets[is_small], workers))
            parts.append(found)
            return found.values

        visits = None
        if scorer.screen:
            rough = search(self.space, partial(self._screen, scorer.screen), effort, rng, watch)
            visits = correct(rough, lambda some: score(some, workers) + self.space.log_prior(some))
        if visits is None:
            parts.clear()
            self.n_screened, visits = 0, search(self.space, score, effort, rng, watch)
        scored = Scores(*map(np.concatenate, zip(*parts, strict=True)))
        self.subsets, self.weights = visits.subsets, visits.weights
        self.scores, self.n_scored = scored.take(visits.positions), len(scored.values)
        self.doubts += filter(None, [visits.warning])
        return visits.errors

    def _is_small(self, subsets: Array) -> Array:
        return subsets @ self._term_counts <= self.max_terms

    def _screen(self, screen: Screen, subsets: Array) -> Array:
        values, is_small = np.full(len(subsets), -np.inf), self._is_small(subsets)
        values[is_small] = screen(subsets[is_small][:, self.effects.of_term])
        self.n_screened += len(subsets)
        return values

    def _rank(self) -> None:
        def simplest(positions: Array) -> int:
            keys = [self.subsets[positions].sum(axis=1), n_parameters[positions]]
            return int(positions[np.lexsort(keys)[0]])

        values, errors, n_parameters, _ = self.scores
        self.top = top = simplest(
            np.flatnonzero(self.log_posterior >= self.log_posterior.max() - TIE)
        )
        # A prior on sizes may favour a subset for a constant or a copy, which changes no fit.
        is_same = (n_parameters == n_parameters[top]) & ~self.subsets[:, ~self.subsets[top]].any(
            axis=1
        )
        is_same &= values >= values[top] - SURE * np.hypot(errors, errors[top]) - TIE
        self.best = simplest(np.flatnonzero(is_same))
        self._keys = np.where(
            np.arange(len(self.weights)) == self.best, -np.inf, -self.log_posterior
        )
        self.order = np.argsort(self._keys, kind="stable")

    def _doubt_scores(self) -> None:
        if self._lost[0] > self.log_posterior.max():
            self.doubts.append(
                f"The subsets that fit best have no {self.criterion}, and were given no weight. "
                f"{self._lost[1]}"
            )
        doubtful = self.weights * self.scores.notes.astype(bool)
        if doubtful.sum() > DOUBTFUL_WEIGHT:
            worst = doubtful.argmax()
            self.doubts.append(
                f"Subsets of weight {doubtful.sum():.2f} in all have a doubtful {self.criterion}. "
                f"For {self.name(worst)}: {self.scores.notes[worst]}"
            )

    def _doubt_interpolation(self, n: float) -> None:
        size = self.scores.n_parameters[self.best]
        if self.criterion in ("bic", "aic") and size > max(CROWDED * n, FEW_PARAMETERS):
            self.doubts.append(
                f"The best subset has {size} parameters for {n:g} rows. Among so "
                f"many subsets some fit that closely by chance, and {self.criterion} does not "
                "allow for it. Use 'log_marginal_likelihood'."
            )
            if not self.is_exhaustive:
                # Such fits are isolated spikes, and each seed finds another.
                self.errors = np.where(self.space.forced, 0.0, 0.5)

    def held(self, position: Any) -> tuple[str, ...]:
        """Return the names of a subset's effects."""
        return tuple(compress(self.effects.names, self.subsets[position].tolist()))

    def name(self, position: Any) -> str:
        """Name a subset."""
        return ", ".join(self.held(position)) or "(none)"

    @cached_property
    def results(self) -> dict[str, Any]:
        """The table of subsets, from the best to the worst."""
        order = self.order
        values, errors, n_parameters, notes = self.scores.take(order)
        return {
            "name": [self.name(i) for i in order],
            "params": [{"subset": self.held(i)} for i in order],
            "size": self.subsets.sum(axis=1)[order],
            "n_parameters": n_parameters,
            "score": values,
            "score_error": errors,
            self.criterion: FACTORS[self.criterion] * values,
            "note": notes.tolist(),
            "weight": self.weights[order],
            "rank": rankdata(self._keys[order], "min"),
        }
