"""Looks through Pipeline, TransformedTargetRegressor and FrozenEstimator to the model inside."""

import warnings
from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline

from skwbic.numerics.arrays import Array


def layers(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and what it wraps, from the outside in."""
    yield estimator
    if isinstance(estimator, Pipeline):
        yield from layers(estimator.steps[-1][1])
    elif isinstance(estimator, FrozenEstimator):
        yield from layers(estimator.estimator)
    elif isinstance(estimator, TransformedTargetRegressor):
        inner = getattr(estimator, "regressor_", estimator.regressor)
        yield from layers(LinearRegression() if inner is None else inner)


def final_step(estimator: Any) -> Any:
    """Return the model inside any wrappers."""
    return list(layers(estimator))[-1]


def with_final(estimator: Any, final: Any) -> Any:
    """Return the fitted wrappers of `estimator` around another final step."""
    for layer in list(layers(estimator))[-2::-1]:
        if isinstance(layer, Pipeline):
            final = Pipeline([*layer.steps[:-1], (layer.steps[-1][0], final)])
        elif isinstance(layer, TransformedTargetRegressor):
            inner, final = final, copy(layer)
            final.regressor_ = inner
    return final


def seeded(estimator: Any, seed: int) -> Any:
    """Give `seed` to every part of `estimator` that has none."""
    unseeded = [
        key
        for key, value in estimator.get_params().items()
        if value is None and key.rpartition("__")[2] == "random_state"
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else estimator


def _early_steps(estimator: Any) -> list[Any]:
    pipelines = [layer for layer in layers(estimator) if isinstance(layer, Pipeline)]
    steps = [step for pipeline in pipelines for _, step in pipeline.steps[:-1]]
    return [step for step in steps if step not in (None, "passthrough")]


def final_names(estimator: Any) -> list[str] | None:
    """Return the names of the columns that the final step sees, if every step before gives them."""
    names = None
    for step in _early_steps(estimator):
        if not hasattr(step, "get_feature_names_out"):
            return None
        is_named = hasattr(step, "feature_names_in_")
        names = step.get_feature_names_out(None if is_named else names)
        if isinstance(step, OneToOneFeatureMixin):  # it changes the units, and keeps the names
            names = [f"{type(step).__name__}({name})" for name in names]
    return None if names is None else list(names)


def _inputs(estimator: Any, X: Any) -> Iterator[Any]:
    """Yield X as each step of a fitted `estimator` sees it, the final step included."""
    yield X
    for step in _early_steps(estimator):
        X = step.transform(deepcopy(X))  # a step may work in place
        yield X


def final_features(estimator: Any, X: Any) -> Any:
    """Return X as the final step of a fitted `estimator` sees it."""
    *_, features = _inputs(estimator, X)
    return features


def _refitted(step: Any, X: Any, y: Any, *, in_one_call: bool = True) -> Array:
    """Return what a fresh copy of `step` makes of X; nothing, if it fails."""
    fresh, X = Pipeline([("step", seeded(clone(step), 0))]), deepcopy(X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the real fit has given them
        try:
            out = (
                fresh.fit_transform(X, y) if in_one_call else fresh.fit(deepcopy(X), y).transform(X)
            )
        except Exception:
            return np.empty(0)
    return np.asarray(sparse.csr_array(out).data if sparse.issparse(out) else out)


def _agree(first: Array, second: Array) -> bool:
    if first.shape != second.shape or first.dtype.kind != "f":
        # As text, NaN among objects equals itself.
        return np.array_equal(first, second) or np.array_equal(
            first.astype(str), second.astype(str)
        )
    size = np.abs(np.nan_to_num(first)).max(axis=0, initial=0)
    return np.allclose(first, second, rtol=0, atol=1e-9 * size, equal_nan=True)


def check_blind(estimator: Any, X: Any, y: Any) -> None:
    """Refuse a fitted `estimator` if a step before the last gives other results without y."""
    steps = [] if y is None else _early_steps(estimator)
    for step, seen in zip(steps, _inputs(estimator, X), strict=False):
        blind = _refitted(step, seen, None)
        differs = not _agree(blind, _refitted(step, seen, y))
        if differs and _agree(blind, _refitted(step, seen, None)):  # and so not by chance
            raise ValueError(
                f"The step {type(step).__name__} learns from y, and no criterion can charge for "
                "that, so its candidate would win even on noise. To choose columns, use "
                "SubsetSelector; to keep the step, judge it by cross-validation."
            )


def steps_repeat(estimator: Any, X: Any) -> bool:
    """Whether the early steps' `transform` gives the rows of their fit what `fit_transform` did."""
    return all(
        _agree(_refitted(step, seen, None), _refitted(step, seen, None, in_one_call=False))
        for step, seen in zip(_early_steps(estimator), _inputs(estimator, X), strict=False)
    )
