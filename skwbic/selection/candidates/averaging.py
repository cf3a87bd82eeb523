"""Predictions of a weighted mixture of fitted candidates; the winner alone is a mixture of one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.regression import intervals, mean_and_std
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Average, Quantiles
from skwbic.selection.candidates.retransform import Retransformed
from skwbic.selection.candidates.target import TargetTransform
from skwbic.selection.candidates.wrappers import final_features, final_step

NEGLIGIBLE = 1e-9
"""A candidate of less weight is left out of the mixture."""


def call(estimator: Any, method: str, X: Any, **params: Any) -> Any:
    """Call a method of the final step, which wrappers do not always forward, in the units of y."""
    if TargetTransform.of(estimator):
        return getattr(Retransformed(estimator), method)(X, **params)
    return getattr(final_step(estimator), method)(final_features(estimator, X), **params)


def _predictives(estimator: Any, X: Any, kind: str, **row_data: Any) -> Iterator[Quantiles]:
    if TargetTransform.of(estimator):
        return Retransformed(estimator).predictives(X, kind, **row_data)
    return Fitted(final_step(estimator)).predictives(final_features(estimator, X), kind, **row_data)


def _forecast(estimator: Any, X: Any) -> tuple[Array, Array]:
    if TargetTransform.of(estimator):
        return Retransformed(estimator).forecast(X)
    fitted = Fitted(final_step(estimator))
    return mean_and_std(fitted.predictives(final_features(estimator, X), "forecast"))


class Committee(NamedTuple):
    """Fitted estimators, wrapped or not, with weights that sum to 1."""

    weights: Array
    members: Sequence[Any]

    @classmethod
    def of(cls, weights: Array, estimators: Sequence[Any]) -> "Committee":
        """Keep the estimators whose weight matters."""
        kept = np.flatnonzero(weights > NEGLIGIBLE).tolist()
        return cls(weights[kept] / weights[kept].sum(), [estimators[i] for i in kept])

    def _mix(self, values: Sequence[Array]) -> Array:
        return sum((w * value for w, value in zip(self.weights, values, strict=True)), np.zeros(()))

    def average(self, method: str, X: Any, **params: Any) -> Array:
        """Return the weighted mean of a method's results, in the units of y."""
        return self._mix([call(member, method, X, **params) for member in self.members])

    def mean_and_std(self, X: Any, **params: Any) -> tuple[Array, Array]:
        """Return the mixture's mean, and a spread that includes the members' disagreement."""
        return self._pool(
            [call(each, "predict", X, return_std=True, **params) for each in self.members]
        )

    def forecast(self, X: Any) -> tuple[Array, Array]:
        """Return the same of the rows that follow those of the fit."""
        return self._pool([_forecast(member, X) for member in self.members])

    def _pool(self, parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        mean = self._mix([part[0] for part in parts])
        return mean, np.sqrt(self._mix([std**2 + (centre - mean) ** 2 for centre, std in parts]))

    def interval(self, X: Any, coverage: float, kind: str, **params: Any) -> Array:
        """Return the central intervals of the mixture."""
        is_plain = len(self.members) == 1 and not TargetTransform.of(self.members[0])
        if is_plain and kind != "forecast":
            return call(
                self.members[0], "predict_interval", X, coverage=coverage, kind=kind, **params
            )
        streams = [_predictives(member, X, kind, **params) for member in self.members]
        mixtures = (Average(self.weights, parts) for parts in zip(*streams, strict=True))
        outputs = np.asarray(Fitted(final_step(self.members[0])).table.y).shape[1:]
        return intervals(mixtures, coverage).reshape(-1, *outputs, 2)

    def log_density(self, X: Any, **params: Any) -> Array:
        """Return the log of the mixture's density at each row."""
        parts = [call(member, "score_samples", X, **params) for member in self.members]
        return logsumexp(parts, axis=0, b=self.weights[:, None])
