"""Fits and scores an estimator on subsets of a design's terms."""

import re
from collections.abc import Iterable
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple, cast
from zlib import crc32

import numpy as np
from sklearn.pipeline import Pipeline

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.fitted import Fitted
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.analysis import log_n, penalty
from skwbic.inference.measurement import Measurement
from skwbic.inference.run import Goal
from skwbic.inference.subsets.search import Effort
from skwbic.models.linear.model import LinearModel, max_log_likelihood
from skwbic.models.linear.subsets import LinearSubsets, Projections
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import normal_parameters
from skwbic.numerics.threads import one_blas_thread
from skwbic.selection.candidates.adapters import EVIDENCE, PENALISED
from skwbic.selection.candidates.candidate import Candidate, fit_entry
from skwbic.selection.candidates.grid import expand
from skwbic.selection.candidates.wrappers import check_blind
from skwbic.selection.judging import cp_variance
from skwbic.selection.parallel import Workers
from skwbic.selection.race import race
from skwbic.selection.subsets.screening import Screen

RAW_PRIORS = (priors.Normal, priors.NormalInverseGamma)
BEATEN_BY = 7.0
"""A subset that is surely this many nats behind has too little weight to be worth refining."""


class Scores(NamedTuple):
    """A criterion of some subsets, in nats; -inf where it is undefined."""

    values: Array
    errors: Array
    n_parameters: Array
    notes: Array

    @classmethod
    def undefined(cls, size: int) -> "Scores":
        """Return scores that are yet to be filled in."""
        notes = np.full(size, "", dtype=object)
        return cls(np.full(size, -np.inf), np.full(size, np.nan), np.zeros(size, dtype=int), notes)

    def fill(self, positions: Array, columns: Iterable[Any]) -> None:
        """Set the scores of some of the subsets."""
        for column, new in zip(self, columns, strict=False):
            column[positions] = new

    def take(self, positions: Array) -> "Scores":
        """Return the scores of some of the subsets."""
        return Scores(*(column[positions] for column in self))


class Terms(NamedTuple):
    """Picks a subset's terms from the design. An estimator needs a column, so none is zeros."""

    held: Array

    def transform(self, design: Array) -> Array:
        """Return the columns."""
        return design[:, self.held] if self.held.any() else np.zeros((len(design), 1))


class Submodels:
    """An estimator with its data, to be fitted to any subset of the terms."""

    def __init__(
        self, estimator: Any, design: Array, y: Any, params: dict[str, Any], seed: int
    ) -> None:
        self.estimator, self.design, self.seed = estimator, design, seed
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
        (entry,) = expand(self.estimator, None, crc32(held.tobytes(), self.seed))
        prior = getattr(entry.estimator, "prior", None)
        if isinstance(prior, RAW_PRIORS) and max(np.size(prior.mean), np.size(prior.scale)) > 1:
            first = [True] * entry.estimator.fit_intercept
            mean, scale = normal_parameters(prior.mean, prior.scale, len(first) + len(held))
            kept = np.r_[first, held[0] or not held.any(), held[1:]].astype(bool)
            prior.set_params(mean=mean[kept], scale=scale[kept])
        X = Terms(held).transform(self.design)
        with one_blas_thread():
            return fit_entry(entry, X, self.y, self.params)

    def member(self, held: Array) -> Pipeline:
        """Return a fitted subset that takes the whole design."""
        return Pipeline([("terms", Terms(held)), ("model", self.fit(held).estimator)])


