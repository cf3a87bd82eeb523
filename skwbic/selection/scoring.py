"""Criteria as the `scoring` of scikit-learn's searches."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.validation import count_rows, read_per_row
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.inference.criteria.table import selection_criterion
from skwbic.inference.model import FLAT_INTERCEPT
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.adapters import EVIDENCE
from skwbic.selection.candidates.candidate import Candidate
from skwbic.selection.candidates.grid import Entry
from skwbic.selection.candidates.routing import given
from skwbic.selection.candidates.same_rows import Rows
from skwbic.selection.candidates.target import TargetTransform
from skwbic.selection.candidates.wrappers import check_blind, final_features, final_step, with_final
from skwbic.selection.subsets.submodels import RAW_PRIORS


class FullData(BaseCrossValidator):
    """The one split whose training and test sets are both all the rows, for `criterion_scorer`.

    Examples
    --------
    >>> from skwbic import FullData
    >>> list(FullData().split([[1], [2], [3]]))
    [(array([0, 1, 2]), array([0, 1, 2]))]
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the indices of all rows, as both the training and the test set."""
        rows = np.arange(count_rows(X))
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1


@dataclass(frozen=True)
class CriterionScorer:
    """What `criterion_scorer` returns."""

    criterion: str

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        _check_scorable(estimator, X, y)
        transform = TargetTransform.of(estimator)
        try:
            if transform:
                transform.count_fitted(y)
                transform.check(y)
            model = _fitted_to_all(estimator, X, y, sample_weight)
            all_y = transform.inverse(Fitted(model).table.y) if transform else None
            candidate = Candidate(Entry("", {}, with_final(estimator, model)), None, all_y)
            found = candidate.measure(self.criterion)
            if found.value == -np.inf:
                raise UndefinedCriterionError(found.note)
        except UndefinedCriterionError as error:
            warnings.warn(f"{self.criterion} scores -inf. {error}", CriterionWarning, stacklevel=2)
            return -np.inf
        model.criterion(self.criterion)  # gives the model's own warnings
        return found.value + (_for_the_intercept(candidate) if self.criterion == EVIDENCE else 0.0)

    def _accept_sample_weight(self) -> bool:
        # scikit-learn's searches ask this of every scorer in a dict.
        return True


def _check_scorable(estimator: Any, X: Any, y: Any) -> None:
    model = final_step(estimator)
    if not isinstance(model, BayesEstimator):
        raise TypeError(
            f"criterion_scorer needs one of skwbic's estimators as the final step, not "
            f"{type(model).__name__}. WBICSelector accepts some of scikit-learn's own."
        )
    fitted = Fitted(model)
    is_density = fitted.target() is None
    if is_density and model is not estimator and np.shape(X)[1:] != (model.n_features_in_,):
        raise ValueError(
            "The steps before this density change the number of columns, so candidates may model "
            "different variables, which a scorer cannot check. Transform X before the search, or "
            "use WBICSelector."
        )
    transform = TargetTransform.of(estimator)
    if "sigma" in fitted.table.row_data and not np.array_equal(transform.forward(y), np.asarray(y)):
        raise ValueError(
            "sigma is in the units of y, but TransformedTargetRegressor has handed it to a model "
            "of the transformed y as it is. Use WBICSelector, which converts it."
        )
    check_blind(estimator, X, y)


def _fitted_to_all(estimator: Any, X: Any, y: Any, sample_weight: Any) -> BayesEstimator:
    """Return the final step if it has met these rows, or else refit it to them and its own."""
    model, rows = final_step(estimator), Rows(estimator, X, y)
    table, is_sequence = Fitted(model).table, Fitted(model).model.structure == "sequence"
    n_new = len(rows.X) - len(table.X)
    if rows.are_training(in_order=is_sequence):
        return model
    if (overlap := rows.overlap()) and n_new <= len(table.X):
        return model
    if overlap or (n_new == len(table.X) and not rows.can_be_recognised()):
        raise ValueError(
            "A criterion counts each row once, but the rows to score may hold some of the "
            "training rows beside others. Use GridSearchCV with cv=FullData(), or WBICSelector."
        )
    lacking = [*table.row_data, *["order"] * is_sequence]
    if sample_weight is None and np.any(table.weights != 1):
        lacking.append("sample_weight")
    if lacking:
        raise ValueError(
            "A criterion describes all the data, but the held-out rows cannot be joined to the "
            f"training rows without their {lacking[0]}. Search with cv=FullData()."
        )
    if sample_weight is not None:
        new = read_per_row(sample_weight, n_new, "sample_weight", allow_zero=True)
        sample_weight = np.concatenate([table.weights, new])
    joined = Fitted(model).schema.joined(final_features(estimator, X))
    return clone(model).fit(joined, rows.y, **given(sample_weight=sample_weight))


def _for_the_intercept(candidate: Candidate) -> float:
    """Return what puts a marginal likelihood on the scale of a flat intercept on the user's y.

    A flat prior's height is arbitrary, and has the units of its y. Here it is the peak of a normal
    prior as wide as that y, so that no choice depends on the units, and the usual case gains 0.
    """
    model, table = candidate.final, Fitted(candidate.final).table.counted()
    is_flat = FLAT_INTERCEPT in candidate.model.improper_factors
    has_none = not model.get_params().get("fit_intercept", True)
    would_be_proper = isinstance(model.get_params().get("prior"), RAW_PRIORS) and not is_flat
    if would_be_proper or candidate.model.likelihood_kind != "density" or not (is_flat or has_none):
        return 0.0

    def log_width(y: Any) -> float:
        spread = np.diag(np.atleast_2d(np.cov(y.T, aweights=table.weights, ddof=0)))
        return float(np.log(2 * np.pi * np.where(spread > 0, spread, 1.0)).sum() / 2)

    return log_width(candidate.y if candidate.transform else table.y) - is_flat * log_width(table.y)


def criterion_scorer(criterion: str = "wbic") -> CriterionScorer:
    """Return a scorer that judges a model by a criterion of all the data, in nats.

    Handed training rows in any order, as under `cv=FullData()`, it returns the model's own score.
    Handed a held-out fold, it refits the final step on both together, so k-fold `cv` picks the
    same winner unless earlier steps learn from the fold. Rows that a split leaves out of both
    sides, as `TimeSeriesSplit` does, are not counted. An undefined criterion scores -inf, with a
    warning.

    Parameters
    ----------
    criterion : str, default="wbic"
        "wbic", "log_marginal_likelihood", "bic", "aic", "aicc", "cp", "looic" or "waic".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skwbic import BayesPolyRegressor, FullData, criterion_scorer
    >>> X = np.linspace(-2, 2, 100)[:, None]
    >>> y = X[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.5, 100)
    >>> model, grid = BayesPolyRegressor(random_state=0), {"degree": range(6)}
    >>> search = GridSearchCV(model, grid, scoring=criterion_scorer("wbic"), cv=FullData())
    >>> search.fit(X, y).best_params_
    {'degree': 2}
    """
    return CriterionScorer(selection_criterion(criterion))
