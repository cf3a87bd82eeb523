"""Chooses the criterion, and scores all candidates by it at no more cost than the choice needs."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skwbic.exceptions import CriterionWarning
from skwbic.inference.criteria.analysis import wbic_limit
from skwbic.inference.measurement import Measurement
from skwbic.inference.model import Mallows
from skwbic.inference.run import Goal
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.adapters import EVIDENCE, uncounted_parameters
from skwbic.selection.candidates.candidate import Candidate, evidence_mismatch
from skwbic.selection.parallel import Workers
from skwbic.selection.race import race, weight_margin

BY_PREFERENCE = ("wbic", EVIDENCE, "bic", "aic")


def _limit_of_wbic(candidates: Sequence[Candidate]) -> str | None:
    by_size = sorted(candidates, key=lambda candidate: -candidate.model.n_parameters)
    return next(filter(None, (wbic_limit(candidate.model) for candidate in by_size)), None)


def choose_criterion(candidates: Sequence[Candidate]) -> tuple[str, str | None]:
    """Resolve "auto": return the criterion and, if it is not WBIC, the reason."""
    if stock := [each for each in candidates if "wbic" not in each.offered]:
        common = [name for name in BY_PREFERENCE if all(name in each.offered for each in stock)]
        owners = [type(each.final).__name__ for each in stock]
        if not common:
            offers = "; ".join(
                f"{owner} has {', '.join(each.offered)}"
                for owner, each in zip(owners, stock, strict=True)
            )
            raise ValueError(f"The candidates have no criterion in common: {offers}.")
        return common[0], f"{owners[0]} has no WBIC."
    preferred = max(
        (each.model.preferred_criterion() for each in candidates), key=BY_PREFERENCE.index
    )
    reason = _limit_of_wbic(candidates)
    if preferred != "wbic":
        reason = "It judges such models, on such data, better than WBIC does."
    if reason and preferred == "bic":
        return "bic", reason
    if (
        reason
        and all(map(Candidate.has_evidence, candidates))
        and not evidence_mismatch(candidates)
    ):
        return EVIDENCE, reason
    return "wbic", None


def check_comparable(candidates: Sequence[Candidate], name: str) -> None:
    """Refuse a criterion whose values would not be on one scale."""
    if name == EVIDENCE and (
        mismatch := evidence_mismatch(list(filter(Candidate.has_evidence, candidates)))
    ):
        raise ValueError(mismatch)
    if name == "cp" and len({candidate.scale_of_y() for candidate in candidates}) > 1:
        raise ValueError("Cp does not compare different transforms of y; use 'aic' or 'wbic'.")


def cp_variance(candidates: Sequence[Candidate]) -> float | None:
    """Return the residual variance of the largest candidate that has one."""
    for model in sorted((each.model for each in candidates), key=lambda x: -x.n_parameters):
        if model.n_parameters <= model.n and isinstance(model, Mallows):
            return model.residual_variance()
    return None


def _measure(
    candidate: Candidate, name: str, goal: Goal, variance: float | None
) -> tuple[Candidate, Measurement]:
    # The candidate comes back too: in a worker it is a copy, which has cached the result.
    return candidate, candidate.measure(name, goal, variance)


def score_all(
    candidates: list[Candidate], name: str, log_prior: Array, workers: Workers
) -> list[Measurement]:
    """Score every candidate roughly, refine those that are not beaten, and warn of doubts."""
    check_comparable(candidates, name)
    if len({type(candidate.final) for candidate in candidates}) > 1:
        for candidate in candidates:
            candidate.uncounted = uncounted_parameters(candidate.final)
    variance = cp_variance(candidates) if name == "cp" else None
    latest = np.zeros(len(candidates))

    def measure(floors: dict[int, float], is_first: bool) -> list[Measurement]:
        # With time enough the largest go first, so that no worker ends on a long task.
        is_timed = workers.deadline < np.inf
        keys = latest + log_prior if is_timed else [x.model.n_parameters for x in candidates]
        order = sorted(floors, key=lambda i: -keys[i])
        tasks = [
            (candidates[i], name, workers.goal(floors[i], candidates[i].name), variance)
            for i in order
        ]
        results = workers.map(_measure, tasks, name if is_first else f"{name}, refining")
        found = {}
        for i, result in zip(order, results, strict=True):
            candidates[i], found[i] = result
            latest[i] = found[i].value
        return [found[i] for i in floors]

    tols = np.array([each.tol for each in candidates])
    found, doubtful, _ = race(measure, log_prior, tols, weight_margin(tols))
    for i in doubtful:
        message = f"{name} of {candidates[i].name!r}: {found[i].note}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    defined = [each for i, each in enumerate(candidates) if found[i].value > -np.inf]
    if name == "wbic" and (limit := _limit_of_wbic(defined)):
        message = f"{limit} Use smaller models, or {EVIDENCE!r}."
        warnings.warn(message, CriterionWarning, stacklevel=5)
    return found
