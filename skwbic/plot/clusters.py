"""The components of a normal mixture, over its data."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from skwbic.estimators.inputs.columns import read_columns
from skwbic.estimators.inputs.validation import as_numbers
from skwbic.estimators.mixture import covariance_matrices
from skwbic.plot.base import Display, add_legend, plain, scatter
from skwbic.selection.candidates.wrappers import final_features, final_names, final_step
from skwbic.selection.inspection import committee_of

MAX_LEGEND = 10


class ClusterDisplay(Display):
    """Rows coloured by cluster, with an ellipse about each; for one column, the densities.

    Parameters
    ----------
    X : array-like of shape (n_samples, 1 or 2)
    labels : array-like of shape (n_samples,)
    weights : array-like of shape (n_components,)
    means : array-like of shape (n_components, 1 or 2)
    covariances : array-like of shape (n_components, 1 or 2, 1 or 2)
    names : sequence of str, default=("x0", "x1")
    coverage : float, default=0.95
        The share of its component that an ellipse holds.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of matplotlib Line2D
        One for each component.
    """

    def __init__(
        self,
        X: ArrayLike,
        labels: ArrayLike,
        *,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        names: Sequence[str] = ("x0", "x1"),
        coverage: float = 0.95,
    ) -> None:
        self.X, self.labels, self.weights, self.means, self.covariances = map(
            np.asarray, (X, labels, weights, means, covariances)
        )
        self.names, self.coverage = names, coverage

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        columns: Sequence[str | int] | None = None,
        coverage: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted mixture, ours or scikit-learn's, or a selector's winner.

        Parameters
        ----------
        estimator : estimator
            In a Pipeline, the columns are those that the mixture sees.
        X : array-like of shape (n_samples, n_features)
        columns : sequence of one or two names or positions, default=None
            None takes the two that part the clusters best.
        coverage : float, default=0.95
        ax : matplotlib Axes, default=None
        """
        weights, members = committee_of(estimator)
        whole = members[int(weights.argmax())]
        mixture, seen = final_step(whole), final_features(whole, X)
        if "covariance_type" not in mixture.get_params():
            raise ValueError(f"ClusterDisplay draws a normal mixture; got {mixture!r}.")
        numbers, means = as_numbers(seen), mixture.means_
        names = final_names(whole) or [
            name if isinstance(name, str) else f"x{i}" for i, name in enumerate(read_columns(seen))
        ]
        if columns is None:
            between = mixture.weights_ @ np.square(means - mixture.weights_ @ means)
            shares = between / np.maximum(numbers.var(axis=0), 1e-300)
            shown = np.sort(np.argsort(-shares.round(6), kind="stable")[:2])
        else:
            known = dict(zip([*names, *range(len(names))], 2 * [*range(len(names))], strict=True))
            if not 0 < len(columns) < 3 or not known.keys() >= set(columns):
                raise ValueError(f"columns must be one or two of X's columns; got {columns!r}.")
            shown = np.array([known[column] for column in columns])
        return cls(
            numbers[:, shown],
            mixture.predict(seen),
            weights=mixture.weights_,
            means=means[:, shown],
            covariances=covariance_matrices(mixture, mixture.covariances_[None], shown)[0],
            names=[names[i] for i in shown],
            coverage=coverage,
        ).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        ax = self._use(ax)
        curves = self._densities(ax) if self.X.shape[1] == 1 else self._ellipses(ax)
        self.lines_ = [ax.plot(*curve, color=f"C{k}")[0] for k, curve in enumerate(curves)]
        if len(self.lines_) <= MAX_LEGEND:
            labels = [f"{k} ({weight:.0%})" for k, weight in enumerate(self.weights)]
            add_legend(ax, self.lines_, labels, title="Cluster")
        ax.set_xlabel(plain(self.names[0]))
        return self

    def _densities(self, ax: Any) -> list[Any]:
        x, size = self.X[:, 0], int(np.clip(2 * np.sqrt(len(self.X)), 10, 80))
        values = np.unique(x)
        # Rounded values get bins of whole steps, or some bins would catch more of them.
        step = np.diff(values).min(initial=np.inf) if len(values) > 1 else 1.0
        width = step * np.ceil(np.ptp(x) / size / step) or step
        edges = np.arange(values[0] - step / 2, values[-1] + width, width)
        ax.hist(x, edges, density=True, color="0.85")
        grid = np.linspace(edges[0] - width, edges[-1] + width, 500)
        parts = stats.norm.pdf(grid, self.means, np.sqrt(self.covariances[:, 0]))
        parts *= self.weights[:, None]
        ax.plot(grid, parts.sum(axis=0), color="0.2", linestyle="--", linewidth=1, zorder=3)
        ax.set_ylabel("Density")
        return [(grid, part) for part in parts]

    def _ellipses(self, ax: Any) -> list[Any]:
        scatter(ax, self.X[:, 0], self.X[:, 1], color=[f"C{k}" for k in self.labels])
        ax.set_ylabel(plain(self.names[1]))
        angles, (values, axes) = np.linspace(0, 2 * np.pi, 200), np.linalg.eigh(self.covariances)
        circle = np.sqrt(-2 * np.log1p(-self.coverage)) * np.array([np.cos(angles), np.sin(angles)])
        return list(self.means[..., None] + axes * np.sqrt(values.clip(0))[:, None] @ circle)
