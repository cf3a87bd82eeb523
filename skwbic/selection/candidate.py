"""A fitted candidate, seen through its wrappers, and the checks that like meets like."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from skwbic.criteria.analysis import Analysis, mallows_score, penalty
from skwbic.criteria.threads import one_blas_thread
from skwbic.estimators.base import BayesEstimator
from skwbic.estimators.validation import as_numbers, count_rows, read_target
from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import FLAT_INTERCEPT, Array
from skwbic.models.linear import LinearModel
from skwbic.sampling.measurement import Measurement
from skwbic.sampling.run import TO_TOL, Goal
from skwbic.selection.adapters import PENALISED, adapt
from skwbic.selection.grid import Entry
from skwbic.selection.parallel import Workers
from skwbic.selection.wrappers import TargetTransform, address, final_features, final_step, layers


class Candidate:
    """An estimator that has been fitted to X and y, with its scores on the scale of that y."""

    def __init__(self, entry: Entry, X: Any, y: Any, sample_weight: Any = None) -> None:
        self.name, self.params, self.estimator = entry
        self.final = final_step(self.estimator)
        self.transform = TargetTransform.of(self.estimator)
        self.analysis: Analysis
        self.density_of: Array | None = None
        """The variable that a density models; None where y is modelled."""
        if isinstance(self.final, BayesEstimator):
            table = self.final._table_
            self.analysis, weights = self.final._analysis, table.weights
            self.density_of = table.X if table.y is None else None
        else:
            features = final_features(self.estimator, X)
            modelled = self.transform.forward(y) if self.transform else y
            self.analysis = adapt(self.final, features, modelled, sample_weight)
            weights = np.ones(count_rows(X)) if sample_weight is None else np.asarray(sample_weight)
            if get_tags(self.final).estimator_type == "density_estimator":
                self.density_of = as_numbers(features)
        self.model = self.analysis.model
        self.y: Any = np.asarray(y, dtype=float)[weights > 0] if self.transform else None
        self.uncounted = 0
        """Parameters to charge for, beyond those that its own BIC or AIC counts."""

    def log_jacobian(self) -> Array:
        """Return what each row's log density gains on the way back to the user's y."""
        if not self.transform:
            return np.zeros(len(self.model.weights))
        return self.transform.log_jacobian(self.y)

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
        try:
            if name == "cp" and variance is not None:
                return Measurement(mallows_score(self.model, variance))
            shift = 0.0
            if self.transform and name not in ("cp", "learning_coefficient"):
                shift = float(self.log_jacobian() @ self.model.weights[self.model.weights > 0])
            if self.uncounted and name in PENALISED:
                shift -= penalty(name, self.uncounted, self.model.n)
            found = self.analysis.measure(name, goal._replace(floor=goal.floor - shift))
        except UndefinedCriterionError as error:
            return Measurement.undefined(str(error))
        return found._replace(value=found.value + shift)


def fit_candidates(
    entries: Sequence[Entry], X: Any, y: Any, params: dict[str, Any], workers: Workers
) -> list[Candidate]:
    """Fit every entry to the same data, and check that they model the same observations."""
    estimators = [entry.estimator for entry in entries]
    kind = type(estimators[0])
    if hasattr(kind, "_fit_all") and all(type(each) is kind for each in estimators):
        with one_blas_thread():
            kind._fit_all(estimators, X, y, **params)
        candidates = [Candidate(entry, X, y) for entry in entries]
    else:
        candidates = workers.map(_fit, [(entry, X, y, params) for entry in entries], "Fitting")
    first = candidates[0]
    for other in candidates[1:]:
        same_variable = other.density_of is first.density_of or np.array_equal(
            np.asarray(other.density_of), np.asarray(first.density_of)
        )
        if not same_variable or abs(other.model.n - first.model.n) > 1e-9 * first.model.n:
            raise ValueError(
                f"The candidates {first.name!r} and {other.name!r} model different observations, "
                "so their likelihoods do not compare. Give them the same rows, and put any step "
                "that changes the variable of a density (a PCA, a scaler) before the selector."
            )
    _check_kinds(candidates)
    return candidates


def _check_kinds(candidates: Sequence[Candidate]) -> None:
    """Refuse to compare probabilities with densities, unless the two nearly agree."""

    def spans_integers(candidate: Candidate) -> bool:
        # A normal density of standard deviation 1 or more sums to 1 over the integers.
        model = candidate.model
        if not isinstance(model, LinearModel) or candidate.transform:
            return False
        return (model.noise_variance or model.fit.rss / model.n) * model.fit.sigma.min() ** 2 >= 1

    kinds = {
        each.model.likelihood_kind: each.name for each in candidates if each.model.likelihood_kind
    }
    densities = [each for each in candidates if each.model.likelihood_kind == "density"]
    if set(kinds) == {"density", "counts"} and all(map(spans_integers, densities)):
        return
    if len(kinds) > 1:
        described = " and ".join(f"{name!r} ({kind})" for kind, name in kinds.items())
        raise ValueError(
            f"The likelihoods of {described} do not compare: a density can exceed any "
            "probability. Compare counts with counts, and classifiers with classifiers."
        )


def _fit(entry: Entry, X: Any, y: Any, params: dict[str, Any]) -> Candidate:
    estimator = entry.estimator
    estimator.fit(X, y, **address(estimator, params))
    is_frozen = any(isinstance(layer, FrozenEstimator) for layer in layers(estimator))
    if is_frozen and not was_fitted_to(estimator, X, y):
        raise ValueError(
            f"The frozen candidate {entry.name!r} is not known to be fitted to these rows, so its "
            "criteria may describe other data. Pass it unfrozen."
        )
    weights = [value for name, value in params.items() if name.endswith("sample_weight")]
    return Candidate(entry, X, y, weights[-1] if weights else None)


def was_fitted_to(estimator: Any, X: Any, y: Any) -> bool:
    """Whether X and y are the training rows of one of skwbic's estimators, wrapped or not."""
    final, transform = final_step(estimator), TargetTransform.of(estimator)
    if not isinstance(final, BayesEstimator) or count_rows(X) != len(final._table_.X):
        return False
    features, target = final._table_.X, final._training_target()
    # A transformer's fit_transform and transform may differ by rounding.
    distance = np.abs(final._read_new(final_features(estimator, X)) - features)
    if np.any(distance > 1e-5 * np.ptp(features, axis=0) + 1e-12 * np.abs(features).max()):
        return False
    if target is None:
        return True
    if transform:
        return np.allclose(transform.forward(y).ravel(), target.ravel(), atol=1e-5 * np.ptp(target))
    return np.array_equal(as_target(final, y).ravel(), target.ravel())


def as_target(model: BayesEstimator, y: Any) -> Array:
    """Read y as the fit of `model` read its own."""
    if not is_classifier(model):
        return read_target(model, y, multi_output=True)
    dtype = np.asarray(model._training_target()).dtype
    return np.asarray(y, dtype=dtype if dtype.kind in "biuf" else None)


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
