"""Fitted state that is all or nothing, and attributes that are computed only when asked for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from skwbic.estimators.inputs.columns import target_names

Fit = TypeVar("Fit", bound=Callable[..., Any])


def _forget(estimator: BaseEstimator) -> None:
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def all_or_nothing(fit: Fit) -> Fit:
    """Make `fit` start afresh, and leave the estimator unfitted if it fails or is interrupted.

    Fitted state is whatever ends in an underscore, private names included. The names of y are
    part of it.
    """

    @wraps(fit)
    def wrapper(self: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        _forget(self)
        try:
            fitted = fit(self, *args, **kwargs)
            self._targets_ = target_names(args[1] if len(args) > 1 else kwargs.get("y"))
            return fitted
        except BaseException:
            _forget(self)
            raise

    return cast(Fit, wrapper)


class LazyAttributesMixin:
    """Keeps fitted properties out of `dir`, which scikit-learn's displays would evaluate."""

    def __dir__(self) -> list[str]:
        def is_listed(name: str) -> bool:
            if isinstance(getattr(type(self), name, None), property):
                return not name.endswith("_")
            return hasattr(self, name)

        return [name for name in object.__dir__(self) if is_listed(name)]


def draw_seed(random_state: Any) -> int:
    """Return one integer from scikit-learn's kinds of `random_state`, or from a `Generator`."""
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))
