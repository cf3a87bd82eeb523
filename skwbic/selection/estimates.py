"""A selector's estimates and checks, which are those of its candidates seen through wrappers."""

from collections.abc import Sequence
from typing import Any

from sklearn.compose import TransformedTargetRegressor

from skwbic.estimators.base.coefficients import Coefficients
from skwbic.estimators.base.fitted import Fitted
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.wrappers import final_names, final_step, layers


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
    found = [each.coefficients() if each else None for each in map(inside, members)]
    kept = [each for each in found if each is not None]
    scales = {(*transforms_of_y(m), c.link) for m, c in zip(members, found, strict=True) if c}
    if len(kept) < len(found) or len(scales) > 1:
        raise ValueError(
            "The candidates' coefficients cannot be averaged, since some have none, or they act "
            "on different scales of y. Set average=False for the winner's."
        )
    return Coefficients.average(weights, kept)
