"""Chooses among candidates by the switch distribution."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.lifecycle import all_or_nothing, draw_seed
from skwbic.estimators.reports.layout import Block
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.switch import SwitchResult, check_theta, switch_distribution
from skwbic.inference.sequential import Sequential, Steps
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.selection.candidates.candidate import Candidate, evidence_mismatch
from skwbic.selection.candidates.routing import given
from skwbic.selection.grid_selector import GridSelector
from skwbic.selection.parallel import Workers
from skwbic.selection.report import Leaders
from skwbic.selection.switch.orders import by_value, in_order, shuffled

MAX_DEFAULT_SLOPES = 40
"""A row costs the square of a candidate's terms, in every order."""
MAX_ORDERS = 128
ROWS_AT_ONCE = 2**15
ROWS_IN_ALL = 2**18
"""Past this many rows over all orders, a choice that is still open is called close."""
SETTLED = 3.0
"""The standard errors by which the winner's weight must lead."""
PRECISE = 0.01
"""A lead known this well that is still in doubt is a tie."""
ASSUMED_SPREAD = 0.4
"""Of a lead from order to order."""


class SwitchSelector(GridSelector):
    """Choose a model by the switch distribution: consistent like BIC, and predicts like AIC.

    Each candidate predicts every row from the rows before it. The switch distribution averages
    over sequences of candidates, so a large model is not held to its poor start. The winner is
    the most probable model for the next row.

    Parameters
    ----------
    estimator : estimator or list of (str, estimator), default=None
        `BayesPolyRegressor` with normal noise, `BayesHistogram` or `BayesMarkovChain`, alone or
        inside a `Pipeline` or `TransformedTargetRegressor`; or named candidates. None is
        `BayesPolyRegressor()` and, with no grid either, the degrees of up to 40 slopes.
    param_grid : dict or list of dict, default=None
        As for `GridSearchCV`.
    theta : float, default=0.5
        The prior probability that a model, once taken up, will be left again.
    shuffle : "auto" or bool, default="auto"
        Whether to average over random orders of the rows, until the winner is settled. "auto"
        does so unless the candidates model a sequence.
    average : bool, default=False
        Predict with the mixture of candidates, weighted by `model_weights_`.
    model_prior : array-like of shape (n_candidates,), default=None
        The candidates' prior weights, in the order of `results_`. None makes them equal,
        except that they fall with the order of a Markov chain and the bins of a histogram.
    max_time : float, default=None
        The seconds after which `fit` stops refining, warns, and returns with the errors reached.
        Every candidate still gets a first estimate. Only then may one seed give two answers.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Seeds the orders, and the candidates that have no seed.

    Attributes
    ----------
    best_estimator_ : estimator
        The candidate of the largest weight, fitted to all the rows.
    best_params_ : dict
    best_index_ : int
    best_score_ : float
        The log of its weight.
    model_weights_ : ndarray of shape (n_candidates,)
        The posterior of the model for the next row, averaged over `n_orders_` orders.
    n_orders_ : int
    results_ : dict
        Columns, ready for `pandas.DataFrame`: "name", "params", "param_*", "n_parameters",
        "score" (the log of the weight), "score_error" (its standard error over orders),
        "log_loss", "bayes_weight" (the ordinary posterior), "weight" and "rank".
    order_ : ndarray of shape (n_steps,)
        The rows of X in the first order, which the attributes below describe.
    log_predictive_ : ndarray of shape (n_predicted, n_candidates)
        One-step-ahead log predictive densities of the last `n_predicted` rows of `order_`. Under
        the default prior, regression predicts all but the first two.
    weights_path_, model_log_loss_ : ndarray of shape (n_predicted, n_candidates)
        The weights after each row, and each candidate's cumulative log loss, in nats.
    bayes_log_loss_, switch_log_loss_ : ndarray of shape (n_predicted,)
        The cumulative log loss of the Bayesian average, and of the switch.
    log_marginal_likelihood_ : float
        The switch distribution's log probability of the predicted rows.
    estimators_ : list of estimator
        Every fitted candidate.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from skwbic import BayesMarkovChain, SwitchSelector
    >>> SwitchSelector(BayesMarkovChain(), {"order": range(4)}).fit("aabb" * 50).best_params_
    {'order': 2}
    """

    _most_default_slopes = MAX_DEFAULT_SLOPES

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Any = None,
        *,
        theta: float = 0.5,
        shuffle: bool | str = "auto",
        average: bool = False,
        model_prior: ArrayLike | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.theta = theta
        self.shuffle = shuffle
        self.average = average
        self.model_prior = model_prior
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit every candidate, and let each predict the rows one at a time.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a text for Markov chains
        y : array-like of shape (n_samples,), default=None
            None for densities and sequences.
        sample_weight, sigma : array-like of shape (n_samples,), default=None
            Passed to the final step of each candidate. A row of weight w is met ceil(w) times.
        **params
            More for the candidates' `fit`, such as `step__parameter` for a Pipeline.

        Returns
        -------
        self
        """
        check_theta(self.theta)
        one_of(self.shuffle, "shuffle", ["auto", False, True])
        workers, entries = Workers.of(self), self._entries(X, sample_weight)
        params |= given(sample_weight=sample_weight, sigma=sigma)
        candidates = self._fit_candidates(entries, X, y, params, workers)
        log_prior = self._log_prior(candidates)
        _check_candidates(candidates)

        by_order: list[Array] = []
        for steps in self._orders(candidates):
            tasks = [(candidate, steps) for candidate in candidates]
            terms = workers.map(_log_predictive, tasks, "Predicting")
            for rows, *columns in zip(steps.rows, *terms, strict=True):
                log_predictive = np.transpose(columns)
                result = switch_distribution(
                    log_predictive, theta=self.theta, model_prior=np.exp(log_prior)
                )
                if not by_order:
                    self.order_ = np.flatnonzero(candidates[0].weights)[rows]
                    self._keep_path(log_predictive, result)
                by_order.append(result.model_weights)
            if _is_settled(np.array(by_order)):
                break
            if len(by_order) > 1 and workers.is_out_of_time:
                message = f"max_time ran out after {len(by_order)} orders, with the choice open."
                self._stop_notes_.append(message)
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
                break
        self._keep_choice(candidates, np.array(by_order), log_prior)
        return self

    def _orders(self, candidates: Sequence[Candidate]) -> Iterator[Steps]:
        """Yield batches of orders, up to the cap."""
        first = candidates[0]
        steps, table = (
            in_order(first.model.weights, len(candidates)),
            Fitted(first.final).table.counted(),
        )
        n_steps, n_given = steps.rows.size, first.model.n_given
        if min(n_steps, first.model.n) <= n_given:
            raise UndefinedCriterionError(
                f"The switch needs more than {n_given} rows, which only start the predictions, but "
                f"has {first.model.n:g} sample(s). Weights count repeated rows; pass error bars "
                "as sigma."
            )
        is_sequence = any(each.model.structure == "sequence" for each in candidates)
        if is_sequence and self.shuffle not in ("auto", False):
            raise ValueError("Shuffling would destroy the sequence. Use shuffle='auto' or False.")
        if is_sequence or not self.shuffle:
            yield steps
            return
        steps, rng = by_value(steps, table), np.random.default_rng(draw_seed(self.random_state))
        largest = max(candidate.model.n_parameters for candidate in candidates)
        batch = int(np.clip(ROWS_AT_ONCE // n_steps, 2, 8))
        for _ in range(0, int(np.clip(ROWS_IN_ALL // n_steps, 16, MAX_ORDERS)), batch):
            yield shuffled(steps, table.y, batch, largest + 1, rng)

    def _keep_path(self, log_predictive: Array, result: SwitchResult) -> None:
        self.log_predictive_, self.weights_path_ = log_predictive, result.weights_path
        self.log_marginal_likelihood_ = result.log_marginal_likelihood
        self.model_log_loss_ = result.model_log_loss
        self.bayes_log_loss_, self.switch_log_loss_ = result.bayes_log_loss, result.switch_log_loss

    def _keep_choice(
        self, candidates: Sequence[Candidate], by_order: Array, log_prior: Array
    ) -> None:
        self.criterion_, self.n_orders_ = "switch", len(by_order)
        weights, log_loss = by_order.mean(axis=0), self.model_log_loss_[-1].copy()
        # A weight near 0 or 1 is skewed, and a few orders show little of its spread.
        errors = _errors(by_order, np.sqrt(np.abs(weights * (1 - weights))) / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores, errors = np.log(weights), errors / weights
        columns = {
            "score": scores,
            "score_error": errors,
            "log_loss": log_loss,
            "bayes_weight": np.exp(log_prior - log_loss + self.bayes_log_loss_[-1]),
        }
        self._conclude(candidates, scores, columns)

    def _report(self) -> tuple[list[Block], list[str]]:
        leaders = Leaders.of(self.results_, self.criterion_)
        losses = (
            f"Log loss is in nats, over {len(self.switch_log_loss_):,} rows: lower is better. The "
            f"switch has {self.switch_log_loss_[-1]:.2f}, and the Bayesian average "
            f"{self.bayes_log_loss_[-1]:.2f}."
        )
        orders = (
            f"The weights average {self.n_orders_} random orders of the rows; the log losses are "
            "those of the first."
        )
        tables = leaders.table(["log_loss", "bayes_weight"])
        return [
            leaders.choice(),
            *tables,
            losses,
            orders * (self.n_orders_ > 1),
        ], self._notes_on_grid()


def _check_candidates(candidates: Sequence[Candidate]) -> None:
    """Refuse candidates that cannot predict row by row, or whose predictions do not compare."""
    for candidate in candidates:
        if not (candidate.fitted and isinstance(candidate.model, Sequential)):
            raise UndefinedCriterionError(
                f"The candidate {candidate.name!r} ({type(candidate.final).__name__}) has no "
                "sequential predictive, which the switch needs. BayesPolyRegressor with normal "
                "noise, BayesHistogram and BayesMarkovChain have one; for others use WBICSelector."
            )
    if mismatch := evidence_mismatch(candidates):
        raise ValueError(f"The switch compares marginal likelihoods row by row. {mismatch}")


def _log_predictive(candidate: Candidate, steps: Steps) -> Array:
    """Return a candidate's terms on the scale of the user's y."""
    assert isinstance(candidate.model, Sequential)
    try:
        terms = candidate.model.log_predictive(steps)
    except UndefinedCriterionError as error:
        raise UndefinedCriterionError(
            f"The candidate {candidate.name!r} has no sequential predictive. {error}"
        ) from None
    if candidate.transform:
        terms += (candidate.log_jacobian()[steps.rows] * steps.weights)[:, -terms.shape[1] :]
    return terms


def _errors(by_order: Array, assumed_variance: Array | float) -> Array:
    """Return the standard error of each column's mean over orders; of one order, 0.

    The assumed variance counts as one more order, lest a few agree by luck.
    """
    if (n_orders := len(by_order)) == 1:
        return np.zeros(by_order.shape[1])
    return np.sqrt((by_order.var(axis=0) + assumed_variance / n_orders) / (n_orders - 1))


def _is_settled(by_order: Array) -> bool:
    """Whether more orders would hardly change the largest weight's lead."""
    best = by_order.mean(axis=0).argmax()
    leads = by_order[:, [best]] - np.delete(by_order, best, axis=1)
    errors = _errors(leads, ASSUMED_SPREAD**2)
    return bool(np.all((leads.mean(axis=0) > SETTLED * errors) | (errors < PRECISE)))
