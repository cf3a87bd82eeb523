"""Checks on the numbers that users give as parameters."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import log_softmax

from skwbic.numerics.arrays import Array


def positive(value: Any, name: str) -> float:
    """Return `value` if it is a positive, finite number."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def whole(value: Any, name: str, *, minimum: int) -> int:
    """Return `value` if it is an integer of at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def one_of(value: Any, name: str, options: Any) -> Any:
    """Return `value` if it is among `options`."""
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def normal_parameters(mean: Any, scale: Any, size: int) -> tuple[Array, Array]:
    """Return the `mean` and `scale` of a prior on `size` raw coefficients, one value each."""
    arrays = []
    for name, value in [("mean", mean), ("scale", scale)]:
        array = np.array(value, dtype=float)
        if array.shape not in [(), (1,), (size,)] or not np.isfinite(array).all():
            raise ValueError(
                f"The prior's {name} must be one finite number, or one for each of the {size} "
                f"coefficients, with the intercept first; got {value!r}."
            )
        arrays.append(np.broadcast_to(array, size))
    if np.any(arrays[1] <= 0):
        raise ValueError(f"The prior's scale must be positive; got {scale!r}.")
    return arrays[0], arrays[1]


def log_model_prior(model_prior: Any, log_defaults: Sequence[float]) -> Array:
    """Return the log of the candidates' normalised prior weights; None takes the defaults."""
    if model_prior is None:
        return log_softmax(log_defaults)
    weights, n_candidates = np.asarray(model_prior), len(log_defaults)
    if not (
        weights.shape == (n_candidates,)
        and weights.dtype.kind in "iuf"
        and weights.min() >= 0
        and 0 < weights.sum() < np.inf
    ):
        raise ValueError(
            f"model_prior must be None, or one weight for each of the {n_candidates} candidates, "
            f"none negative and not all zero; got {model_prior!r}."
        )
    with np.errstate(divide="ignore"):
        return np.log(weights / weights.sum())
