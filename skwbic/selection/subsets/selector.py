"""Asks which columns matter, by weighing subsets of them."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skwbic.estimators.base.additive import AdditiveEstimator
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.lifecycle import all_or_nothing, draw_seed
from skwbic.estimators.base.regression import intervals
from skwbic.estimators.inputs.columns import Schema, as_frame, is_frame
from skwbic.estimators.inputs.formula import with_lower_orders
from skwbic.estimators.inputs.validation import read_coded, read_weights
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.export import check_draws
from skwbic.estimators.reports.layout import Block
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.inference.criteria.analysis import wbic_limit
from skwbic.inference.criteria.table import selection_criterion
from skwbic.inference.subsets.scorer import SubsetScorer
from skwbic.inference.subsets.space import SubsetSpace
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import whole
from skwbic.numerics.strata import Empirical
from skwbic.numerics.threads import one_blas_thread
from skwbic.selection.base import BaseSelector
from skwbic.selection.candidates.averaging import call
from skwbic.selection.candidates.grid import templates
from skwbic.selection.candidates.routing import deliver, given
from skwbic.selection.candidates.wrappers import final_step
from skwbic.selection.judging import choose_criterion
from skwbic.selection.parallel import Workers
from skwbic.selection.subsets.average import Predictor, SubsetAverage
from skwbic.selection.subsets.effects import Effects
from skwbic.selection.subsets.formula import FormulaSubmodels
from skwbic.selection.subsets.report import describe
from skwbic.selection.subsets.submodels import RAW_PRIORS, Scoring, Submodels
from skwbic.selection.subsets.survey import Survey
from skwbic.selection.subsets.winner import FrameReader, hand_over

MAX_SUBSETS = 2**20


class SubsetSelector(SelectorMixin, BaseSelector):
    """Find which columns matter, and predict with the average over subsets of them.

    Every subset is scored while they are few enough, and beyond that a Markov chain samples
    them. A categorical column enters whole. If the estimator's degree exceeds 1, each power and
    interaction is an effect of its own, which never enters without its lower orders. Of an
    additive estimator, the effects are the formula's fixed and smooth terms or, without one, a line
    and a curve for each number, and each category. Its group terms are in every subset.

    Parameters
    ----------
    estimator : estimator, default=None
        A regressor or classifier that `WBICSelector` takes. None is `BayesPolyRegressor()`.
    criterion : str, default="log_marginal_likelihood"
        Or "wbic", "bic", "aic", "aicc", "cp", "looic", "waic" or, as in `WBICSelector`, "auto".
    groups : list of lists, or dict of lists, default=None
        Columns, by name or position, that enter together. A dict names its groups.
    always : sequence of str or int, default=()
        Columns or groups that every subset holds.
    model_prior : {None, "uniform"}, default=None
        None makes every size of subset equally likely, which is beta-binomial(1, 1) and guards
        against false finds among many columns. "uniform" makes every subset equally likely.
    average : bool, default=True
        Whether predictions and coefficients are those of the weighted mixture, or the winner's.
    max_subsets : int, default=None
        The most subsets to score one by one, up to 1,048,576; if there are more, they are sampled.
        None is 65,536 for a normal linear model in closed form, else 4,096 for a criterion of the
        maximum likelihood and 1,024 for the others.
    max_time : float, default=None
        The seconds after which `fit` stops refining, warns, and returns with the errors reached.
        Every candidate still gets a first estimate. Only then may one seed give two answers.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or Generator, default=None
        Seeds the search, and the estimator if it has no seed.

    Attributes
    ----------
    inclusion_probabilities_, inclusion_errors_ : ndarray of shape (n_features,)
        The weight of the subsets that hold each column, and its Monte Carlo standard error.
    effects_ : dict
        The same for each group, power and interaction: the columns "name",
        "inclusion_probability", "inclusion_error" and "chosen".
    coef_ : ndarray of shape (n_terms,) or (n_classes or 1, n_terms)
        The posterior mean, in which a subset that lacks a term counts 0.
    intercept_ : float or ndarray
    term_names_ : list of str
        The column, dummy or monomial that each entry of `coef_` multiplies.
    search_ : {"exhaustive", "sampled"}
    best_estimator_ : estimator
        Fitted to the terms of the subset of the largest posterior, which `get_support` marks.
        It has their names, and predicts from a frame that has its columns.
    best_params_ : dict
        Its effects' names, under "subset".
    best_index_ : int
    best_score_ : float
        Its score, in nats; larger is better.
    criterion_ : str
    model_weights_ : ndarray of shape (n_subsets,)
        Prior x exp(score), normalised. A sampled search estimates it for the subsets it visited.
    results_ : dict
        Columns, from the best subset to the worst: "name", "params", "size", "n_parameters",
        "score", "score_error", "status", the criterion by its name, "note", "weight" and "rank".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 6))
    >>> y = X[:, 1] - 2 * X[:, 4] + rng.normal(size=100)
    >>> selector = SubsetSelector().fit(X, y)
    >>> selector.get_feature_names_out()
    array(['x1', 'x4'], dtype=object)
    >>> selector.inclusion_probabilities_ > 0.9
    array([False,  True, False, False,  True, False])
    """

    _schema_: Schema

    def __init__(
        self,
        estimator: Any = None,
        *,
        criterion: str = "log_marginal_likelihood",
        groups: Any = None,
        always: Sequence[str | int] = (),
        model_prior: str | None = None,
        average: bool = True,
        max_subsets: int | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.groups = groups
        self.always = always
        self.model_prior = model_prior
        self.average = average
        self.max_subsets = max_subsets
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Weigh the subsets, all on the same rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A pandas or polars frame may have categorical and text columns.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.
        **params
            Data by row for the estimator, such as `sigma` or `exposure`.

        Returns
        -------
        self
        """
        self._check_parameters()
        seed, workers = draw_seed(self.random_state), Workers.of(self)
        estimator, polynomial = _split_off_degree(templates(self.estimator)[0][1])
        params |= given(sample_weight=sample_weight)
        sample_weight = deliver(estimator, params).row_data.get("sample_weight")
        self._has_formula_ = isinstance(estimator, AdditiveEstimator)
        coded = read_coded(
            self, X, reset=True, sample_weight=sample_weight, allow_missing=self._has_formula_
        )
        weights = read_weights(sample_weight, len(coded))
        effects: Effects
        submodels: Submodels
        if self._has_formula_:
            if self.groups is not None:
                raise ValueError(
                    "groups ties columns, but a formula's terms are weighed one by one."
                )
            estimator.set_params(formula=with_lower_orders(estimator.formula, *self._schema_[:2]))
            submodels = FormulaSubmodels(estimator, X, coded, y, params, seed % 2**32)
            largest, effects = submodels.fit_largest(), submodels.effects
        else:
            self._schema_ = self._schema_._replace(n_dropped=int(polynomial.get("intercept", True)))
            encoded = self._schema_.dummies(coded)
            effects = Effects(self._schema_, encoded, self.groups, weights, **polynomial)
            submodels = Submodels(estimator, effects.design(encoded), y, params, seed % 2**32)
            largest = submodels.fit_largest()
        forced = effects.forced(self.always)
        space = SubsetSpace(effects.effects, forced, uniform=bool(self.model_prior))
        name = choose_criterion([largest])[0] if self.criterion == "auto" else self.criterion
        self.criterion_ = name
        try:
            with one_blas_thread():
                scoring = Scoring(submodels, largest, name, effects.term_names)
                survey = Survey(
                    effects,
                    space,
                    scoring,
                    row_weights=weights,
                    n=largest.model.n,
                    max_subsets=self.max_subsets or scoring.max_subsets,
                    workers=workers,
                    rng=np.random.default_rng(seed),
                )
        except UndefinedCriterionError as error:
            raise UndefinedCriterionError(
                f"No subset has a defined {name} on these {len(weights)} sample(s). {error}"
            ) from None
        if name == "wbic" and (limit := wbic_limit(largest.model)):
            warnings.warn(f"{limit} Use 'log_marginal_likelihood'.", CriterionWarning, stacklevel=3)
        for doubt in survey.doubts:
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
        self._conclude(survey, submodels, scoring.scorer)
        return self

    def _check_parameters(self) -> None:
        if self.criterion != "auto":
            selection_criterion(self.criterion)
        if self.model_prior is not None and str(self.model_prior) != "uniform":
            raise ValueError(f"model_prior must be None or 'uniform'; got {self.model_prior!r}.")
        limit = self.max_subsets
        if limit is not None and whole(limit, "max_subsets", minimum=1) > MAX_SUBSETS:
            raise ValueError(
                f"max_subsets is {limit:,}, but the limit is {MAX_SUBSETS:,}. Leave it at None: "
                "more subsets than that are sampled."
            )
        is_list = isinstance(self.estimator, list | tuple)
        if is_list or not get_tags(final_step(self._representative())).target_tags.required:
            raise ValueError(
                "estimator must be one regressor or classifier, since every subset has to model "
                f"the same y; got {self.estimator!r}."
            )

    def _conclude(self, survey: Survey, submodels: Submodels, scorer: SubsetScorer) -> None:
        effects, best = survey.effects, survey.best
        held = survey.subsets[:, effects.of_term]
        self._survey_, self._best_terms_ = survey, submodels.terms(held[best])
        self._mixtures_ = {
            True: SubsetAverage(submodels, held, survey.weights, scorer),
            False: SubsetAverage(submodels, held[[best]], np.ones(1), scorer),
        }
        self.search_ = "exhaustive" if survey.is_exhaustive else "sampled"
        self.term_names_ = effects.term_names
        self.inclusion_probabilities_, self.inclusion_errors_ = effects.by_column(survey)
        self.effects_ = {
            "name": effects.names,
            "inclusion_probability": survey.probabilities,
            "inclusion_error": survey.errors,
            "chosen": survey.subsets[best],
        }
        self.model_weights_ = survey.weights[survey.order]
        self.best_index_, self.best_params_ = 0, {"subset": survey.held(best)}
        self.best_score_ = float(survey.scores.values[best])
        self.best_estimator_ = self._mixtures_[False].committee.members[0][-1]
        if not self._has_formula_:
            reader = FrameReader(self._schema_, effects, held[best], self.get_support())
            hand_over(self.best_estimator_, reader)

    @property
    def results_(self) -> dict[str, Any]:
        check_is_fitted(self)
        return self._survey_.results

    @property
    def coef_(self) -> Array:
        return self._in_monomials(*self._linear_mixture().mean)["coef"]

    @property
    def intercept_(self) -> Array:
        return self._in_monomials(*self._linear_mixture().mean)["intercept"]

    def sample_posterior(
        self, n_draws: int = 1000, *, random_state: Any = None
    ) -> dict[str, Array]:
        """Draw a subset and then its coefficients, again and again.

        Parameters
        ----------
        n_draws : int, default=1000
        random_state : int, RandomState or Generator, default=None
            None uses the seed of the fit, so repeated calls agree.

        Returns
        -------
        dict of ndarray
            "coef" and "intercept", each with one row a draw. A term that is left out is 0.
        """
        mixture, size = self._linear_mixture(), check_draws(n_draws, len(self.term_names_) + 1)
        seed = mixture.submodels.seed if random_state is None else draw_seed(random_state)
        return self._in_monomials(*mixture.draw(size, np.random.default_rng(seed)))

    def coef_interval(self, coverage: float = 0.95) -> Array:
        """Return central posterior intervals, in the shape of `coef_` with a last axis of 2.

        They allow for doubt about the subset, so an end is often exactly 0.
        """
        return self._interval("coef", coverage)

    def intercept_interval(self, coverage: float = 0.95) -> Array:
        """Return central posterior intervals of `intercept_`, as `coef_interval` does."""
        return self._interval("intercept", coverage)

    def _winner(self) -> Fitted | None:
        winner, names = super()._winner(), np.array(self.term_names_, dtype=object)
        if self._has_formula_:
            return winner
        return winner and winner.named(list(names[self._best_terms_.held]))

    def _coefficients(self, *, average: bool) -> Coefficients:
        own, held = super()._coefficients(average=False), self._best_terms_.held
        if not average and (self._has_formula_ or (held.any() and self._survey_.effects.is_raw)):
            return own
        if average:
            self._linear_mixture()
        mixture = self._mixtures_[average]
        kept = np.full(len(self.term_names_), True) if average else held
        draws, means = (
            self._in_monomials(*mixture.interval_draws),
            self._in_monomials(*mixture.mean),
        )
        for named in draws, means:
            named["coef"] = named["coef"][..., kept]
        terms = [name for name, is_kept in zip(self.term_names_, kept, strict=True) if is_kept]
        parts = list(self.classes_) if is_classifier(self) else self._targets_
        found = Coefficients.of_linear(draws, terms, parts, link=own.link, means=means)
        if not average:
            return found._replace(others=own.others)
        shares = np.r_[
            [1.0] * bool(np.any(draws["intercept"])),
            mixture.weights @ mixture.held[:, : len(terms)],
        ]
        return found._replace(inclusion=np.resize(shares.clip(max=1), len(found.terms)))

    def _interval(self, name: str, coverage: float) -> Array:
        draws = self._in_monomials(*self._linear_mixture().interval_draws)[name]
        ends = intervals(iter([Empirical(draws.reshape(len(draws), -1))]), coverage)
        return ends.reshape(*draws.shape[1:], 2)

    def _linear_mixture(self) -> SubsetAverage:
        check_is_fitted(self)
        if final_step(self.best_estimator_) is not self.best_estimator_:
            raise AttributeError("Coefficients are averaged only for an estimator with no wrapper.")
        return self._mixtures_[bool(self.average)]

    def _in_monomials(self, coef: Array, intercept: Array) -> dict[str, Array]:
        coef, intercept = self._survey_.effects.to_monomials(coef, intercept)
        return {"coef": coef, "intercept": intercept}

    def _design(self, X: Any) -> Array:
        check_is_fitted(self)
        if self._has_formula_:
            return X
        return self._survey_.effects.design(self._schema_.dummies(read_coded(self, X, reset=False)))

    def _committee(self) -> Any:
        check_is_fitted(self)
        return Predictor(self._mixtures_[bool(self.average)], self._design)

    def _of_winner(self, method: str, X: Any, **params: Any) -> Any:
        design = self._design(X)
        return call(self.best_estimator_, method, self._best_terms_.transform(design), **params)

    def transform(self, X: ArrayLike) -> Any:
        """Keep the columns of the best subset.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        array-like of shape (n_samples, n_chosen)
            A frame stays a frame unless all its columns are numbers, since in an array the next
            step would take the codes of a category for amounts.
        """
        types = as_frame(X).schema if is_frame(X) else {}
        if all(each.is_numeric() or each.is_boolean() for each in types.values()):
            return super().transform(X)
        support = self.get_support()
        validate_data(self, X, reset=False, skip_check_array=True)
        return as_frame(X)[:, np.flatnonzero(support).tolist()].to_native()

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self._survey_.effects.columns_of(self.effects_["chosen"])

    def _report(self) -> tuple[list[Block], list[str]]:
        return describe(self._survey_)


def _split_off_degree(estimator: Any) -> tuple[Any, dict[str, Any]]:
    """Return an estimator that is linear in the terms, and how `Effects` is to build these."""
    estimator = clone(estimator)
    if not isinstance(estimator, BayesEstimator) or "degree" not in estimator.get_params():
        return estimator, {}
    polynomial = {
        "degree": whole(estimator.degree, "The estimator's degree", minimum=1),
        "interaction_only": bool(estimator.get_params().get("interaction_only")),
        "intercept": bool(estimator.fit_intercept),
        "raw": isinstance(estimator.prior, RAW_PRIORS),
    }
    return estimator.set_params(degree=1), polynomial
