"""Additive models of a whole table: fixed effects, curves, interactions and groups."""

from collections.abc import Iterator
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from skwbic import priors
from skwbic.estimators.base.additive import AdditiveEstimator
from skwbic.estimators.base.labels import LabelsEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.base.regression import (
    ROWS_AT_ONCE,
    BayesRegressor,
    intervals,
    mean_and_std,
    r_squared,
)
from skwbic.estimators.inputs.columns import is_series, read_column
from skwbic.estimators.inputs.validation import (
    read_table,
    read_target,
)
from skwbic.models.glm.families import names_of
from skwbic.models.glm.forecast import Forecast
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.numerics.predictive import Predictive


class BayesAdditiveRegressor(AdditiveEstimator, BayesRegressor):
    """Regression on a whole table: fixed effects, smooth curves, interactions and groups.

    The evidence sets how much each penalised term is shrunk, so there is nothing to tune. `fit`
    and `predict` sample nothing; criteria are computed on first request.

    Parameters
    ----------
    formula : str, default=None
        None gives every numeric column a shrunken line and curve and every category shrunken
        levels, and adds the pairs that interact; only then may X have missing values.
        Otherwise the right side of a formula, such as ``"s(dose) + sex * age + (1 | clinic)"``:
        formulaic's fixed effects, curves ``s(a)``, interactions ``s(a, b)``, and group effects
        ``(1 | g)`` or ``(a | g)``. It needs `skwbic[formula]`. A formula is Python code, so never
        take one from someone whom you do not trust. An array's columns are x0, x1 and so on.
    family : str, default="normal"
        "normal", "student-t", "gamma", "lognormal", "weibull", "poisson", "negative-binomial",
        "zero-inflated-poisson", "zero-inflated-negative-binomial" or "binomial".
    prior : Prior, default=None
        Of the fixed effects: None is `ZellnerSiow` under normal or Student-t noise, and else
        `UnitNormal`. Their `scale` also multiplies the prior size of every penalised term.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble, and the cap on its steps. None chooses them.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    formula_ : str
        The terms of the fit. Without a `formula` it is for reading: its lines are shrunken too.
    coef_ : ndarray of shape (n_terms,)
        The fixed effects, of which there are none without a `formula`.
    intercept_ : float
    term_names_ : list of str
        What each entry of `coef_` multiplies.
    wbic_, bic_, aic_, aicc_, looic_, waic_ : float
        Lower is better. `criterion` gives each with its error.
    log_marginal_likelihood_ : float
        In nats; larger is better.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, size=(300, 3))
    >>> y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 300)
    >>> BayesAdditiveRegressor().fit(X, y).formula_
    's(x0) + s(x1) + s(x2) + s(x1, x2)'
    >>> curved = BayesAdditiveRegressor("s(x0) + x1 * x2").fit(X, y)
    >>> curved.bic_ < BayesAdditiveRegressor("x0 + x1 * x2").fit(X, y).bic_
    True
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "normal",
        prior: priors.Prior | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.prior = prior
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        sigma: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Self:
        """Fit the terms and their variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A data frame may hold categories, text and times, and columns that a formula ignores.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row is repeated; n is their sum.
        sigma : float or array-like of shape (n_samples,), default=None
            For normal or Student-t noise: error bars, to which each row's noise is proportional.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time, area or population over which each was taken.
        trials : int or array-like of shape (n_samples,), default=None
            For "binomial": the trials of which y were successes.
        censored : array-like of bool of shape (n_samples,), default=None
            For "lognormal" and "weibull": True where y is only a lower bound.

        Returns
        -------
        self
        """
        name = one_of(self.family, "family", names_of("density", "counts", "successes"))
        X, y = self._read_fitted(X, sample_weight), read_target(self, y)
        row_data = {"sigma": sigma, "exposure": exposure, "trials": trials, "censored": censored}
        return self._fit_family(name, read_table(X, y, sample_weight, **row_data), y)

    def _predictives(self, X: Any, kind: str, **row_data: ArrayLike | None) -> Iterator[Predictive]:
        X = self._read_new(X)
        datum = self._datum(len(X), row_data)
        is_observation = one_of(kind, "kind", ["observation", "mean"]) == "observation"
        if is_observation and self._family_.row_data == "sigma":
            datum = self._row_scales(len(X), row_data.get("sigma"))
        return self._distributions(X, datum, kind)

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        *,
        sigma: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Array | tuple[Array, Array]:
        """Predict each row's expected y: its posterior mean or, under a log link, its median.

        A level that `fit` did not see has the effect 0 in a group term, and widens the spread.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation, its noise included.
        sigma, exposure, trials : float or array-like of shape (n_samples,), default=None
            Of the new rows. Without `exposure` or `trials`, rates or shares are predicted.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        row_data = {"sigma": sigma, "exposure": exposure, "trials": trials}
        mean = self._expected(X, **row_data)
        if return_std:
            return mean, mean_and_std(self._predictives(X, "observation", **row_data))[1]
        return mean

    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.95,
        *,
        kind: str = "observation",
        sigma: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Array:
        """Return central posterior intervals, which allow for doubt in the terms' variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.95
        kind : {"observation", "mean"}, default="observation"
            Whether to cover a new observation, or its expected value.
        sigma, exposure, trials : float or array-like of shape (n_samples,), default=None
            Of the new rows.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        row_data = {"sigma": sigma, "exposure": exposure, "trials": trials}
        return intervals(self._predictives(X, kind, **row_data), coverage)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> float:
        """Return R²: under `trials`, of the shares. Under `censored`, the mean log likelihood.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        exposure, trials, censored : array-like of shape (n_samples,), default=None
            Of these rows. The last two are needed if `fit` had them.

        Returns
        -------
        float
        """
        X, y = self._read_new(X), read_target(self, y)
        given = {"exposure": exposure, "trials": trials, "censored": censored}
        _, _, weights, row_data = read_table(X, y, sample_weight, **given)
        datum = self._datum(len(X), row_data)
        for name in self._table_.row_data.keys() & {"trials", "censored"} - row_data.keys():
            raise ValueError(
                f"The model was fitted with {name}, so score needs them too. In a search, turn on "
                f"metadata routing and call set_score_request({name}=True)."
            )
        if "censored" in row_data:
            forecasts = self._distributions(X, datum, "observation")
            parts = zip(
                forecasts, np.split(y, range(ROWS_AT_ONCE, len(y), ROWS_AT_ONCE)), strict=True
            )
            scores = [cast(Forecast, forecast).log_density(some) for forecast, some in parts]
            return float(np.average(np.concatenate(scores), weights=weights))
        if "trials" in row_data:
            return r_squared(self, y / np.maximum(datum, 1), self._mean(X), weights * (datum > 0))
        return r_squared(self, y, self._predict(X, datum), weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = not self._has_noise
        return tags


class BayesAdditiveClassifier(AdditiveEstimator, LabelsEstimator):
    """Classification of a whole table: fixed effects, smooth curves, interactions and groups.

    The terms are those of `BayesAdditiveRegressor`. Probabilities are averaged over the
    posterior. With three or more unordered classes, the classes share each term's variance.

    Parameters
    ----------
    formula : str, default=None
        As in `BayesAdditiveRegressor`. None uses every column, in the shape that the data support.
    family : {"logistic", "ordinal"}, default=None
        "ordinal" is the cumulative logit, for numbers or an ordered category. None takes it for
        an ordered category, and "logistic" for anything else.
    prior : priors.UnitNormal or priors.Normal, default=None
        Of the fixed effects. None is ``UnitNormal()``, whose `scale` also multiplies the prior
        size of every penalised term.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble, and the cap on its steps. None chooses them.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted, as the columns of `predict_proba` are.
    levels_ : ndarray of shape (n_classes,)
        Only if the family is ordinal: the labels from lowest to highest.
    formula_ : str
        The terms of the fit.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The fixed effects. Two classes have one row, the log odds of ``classes_[1]``; ordered ones
        have one row, the log odds of a higher level.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    term_names_ : list of str
        What each column of `coef_` multiplies.
    wbic_, bic_, aic_, aicc_, looic_, waic_ : float
        Lower is better. `criterion` gives each with its error.
    log_marginal_likelihood_ : float
        In nats; larger is better.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> BayesAdditiveClassifier().fit(X, y).predict([[5.0, 3.5, 1.4, 0.2], [6.5, 3.0, 5.5, 2.0]])
    array([0, 2])
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str | None = None,
        prior: priors.UnitNormal | priors.Normal | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.prior = prior
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the terms and their variances.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A data frame may hold categories, text and times, and columns that a formula ignores.
        y : array-like of shape (n_samples,)
            Labels of any kind.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row is repeated; n is their sum.

        Returns
        -------
        self
        """
        name = one_of(self.family, "family", [None, *names_of("labels")])
        table = read_table(self._read_fitted(X, sample_weight), self._read_labels(y), sample_weight)
        codes, order = self._learn_classes(table), _declared_order(y)
        name = name or ("ordinal" if order else "logistic")
        self._columns_ = np.arange(len(self.classes_))
        if name == "ordinal":
            if order:
                self._columns_ = np.argsort([order.index(c) for c in self.classes_]).argsort()
            elif self.classes_.dtype.kind not in "biuf":
                raise ValueError(
                    "family='ordinal' needs the order of y, which plain text lacks. Pass numbers, "
                    "or an ordered category such as pandas.Categorical(y, levels, ordered=True)."
                )
            self.levels_ = self.classes_[self._columns_.argsort()]
        return self._fit_family(name, table, self._columns_[codes.astype(int)].astype(float))

    def _expected(self, X: Any, **row_data: ArrayLike | None) -> Array:
        return super()._expected(X)[:, self._columns_]

    def _predictives(self, X: Any, kind: str, **row_data: ArrayLike | None) -> Iterator[Predictive]:
        X = self._read_new(X)
        return self._distributions(X, self._datum(len(X), row_data), kind)


def _declared_order(y: Any) -> list[Any] | None:
    """Return the levels of an ordered category, from lowest to highest."""
    if is_series(y):
        column = read_column(y)
        return list(column.levels) if column.levels and column.ordered else None
    return list(y.categories) if getattr(y, "ordered", False) else None
