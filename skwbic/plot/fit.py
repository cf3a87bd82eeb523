"""A regression on one column, with its bands."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.columns import as_frame, is_frame, read_columns
from skwbic.estimators.inputs.validation import as_numbers, read_per_row, read_target
from skwbic.plot.base import Display, add_legend, plain
from skwbic.selection.base import committee_of
from skwbic.selection.candidates.wrappers import final_step


class FitDisplay(Display):
    """The data, the expected y, and central bands for the mean and for a new observation.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,)
    grid, mean : array-like of shape (n_points,)
    mean_band, observation_band : array-like of shape (n_points, 2)
    coverage : float, default=0.95
    labels : (str, str), default=("x", "y")

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    line_ : matplotlib Line2D
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        grid: ArrayLike,
        mean: ArrayLike,
        mean_band: ArrayLike,
        observation_band: ArrayLike | None,
        coverage: float = 0.95,
        labels: tuple[str, str] = ("x", "y"),
    ) -> None:
        self.x, self.y, self.grid, self.mean = x, y, grid, mean
        self.mean_band, self.observation_band = mean_band, observation_band
        self.coverage, self.labels = coverage, labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        coverage: float = 0.95,
        exposure: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted regressor or selector, alone or in a Pipeline, over the range of X.

        After a fit with error bars or exposures, there is no one band for a new observation.

        Parameters
        ----------
        estimator : estimator
        X : array-like of shape (n_samples, 1)
        y : array-like of shape (n_samples,)
        coverage : float, default=0.95
        exposure : array-like of shape (n_samples,), default=None
            Of the rows, if `fit` had exposures. Rates are then drawn.
        ax : matplotlib Axes, default=None
        """
        return cls._compute(estimator, X, y, coverage, exposure).plot(ax=ax)

    @classmethod
    def _compute(
        cls, estimator: Any, X: Any, y: Any, coverage: float, exposure: ArrayLike | None = None
    ) -> Self:
        numbers = as_numbers(X)
        if numbers.shape[1] != 1 or not is_regressor(estimator):
            raise ValueError(
                f"FitDisplay draws a regressor on one column; got {type(estimator).__name__} and "
                f"{numbers.shape[1]} column(s). For more, use sklearn's PartialDependenceDisplay."
            )
        (column,) = read_columns(X).values()
        x, steps = column.values, np.linspace(0, 1, 300)
        if column.times is not None:
            x = column.times.astype(np.promote_types(column.times.dtype, "M8[us]"))
        name, grid = column.name if is_frame(X) else "x", x.min() + np.ptp(x) * steps
        new = grid[:, None]
        if is_frame(X):
            new = nw.from_dict({name: grid}, backend=as_frame(X).implementation).to_native()
        committee = committee_of(estimator)
        mean = committee.average("predict", new)
        mean_band = committee.interval(new, coverage, "mean")
        row_data = Fitted(final_step(committee.members[0])).table.row_data
        observation_band = None if row_data else committee.interval(new, coverage, "observation")
        heights = read_target(estimator, y, multi_output=True).ravel()
        y_name = getattr(y, "name", None) or "y"
        if exposure is not None:
            heights, y_name = (
                heights / read_per_row(exposure, len(x), "exposure"),
                f"{y_name} / exposure",
            )
        elif "exposure" in row_data:
            raise ValueError(
                "The model was fitted with exposures, so it draws rates: pass exposure."
            )
        return cls(
            x,
            heights,
            grid=grid,
            mean=mean,
            mean_band=mean_band,
            observation_band=observation_band,
            coverage=coverage,
            labels=(name, y_name),
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        (self.line_,) = ax.plot(self.grid, self.mean, color="C0")
        handles, labels = [self.line_], ["expected y"]
        bands = [
            (self.mean_band, 0.35, "the mean"),
            (self.observation_band, 0.13, "a new observation"),
        ]
        for band, alpha, what in bands:
            if band is not None:
                low, high = np.transpose(band)
                handles.append(ax.fill_between(self.grid, low, high, color="C0", alpha=alpha, lw=0))
                labels.append(f"{100 * self.coverage:g}% for {what}")
        ax.scatter(self.x, self.y, s=9, color="0.2")
        add_legend(ax, handles, labels)
        ax.set(xlabel=plain(self.labels[0]), ylabel=plain(self.labels[1]))
        return self
