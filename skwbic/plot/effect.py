"""The effect of each term of an additive model."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from skwbic.estimators.base.additive import AdditiveEstimator
from skwbic.estimators.reports.shapes import Shape, scale_of, shapes
from skwbic.plot.base import Display, add_legend, plain
from skwbic.selection.candidates.wrappers import final_step

MAX_PANELS = 36
PER_ROW = 4
MAX_LINES = 10
LONGEST_TICK = 14


class EffectDisplay(Display):
    """A panel for each column, pair and group term of an additive model, with a central band.

    Effects are on the scale of the predictor: y itself, its logarithm, or the log odds. They are
    centred, and averaged over the columns that they interact with. A pair shows the whole effect
    of its two columns; a surface of two numbers has no band.

    Parameters
    ----------
    effects : dict
        By name, records with the `names` and the values of one or two `axes`, and `ends`: the
        lower limit, the mean and the upper limit, in shape `(3, outputs, *axes)`.
    classes : sequence, default=()
        The label of each output, where there are several.
    label : str, default="effect"
        Of the vertical axes.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self, effects: Mapping[str, Shape], *, classes: Sequence[Any] = (), label: str = "effect"
    ) -> None:
        self.effects, self.classes, self.label = effects, classes, label

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        terms: Sequence[str] | None = None,
        *,
        coverage: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted additive estimator, or one that has won a search or ends a Pipeline.

        Parameters
        ----------
        estimator : estimator
        terms : sequence of str, default=None
            Panels by name, such as "age", "age:sex" or "(1 | clinic)". None draws them all.
        coverage : float, default=0.95
        ax : matplotlib Axes or array of them, default=None
            One for each panel.
        """
        model = final_step(estimator)
        model = final_step(getattr(model, "best_estimator_", model))
        if not isinstance(model, AdditiveEstimator):
            raise ValueError(
                "EffectDisplay draws a BayesAdditiveRegressor or BayesAdditiveClassifier; got "
                f"{type(model).__name__}. For one column, use FitDisplay."
            )
        known = shapes(model, coverage)
        wanted = list(known if terms is None else [terms] if isinstance(terms, str) else terms)
        if not set(wanted) <= set(known) or not 0 < len(wanted) <= MAX_PANELS:
            raise ValueError(
                f"terms must name 1 to {MAX_PANELS} of the model's {len(known)} effects, which "
                f"begin {list(known)[:MAX_PANELS]}; got {terms!r}."
            )
        effects = {name: known[name]() for name in wanted}
        return cls(effects, classes=getattr(model, "classes_", ()), label=scale_of(model)).plot(
            ax=ax
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, which holds one Axes for each effect, or on a new figure."""
        count = len(self.effects)
        if ax is None:
            import matplotlib.pyplot as plt

            n_rows = -(-count // PER_ROW)
            width = -(-count // n_rows)
            figure = plt.figure(figsize=(3.6 * width, 3.2 * n_rows), layout="constrained")
            ax = [figure.add_subplot(n_rows, width, i + 1) for i in range(count)]
        self.axes_ = np.ravel(ax)
        if len(self.axes_) < count:
            raise ValueError(f"ax must hold an Axes for each of the {count} effects.")
        self._use(self.axes_[0])
        for panel, shape in zip(self.axes_, self.effects.values(), strict=False):
            self._draw(panel, shape)
        return self

    def _draw(self, ax: Any, shape: Shape) -> None:
        (x, *second), ends = shape.axes, shape.ends
        ax.set_xlabel(plain(shape.names[0]))
        ax.tick_params(axis="x", labelrotation=45 * (x.dtype.kind == "M"))
        labels, title = list(self.classes) if ends.shape[1] > 1 else [], None
        if second:
            # Of several classes, a pair shows the last.
            ax.set_title(plain(labels[-1]) if labels else "", fontsize="medium")
            if "U" not in (x.dtype.kind, second[0].dtype.kind) and len(second[0]) > 2:
                reach = np.abs(ends[1, -1]).max()
                surface = ax.contourf(
                    x, *second, ends[1, -1].T, 12, cmap="RdBu_r", vmin=-reach, vmax=reach
                )
                bar = ax.inset_axes([1.02, 0, 0.04, 1])
                ax.figure.colorbar(surface, cax=bar, label=plain(self.label))
                ax.plot(*shape.seen, ".", color="0.2", markersize=1.5, alpha=0.4)
                ax.set_ylabel(plain(shape.names[1]))
                return
            ends, labels, title = ends[:, -1].swapaxes(1, 2), list(second[0]), plain(shape.names[1])
        handles = []
        for i, (low, mean, high) in enumerate(ends.swapaxes(0, 1)):
            if x.dtype.kind in "UO" or len(x) == 2:
                places = (
                    np.arange(len(x))
                    + 0.5 * ((i + 0.5) / ends.shape[1] - 0.5)
                    + (x.dtype == object)
                )
                ax.vlines(places, low, high, color=f"C{i}", alpha=0.5)
                handles += ax.plot(places, mean, ".", color=f"C{i}")
            else:
                ax.fill_between(
                    x, low, high, color=f"C{i}", alpha=0.25 / ends.shape[1] ** 0.5, lw=0
                )
                handles += ax.plot(x, mean, color=f"C{i}")
        if x.dtype.kind == "U" or (len(x) == 2 and x.dtype != object):
            texts = [f"{value:g}" if x.dtype.kind == "f" else str(value) for value in x]
            ticks = [
                plain(text[:LONGEST_TICK] + "…" * (len(text) > LONGEST_TICK)) for text in texts
            ]
            ax.set_xticks(range(len(x)), ticks, rotation=90 * (sum(map(len, ticks)) > 30))
            ax.tick_params(axis="x", labelsize="medium" if len(x) < 12 else "x-small")
            ax.set_xlim(-0.5, len(x) - 0.5)
        elif shape.seen:
            heights = np.full(len(shape.seen[0]), 0.02)
            ax.plot(
                shape.seen[0],
                heights,
                "|",
                color="0.3",
                alpha=0.3,
                transform=ax.get_xaxis_transform(),
            )
        ax.axhline(0, color="0.8", lw=1, zorder=0)
        ax.set_ylabel(plain(self.label))
        if 1 < len(handles) <= MAX_LINES:
            add_legend(ax, handles, labels, title=title, fontsize="x-small", framealpha=0.5)
