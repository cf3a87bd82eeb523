"""What every Display needs of matplotlib."""

from collections.abc import Sequence
from typing import Any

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


class Display:
    """Holds numbers, and draws them in `plot`, which sets `ax_` and `figure_`."""

    def _use(self, ax: Any) -> Any:
        self.ax_ = new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_
