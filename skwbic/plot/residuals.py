"""Quantile residuals, in the views that show each kind of misfit."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from skwbic.inference.checks.findings import repeated_rows
from skwbic.numerics.arrays import Array
from skwbic.plot.base import Display, binned, new_axes, plain, scatter
from skwbic.selection.inspection import winner_of

MAX_POINTS = 100_000
"""Weights repeat a row up to so many points in all."""


class ResidualDisplay(Display):
    """Quantile residuals against the fitted values, against a normal's, and in the rows' order.

    Under a right model of any family they are independent standard normals, so they lie within
    ±2 about a level line, and along the diagonal. Those of a discrete or censored y are spread at
    random over the range that it allows.

    Parameters
    ----------
    residuals : array-like of shape (n_samples,)
    fitted : array-like of shape (n_samples,), default=None
        None leaves out the first view, as for a density.
    findings : sequence of str, default=()
        The names of what `check` found, for the title.
    label : str, default=""
        The class, output or column that they belong to.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        residuals: ArrayLike,
        fitted: ArrayLike | None = None,
        *,
        findings: Sequence[str] = (),
        label: str = "",
    ) -> None:
        self.residuals = np.asarray(residuals, dtype=float)
        self.fitted = None if fitted is None else np.asarray(fitted, dtype=float)
        self.findings, self.label = findings, label

    @classmethod
    def from_estimator(cls, estimator: Any, *, part: Any = None, ax: Any = None) -> Self:
        """Draw those of a fitted estimator or a selector's winner, on the rows of its fit.

        Parameters
        ----------
        estimator : estimator
        part : label or str, default=None
            The class, output or column to draw, where there are several. None is the first.
        ax : sequence of matplotlib Axes, default=None
            One for each view.
        """
        winner = winner_of(estimator)
        parts = winner.residuals() if winner else {}
        if not winner or not parts:
            raise ValueError(
                f"{type(estimator).__name__} has no residuals: its model gives no distribution "
                "function of one response, or fits it exactly."
            )
        part = next(iter(parts)) if part is None else part
        if part not in parts:
            raise ValueError(f"part must be one of {', '.join(map(str, parts))}; got {part!r}.")
        weights, found = winner.model.weights, parts[part]
        rows = repeated_rows(np.maximum(weights, 1), max(len(weights), MAX_POINTS))
        return cls(
            found.drawn(rows),
            None if found.expected is None else found.expected[rows],
            findings=[finding.name for finding in winner.findings()],
            label="" if part is None else str(part),
        ).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes `ax`, one for each view, or on a new figure."""
        z, size = self.residuals, 2 if self.fitted is None else 3
        self.ax_ = new_axes(size, figsize=(3.7 * size, 3.6), sharey=True) if ax is None else ax
        if np.shape(self.ax_) != (size,):
            raise ValueError(f"ax must hold {size} axes, one for each view.")
        *by_fit, by_normal, by_row = self.ax_
        self.figure_ = by_row.figure
        if self.fitted is not None:
            _with_trend(by_fit[0], self.fitted, z, "Fitted value")
        _with_trend(by_row, np.arange(len(z)), z, "Row")
        normal = ndtri((np.arange(len(z)) + 0.5) / len(z))
        ranks = np.searchsorted(normal, np.linspace(normal[0], normal[-1], 100)).clip(
            max=len(z) - 1
        )
        band = ndtri(betaincinv(ranks + 1, len(z) - ranks, [[0.025], [0.975]]))
        by_normal.fill_between(normal[ranks], *band, color="C0", alpha=0.25, lw=0)
        by_normal.plot(normal[[0, -1]], normal[[0, -1]], color="C0")
        by_normal.scatter(normal, np.sort(z), s=7, color="0.2", zorder=3, rasterized=len(z) > 2000)
        verdict = f"Misfit: {', '.join(self.findings)}" if self.findings else "No misfit found"
        by_normal.set(xlabel="Normal quantile", title=verdict)
        self.ax_[0].set_ylabel(plain("Quantile residual" + f" of {self.label}" * bool(self.label)))
        return self


def _with_trend(ax: Any, x: Array, z: Array, label: str) -> None:
    """Draw the residuals, with their means in bins and two standard errors."""
    for level in (-2, 0, 2):
        ax.axhline(level, color="gray", linestyle=":" if level else "-", linewidth=0.8)
    scatter(ax, x, z)
    places, means, sizes = binned(x, z)
    if len(places) > 1:
        ax.errorbar(places, means, 2 / np.sqrt(sizes), color="C1", marker="o", ms=3, zorder=3)
    ax.set_xlabel(label)
    ax.locator_params(axis="x", nbins=5)
