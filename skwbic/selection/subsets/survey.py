"""Weighs subsets, by listing them all or by a sampled search."""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.measurement import SURE, Measurement
from skwbic.inference.subsets.moves import Landscape
from skwbic.inference.subsets.scorer import Score, Scores
from skwbic.inference.subsets.search import (
    Effort,
    Visits,
    correct,
    mend,
    remembering,
    search,
    shorten,
)
from skwbic.inference.subsets.space import SubsetSpace, inclusion, inclusion_errors
from skwbic.numerics.arrays import Array
from skwbic.selection.parallel import Workers
from skwbic.selection.results import TIE, ranks, results_table, score_columns, winner
from skwbic.selection.subsets.effects import Effects
from skwbic.selection.subsets.submodels import Scoring, Submodels

DOUBTFUL_WEIGHT = 0.01
"""The weight that subsets whose sampling fell short may have together, without a warning."""
CROWDED, FEW_PARAMETERS = 0.75, 6
"""A fit nearly interpolates if its parameters exceed this share of the rows, and this number."""
TRIED_PER_LISTED = 32
"""A search may try this many times `max_subsets`."""


class _Work(NamedTuple):
    """What scores subsets during a fit, and is not kept after it."""

    scoring: Scoring
    workers: Workers
    rng: np.random.Generator


