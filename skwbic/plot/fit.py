"""A regression or a classifier on one column, with its bands and its rivals."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.columns import as_frame, is_frame, read_columns, target_names
from skwbic.estimators.inputs.validation import (
    Table,
    as_numbers,
    read_row_data,
    read_target,
)
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import whole
from skwbic.plot.base import Display, add_legend, binned, plain, scatter
from skwbic.selection.candidates.averaging import Committee
from skwbic.selection.candidates.wrappers import final_features, final_step
from skwbic.selection.inspection import candidates_of, committee_of

N_POINTS, MAX_BARS = 300, 500
"""The points of a curve, and the most rows that get error bars."""
STYLES = "--", "-.", ":"


class FitDisplay(Display):
    """The data, the expected y, and central bands for the mean and for a new observation.

    For a classifier: each class's probability, and its share of the rows in bins.

    Parameters
    ----------
    x, y : array-like of shape (n_samples,)
    grid : array-like of shape (n_points,)
    mean : array-like of shape (n_points,), or (n_points, n_classes) with `classes`
    mean_band, observation_band : array-like of the shape of `mean` with a last axis of 2, or None
    coverage : float, default=0.95
    labels : (str, str), default=("x", "y")
    sigma : array-like of shape (n_samples,), default=None
        Error bars.
    censored : array-like of bool, of shape (n_samples,), default=None
        The rows whose y is only a lower bound.
    classes : sequence, default=None
        The labels in y that the columns of `mean` belong to.
    rivals : dict, default=None
        Other curves on `grid`, by name.
    name : str, default="expected y"
        The curve's name in the legend.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    line_ : matplotlib Line2D
        The curve; of several classes, the last.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        grid: ArrayLike,
        mean: ArrayLike,
        mean_band: ArrayLike | None,
        observation_band: ArrayLike | None,
        coverage: float = 0.95,
        labels: tuple[str, str] = ("x", "y"),
        sigma: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        classes: Sequence[Any] | None = None,
        rivals: Mapping[str, ArrayLike] | None = None,
        name: str = "expected y",
    ) -> None:
        self.x, self.y, self.grid, self.mean = x, y, grid, mean
        self.mean_band, self.observation_band = mean_band, observation_band
        self.coverage, self.labels = coverage, labels
        self.censored = (
            np.zeros(np.size(x), bool) if censored is None else np.asarray(censored, bool)
        )
        self.sigma, self.classes, self.rivals, self.name = sigma, classes, rivals or {}, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        coverage: float = 0.95,
        rivals: int = 0,
        ax: Any = None,
        **row_data: ArrayLike | None,
    ) -> Self:
        """Draw a fitted estimator or selector, alone or in a Pipeline, over the range of X.

        After a fit with error bars or exposures, there is no one band for a new observation.

        Parameters
        ----------
        estimator : estimator
        X : array-like of shape (n_samples, 1)
        y : array-like of shape (n_samples,)
        coverage : float, default=0.95
        rivals : int, default=0
            How many of a selector's next best candidates to draw too.
        ax : matplotlib Axes, default=None
        **row_data : float or array-like of shape (n_samples,)
            `sigma` and `censored` are drawn, and are those of the fit if y is. After a fit
            with `exposure` or `trials`, give them: rates or shares are then drawn.
        """
        return cls._compute(estimator, X, y, coverage, rivals, **row_data).plot(ax=ax)

    @classmethod
    def _compute(
        cls, estimator: Any, X: Any, y: Any, coverage: float, n_rivals: int = 0, **row_data: Any
    ) -> Self:
        width = as_numbers(X).shape[1]
        if width != 1 or not (is_regressor(estimator) or is_classifier(estimator)):
            raise ValueError(
                f"FitDisplay draws a regressor or classifier on one column; got "
                f"{type(estimator).__name__} and {width} column(s). For more, use sklearn's "
                "PartialDependenceDisplay; for a mixture, ClusterDisplay."
            )
        (x_name, x, grid, new), committee = _across(X), committee_of(estimator)
        leader, (y_name, *_) = committee.members[int(committee.weights.argmax())], target_names(y)
        fitted = Fitted(final_step(leader))
        options: dict[str, Any] = {}
        if is_classifier(estimator):
            # Of two classes the second says it all.
            shown = slice(int(len(estimator.classes_) == 2), None)
            classes, heights = list(estimator.classes_[shown]), np.ravel(y)

            def curve(members: Committee) -> Array:
                return members.average("predict_proba", new)[:, shown]

            options = {"classes": classes, "mean_band": None, "observation_band": None}
            if len(committee.members) == 1:
                options["mean_band"] = fitted.class_bands(final_features(leader, new), coverage)[
                    :, shown
                ]
            y_name = f"Probability of {y_name}" + f" = {classes[0]}" * (len(classes) == 1)
        else:

            def curve(members: Committee) -> Array:
                return members.average("predict", new)

            heights, y_name, options = _heights(estimator, fitted.table, y, y_name, row_data)
            options["mean_band"] = committee.interval(new, coverage, "mean")
            is_alike = not fitted.table.row_data.keys() - {"censored"}
            options["observation_band"] = (
                committee.interval(new, coverage, "observation") if is_alike else None
            )
        if whole(n_rivals, "rivals", minimum=0):
            ranked = [
                (f"{name} (weight {w:.2f})", each) for name, w, each in candidates_of(estimator)
            ]
            if not ranked:
                raise ValueError("rivals needs a WBICSelector or a SwitchSelector.")
            is_average = len(committee.members) > 1
            options["name"] = "the average" if is_average else ranked.pop(0)[0]
            options["rivals"] = {
                name: curve(Committee(np.ones(1), [each]))
                for name, each in ranked[: n_rivals + is_average]
            }
        labels = x_name, y_name
        return cls(
            x,
            heights,
            grid=grid,
            mean=curve(committee),
            coverage=coverage,
            labels=labels,
            **options,
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        legend = (
            self._plot_mean(ax) if self.classes is None else self._plot_classes(ax, self.classes)
        )
        # A rival that swings does not set the scale.
        limits = ax.get_ylim()
        for i, (name, curve) in enumerate(self.rivals.items()):
            colour = f"C{i + 1}" if np.size(curve) == np.size(self.grid) else "0.4"
            legend[name] = ax.plot(self.grid, curve, STYLES[i % 3], color=colour, lw=1.3)[0]
        add_legend(ax, list(legend.values()), list(legend))
        ax.set(xlabel=plain(self.labels[0]), ylabel=plain(self.labels[1]), ylim=limits)
        return self

    def _plot_mean(self, ax: Any) -> dict[str, Any]:
        (self.line_,) = ax.plot(self.grid, self.mean, color="C0", zorder=3)
        legend = {self.name: self.line_}
        bands = [
            (self.mean_band, 0.35, "the mean"),
            (self.observation_band, 0.13, "a new observation"),
        ]
        for band, alpha, what in bands:
            if band is not None:
                area = ax.fill_between(
                    self.grid, *np.transpose(band), color="C0", alpha=alpha, lw=0
                )
                legend[f"{100 * self.coverage:g}% for {what}"] = area
        (x, y), is_bound = map(np.asarray, (self.x, self.y)), self.censored
        scatter(ax, x[~is_bound], y[~is_bound])
        if is_bound.any():
            marks = ax.plot(x[is_bound], y[is_bound], "^", ms=4, color="0.4", mfc="none", mew=0.6)
            legend["censored"] = marks[0]
        if self.sigma is not None and np.size(self.x) <= MAX_BARS:
            ax.errorbar(self.x, self.y, self.sigma, fmt="none", color="0.3", lw=0.8, zorder=1.4)
        return legend

    def _plot_classes(self, ax: Any, classes: Sequence[Any]) -> dict[str, Any]:
        legend, x = (
            {},
            np.asarray(
                ax.convert_xunits(self.x) if ax.xaxis.update_units(self.x) else self.x, float
            ),
        )
        for k, label in enumerate(classes):
            (self.line_,) = ax.plot(self.grid, np.asarray(self.mean)[:, k], color=f"C{k}", zorder=3)
            named = self.name if self.rivals else "probability"
            legend[str(label) if len(classes) > 1 else named] = self.line_
            is_seen = np.asarray(self.y) == label
            (dots,) = ax.plot(*binned(x, is_seen)[:2], "o", ms=4, color=f"C{k}", mec="0.2", mew=0.5)
            if self.mean_band is not None:
                band = np.asarray(self.mean_band)[:, k].T
                area = ax.fill_between(self.grid, *band, color=f"C{k}", alpha=0.2, lw=0)
        if len(classes) == 1:
            scatter(ax, x, np.where(is_seen, 1.03, -0.03))
            if self.mean_band is not None:
                legend[f"{100 * self.coverage:g}% interval"] = area
            legend["share of nearby rows"] = dots
        ax.set_ylim(-0.06, 1.06)
        return legend


def _across(X: Any) -> tuple[str, Array, Array, Any]:
    """Return the name and values of X's one column, a grid across them, and that in X's form."""
    (column,) = read_columns(X).values()
    x = column.values
    if column.is_time and column.times is not None:
        x = column.times.astype(np.promote_types(column.times.dtype, "M8[us]"))
    grid = x.min() + np.ptp(x) * np.linspace(0, 1, N_POINTS)
    if not is_frame(X):
        return "x", x, grid, grid[:, None]
    new = nw.from_dict({column.name: grid}, backend=as_frame(X).implementation).to_native()
    return column.name, x, grid, new


def _heights(
    estimator: Any, table: Table, y: Any, name: str, row_data: dict[str, Any]
) -> tuple[Array, str, dict[str, Any]]:
    """Return y as the curve predicts it, its name, and any error bars or censoring."""
    heights = read_target(estimator, y, multi_output=True).ravel()
    given = read_row_data(len(heights), **row_data)
    is_fitted_y = table.y is not None and np.array_equal(table.y, heights)
    known = (table.row_data if is_fitted_y else {}) | given
    for key, what in ("exposure", "rates"), ("trials", "shares"):
        if key in given:
            with np.errstate(invalid="ignore"):
                heights, name = heights / given[key], f"{name} / {key}"
        elif key in table.row_data:
            raise ValueError(f"The model was fitted with {key}, so it draws {what}: pass {key}.")
    return heights, name, {key: known.get(key) for key in ("sigma", "censored")}
