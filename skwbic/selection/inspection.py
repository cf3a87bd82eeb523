"""What a plot may ask of a fitted estimator or selector, inside any wrappers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.selection.base import BaseSelector
from skwbic.selection.candidates.averaging import Committee
from skwbic.selection.candidates.wrappers import final_names, final_step, with_final
from skwbic.selection.estimates import inside
from skwbic.selection.grid_selector import GridSelector


def winner_of(estimator: Any) -> Fitted | None:
    """Return the model of a fitted estimator, or a selector's winner, inside any wrappers."""
    final = final_step(estimator)
    check_is_fitted(final)
    if not isinstance(final, BaseSelector):
        return inside(estimator)
    winner = final._winner()
    return winner and winner.named(final_names(estimator))


def coefficients_of(estimator: Any) -> Coefficients:
    """Return the coefficients of a fitted estimator or selector, inside any wrappers."""
    final, winner = final_step(estimator), winner_of(estimator)
    found = winner.coefficients() if winner else None
    if not found:
        raise ValueError(f"The model of {type(final).__name__} has no table of coefficients.")
    return final._coefficients(average=final.average) if isinstance(final, BaseSelector) else found


def candidates_of(estimator: Any) -> list[tuple[str, float, Any]]:
    """Return a fitted selector's candidates by rank: name, weight, and each in all its wrappers."""
    final = final_step(estimator)
    if not isinstance(final, GridSelector):
        return []
    return [
        (
            final.results_["name"][i],
            final.model_weights_[i],
            with_final(estimator, final.estimators_[i]),
        )
        for i in np.argsort(final.results_["rank"], kind="stable")
    ]


def committee_of(estimator: Any) -> Committee:
    """Return what predicts for a fitted estimator or selector, each member in all its wrappers."""
    final = final_step(estimator)
    if not isinstance(final, GridSelector):
        return Committee(np.ones(1), [estimator])
    weights, members = final._committee()
    return Committee(weights, [with_final(estimator, each) for each in members])