class _Attempt(NamedTuple):
    """A search by one guide, before and after its correction."""

    rough: Visits
    found: Measurement
    visits: Visits
    is_good: bool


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
        scoring: Scoring,
        *,
        row_weights: Array,
        n: float,
        max_subsets: int,
        workers: Workers,
        rng: np.random.Generator,
    ) -> None:
        self.effects, self.space, self.criterion = effects, space, scoring.name
        self.method, self.n_tried = scoring.scorer.method, 0
        self.doubts: list[str] = []
        self._lost = -np.inf, ""
        """Roughly the best log posterior among subsets that have no score, and why it has none."""
        work = _Work(scoring, workers, rng)
        # What is undefined for the least subset is so for all.
        least = self._score(work._replace(workers=Workers()), space.forced[None])
        if least.values[0] == -np.inf:
            raise UndefinedCriterionError(least.notes[0])
        space.bar(self._idle(scoring.submodels, row_weights))
        listed = space.enumerate(max_subsets)
        self.is_exhaustive = listed is not None
        if listed is None:
            space.limit(np.bincount(effects.of_term), effects.n_distinct, n)
            likeness = effects.likeness(scoring.submodels.design, row_weights)
            visits = self._search(work, likeness, TRIED_PER_LISTED * max_subsets)
            self.subsets, self.log_posterior = visits.subsets, visits.log_posterior
            self.weights, self.probabilities = np.exp(visits.log_weights), visits.probabilities
        else:
            self.subsets, self.scores = listed, self._score(work, listed)
            self.log_posterior = self.scores.values + space.log_prior(listed)
            self.weights = softmax(self.log_posterior)
            self.probabilities = inclusion(listed, self.weights)
        noise = self.weights * self.scores.errors
        self.errors = inclusion_errors(self.subsets, self.probabilities, noise)
        if listed is None:
            self.errors = np.hypot(self.errors, visits.errors)
        self._rank()
        self._doubt_scores()
        self._doubt_interpolation(n)

    def _idle(self, submodels: Submodels, row_weights: Array) -> Array:
        """Return the effects that add no parameter to their ancestors, as a constant does not."""
        lineages, of_term = self.space.lineages, self.effects.of_term
        is_idle = self.effects.seem_idle(submodels.design, row_weights, lineages)

        @cache
        def count(*effects: int) -> int:
            return submodels.fit(np.isin(of_term, effects)).model.n_parameters

        for i in np.flatnonzero(is_idle):
            *ancestors, own = np.flatnonzero(lineages[i])
            is_idle[i] = is_idle[ancestors].any() or count(*ancestors, own) == count(*ancestors)
        return is_idle

    def _score(self, work: _Work, subsets: Array, log_prior: Array | None = None) -> Scores:
        held, own_prior = subsets[:, self.effects.of_term], self.space.log_prior(subsets)
        log_prior = own_prior if log_prior is None else log_prior
        scores = work.scoring.score(held, log_prior, work.workers, work.rng)
        if (is_lost := scores.values == -np.inf).any() and self.criterion in PENALISED:
            likely = work.scoring.scorer.score(held[is_lost], log_prior[is_lost], work.rng).values
            likely += own_prior[is_lost]
            self._lost = max(self._lost, (likely.max(), scores.notes[is_lost][likely.argmax()]))
        return scores

    def _search(self, work: _Work, likeness: Array, max_tried: int) -> Visits:
        """Sample by the first guide that proves good, or else by the scores themselves."""
        space, of_term, workers = self.space, self.effects.of_term, work.workers
        scorer, quiet = work.scoring.scorer, work._replace(workers=workers._replace(verbose=0))

        def by_effects(score: Score) -> Score:
            return lambda subsets: score(subsets.take(of_term, axis=1))

        def climb(score: Score) -> Array:
            return Landscape(space, by_effects(score), likeness).climb(space.forced)[0][of_term]

        def attempt(score: Score, is_quick: bool) -> _Attempt:
            effort = Effort.of(len(space.forced), max_tried, is_quick=is_quick)
            score = score if is_quick else remembering(score)
            landscape = Landscape(space, score, likeness, workers.deadline)
            rough, found = search(landscape, effort, work.rng, "Search" * bool(workers.verbose))
            rough, chances = shorten(rough, scorer.shortlist)
            # A subset of the shortlist matters as much as all those that it stands for.
            log_prior = space.log_prior(rough.subsets)
            stands_for = rough.log_weights - rough.log_posterior
            stands_for -= stands_for[rough.log_posterior.argmax()]
            self.scores = self._score(work, rough.subsets, log_prior + stands_for)
            self.n_tried += landscape.n_scored
            return _Attempt(rough, found, *correct(rough, chances, self.scores.values + log_prior))

        def attempts() -> Iterator[_Attempt]:
            for score, is_quick in scorer.guides(climb):
                yield (last := attempt(score := by_effects(score), is_quick))
                if is_quick:
                    yield attempt(mend(score, last.rough, last.visits), is_quick)
            yield attempt(lambda subsets: self._score(quiet, subsets).values, False)

        for _, found, visits, is_good in attempts():  # noqa: B007
            if is_good or workers.is_out_of_time:
                break
        if found.is_pending:
            self.doubts.append(_shortfall(found, self.n_tried))
        if found.status == "unmixed":
            visits.errors[space.is_free] = np.nan
        return visits

    def _rank(self) -> None:
        values, errors, n_parameters, *_ = self.scores
        sizes = n_parameters, self.subsets.sum(axis=1)
        self.top = top = winner(self.log_posterior, *sizes)
        # A prior on sizes may favour a subset for a constant or a copy, which changes no fit.
        is_within = ~self.subsets[:, ~self.subsets[top]].any(axis=1)
        is_same = is_within & (n_parameters == n_parameters[top])
        is_same &= ~(values < values[top] - SURE * np.hypot(errors, errors[top]) - TIE)
        self.best = winner(np.where(is_same & (values > -np.inf), 0.0, -np.inf), *sizes)
        self._ranks = ranks(self.log_posterior, self.best)
        self.order = np.argsort(self._ranks, kind="stable")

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
                # Such fits are isolated spikes, and each seed finds another, so no error holds.
                self.errors = np.where(self.space.is_free, np.nan, 0.0)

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
        values, errors, n_parameters, statuses, notes = self.scores.take(order)
        found = list(map(Measurement, values, errors, statuses, zip(notes)))
        columns = {"size": self.subsets.sum(axis=1)[order], "n_parameters": n_parameters}
        return results_table(
            [self.name(i) for i in order],
            [{"subset": self.held(i)} for i in order],
            columns | score_columns({self.criterion: found}),
            self.weights[order],
            self._ranks[order],
        )


def _shortfall(found: Measurement, n_tried: int) -> str:
    state = f"an error of {found.error:.2g} in an inclusion probability"
    if found.status == "unmixed":
        state = "chains that have not mixed, so the inclusion probabilities have no standard error"
    limit = "max_time" if "max_time" in found.note else "max_subsets"
    return (
        f"The search stopped after trying {n_tried:,} subsets, with {state}. Raise {limit}, or "
        "use groups or fewer columns."
    )
