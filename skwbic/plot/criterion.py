"""A selector's scores with their errors."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skwbic.plot.base import TITLES, Display, add_legend, plain


class CriterionDisplay(Display):
    """The candidates' scores, with bars of two Monte Carlo errors, and the winner ringed.

    Parameters
    ----------
    candidates : sequence
        Each candidate's name, or its value of the one parameter that was searched.
    scores, errors : array-like of shape (n_candidates,)
        In nats. An undefined candidate has the score -inf, and is marked.
    criterion : str, default="wbic"
    best_index : int, default=None
        None is the largest score.
    param_name : str, default=None

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    errorbar_ : matplotlib ErrorbarContainer
    """

    def __init__(
        self,
        candidates: Sequence[Any],
        scores: ArrayLike,
        errors: ArrayLike,
        *,
        criterion: str = "wbic",
        best_index: int | None = None,
        param_name: str | None = None,
    ) -> None:
        self.candidates = candidates
        self.scores = np.asarray(scores, dtype=float)
        self.errors = np.asarray(errors, dtype=float)
        self.criterion = criterion
        self.best_index = int(self.scores.argmax()) if best_index is None else best_index
        self.param_name = param_name

    @classmethod
    def from_estimator(cls, selector: Any, *, ax: Any = None) -> Self:
        """Draw the scores of a fitted `WBICSelector`."""
        check_is_fitted(selector)
        results = selector.results_
        searched = [key for key in results if key.startswith("param_")]
        one_parameter = len(searched) == 1 and results[searched[0]].dtype.kind in "if"
        return cls(
            results[searched[0] if one_parameter else "name"],
            results["score"],
            results["score_error"],
            criterion=selector.criterion_,
            best_index=selector.best_index_,
            param_name=searched[0].removeprefix("param_") if one_parameter else None,
        ).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        numeric = all(isinstance(each, Real) for each in self.candidates)
        positions = np.asarray(self.candidates) if numeric else np.arange(len(self.scores))
        order = np.argsort(positions)
        defined = order[np.isfinite(self.scores[order])]
        self.errorbar_ = ax.errorbar(
            positions[defined],
            self.scores[defined],
            2 * self.errors[defined],
            fmt="o-" if numeric else "o",
            markersize=4,
            capsize=3,
        )
        best = positions[self.best_index], self.scores[self.best_index]
        (ring,) = ax.plot(*best, "o", markersize=13, fillstyle="none", color="C3")
        handles, labels = [self.errorbar_, ring], ["score ± 2 Monte Carlo errors", "chosen"]
        if len(undefined := positions[~np.isfinite(self.scores)]):
            along_the_axis = {"transform": ax.get_xaxis_transform(), "color": "gray"}
            handles += ax.plot(undefined, np.full(len(undefined), 0.03), "x", **along_the_axis)
            labels.append("undefined")
        add_legend(ax, handles, labels)
        if not numeric:
            ax.set_xticks(positions, map(plain, self.candidates), rotation=30, ha="right")
        elif positions.min() > 0 and positions.max() > 100 * positions.min():
            ax.set_xscale("log")
        elif positions.dtype.kind == "i":
            ax.locator_params(axis="x", integer=True)
        title = TITLES.get(self.criterion, self.criterion)
        ax.set(
            xlabel=plain(self.param_name or ""), ylabel=f"{title} score (nats, larger is better)"
        )
        return self
