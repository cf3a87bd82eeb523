"""Tells the rows that an estimator was fitted to from others."""

from typing import Any

import numpy as np
from scipy.stats import binom
from sklearn.base import is_classifier

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.validation import read_target
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.target import SAME, TargetTransform
from skwbic.selection.candidates.wrappers import final_features, final_step, steps_repeat

TWIN = 1e-11
"""Rows whose keys are this close are the same row."""
FEW_TWINS, CHANCE = 0.25, 1e-4
"""Where under this share of rows repeat, matches this unlikely show a row to be met again."""


class Rows:
    """X and y as the final step of a fitted estimator reads them, beside those of its fit."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self._estimator, self._given = estimator, X
        model, transform = final_step(estimator), TargetTransform.of(estimator)
        fitted = Fitted(model)
        self._old_X, old_y = fitted.table.X, fitted.target()
        self._n_old = len(self._old_X)
        self.X = np.concatenate([self._old_X, fitted.read(final_features(estimator, X))])
        """The training rows, and then the others."""
        self.y: Array | None = None
        self._numbers: Array = np.zeros((len(self.X), 1))
        if old_y is not None:
            if is_classifier(model):
                y = np.asarray(y, dtype=old_y.dtype if old_y.dtype.kind in "biuf" else None)
            else:
                y = transform.forward(read_target(model, y, multi_output=True))
            self.y = np.concatenate([old_y, y.reshape(-1, *old_y.shape[1:])])
            numbers = np.unique(self.y, return_inverse=True)[1] if is_classifier(model) else self.y
            self._numbers = numbers.reshape(len(self.y), -1)

    def are_training(self, *, in_order: bool) -> bool:
        """Whether these are the very rows of the fit."""

        def match(*tables: Array) -> bool:
            old, new = (keys if in_order else np.sort(keys) for keys in self._keys(*tables))
            return np.allclose(old, new, rtol=0, atol=SAME)

        if len(self.X) != 2 * self._n_old or not match(self._numbers):
            return False
        return match(self.X, self._numbers) or not self.can_be_recognised()

    def can_be_recognised(self) -> bool:
        """Whether a row of the fit would come through the early steps as it did then."""
        return steps_repeat(self._estimator, self._given)

    def overlap(self) -> bool:
        """Whether far more of these rows are in the fit than its own repeats would explain."""
        old, new = map(np.sort, self._keys(self.X, self._numbers))

        def count_in_old(keys: Array) -> Array:
            return np.searchsorted(old, keys + TWIN) - np.searchsorted(old, keys - TWIN)

        # A held-out row has a twin among the training rows about as often as one of those has.
        share = (np.sum(count_in_old(old) > 1) + 1) / (len(old) + 1)
        matches = len(np.unique(new[count_in_old(new) > 0]))
        return bool(share < FEW_TWINS and binom.sf(matches - 1, len(new), share) < CHANCE)

    def _keys(self, *tables: Array) -> list[Array]:
        """Return a number for each row of the fit and each other row: a random projection."""
        rng, keys = np.random.default_rng(0), np.zeros(len(self.X))
        for table in map(np.nan_to_num, tables):
            # A constant column may vary by rounding.
            scale = np.ptp(table, axis=0) + 1e-7 * np.abs(table).max() + np.finfo(float).tiny
            keys += (
                ((table - table[0]) / scale) @ rng.uniform(0.5, 1, len(scale)) / len(scale) ** 0.5
            )
        return np.split(keys, [self._n_old])
