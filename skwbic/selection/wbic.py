"""Chooses among candidates by a criterion of all the data."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.inputs.validation import count_rows
from skwbic.estimators.reports.layout import Block
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.table import FACTORS, POINTWISE, selection_criterion
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.selection.candidates.candidate import Candidate
from skwbic.selection.candidates.routing import given
from skwbic.selection.default.rivals import Standing, with_rivals
from skwbic.selection.grid_selector import GridSelector
from skwbic.selection.judging import choose_criterion, score_all
from skwbic.selection.parallel import Workers
from skwbic.selection.report import Leaders, candidate_notes
from skwbic.selection.results import score_columns


class WBICSelector(GridSelector):
    """Choose a model by WBIC or another criterion, with no cross-validation and no refit.

    Parameters
    ----------
    estimator : estimator or list of (str, estimator), default=None
        One of skwbic's estimators or of the supported ones from scikit-learn, alone or inside a
        `Pipeline` or `TransformedTargetRegressor`; or named candidates. None is
        `BayesPolyRegressor()` and, with no grid either, every degree that the data can judge.
        Unless `criterion` or `model_prior` is set, those also meet `BayesAdditiveRegressor()`,
        named "smooth", and a degree that predicts much worse than it is set aside.
    param_grid : dict or list of dict, default=None
        As for `GridSearchCV`. With named candidates it applies to each.
    criterion : str, default="auto"
        "wbic", "log_marginal_likelihood", "bic", "aic", "aicc", "cp", "looic" or "waic".
        "auto" is WBIC wherever WBIC can judge; elsewhere `summary()` says what was used, and why.
    extra_criteria : sequence of str, default=()
        More criteria to report. They do not affect the choice.
    average : bool, default=False
        Predict with the mixture of candidates, weighted by `model_weights_`.
    model_prior : array-like of shape (n_candidates,), default=None
        The candidates' prior weights, in the order of `results_`. None makes them equal,
        except that they fall with a chain's order, a histogram's bins and the number of changes,
        unless the criterion is "bic", "aic" or "aicc".
    max_time : float, default=None
        The seconds after which `fit` stops refining, warns, and returns with the errors reached.
        Every candidate still gets a first estimate. Only then may one seed give two answers.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Seeds the candidates that have no seed.

    Attributes
    ----------
    best_estimator_ : estimator
        The fitted candidate of the largest weight.
    best_params_ : dict
        Its point of the grid and, for named candidates, its "name".
    best_index_ : int
    best_score_ : float
        Its score, in nats; larger is better.
    criterion_ : str
        The criterion that chose it.
    model_weights_ : ndarray of shape (n_candidates,)
        Prior x exp(score), normalised.
    results_ : dict
        Columns, ready for `pandas.DataFrame`: "name", "params", "param_*", "n_parameters",
        "score", "score_error", "status", each criterion by its name, "note", "weight" and "rank".
        An extra criterion has its error, in its own units, as "<name>_error".
        Under "looic" or "waic" also "difference_error" and, if sampled, "max_pareto_k".
        An undefined score is -inf, and its note says why.
    estimators_ : list of estimator
        Every fitted candidate.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import WBICSelector
    >>> X = np.linspace(-2, 2, 100)[:, None]
    >>> y = X[:, 0] ** 3 - X[:, 0] + np.random.default_rng(0).normal(0, 0.5, 100)
    >>> WBICSelector(random_state=0).fit(X, y).best_params_
    {'degree': 3}
    """

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Any = None,
        *,
        criterion: str = "auto",
        extra_criteria: Sequence[str] = (),
        average: bool = False,
        model_prior: ArrayLike | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.criterion = criterion
        self.extra_criteria = extra_criteria
        self.average = average
        self.model_prior = model_prior
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit and score every candidate on all the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            None for densities and sequences.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.
        **params
            Data by row for each candidate's final step, such as `sigma`, in the units of y, or
            `exposure`; and `step__parameter` for another step of a Pipeline.

        Returns
        -------
        self
        """
        if self.criterion != "auto":
            selection_criterion(self.criterion)
        extras = (
            [self.extra_criteria] if isinstance(self.extra_criteria, str) else self.extra_criteria
        )
        for name in extras:
            one_of(name, "Each of extra_criteria", FACTORS)
        workers, entries = Workers.of(self), self._entries(X, sample_weight)
        params |= given(sample_weight=sample_weight)
        candidates = self._fit_candidates(entries, X, y, params, workers)
        criterion, self._reason_ = self.criterion, None
        if criterion == "auto":
            criterion, self._reason_ = choose_criterion(candidates)
        standing = Standing.of(candidates, self._log_prior(candidates), criterion, workers)
        if standing.log_weights.max() == -np.inf:
            raise UndefinedCriterionError(
                f"No candidate has a defined {criterion} on these {count_rows(X)} sample(s). "
                + next((each.note for each in standing.found if each.notes), "")
            )
        if self._has_default_grid and self.criterion == "auto" and self.model_prior is None:
            standing = with_rivals(standing, (X, y, params), workers)
            if standing.criterion != criterion:
                self._reason_ = "The smooth meets the polynomials by it."

        candidates, log_prior, self.criterion_, found = standing
        self._criteria_ = list(dict.fromkeys([self.criterion_, *extras]))
        more = {
            name: score_all(candidates, name, log_prior, workers) for name in self._criteria_[1:]
        }
        columns = score_columns({self.criterion_: found, **more})
        self._conclude(candidates, standing.log_weights, columns)
        self._has_prior_ = len(set(log_prior[log_prior > -np.inf])) > 1
        if self.criterion_ in POINTWISE:
            self.results_ |= _pointwise_columns(
                candidates, self.criterion_, columns["score"], self.best_index_
            )
        return self

    def _report(self) -> tuple[list[Block], list[str]]:
        leaders = Leaders.of(self.results_, self.criterion_)
        reason = self._reason_ and f"criterion='auto' used {self.criterion_}. {self._reason_}"
        prior = "They include the candidates' unequal prior weights." * self._has_prior_
        notes = self._notes_on_grid() + candidate_notes(self.results_, self.best_index_)
        return [
            leaders.choice(),
            *leaders.table(self._criteria_[1:], prior=prior),
            reason or "",
        ], notes


def _pointwise_columns(
    candidates: Sequence[Candidate], name: str, scores: Array, best: int
) -> dict[str, Array]:
    """Return the standard error, over rows, of each score's difference from the winner's."""
    winner, weights = candidates[best].by_row(name).scores, candidates[best].model.weights
    errors, worst = np.full((2, len(candidates)), np.nan)
    for i in np.flatnonzero(scores > -np.inf).tolist():
        found = candidates[i].by_row(name)
        differences = found.scores - winner
        errors[i] = np.sqrt(
            weights @ np.square(differences - np.average(differences, weights=weights))
        )
        if found.pareto_k is not None:
            worst[i] = found.pareto_k.max()
    return {"difference_error": errors} | ({} if np.isnan(worst).all() else {"max_pareto_k": worst})
