"""What the classifiers share."""

from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skwbic.estimators.base.generalised import GeneralisedLinearEstimator
from skwbic.estimators.inputs.columns import is_series
from skwbic.estimators.inputs.validation import (
    Table,
    check_finite,
    require_target,
)
from skwbic.models.glm.families.base import refuse
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import central_intervals

AS_SUCCESSES = "use BayesAdditiveRegressor(family='binomial').fit(X, successes, trials=totals)."


class LabelsEstimator(ClassifierMixin, GeneralisedLinearEstimator):
    """An estimator whose family gives the probability of each class."""

    def _learn_classes(self, table: Table) -> Array:
        """Set `classes_`, and return each row's position in them."""
        counts, codes = table.weights > 0, np.zeros(len(table.X))
        self.classes_, codes[counts] = np.unique(np.asarray(table.y)[counts], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y holds only 1 class, {self.classes_.tolist()[0]!r}, among the rows of positive "
                "weight. A classifier needs at least two."
            )
        return codes

    def _read_labels(self, y: Any) -> Array:
        require_target(self, y)
        if is_series(y):
            is_null = nw.from_native(y, series_only=True).is_null().to_numpy()
            check_finite(np.where(is_null, np.nan, 0.0), "y")
        labels = np.array(np.asarray(y))
        if labels.ndim == 2 and labels.shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array of labels, but has {labels.shape[1]} columns, from row 0 "
                f"on. If they are successes and failures, {AS_SUCCESSES}"
            )
        labels = column_or_1d(labels, warn=True)
        if labels.dtype.kind in "fO":
            is_missing = (labels != labels) | np.equal(labels, np.array(None))
            check_finite(np.where(is_missing, np.nan, 0.0), "y")
        if labels.dtype.kind == "O" and all(isinstance(label, Real | np.bool_) for label in labels):
            labels = np.array(labels.tolist())
        if labels.dtype.kind == "f":
            check_finite(labels, "y")
            refuse(
                labels != np.rint(labels),
                labels,
                "Unknown label type: y holds {}, which is continuous, and no label. If it is a "
                f"proportion, {AS_SUCCESSES} For other numbers use a regressor.",
            )
        check_classification_targets(labels)
        return labels

    def _class_bands(self, X: Any, coverage: float) -> Array:
        """Return intervals of the probabilities, in shape (rows, classes, 2)."""
        parts = [central_intervals(block, coverage) for block in self._predictives(X, "mean")]
        order = [list(self._parts()).index(label) for label in self.classes_]
        return np.concatenate(parts, axis=1)[order].swapaxes(0, 1)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the posterior predictive probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._expected(X)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the log of `predict_proba`, in shape (n_samples, n_classes)."""
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable label of each row, in shape (n_samples,)."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