class Refitting:
    """Scores subsets of any model, by fitting each one."""

    def __init__(
        self, submodels: Submodels, largest: Candidate, name: str, term_names: list[str]
    ) -> None:
        self.submodels, self.name, self.term_names = submodels, name, np.array(term_names, object)
        self.variance = cp_variance([largest]) if name == "cp" else None
        self.max_subsets = 2**12 if name in (*PENALISED, "cp") else 2**10
        self.effort = Effort(n_chains=16, max_scored=2**16, boldness=0.08)
        self._largest, self._bar = largest, -np.inf

    @cached_property
    def screen(self) -> Screen | None:
        """Approximate scores, if the model has any."""
        return Screen.of(self._largest, self.name)

    def score(self, held: Array, log_prior: Array, workers: Workers) -> Scores:
        """Score every subset roughly, and then refine those that may carry weight."""
        sizes = np.zeros(len(held), dtype=int)

        def measure(floors: dict[int, float], is_first: bool) -> list[Measurement]:
            tasks = [(held[i], Goal(floor, workers.deadline)) for i, floor in floors.items()]
            label = self.name if is_first else f"{self.name}, refining"
            results = workers.map(self._measure, tasks, label)
            sizes[list(floors)] = [size for _, size in results]
            return [found for found, _ in results]

        tols = np.full(len(held), self._largest.tol)
        found, doubtful, self._bar = race(measure, log_prior, tols, BEATEN_BY, self._bar)
        is_told = np.isin(np.arange(len(held)), doubtful)
        notes = [x.note * bool(is_told[i] or not x.is_pending) for i, x in enumerate(found)]
        values, errors = np.transpose([(each.value, each.standard_error) for each in found])
        return Scores(values, errors, sizes, np.array(notes, dtype=object))

    def _measure(self, held: Array, goal: Goal) -> tuple[Measurement, int]:
        candidate = self.submodels.fit(held)
        found = candidate.measure(self.name, goal, self.variance)
        # The estimator knows its columns only as x0, x1 and so on.
        names = {f"'x{i}'": repr(name) for i, name in enumerate(self.term_names[held])}
        notes = (re.sub(r"'x\d+'", lambda x: names.get(x[0], x[0]), note) for note in found.notes)
        return found._replace(notes=tuple(notes)), candidate.model.n_parameters


class ClosedForms:
    """Scores subsets of a normal linear model, thousands at a time and with no sampling."""

    max_subsets = 2**16
    effort = Effort(n_chains=128, max_scored=2**22)
    screen = None

    def __init__(self, model: LinearModel, name: str) -> None:
        self.model, self.name, self.subsets = model, name, LinearSubsets(model)

    @staticmethod
    def serve(largest: Candidate, name: str) -> bool:
        """Whether they give this criterion of this estimator."""
        model = largest.model
        if type(model) is not LinearModel or not isinstance(largest.estimator, BayesEstimator):
            return False
        if isinstance(model.prior, priors.ZellnerSiow | priors.GPrior):
            return name in (EVIDENCE, "wbic", "cp", *PENALISED)
        return isinstance(model.prior, priors.Flat) and name in ("cp", *PENALISED)

    def score(self, held: Array, log_prior: Array, workers: Workers) -> Scores:
        """Score every subset exactly."""
        fits, model = self.subsets.project(held), self.model
        ranks = fits.n_slopes + self.subsets.first
        n_parameters = ranks + (model.noise_variance is None)
        notes = np.full(len(held), "", dtype=object)
        values = self._values(fits, ranks)
        if self.name in PENALISED:
            for count in np.unique(n_parameters).tolist():
                alike = n_parameters == count
                try:
                    values[alike] -= self._penalty(count)
                except UndefinedCriterionError as error:
                    values[alike], notes[alike] = -np.inf, str(error)
        return Scores(values, np.where(values > -np.inf, 0.0, np.nan), n_parameters, notes)

    def _values(self, fits: Projections, ranks: Array) -> Array:
        model = self.model
        if self.name == EVIDENCE:
            model.check_evidence()
            return self.subsets.log_evidence(fits)
        if self.name == "cp":
            variance, full = model.residual_variance(), model.fit
            cp = model.mallows_cp(variance) + (fits.rss - full.rss) / variance
            return full.rank - ranks - cp / 2
        beta = 1 / log_n(model.n)
        if self.name == "wbic":
            model.check_posterior(beta)
            return self.subsets.mean_log_likelihood(fits, beta)
        constant = model.fit.log_constant
        return np.array(
            max_log_likelihood(fits.rss, model.noise_variance, n=model.n, log_constant=constant)
        )

    def _penalty(self, n_parameters: int) -> float:
        if self.model.noise_variance is None and self.model.n <= n_parameters - 1 + 1e-9:
            raise UndefinedCriterionError("It interpolates, so the likelihood has no maximum.")
        return penalty(self.name, n_parameters, self.model.n)


def choose_scorer(
    submodels: Submodels, largest: Candidate, name: str, term_names: list[str]
) -> ClosedForms | Refitting:
    """Return the quickest way to score the subsets."""
    if not ClosedForms.serve(largest, name):
        return Refitting(submodels, largest, name, term_names)
    # A subset that is fitted later then reports the score that it was given.
    submodels.estimator.set_params(sampler="exact")
    return ClosedForms(cast(LinearModel, largest.model), name)
