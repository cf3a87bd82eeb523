"""Coefficients with their intervals."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skwbic.estimators.reports.layout import rounded
from skwbic.plot.base import Display, new_axes, plain
from skwbic.selection.inspection import coefficients_of


class CoefficientDisplay(Display):
    """Each term's posterior mean and central interval, with the numbers beside it.

    Parameters
    ----------
    table : dict
        The columns "term", "mean", "lower" and "upper", as `coef_table` gives them.
    coverage : float, default=0.95
    exponentiated : bool, default=False
        Whether they are ratios, which are drawn on a logarithmic axis about 1.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    points_ : matplotlib PathCollection

    Examples
    --------
    >>> table = {"term": ["dose"], "mean": [2.0], "lower": [1.2], "upper": [2.8]}
    >>> display = CoefficientDisplay(table).plot()
    >>> display.ax_.get_yticklabels()[0].get_text()
    'dose'
    """

    def __init__(
        self, table: Mapping[str, Any], *, coverage: float = 0.95, exponentiated: bool = False
    ) -> None:
        self.table, self.coverage, self.exponentiated = table, coverage, exponentiated

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        coverage: float = 0.95,
        exponentiate: bool = False,
        intercept: bool = False,
        max_terms: int = 40,
        ax: Any = None,
    ) -> Self:
        """Draw the `coef_table` of a fitted estimator or selector, alone or in a Pipeline.

        The `intercept` is left out unless it is asked for or alone, since it would set the scale.
        """
        table = coefficients_of(estimator).table(coverage, exponentiate)
        is_slope = np.array([term.split(": ")[-1] != "intercept" for term in table["term"]])
        if is_slope.any() and not intercept:
            table = {name: np.array(column)[is_slope] for name, column in table.items()}
        display = cls(table, coverage=coverage, exponentiated=exponentiate)
        return display.plot(ax=ax, max_terms=max_terms)

    def plot(self, ax: Any = None, *, max_terms: int = 40) -> Self:
        """Draw on `ax`, or on a new figure. Of too many terms, the surest of their sign stay."""
        numbers = np.array([self.table[name] for name in ("mean", "lower", "upper")], dtype=float)
        with np.errstate(all="ignore"):
            centre, low, high = np.log(numbers) if self.exponentiated else numbers
            shown = np.sort(np.argsort(-np.abs(centre) / (high - low), kind="stable")[:max_terms])
        ax = self._use(new_axes(figsize=(7.5, 1.3 + 0.3 * len(shown))) if ax is None else ax)
        rows, (mean, lower, upper) = np.arange(len(shown)), numbers[:, shown]
        colours = np.where((low[shown] > 0) | (high[shown] < 0), "C0", "gray")
        ax.axvline(float(self.exponentiated), color="gray", linestyle=":", zorder=0)
        ax.hlines(rows, lower, upper, colors=colours, linewidth=2)
        self.points_ = ax.scatter(mean, rows, color=colours, zorder=3)
        ax.set_yticks(rows, [plain(self.table["term"][i]) for i in shown])
        widths = np.fmin((upper - lower) / 4, lower if self.exponentiated else np.inf)
        texts = [
            "{} [{}, {}]".format(*(rounded(value, width) for value in three))
            for three, width in zip(numbers[:, shown].T, widths, strict=True)
        ]
        side = ax.secondary_yaxis("right")
        side.set_yticks(rows, texts, fontsize="small")
        side.tick_params(length=0)
        what = "Ratio" if self.exponentiated else "Coefficient"
        omitted = f" ({len(shown)} of {len(centre)} terms)" * (len(shown) < len(centre))
        ax.set(
            xscale="log" if self.exponentiated else "linear",
            ylim=(len(shown) - 0.4, -0.6),
            xlabel=f"{what}, with its {100 * self.coverage:g}% interval{omitted}",
        )
        if self.exponentiated:
            _plain_log_ticks(ax.xaxis)
        return self


def _plain_log_ticks(axis: Any) -> None:
    from matplotlib import ticker

    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 3:
        locator = ticker.MaxNLocator(6) if decades < 0.8 else ticker.LogLocator(subs=(1, 2, 5))
        axis.set(major_locator=locator, major_formatter="{x:g}", minor_locator=ticker.NullLocator())
