"""The probability that each column belongs in the model."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skwbic.plot.base import Display, add_legend, new_axes, plain


class InclusionDisplay(Display):
    """Inclusion probabilities as bars, the largest on top, with two Monte Carlo errors.

    Parameters
    ----------
    names : sequence of str
    probabilities : array-like of shape (n_effects,)
    errors : array-like of shape (n_effects,), default=None
        None means that the probabilities are exact.
    chosen : array-like of bool, of shape (n_effects,), default=None
        The effects of the best subset, which get their own colour.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    bars_ : matplotlib BarContainer

    Examples
    --------
    >>> display = InclusionDisplay(["age", "dose"], [0.2, 0.9]).plot()
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['dose', 'age']
    """

    def __init__(
        self,
        names: Sequence[str],
        probabilities: ArrayLike,
        errors: ArrayLike | None = None,
        *,
        chosen: ArrayLike | None = None,
    ) -> None:
        self.names = names
        self.probabilities = np.asarray(probabilities, dtype=float)
        self.errors = np.zeros(len(names)) if errors is None else np.asarray(errors, dtype=float)
        self.chosen = np.zeros(len(names), bool) if chosen is None else np.asarray(chosen, bool)

    @classmethod
    def from_estimator(cls, selector: Any, *, ax: Any = None, max_effects: int = 40) -> Self:
        """Draw the effects of a fitted `SubsetSelector`."""
        check_is_fitted(selector)
        effects = selector.effects_
        return cls(
            effects["name"],
            effects["inclusion_probability"],
            effects["inclusion_error"],
            chosen=effects["chosen"],
        ).plot(ax=ax, max_effects=max_effects)

    def plot(self, ax: Any = None, *, max_effects: int = 40) -> Self:
        """Draw the `max_effects` most probable on `ax`, or on a new figure."""
        shown = np.argsort(-self.probabilities, kind="stable")[:max_effects]
        ax = self._use(new_axes(figsize=(6.4, 1.6 + 0.22 * len(shown))) if ax is None else ax)
        rows, lengths, chosen = np.arange(len(shown)), self.probabilities[shown], self.chosen[shown]
        ax.axvline(0.5, color="gray", linestyle=":", zorder=0)
        self.bars_ = ax.barh(rows, lengths, color=np.where(chosen, "C0", "silver"))
        legend = {"in the best subset": self.bars_[chosen.argmax()]} if chosen.any() else {}
        if self.errors.any():
            legend["± 2 Monte Carlo errors"] = ax.errorbar(
                lengths, rows, xerr=2 * self.errors[shown], fmt="none", color="black", capsize=2
            )
        if legend:
            add_legend(ax, list(legend.values()), list(legend), loc="lower right")
        ax.set_yticks(rows, [plain(self.names[i]) for i in shown])
        omitted = f" (the top {len(shown)} of {len(self.names)})" * (len(shown) < len(self.names))
        ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel=f"Inclusion probability{omitted}")
        return self
