"""A series, with the places of its changes or with its forecast."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skwbic.estimators.inputs.columns import is_frame, read_columns
from skwbic.estimators.piecewise import BayesPiecewiseRegressor
from skwbic.plot.base import Display, add_legend
from skwbic.plot.fit import FitDisplay
from skwbic.selection.candidates.wrappers import final_step
from skwbic.selection.inspection import committee_of

BAR_SHARE = 0.25
"""The share of the picture's height that a probability of 1 takes."""


class SeriesDisplay(Display):
    """A fit over time, with the probability of a change at each row, or a forecast, or both.

    Parameters
    ----------
    fit : FitDisplay
    change_probabilities : array-like of shape (n_samples,), default=None
    forecast : (array-like, array-like, array-like), default=None
        The next times, the mean at each, and a band of shape (n_steps, 2).

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        fit: FitDisplay,
        *,
        change_probabilities: ArrayLike | None = None,
        forecast: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    ) -> None:
        self.fit, self.change_probabilities, self.forecast = fit, change_probabilities, forecast

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        X_next: Any = None,
        coverage: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Draw a regressor or selector on the rows that it was fitted to.

        Parameters
        ----------
        estimator : estimator
        X : array-like of shape (n_samples, 1) or (n_samples,)
        y : array-like of shape (n_samples,)
        X_next : array-like of shape (n_steps, 1) or (n_steps,), default=None
            The times to forecast.
        coverage : float, default=0.95
        ax : matplotlib Axes, default=None
        """
        committee = committee_of(estimator)
        fit = FitDisplay._compute(estimator, _as_table(X), y, coverage)
        changes = [
            weight * final.change_probabilities_
            for weight, final in zip(
                committee.weights, map(final_step, committee.members), strict=True
            )
            if isinstance(final, BayesPiecewiseRegressor)
        ]
        if changes and len(changes[0]) != len(X):
            raise ValueError("The changes are those of the fit: pass its X and y.")
        forecast = None
        if X_next is not None:
            following = _as_table(X_next)
            (column,) = read_columns(following).values()
            forecast = (
                column.values if column.times is None else column.times,
                committee.forecast(following)[0],
                committee.interval(following, coverage, "forecast"),
            )
        total = np.sum(changes, axis=0) if changes else None
        return cls(fit, change_probabilities=total, forecast=forecast).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        legend = self.fit.plot(ax).ax_.get_legend()
        handles, labels = [*legend.legend_handles], [text.get_text() for text in legend.get_texts()]
        if self.forecast is not None:
            times, mean, band = self.forecast
            ax.fill_between(times, *np.transpose(band), color="C1", alpha=0.25, lw=0)
            handles += ax.plot(times, mean, color="C1")
            labels.append("forecast")
        if self.change_probabilities is not None:
            low, high = ax.get_ylim()
            ax.set_ylim(high - (high - low) / (1 - BAR_SHARE), high)
            times, which = np.unique(self.fit.x, return_inverse=True)
            bars = ax.inset_axes([0, 0, 1, BAR_SHARE], sharex=ax, frame_on=False, ylim=(0, 1))
            handles.append(
                bars.vlines(times, 0, np.bincount(which, self.change_probabilities), "C3")
            )
            labels.append("probability of a change")
            bars.xaxis.set_visible(False)
            bars.yaxis.tick_right()
        add_legend(ax, handles, labels, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        return self


def _as_table(X: Any) -> Any:
    return X if is_frame(X) or np.ndim(X) != 1 else np.asarray(X)[:, None]
