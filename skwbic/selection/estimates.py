"""A selector's estimates and checks, which are those of its candidates seen through wrappers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.exceptions import CriterionWarning
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.wrappers import final_names, final_step, layers

LEAST_WEIGHT, WARNED_WEIGHT = 1e-4, 0.01
"""The weight that puts a candidate in an averaged table, and that is missed with a warning."""


def inside(estimator: Any) -> Fitted | None:
    """Return skwbic's estimator inside any wrappers, with the names of the columns that it sees."""
    fitted = Fitted.of(final_step(estimator))
    return fitted and fitted.named(final_names(estimator))


def transforms_of_y(estimator: Any) -> list[str]:
    """Name what the wrappers do to y."""
    return [
        getattr(layer.func, "__name__", "func") if layer.func else type(layer.transformer).__name__
        for layer in layers(estimator)
        if isinstance(layer, TransformedTargetRegressor) and (layer.func or layer.transformer)
    ]


def average_coefficients(weights: Array, members: Sequence[Any]) -> Coefficients:
    """Mix the coefficients of fitted candidates, if they are of one scale."""
    members = [each for each, weight in zip(members, weights, strict=True) if weight > LEAST_WEIGHT]
    weights = weights[weights > LEAST_WEIGHT]
    found = [each.coefficients() if each else None for each in map(inside, members)]
    kept = [each for each in found if each is not None]
    scales = {(*transforms_of_y(m), c.link) for m, c in zip(members, found, strict=True) if c}
    if len(kept) < len(found) or len(scales) > 1:
        raise ValueError(
            "The candidates' coefficients cannot be averaged, since some have none, or they act "
            "on different scales of y. Set average=False for the winner's."
        )
    shown: list[int] = []
    for i in np.argsort(-weights, kind="stable"):
        if not any(kept[i].hides(kept[j]) or kept[j].hides(kept[i]) for j in shown):
            shown.append(i)
    share = weights[shown].sum()
    if share < 1 - WARNED_WEIGHT:
        warnings.warn(
            f"The table averages the candidates that hold {share:.0%} of the weight. The others "
            "model the same columns by other kinds of term, such as a smooth for a slope, whose "
            "coefficients do not compare.",
            CriterionWarning,
            stacklevel=4,
        )
    return Coefficients.average(weights[sorted(shown)] / share, [kept[i] for i in sorted(shown)])
