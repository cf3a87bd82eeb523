"""A fitted candidate, seen through its wrappers, and the checks that like meets like."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.fitted import Fitted, can_fit_together, fit_together
from skwbic.estimators.inputs.validation import (
    as_numbers,
    count_rows,
    read_per_row,
    read_table,
    read_weights,
)
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.analysis import mallows_score, penalty
from skwbic.inference.criteria.pointwise import Pointwise
from skwbic.inference.criteria.table import FACTORS, PENALISED
from skwbic.inference.measurement import Measurement
from skwbic.inference.model import FLAT_INTERCEPT
from skwbic.inference.run import TO_TOL, Goal
from skwbic.numerics.arrays import Array
from skwbic.numerics.threads import one_blas_thread
from skwbic.selection.candidates.adapters import EVIDENCE, adapt
from skwbic.selection.candidates.grid import Entry
from skwbic.selection.candidates.retransform import Residuals
from skwbic.selection.candidates.routing import deliver
from skwbic.selection.candidates.same_rows import Rows
from skwbic.selection.candidates.target import TargetTransform
from skwbic.selection.candidates.wrappers import check_blind, final_features, final_step, layers
from skwbic.selection.parallel import Workers


class Candidate:
    """An estimator that has been fitted to X and y, with its scores on the scale of that y."""

    def __init__(self, entry: Entry, X: Any, y: Any, sample_weight: Any = None) -> None:
        self.name, self.params, self.estimator = entry
        self.final = final_step(self.estimator)
        self.transform = TargetTransform.of(self.estimator)
        self.fitted = Fitted.of(self.final)
        """None for one of scikit-learn's own estimators."""
        self.offered: Sequence[str] = list(FACTORS)
        self.density_of: Array | None = None
        """The variable that a density models; None where y is modelled."""
        if self.fitted:
            table = self.fitted.table
            self.analysis, weights = self.fitted.analysis, table.weights
            self.density_of = table.X if table.y is None else None
        else:
            features = final_features(self.estimator, X)
            modelled = self.transform.forward(y) if self.transform else y
            weights = read_weights(sample_weight, count_rows(X))
            self.analysis, self.offered = adapt(self.final, features, modelled, weights)
            if get_tags(self.final).estimator_type == "density_estimator":
                self.density_of = as_numbers(features)
            if self.transform:
                left = modelled - self.final.predict(deepcopy(features)).reshape(modelled.shape)
                kept = weights > 0
                self.final._residuals_ = Residuals(modelled[kept], left[kept], weights[kept])
        self.weights = weights
        self.model, self.tol = self.analysis.model, self.analysis.sampler.settings.tol
        self.y: Any = np.asarray(y, dtype=float)[weights > 0] if self.transform else None
        self.known: dict[str, Measurement] = {}
        """Scores that are not to be measured."""
        self.uncounted = 0
        """Parameters to charge for, beyond those that its own BIC or AIC counts."""

    def log_jacobian(self) -> Array:
        """Return what each row's log density gains on the way back to the user's y."""
        return self._jacobian[0]

    @cached_property
    def _jacobian(self) -> tuple[Array, int]:
        """The log Jacobian of each row, and the parameters that the transform took from y."""
        if not self.transform:
            return np.zeros(len(self.model.weights)), 0
        n_fitted = self.transform.count_fitted(self.y)
        self.transform.check(self.y)
        if self.model.likelihood_kind == "counts":  # a probability is the same on any scale
            return np.zeros(len(self.y)), n_fitted
        return self.transform.log_jacobian(self.y), n_fitted

    def _shift(self, name: str) -> float:
        """Return what the model's own score gains as one of the user's y."""
        if name in ("cp", "learning_coefficient"):
            return 0.0
        by_row, extra = self._jacobian
        shift = float(by_row @ self.weights[self.weights > 0]) if self.transform else 0.0
        if extra := extra + self.uncounted * (name in PENALISED):
            rule = name if name in PENALISED else "bic" if name in ("wbic", EVIDENCE) else "aic"
            size, n = self.model.n_parameters, self.model.n
            shift -= penalty(rule, size + extra, n) - penalty(rule, size, n)
        return shift

    def scale_of_y(self) -> str:
        """Name the transform of y; equal names mean equal transforms."""
        if not self.transform or np.array_equal(self.transform.forward(self.y), self.y):
            return ""
        return f" on transformed y (#{crc32(self.transform.forward(self.y).tobytes()):x})"

    def improper_factors(self) -> frozenset[str]:
        """Return the model's improper factors; a flat intercept has the units of its y."""
        return frozenset(
            factor + self.scale_of_y() if factor == FLAT_INTERCEPT else factor
            for factor in self.model.improper_factors
        )

    def measure(self, name: str, goal: Goal = TO_TOL, variance: float | None = None) -> Measurement:
        """Return a criterion's score; if it is undefined, -inf with the reason as its note.

        `variance` is the one that Cp uses.
        """
        if name not in self.offered:
            offers = ", ".join(map(repr, self.offered))
            return Measurement.undefined(
                f"{type(self.final).__name__} has no {name}; it has {offers}."
            )
        if name in self.known:
            return self.known[name]
        try:
            if name == "cp" and variance is not None:
                return Measurement(mallows_score(self.model, variance))
            shift = self._shift(name)
            found = self.analysis.measure(name, goal._replace(floor=goal.floor - shift))
        except UndefinedCriterionError as error:
            return Measurement.undefined(str(error))
        return found._replace(value=found.value + shift)

    def by_row(self, name: str) -> Pointwise:
        """Return each row's part of "looic" or "waic", as far as it has been sampled."""
        found = self.analysis.pointwise(name, Goal(np.inf))
        return found._replace(scores=found.scores + self.log_jacobian())

    def has_evidence(self) -> bool:
        """Whether its marginal likelihood is defined."""
        try:
            self.model.check_evidence()
        except UndefinedCriterionError:
            return False
        return True


