"""Fits and scores an estimator on subsets of a design's terms."""

import re
from copy import deepcopy
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.fitted import Fitted
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.measurement import Measurement
from skwbic.inference.run import Goal
from skwbic.inference.subsets.scorer import ExactMeans, HasSubsets, Scores, SubsetScorer
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import normal_parameters
from skwbic.numerics.threads import one_blas_thread
from skwbic.selection.candidates.candidate import Candidate, fit_entry
from skwbic.selection.candidates.grid import expand
from skwbic.selection.candidates.wrappers import check_blind
from skwbic.selection.judging import cp_variance
from skwbic.selection.parallel import Workers
from skwbic.selection.race import race

RAW_PRIORS = (priors.Normal, priors.NormalInverseGamma)
MAX_MAXIMISED = 2**12
"""The subsets that are worth listing if each needs only a maximum."""
BEATEN_BY = 7.0
"""A subset that is surely this many nats behind has too little weight to be worth refining."""


class Terms(NamedTuple):
    """Picks a subset's terms from the design. An estimator needs a column, so none is zeros."""

    held: Array

    def transform(self, design: Array) -> Array:
        """Return the columns."""
        return design[:, self.held] if self.held.any() else np.zeros((len(design), 1))


class Submodels:
    """An estimator with its data, to be fitted to any subset of the terms."""

    terms, takes_design = Terms, True

    def __init__(
        self, estimator: Any, design: Array, y: Any, params: dict[str, Any], seed: int
    ) -> None:
        self.estimator, self.design, self.seed = estimator, design, seed
        self.X: Any = design
        """What `terms` picks from."""
        self.y, self.params = deepcopy(y), deepcopy(params)

    def fit_largest(self) -> Candidate:
        """Fit all the terms, which also validates y and the estimator's parameters."""
        largest = self.fit(np.ones(self.design.shape[1], dtype=bool))
        check_blind(largest.estimator, self.design, self.y)
        if isinstance(largest.estimator, BayesEstimator):
            self.y = Fitted(largest.estimator).target()
        return largest

    def fit(self, held: Array) -> Candidate:
        """Fit the terms that are `held`. Each subset has its own seed, so errors average out."""
        return self._fit(self._estimator_of(held), held)

    def _fit(self, estimator: Any, held: Array) -> Candidate:
        (entry,) = expand(estimator, None, crc32(held.tobytes(), self.seed))
        with one_blas_thread():
            return fit_entry(entry, self.terms(held).transform(self.X), self.y, self.params)

    def _estimator_of(self, held: Array) -> Any:
        prior = getattr(self.estimator, "prior", None)
        if not isinstance(prior, RAW_PRIORS) or max(np.size(prior.mean), np.size(prior.scale)) == 1:
            return self.estimator
        first = [True] * self.estimator.fit_intercept
        mean, scale = normal_parameters(prior.mean, prior.scale, len(first) + len(held))
        kept = np.r_[first, held[0] or not held.any(), held[1:]].astype(bool)
        return clone(self.estimator).set_params(prior__mean=mean[kept], prior__scale=scale[kept])

    def member(self, held: Array) -> Pipeline:
        """Return a fitted subset that takes the whole design."""
        return Pipeline([("terms", self.terms(held)), ("model", self.fit(held).estimator)])


class Scoring:
    """Scores subsets by the model's own `scorer`, and fits those that it cannot settle."""

    def __init__(
        self, submodels: Submodels, largest: Candidate, name: str, term_names: list[str]
    ) -> None:
        self.submodels, self.name, self.term_names = submodels, name, np.array(term_names, object)
        self.variance = cp_variance([largest]) if name == "cp" else None
        self._tol, self._bar = largest.tol, -np.inf
        self.scorer: SubsetScorer = Unscored()
        is_bare = largest.fitted and largest.estimator is largest.final
        if is_bare and isinstance(largest.model, HasSubsets):
            self.scorer = largest.model.subsets(name) or self.scorer
        self.max_subsets = self.scorer.max_subsets
        if name in (*PENALISED, "cp"):
            self.max_subsets = max(self.max_subsets, MAX_MAXIMISED)
        if isinstance(self.scorer, ExactMeans) and submodels.takes_design:
            # A subset that is fitted later then reports the score that it was given.
            submodels.estimator.set_params(sampler="exact")

    def score(
        self, held: Array, log_prior: Array, workers: Workers, rng: np.random.Generator
    ) -> Scores:
        """Score each subset as well as its weight deserves."""
        scores = self.scorer.score(held, log_prior, rng)
        is_short = scores.statuses == "short"
        if (log_posterior := scores.values + log_prior).max() > -np.inf:
            is_short |= scores.errors * np.exp(log_posterior - log_posterior.max()) > self._tol
        if is_short.any():
            scores.fill(is_short, self._race(held[is_short], log_prior[is_short], workers))
        return scores

    def _race(self, held: Array, log_prior: Array, workers: Workers) -> Scores:
        sizes = np.zeros(len(held), dtype=int)

        def measure(floors: dict[int, float], is_first: bool) -> list[Measurement]:
            tasks = [(held[i], Goal(floor, workers.deadline)) for i, floor in floors.items()]
            label = self.name if is_first else f"{self.name}, refining"
            results = workers.map(self._measure, tasks, label)
            sizes[list(floors)] = [size for _, size in results]
            return [found for found, _ in results]

        tols = np.full(len(held), self._tol)
        found, doubtful, self._bar = race(measure, log_prior, tols, BEATEN_BY, self._bar)
        is_told = np.isin(np.arange(len(held)), doubtful)
        notes = [x.note * bool(is_told[i] or not x.is_pending) for i, x in enumerate(found)]
        values, errors = np.transpose([(each.value, each.standard_error) for each in found])
        texts = np.array([[each.status for each in found], notes], dtype=object)
        return Scores(values, errors, sizes, *texts)

    def _measure(self, held: Array, goal: Goal) -> tuple[Measurement, int]:
        candidate = self.submodels.fit(held)
        found = candidate.measure(self.name, goal, self.variance)
        # The estimator knows its columns only as x0, x1 and so on.
        known = self.term_names[held if self.submodels.takes_design else slice(0)]
        names = {f"'x{i}'": repr(name) for i, name in enumerate(known)}
        notes = (re.sub(r"'x\d+'", lambda x: names.get(x[0], x[0]), note) for note in found.notes)
        return found._replace(notes=tuple(notes)), candidate.model.n_parameters


class Unscored(SubsetScorer):
    """The scorer of a model that has none."""

    def score(self, held: Array, log_prior: Array, rng: np.random.Generator) -> Scores:
        return Scores.of(np.full(len(held), -np.inf), np.zeros(len(held), dtype=int), "short")
