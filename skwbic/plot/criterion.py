"""A selector's scores with their errors."""

import re
from collections.abc import Sequence
from numbers import Real
from textwrap import fill
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skwbic.numerics.arrays import Array
from skwbic.plot.base import TITLES, Display, add_legend, plain
from skwbic.selection.report import SET_ASIDE, clipped, short_names

MAX_LINES, MAX_NAMED, NAME_WIDTH = 8, 12, 30
FEW, SHORT = 6, 30
"""So few names, of so few letters, fit along the x axis."""
Drawn: TypeAlias = tuple[dict[str, Any], tuple[Any, float]]
"""The entries of the legend, and where the winner lies."""


class CriterionDisplay(Display):
    """The candidates' scores, with bars of two Monte Carlo errors, and the winner ringed.

    Values of a parameter, or a few names, run along the x axis. More names are listed downwards.

    Parameters
    ----------
    candidates : sequence
        Each candidate's name, or its value of a parameter. Among values, NaN is a candidate
        that lacks the parameter, and is drawn as a level line.
    scores, errors : array-like of shape (n_candidates,)
        In nats. An undefined candidate has the score -inf, and is marked.
    criterion : str, default="wbic"
    best_index : int, default=None
        None is the largest score.
    param_name : str, default=None
    lines : sequence of str, default=None
        The label of the line that each value lies on.
    set_aside : sequence of int, default=()
        The positions of the values that could not be chosen, whatever their scores.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    errorbar_ : matplotlib ErrorbarContainer
        Of the first line.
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
        lines: Sequence[str] | None = None,
        set_aside: Sequence[int] = (),
    ) -> None:
        self.candidates = candidates
        self.scores = np.asarray(scores, dtype=float)
        self.errors = np.asarray(errors, dtype=float)
        self.criterion = criterion
        self.best_index = int(self.scores.argmax()) if best_index is None else best_index
        self.param_name, self.lines, self.set_aside = param_name, lines, list(set_aside)

    @classmethod
    def from_estimator(cls, selector: Any, *, ax: Any = None) -> Self:
        """Draw the scores of a fitted selector.

        They run along the grid's longest range of numbers, with a line for each setting of the
        other parameters. If there is none, as for subsets, the best 12 are listed by name.
        """
        check_is_fitted(selector)
        results, best = selector.results_, selector.best_index_
        names, scores, errors = results["name"], results["score"], results["score_error"]
        if key := _longest_range(results["params"]):
            others = (re.sub(rf"(^|, ){re.escape(key)}=[^,]*", "", name) for name in names)
            lines = short_names([each.removeprefix(", ") for each in others])
            if len(set(lines)) <= MAX_LINES:
                return cls(
                    [params.get(key, np.nan) for params in results["params"]],
                    scores,
                    errors,
                    criterion=selector.criterion_,
                    best_index=best,
                    param_name=key.rpartition("__")[2],
                    lines=lines,
                    set_aside=[i for i, x in enumerate(results.get("note", ())) if SET_ASIDE in x],
                ).plot(ax=ax)
        top = np.argsort(results["rank"], kind="stable")[:MAX_NAMED]
        top = np.sort(top) if len(top) <= FEW else top
        shown = short_names([names[i] for i in top])
        options = {"criterion": selector.criterion_, "best_index": top.tolist().index(best)}
        return cls(shown, scores[top], errors[top], **options).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        title = f"{TITLES.get(self.criterion, self.criterion)} score (nats, larger is better)"
        if all(isinstance(each, Real) for each in self.candidates):
            entries, best = self._along(ax, title, np.asarray(self.candidates), "o-")
        elif len(self.scores) <= FEW and all(len(str(x)) <= SHORT for x in self.candidates):
            positions = np.arange(len(self.scores))
            entries, best = self._along(ax, title, positions, "o")
            ax.set_xticks(positions, map(plain, self.candidates), rotation=30, ha="right")
        else:
            entries, best = self._downwards(ax, title)
        (entries["chosen"],) = ax.plot(*best, "o", markersize=13, fillstyle="none", color="C3")
        if "undefined" in entries:
            entries["undefined"] = entries.pop("undefined")
        heading = "bars: ± 2 Monte Carlo errors" if np.any(self.errors > 0) else None
        add_legend(ax, list(entries.values()), list(entries), title=heading, title_fontsize="small")
        return self

    def _along(self, ax: Any, title: str, values: Array, style: str) -> Drawn:
        entries: dict[str, Any] = {}
        lines, order = np.array(self.lines or [""] * len(values)), np.argsort(values)
        is_defined, is_level = np.isfinite(self.scores), np.isnan(values)
        drawn = []
        for line in dict.fromkeys(lines[~is_level].tolist()):
            on = order[((lines == line) & is_defined & ~is_level)[order]]
            points = values[on], self.scores[on], 2 * self.errors[on]
            drawn.append(ax.errorbar(*points, fmt=style, markersize=4, capsize=3))
            entries[line or ("score" if len(set(lines[~is_level])) == 1 else "plain")] = drawn[-1]
        self.errorbar_ = drawn[0]
        for i in np.flatnonzero(is_level & is_defined):
            entries[lines[i]] = ax.axhline(self.scores[i], ls="--", color=f"C{len(entries)}")
        if self.set_aside:
            crossed = values[self.set_aside], self.scores[self.set_aside]
            (entries["set aside"],) = ax.plot(*crossed, "x", color="0.2", markersize=8, zorder=3)
        if len(undefined := values[~is_defined & ~is_level]):
            margin = {"transform": ax.get_xaxis_transform(), "color": "gray"}
            (entries["undefined"],) = ax.plot(undefined, [0.03] * len(undefined), "x", **margin)
        low, high = np.nanmin(values), np.nanmax(values)
        if low > 0 and high > 100 * low:
            ax.set_xscale("log")
        elif not np.any(values[~is_level] % 1):
            ax.locator_params(axis="x", integer=True)
        ax.set(xlabel=plain(self.param_name or ""), ylabel=title)
        return entries, (np.where(is_level, low, values)[self.best_index], self._best_score)

    def _downwards(self, ax: Any, title: str) -> Drawn:
        rows, is_defined = np.arange(len(self.scores)), np.isfinite(self.scores)
        self.errorbar_ = ax.errorbar(
            self.scores[is_defined],
            rows[is_defined],
            xerr=2 * self.errors[is_defined],
            fmt="o",
            markersize=4,
            capsize=3,
        )
        entries = {"score": self.errorbar_}
        if len(undefined := rows[~is_defined]):
            margin = {"transform": ax.get_yaxis_transform(), "color": "gray"}
            (entries["undefined"],) = ax.plot([0.03] * len(undefined), undefined, "x", **margin)
        labels = [fill(clipped(str(x), 2 * NAME_WIDTH - 5), NAME_WIDTH) for x in self.candidates]
        ax.set_yticks(rows, map(plain, labels), fontsize="small")
        ax.set(xlabel=title.replace(" (", "\n("), ylim=(len(rows) - 0.4, -0.6))
        ax.grid(axis="y", alpha=0.3)
        return entries, (self._best_score, self.best_index)

    @property
    def _best_score(self) -> Any:
        return self.scores[self.best_index]


def _longest_range(params: Sequence[dict[str, Any]]) -> str | None:
    """Return the parameter that takes the most values, of those that take only numbers."""
    counts = {}
    for key in dict.fromkeys(key for each in params for key in each):
        values = [each[key] for each in params if key in each]
        if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
            counts[key] = len(set(values))
    return max((key for key in counts if counts[key] > 1), key=counts.__getitem__, default=None)