def fit_candidates(
    entries: Sequence[Entry], X: Any, y: Any, params: dict[str, Any], workers: Workers
) -> list[Candidate]:
    """Fit every entry to the same data, and check that they model the same observations."""
    estimators = [entry.estimator for entry in entries]
    if can_fit_together(estimators) and not (params and get_config()["enable_metadata_routing"]):
        with one_blas_thread():
            fit_together(estimators, X, y, **deliver(estimators[0], params).params)
        candidates = [Candidate(entry, X, y) for entry in entries]
    else:
        candidates = workers.map(
            _fit_and_check, [(entry, X, y, params) for entry in entries], "Fitting"
        )
    first = candidates[0]
    for other in candidates[1:]:
        same_variable = other.density_of is first.density_of or np.array_equal(
            np.asarray(other.density_of), np.asarray(first.density_of)
        )
        same_rows = other.weights is first.weights or np.array_equal(other.weights, first.weights)
        if not (same_variable and same_rows and np.isclose(other.model.n, first.model.n, 1e-9, 0)):
            raise ValueError(
                f"The candidates {first.name!r} and {other.name!r} model different observations, "
                "so their likelihoods do not compare. Give them the same rows and weights, and put "
                "any step that changes the variable of a density (a PCA, a scaler) before the "
                "selector."
            )
    _check_kinds(candidates)
    return candidates


def _check_kinds(candidates: Sequence[Candidate]) -> None:
    """Refuse to compare probabilities with densities, unless the two nearly agree."""
    kinds = {
        each.model.likelihood_kind: each.name for each in candidates if each.model.likelihood_kind
    }
    densities = [each for each in candidates if each.model.likelihood_kind == "density"]
    are_wide = all(each.model.sums_over_integers and not each.transform for each in densities)
    if set(kinds) == {"density", "counts"} and are_wide:
        return
    if len(kinds) > 1:
        described = " and ".join(f"{name!r} ({kind})" for kind, name in kinds.items())
        raise ValueError(
            f"The likelihoods of {described} do not compare: a density can exceed any "
            "probability. Compare counts with counts, and classifiers with classifiers."
        )


def fit_entry(entry: Entry, X: Any, y: Any, params: dict[str, Any]) -> Candidate:
    """Fit one entry. Its error bars are in the units of y, whatever it makes of y."""
    estimator = entry.estimator
    is_frozen = any(isinstance(layer, FrozenEstimator) for layer in layers(estimator))
    delivery = deliver(deepcopy(estimator) if is_frozen else estimator, params)
    if key := delivery.keys.get("sigma"):
        transform = (
            TargetTransform.of(estimator) if is_frozen else TargetTransform.planned(estimator, y)
        )
        if transform:
            bars = read_per_row(delivery.params[key], count_rows(y), "sigma")
            delivery.params[key] = bars * np.exp(transform.log_jacobian(y))
    # Other estimators than skwbic's may work in place, as under copy=False.
    own = (lambda data: data) if isinstance(estimator, BayesEstimator) else deepcopy
    estimator.fit(own(X), own(y), **own(delivery.params))
    if is_frozen and not _was_fitted_to(estimator, X, y, **delivery.row_data):
        raise ValueError(
            f"The frozen candidate {entry.name!r} is not known to be fitted to these rows, with "
            "these weights and error bars, so its criteria may describe other data. Pass it "
            "unfrozen."
        )
    return Candidate(entry, X, y, delivery.row_data.get("sample_weight"))


def _fit_and_check(entry: Entry, X: Any, y: Any, params: dict[str, Any]) -> Candidate:
    candidate = fit_entry(entry, X, y, params)
    check_blind(candidate.estimator, X, y)
    return candidate


def _was_fitted_to(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, **row_data: Any
) -> bool:
    fitted = Fitted.of(final_step(estimator))
    if not (fitted and Rows(estimator, X, y).are_training(in_order=True)):
        return False
    old, new = fitted.table, read_table(fitted.table.X, None, sample_weight, **row_data)
    return old.row_data.keys() == new.row_data.keys() and all(
        np.allclose(*pair, rtol=1e-6, atol=0)
        for pair in [
            (old.weights, new.weights),
            *((values, new.row_data[name]) for name, values in old.row_data.items()),
        ]
    )


def evidence_mismatch(candidates: Sequence[Candidate]) -> str | None:
    """Say why the candidates' marginal likelihoods do not compare, or return None."""
    kinds = {candidate.improper_factors(): candidate.name for candidate in candidates}
    if len(kinds) < 2:
        return None
    described = "; ".join(
        f"{name!r} has {' and '.join(sorted(factors)) or 'none'}" for factors, name in kinds.items()
    )
    return (
        f"Marginal likelihoods compare only when the priors' improper factors match, but "
        f"{described}. The difference would depend on the units of y. Give every candidate a "
        "proper prior or, if they all have WBIC, which is free of those factors, use 'wbic'."
    )
