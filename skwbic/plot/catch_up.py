"""How the switch distribution catches up with whichever candidate predicts best."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skwbic.inference.criteria.switch import SwitchResult, switch_distribution
from skwbic.plot.base import Display, add_legend
from skwbic.selection.switch.selector import SwitchSelector

MAX_POINTS = 2000
MAX_NAMED = 10


class CatchUpDisplay(Display):
    """The cumulative log loss of each candidate, the Bayesian average and the switch, against n.

    Parameters
    ----------
    result : SwitchResult
        From `switch_distribution`.
    names : sequence of str, default=None
        The candidates' names. Of more than ten, only the ten of most weight are in the legend.
    n_given : int, default=0
        The rows that came before the first one to be predicted.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of matplotlib Line2D
        The candidates', then the Bayesian average's, then the switch's.

    Examples
    --------
    >>> from skwbic import BayesMarkovChain, SwitchSelector
    >>> from skwbic.plot import CatchUpDisplay
    >>> search = SwitchSelector(BayesMarkovChain(), {"order": [1, 2]}).fit("aabb" * 50)
    >>> len(CatchUpDisplay.from_estimator(search).lines_)
    4
    """

    def __init__(
        self, result: SwitchResult, *, names: Sequence[Any] | None = None, n_given: int = 0
    ) -> None:
        n_models = len(result.model_weights)
        if names is not None and len(names) != n_models:
            raise ValueError(f"names has {len(names)} entries for {n_models} models.")
        self.result = result
        self.names = [f"model {i}" for i in range(n_models)] if names is None else list(names)
        self.n_given = n_given

    @classmethod
    def from_estimator(cls, selector: Any, *, ax: Any = None, relative: bool = True) -> Self:
        """Draw a fitted `SwitchSelector`."""
        check_is_fitted(selector)
        if not isinstance(selector, SwitchSelector):
            raise TypeError(f"Expected a SwitchSelector; got {type(selector).__name__}.")
        result = SwitchResult(*(getattr(selector, f"{name}_") for name in SwitchResult._fields))
        n_given = len(selector.order_) - len(result.switch_log_loss)
        display = cls(result, names=selector.results_["name"], n_given=n_given)
        return display.plot(ax=ax, relative=relative)

    @classmethod
    def from_predictions(
        cls,
        log_predictive: ArrayLike,
        *,
        names: Sequence[Any] | None = None,
        ax: Any = None,
        relative: bool = True,
    ) -> Self:
        """Draw forecasters' log predictive densities, of shape (n_rows, n_models)."""
        return cls(switch_distribution(log_predictive), names=names).plot(ax=ax, relative=relative)

    def plot(self, ax: Any = None, *, relative: bool = True) -> Self:
        """Draw on `ax`, or on a new figure.

        `relative` subtracts the Bayesian average's loss, beside which the differences are small,
        and lets hopeless candidates leave the frame.
        """
        ax, result = self._use(ax), self.result
        n_rows = len(result.switch_log_loss)
        shown = np.linspace(0, n_rows - 1, min(n_rows, MAX_POINTS)).round().astype(int)
        curves = result.model_log_loss, result.bayes_log_loss, result.switch_log_loss
        losses = np.column_stack([curve[shown] for curve in curves])
        if relative:
            losses -= losses[:, [-2]]
        *models, bayes, switch = self.lines_ = ax.plot(self.n_given + 1 + shown, losses)
        named = np.sort(np.argsort(-result.model_weights, kind="stable")[:MAX_NAMED])
        for line in models:
            line.set(color="lightgray", linewidth=0.8, zorder=1)
        for colour, i in enumerate(named):
            models[i].set(color=f"C{colour}", linewidth=1.5, zorder=2)
        bayes.set(color="black", linestyle=":", linewidth=2)
        switch.set(color="black", linewidth=2)
        add_legend(
            ax,
            [*(models[i] for i in named), bayes, switch],
            [*(self.names[i] for i in named), "Bayesian average", "switch"],
            fontsize="small",
        )
        if relative:
            contenders = losses[:, [int(result.model_weights.argmax()), -2, -1]]
            low, high = contenders.min(), contenders.max()
            if 0 < high - low < np.inf:
                ax.set_ylim(low - (high - low) / 10, high + (high - low) / 2)
        less = "\nless the Bayesian average's" if relative else ""
        ax.set(xlabel="n", ylabel=f"Cumulative log loss{less} (nats, lower is better)")
        return self
