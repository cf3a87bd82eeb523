"""Chooses the criterion, and scores all candidates by it at no more cost than the choice needs."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skwbic.criteria.analysis import wbic_limit
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.models.base import Array
from skwbic.sampling.measurement import SURE, Measurement
from skwbic.sampling.run import Goal
from skwbic.selection.adapters import EVIDENCE, StockAnalysis, uncounted_parameters
from skwbic.selection.candidate import Candidate, evidence_mismatch
from skwbic.selection.parallel import Workers

BY_PREFERENCE = ("wbic", EVIDENCE, "bic", "aic")


def _has_evidence(candidate: Candidate) -> bool:
    try:
        candidate.model.check_evidence()
    except UndefinedCriterionError:
        return False
    return True


def _limit_of_wbic(candidates: Sequence[Candidate]) -> str | None:
    by_size = sorted(candidates, key=lambda candidate: -candidate.model.n_parameters)
    return next(filter(None, (wbic_limit(candidate.model) for candidate in by_size)), None)


def choose_criterion(candidates: Sequence[Candidate]) -> tuple[str, str | None]:
    """Resolve "auto": return the criterion and, if it is not WBIC, the reason."""
    stock = [each.analysis for each in candidates if isinstance(each.analysis, StockAnalysis)]
    if stock:
        common = [name for name in BY_PREFERENCE if all(name in each.offered for each in stock)]
        if not common:
            offers = "; ".join(f"{each.owner} has {', '.join(each.offered)}" for each in stock)
            raise ValueError(f"The candidates have no criterion in common: {offers}.")
        return common[0], f"{stock[0].owner} has no WBIC."
    preferred = max(
        (each.model.preferred_criterion() for each in candidates), key=BY_PREFERENCE.index
    )
    reason = _limit_of_wbic(candidates)
    if preferred != "wbic":
        reason = "It judges these models better than WBIC does on data of this size."
    if reason and preferred == "bic":
        return "bic", reason
    if reason and all(map(_has_evidence, candidates)) and not evidence_mismatch(candidates):
        return EVIDENCE, reason
    return "wbic", None


def check_comparable(candidates: Sequence[Candidate], name: str) -> None:
    """Refuse a criterion whose values would not be on one scale."""
    if name == EVIDENCE and (
        mismatch := evidence_mismatch(list(filter(_has_evidence, candidates)))
    ):
        raise ValueError(mismatch)
    if name == "cp" and len({candidate.scale_of_y() for candidate in candidates}) > 1:
        raise ValueError("Cp does not compare different transforms of y; use 'aic' or 'wbic'.")


def _cp_variance(candidates: Sequence[Candidate]) -> float | None:
    """Return the residual variance of the largest linear candidate that has one."""
    models = [each.model for each in candidates if hasattr(each.model, "residual_variance")]
    usable = [model for model in models if model.n_parameters <= model.n]
    return max(usable, key=lambda model: model.n_parameters).residual_variance() if usable else None


def _measure(
    candidate: Candidate, name: str, floor: float, variance: float | None
) -> tuple[Candidate, Measurement]:
    # The candidate comes back too: in a worker it is a copy, which has cached the result.
    return candidate, candidate.measure(name, Goal(floor), variance)


class Race:
    """The candidates' scores so far. It puts the copies that workers return in `candidates`."""

    def __init__(
        self, candidates: list[Candidate], name: str, log_prior: Array, workers: Workers
    ) -> None:
        self.candidates, self.name = candidates, name
        self.log_prior, self.workers = log_prior, workers
        self.variance = _cp_variance(candidates) if name == "cp" else None
        self.tols = np.array([each.analysis.sampler.settings.tol for each in candidates])
        self.found: dict[int, Measurement] = {}
        self._floors: dict[int, float] = {}
        self._run(dict.fromkeys(range(len(candidates)), np.inf), name)

    def refine(self) -> None:
        """Sample on until every candidate has met `tol`, reached its cap, or is beaten."""
        label = f"{self.name}, refining"
        self._run(self.unsettled(is_hopeful=True), label)
        # Refining can lower the leader, and so revive a candidate that had stopped as beaten.
        while revived := {
            i: floor
            for i, floor in self.unsettled().items()
            if self.found[i].is_below(self._floors[i])
        }:
            self._run(revived, label)

    def unsettled(self, *, is_hopeful: bool = False) -> dict[int, float]:
        """Return the floors of those that have fallen short and may still matter.

        Hopeful floors expect that refining will cost the leader no more than one error.
        """
        prior = self.log_prior
        running = {i: each for i, each in self.found.items() if each.value + prior[i] > -np.inf}
        bar = -np.inf
        for i, (value, error, status, _) in running.items():
            if status == "unmixed" and not is_hopeful:
                continue
            left = min(error, self.tols[i]) if is_hopeful else error
            bar = max(bar, value + prior[i] - (error - left) - SURE * left)
        # One that stops at d behind has an error below (d - margin) / SURE. It gives the weights
        # exp(-d) times that, which under this margin is less than tol / 3.
        floors = bar - prior - np.maximum(np.log(3 / (SURE * self.tols)) - 1, 0)
        return {
            i: floors[i]
            for i, each in running.items()
            if (each.is_pending or each.notes) and not each.is_below(floors[i])
        }

    def _run(self, floors: dict[int, float], label: str) -> None:
        # The largest go first, so that no worker is left with a long task at the end.
        order = sorted(floors, key=lambda i: -self.candidates[i].model.n_parameters)
        tasks = [(self.candidates[i], self.name, floors[i], self.variance) for i in order]
        for i, result in zip(order, self.workers.map(_measure, tasks, label), strict=True):
            self.candidates[i], self.found[i] = result
        self._floors |= floors


def score_all(
    candidates: list[Candidate], name: str, log_prior: Array, workers: Workers
) -> list[Measurement]:
    """Score every candidate roughly, refine those that are not beaten, and warn of doubts."""
    check_comparable(candidates, name)
    if len({type(candidate.final) for candidate in candidates}) > 1:
        for candidate in candidates:
            candidate.uncounted = uncounted_parameters(candidate.final)
    race = Race(candidates, name, log_prior, workers)
    race.refine()
    found, short = [race.found[i] for i in range(len(candidates))], race.unsettled()
    for i, measurement in enumerate(found):
        if i in short:
            message = f"{name} of {candidates[i].name!r}: {measurement.note}"
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        elif measurement.is_pending:
            found[i] = measurement.noted("Clearly beaten, so not sampled down to tol.")
    defined = [each for i, each in enumerate(candidates) if found[i].value > -np.inf]
    if name == "wbic" and (limit := _limit_of_wbic(defined)):
        message = f"{limit} Use smaller models, or {EVIDENCE!r}."
        warnings.warn(message, CriterionWarning, stacklevel=5)
    return found
