"""Criteria as the `scoring` of scikit-learn's searches."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator

from skwbic.criteria.table import selection_criterion
from skwbic.estimators.base import BayesEstimator
from skwbic.estimators.validation import count_rows, read_per_row
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.models.base import Array
from skwbic.selection.candidate import as_target, was_fitted_to
from skwbic.selection.wrappers import TargetTransform, final_features, final_step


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
        model, transform = final_step(estimator), TargetTransform.of(estimator)
        if not isinstance(model, BayesEstimator):
            raise TypeError(
                f"criterion_scorer needs one of skwbic's estimators as the final step, not "
                f"{type(model).__name__}. WBICSelector accepts some of scikit-learn's own."
            )
        if model._training_target() is None and model is not estimator:
            _check_same_variable(model, X)
        if not was_fitted_to(estimator, X, y):
            model = _pooled(estimator, X, y, sample_weight)
            y = transform.inverse(model._table_.y) if transform else None
        try:
            score = model.criterion(self.criterion).score
            if transform and self.criterion != "cp":
                counted = model._table_.weights > 0
                score += (
                    transform.log_jacobian(np.asarray(y)[counted]) @ model._table_.weights[counted]
                )
        except UndefinedCriterionError as error:
            warnings.warn(f"{self.criterion} scores -inf. {error}", CriterionWarning, stacklevel=2)
            return -np.inf
        return score

    def _accept_sample_weight(self) -> bool:
        # scikit-learn's searches ask this of every scorer in a dict.
        return True


def _check_same_variable(density: BayesEstimator, X: Any) -> None:
    if np.shape(X)[1:] != (density.n_features_in_,):
        raise ValueError(
            "The steps before this density change the number of columns, so candidates may model "
            "different variables, which a scorer cannot check. Transform X before the search, or "
            "use WBICSelector."
        )


def _pooled(estimator: Any, X: Any, y: Any, sample_weight: Any) -> BayesEstimator:
    """Refit the final step on its training rows and these together."""
    model, transform = final_step(estimator), TargetTransform.of(estimator)
    table, target = model._table_, model._training_target()
    lacking = [*table.row_data, *["order"] * model._is_sequence]
    if sample_weight is None and np.any(table.weights != 1):
        lacking.append("sample_weight")
    if lacking:
        raise ValueError(
            "A criterion describes all the data, but the held-out rows cannot be joined to the "
            f"training rows without their {lacking[0]}. Search with cv=FullData()."
        )
    new = model._read_new(final_features(estimator, X))
    if target is not None:
        new_target = transform.forward(y) if transform else as_target(model, y)
        target = np.concatenate([target, new_target.reshape(-1, *target.shape[1:])])
    weights = {}
    if sample_weight is not None:
        new_weights = read_per_row(sample_weight, len(new), "sample_weight", allow_zero=True)
        weights["sample_weight"] = np.concatenate([table.weights, new_weights])
    return clone(model).fit(np.concatenate([table.X, new]), target, **weights)


def criterion_scorer(criterion: str = "wbic") -> CriterionScorer:
    """Return a scorer that judges a model by a criterion of all the data, in nats.

    Handed the training rows, as under `cv=FullData()`, it returns the model's own score. Handed
    a held-out fold, it refits the final step on both together, so k-fold `cv` picks the same winner
    unless earlier steps learn from the fold. Rows that a split leaves out of both sides, as
    `TimeSeriesSplit` does, are not counted. An undefined criterion scores -inf, with a warning.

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
