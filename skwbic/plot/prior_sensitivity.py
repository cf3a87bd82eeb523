"""How the criteria, and so the choice, move with a parameter of the prior."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from skwbic.estimators.base.lifecycle import draw_seed
from skwbic.inference.criteria.table import selection_criterion
from skwbic.numerics.arrays import Array
from skwbic.plot.base import TITLES, add_legend, new_axes, plain
from skwbic.selection.candidates.routing import given
from skwbic.selection.grid_selector import GridSelector
from skwbic.selection.sweep import sweep
from skwbic.selection.wbic import WBICSelector


class PriorSensitivityDisplay:
    """One panel a criterion and one line a candidate; the choice at each value is ringed.

    Parameters
    ----------
    param_name : str
    param_range : array-like of shape (n_values,)
    names : sequence of str
        Of the candidates.
    scores, errors : dict of ndarray of shape (n_values, n_candidates)
        By criterion, in nats.
    log_prior : array-like of shape (n_candidates,), default=0
        The candidates' log prior weights.

    Attributes
    ----------
    choices : dict of ndarray of shape (n_values,)
        By criterion, the index of the best candidate at each value.
    ax_ : ndarray of matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        *,
        param_name: str,
        param_range: ArrayLike,
        names: Sequence[str],
        scores: Mapping[str, Array],
        errors: Mapping[str, Array],
        log_prior: ArrayLike = 0.0,
    ) -> None:
        self.param_name, self.param_range = param_name, np.asarray(param_range)
        self.names, self.scores, self.errors = names, scores, errors
        self.choices = {
            name: np.argmax(table + log_prior, axis=1) for name, table in scores.items()
        }

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        param_name: str = "prior__scale",
        param_range: ArrayLike | None = None,
        criteria: Sequence[str] = ("wbic", "log_marginal_likelihood", "bic"),
        params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        ax: Any = None,
    ) -> Self:
        """Refit at each value of a parameter, and draw.

        Parameters
        ----------
        estimator : estimator, list of (str, estimator), or WBICSelector
            What to refit. A selector gives all its candidates, and its own `n_jobs` and seed.
        X, y : array-like
        param_name : str, default="prior__scale"
            A parameter of every candidate, or of its final step.
        param_range : array-like of shape (n_values,), default=None
            None is nine values from 0.01 to 100.
        criteria : sequence of str, default=("wbic", "log_marginal_likelihood", "bic")
        params : dict, default=None
            For the candidates' `fit`, such as `sample_weight` or `sigma`.
        n_jobs : int, default=None
        random_state : int, RandomState or Generator, default=None
        ax : matplotlib Axes or sequence of Axes, default=None
            One for all criteria, or one for each.
        """
        selector = (
            clone(estimator) if isinstance(estimator, GridSelector) else WBICSelector(estimator)
        )
        selector.set_params(**given(n_jobs=n_jobs, random_state=random_state))
        selector.set_params(random_state=draw_seed(selector.random_state))
        values = np.logspace(-2, 2, 9) if param_range is None else np.asarray(param_range)
        names = [selection_criterion(name) for name in criteria]
        found = sweep(selector, (X, y, dict(params or {})), param_name, values.tolist(), names)
        return cls(param_name=param_name, param_range=values, **found._asdict()).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, one Axes for all criteria or one for each, or on a new figure."""
        if ax is None:
            ax = new_axes(len(self.scores), sharey=True, figsize=(1.5 + 3.5 * len(self.scores), 4))
        self.ax_ = np.atleast_1d(ax)
        self.figure_ = self.ax_[0].figure
        overlaid = len(self.ax_) < len(self.scores)
        values, handles, labels = self.param_range, [], []
        panels = np.broadcast_to(self.ax_, len(self.scores))
        for panel, style, criterion in zip(panels, cycle(["-", "--", ":", "-."]), self.scores):
            scores = np.where(np.isfinite(self.scores[criterion]), self.scores[criterion], np.nan)
            for i, name in enumerate(self.names):
                look = {"color": f"C{i}", "linestyle": style if overlaid else "-"}
                line = panel.errorbar(
                    values, scores[:, i], 2 * self.errors[criterion][:, i], **look
                )
                if overlaid or panel is panels[0]:
                    handles.append(line[0])
                    labels.append(f"{name}: {TITLES[criterion]}" if overlaid else name)
            if len(self.names) > 1:
                chosen = self.choices[criterion]
                colours = [f"C{i}" for i in chosen]
                best = scores[np.arange(len(values)), chosen]
                panel.scatter(values, best, facecolors="none", edgecolors=colours, zorder=3)
            panel.set(xlabel=plain(self.param_name), title="" if overlaid else TITLES[criterion])
            if values.min() > 0 and values.max() >= 100 * values.min():
                panel.set_xscale("log")
        panels[0].set_ylabel("score (nats, larger is better)")
        add_legend(panels[-1], handles, labels, fontsize="small")
        return self
