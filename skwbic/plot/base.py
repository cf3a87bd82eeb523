"""What every Display needs of matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skwbic.numerics.arrays import Array

TITLES = {
    "wbic": "WBIC",
    "log_marginal_likelihood": "Log marginal likelihood",
    "bic": "BIC",
    "aic": "AIC",
    "aicc": "AICc",
    "cp": "Cp",
    "looic": "Leave-one-out",
    "waic": "WAIC",
    "switch": "Switch",
}


def plain(text: Any) -> str:
    """Return users' text in a form that matplotlib does not read as mathematics."""
    return str(text).replace("$", r"\$")


def new_axes(n_panels: int = 1, **options: Any) -> Any:
    """Return the axes of a new figure, side by side."""
    import matplotlib.pyplot as plt

    return plt.subplots(1, n_panels, layout="constrained", **options)[1]


def add_legend(ax: Any, handles: Sequence[Any], labels: Sequence[Any], **options: Any) -> None:
    """Add a legend that also shows labels which begin with an underscore."""
    legend = ax.legend(handles, [" "] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(plain(label))


def scatter(ax: Any, x: Any, y: Any, color: Any = "0.2") -> Any:
    """Draw rows as dots, which shrink and fade as they grow many, so that their density shows."""
    crowding = max(len(x) / 300, 1.0)
    size, alpha = max(12 / crowding**0.5, 2), max(0.8 / crowding**0.45, 0.05)
    return ax.scatter(x, y, size, color, alpha=alpha, lw=0, rasterized=crowding > 7, zorder=1.5)


def binned(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Return the means of x and y, and the rows, in bins of about equal size that part no ties."""
    count = int(np.clip(np.sqrt(len(x)) / 2, 3, 25))
    edges = np.quantile(x, np.linspace(0, 1, count + 1)[1:-1])
    places = np.searchsorted(edges, x) if len(np.unique(x)) > count else x
    bins = np.unique(places, return_inverse=True)[1]
    sizes = np.bincount(bins)
    return np.bincount(bins, x) / sizes, np.bincount(bins, y) / sizes, sizes


class Display:
    """Holds numbers, and draws them in `plot`, which sets `ax_` and `figure_`."""

    def _use(self, ax: Any) -> Any:
        self.ax_ = new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_
