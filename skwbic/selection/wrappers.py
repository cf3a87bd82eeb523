"""Looks through Pipeline, TransformedTargetRegressor and FrozenEstimator to the model inside."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import Array


def layers(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and what it wraps, from the outside in."""
    yield estimator
    if isinstance(estimator, Pipeline):
        yield from layers(estimator.steps[-1][1])
    elif isinstance(estimator, FrozenEstimator):
        yield from layers(estimator.estimator)
    elif isinstance(estimator, TransformedTargetRegressor):
        yield from layers(getattr(estimator, "regressor_", estimator.regressor))


def final_step(estimator: Any) -> Any:
    """Return the model inside any wrappers."""
    return list(layers(estimator))[-1]


def final_features(estimator: Any, X: Any) -> Any:
    """Return X as the final step of a fitted `estimator` sees it."""
    for layer in layers(estimator):
        if isinstance(layer, Pipeline):
            for _, step in layer.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
    return X


def address(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Name `fit`'s parameters so that the plain ones reach the final step of a fresh clone."""
    plain = {name for name in params if "__" not in name}
    if get_config()["enable_metadata_routing"]:
        final = final_step(estimator)
        if plain and final is not estimator:
            final.set_fit_request(**dict.fromkeys(plain, True))
        return params
    pipelines = [layer for layer in layers(estimator) if isinstance(layer, Pipeline)]
    prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in pipelines)
    return {prefix * (name in plain) + name: value for name, value in params.items()}


class TargetTransform(NamedTuple):
    """What the fitted TransformedTargetRegressors in an estimator do to y; false if nothing."""

    transformers: Sequence[Any]

    @classmethod
    def of(cls, estimator: Any) -> "TargetTransform":
        """Collect the transformers of `estimator`."""
        wrappers = [x for x in layers(estimator) if isinstance(x, TransformedTargetRegressor)]
        return cls([wrapper.transformer_ for wrapper in wrappers])

    def __bool__(self) -> bool:
        return bool(self.transformers)

    def forward(self, y: Any) -> Array:
        """Return the variable that the final step models."""
        return _apply([partial(_forward, each) for each in self.transformers], y)

    def inverse(self, modelled: Any) -> Array:
        """Return y in the user's units."""
        return _apply([each.inverse_transform for each in self.transformers[::-1]], modelled)

    def log_jacobian(self, y: Any) -> Array:
        """Return log |d forward / dy| of each row, for a transform that treats outputs apart."""
        if any(isinstance(each, QuantileTransformer) for each in self.transformers):
            raise UndefinedCriterionError(
                "QuantileTransformer fits y row by row, so any model of its output looks better "
                "than it is. Use a fixed function of y, or PowerTransformer."
            )
        y = np.asarray(y, dtype=float)
        spread = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0)

        def differences(step: Array) -> tuple[Array, Array]:
            return self.forward(y + step) - self.forward(y - step), (y + step) - (y - step)

        with np.errstate(all="ignore"):
            # Steps relative to y respect a logarithm's domain, but can vanish beside a shift.
            rise, run = differences(1e-5 * np.minimum(np.abs(y), spread))
            lost = np.abs(rise) <= 1e-9 * np.abs(self.forward(y))
            if lost.any():
                rise, run = np.where(lost, differences(1e-5 * spread * lost), (rise, run))
            log_slopes = np.log(np.abs(rise / run)).reshape(len(y), -1).sum(axis=1)
        if not np.isfinite(log_slopes).all():
            raise UndefinedCriterionError(
                "The transform of y has no finite, nonzero slope in row "
                f"{np.argmin(np.isfinite(log_slopes))}, so y has no density there. Use a transform "
                "that is smooth at all of y, as log1p is at 0."
            )
        return log_slopes


def _forward(transformer: Any, columns: Array) -> Array:
    if isinstance(transformer, PowerTransformer) and transformer.method == "box-cox":
        # It raises outside its domain, where a logarithm gives NaN.
        inside = columns > 0
        return np.where(inside, transformer.transform(np.where(inside, columns, 1.0)), np.nan)
    return transformer.transform(columns)


def _apply(functions: Sequence[Any], values: Any) -> Array:
    array = np.asarray(values, dtype=float)
    columns = array.reshape(len(array), -1)
    for function in functions:
        columns = np.asarray(function(columns))
    return columns.reshape(array.shape)
