"""Predictions of a weighted mixture of fitted candidates; the winner alone is a mixture of one."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from skwbic.estimators.regression import intervals
from skwbic.models.base import Array
from skwbic.models.predictive import Average, Quantiles
from skwbic.selection.wrappers import TargetTransform, final_features, final_step

NEGLIGIBLE = 1e-9
"""A candidate of less weight is left out of the mixture."""


def call(estimator: Any, method: str, X: Any, **params: Any) -> Any:
    """Call a method of the final step, which wrappers do not always forward."""
    return getattr(final_step(estimator), method)(final_features(estimator, X), **params)


class BackTransformed:
    """The quantiles of y, where a monotone function of y has the distribution `modelled`.

    The function's branch is the one that holds `seen`, its values in the fit. Probability beyond
    that branch, as below 0 for a square root, falls on its end.
    """

    is_discrete = False

    def __init__(self, modelled: Quantiles, transform: TargetTransform, seen: Array) -> None:
        self.modelled, self.transform = modelled, transform
        self._anchor = float(np.mean(seen))
        ends = np.array([self._anchor, seen.max() + 1e-9 * abs(self._anchor)])
        self._anchor_y, beside = transform.inverse(ends)
        self._rises = beside >= self._anchor_y

    def _is_on_branch(self, modelled: Array, y: Array) -> Array:
        slope = (modelled - self._anchor) * (y - self._anchor_y)
        return slope >= 0 if self._rises else slope <= 0

    def _inverse(self, modelled: Array) -> Array:
        def is_valid(values: Array) -> Array:
            y = self.transform.inverse(values)
            y = np.where(np.isfinite(y), y, self._anchor_y)
            returns = np.abs(self.transform.forward(y) - values) <= 1e-6 * np.abs(
                modelled - self._anchor
            )
            return returns & self._is_on_branch(values, y)

        inside, outside = np.where(is_valid(modelled), modelled, self._anchor), modelled
        for _ in range(60 * np.any(inside != outside)):
            middle = (inside + outside) / 2
            valid = is_valid(middle)
            inside, outside = np.where(valid, middle, inside), np.where(valid, outside, middle)
        return self.transform.inverse(inside)

    def cdf(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            modelled = self.transform.forward(values)
            below = self.modelled.cdf(modelled)
        inside = below if self._rises else 1 - below
        return np.where(self._is_on_branch(modelled, values), inside, values > self._anchor_y)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        bounds = self.modelled.bracket(probability if self._rises else 1 - probability)
        with np.errstate(all="ignore"):
            low, high = np.sort([self._inverse(bound) for bound in bounds], axis=0)
        return low, high


def _blocks_in_units_of_y(estimator: Any, X: Any, **params: Any) -> Iterator[Quantiles]:
    transform, seen = TargetTransform.of(estimator), final_step(estimator)._table_.counted().y
    for block in call(estimator, "_predictives", X, **params):
        yield BackTransformed(block, transform, seen) if transform else block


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
        results = []
        for member in self.members:
            result, transform = call(member, method, X, **params), TargetTransform.of(member)
            results.append(transform.inverse(result) if transform else result)
        return self._mix(results)

    def mean_and_std(self, X: Any, **params: Any) -> tuple[Array, Array]:
        """Return the mixture's mean, and a spread that includes the members' disagreement."""
        if any(map(TargetTransform.of, self.members)):
            raise ValueError(
                "A standard deviation does not survive TransformedTargetRegressor's transform; "
                "use predict_interval."
            )
        parts = [call(member, "predict", X, return_std=True, **params) for member in self.members]
        mean = self._mix([part[0] for part in parts])
        return mean, np.sqrt(self._mix([std**2 + (centre - mean) ** 2 for centre, std in parts]))

    def interval(self, X: Any, coverage: float, kind: str, **params: Any) -> Array:
        """Return the central intervals of the mixture."""
        if len(self.members) == 1 and not TargetTransform.of(self.members[0]):
            return call(
                self.members[0], "predict_interval", X, coverage=coverage, kind=kind, **params
            )
        streams = [_blocks_in_units_of_y(member, X, kind=kind, **params) for member in self.members]
        mixtures = (Average(self.weights, parts) for parts in zip(*streams, strict=True))
        outputs = final_step(self.members[0])._table_.y.shape[1:]
        return intervals(mixtures, coverage).reshape(-1, *outputs, 2)

    def log_density(self, X: Any, **params: Any) -> Array:
        """Return the log of the mixture's density at each row."""
        parts = [call(member, "score_samples", X, **params) for member in self.members]
        return logsumexp(parts, axis=0, b=self.weights[:, None])
