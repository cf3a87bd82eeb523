"""Bayesian Poisson and negative binomial regression on polynomials."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from skwbic import priors
from skwbic.estimators.generalised import GeneralisedLinearEstimator
from skwbic.estimators.lifecycle import all_or_nothing
from skwbic.estimators.regression import BayesRegressor, intervals, mean_and_std, r_squared
from skwbic.estimators.validation import read_features, read_per_row, read_table, read_target
from skwbic.models.base import Array
from skwbic.models.checks import one_of
from skwbic.models.counts import Counts
from skwbic.models.families import NegativeBinomial, Poisson
from skwbic.models.predictive import Predictive

FAMILIES = {"poisson": Poisson(), "negative-binomial": NegativeBinomial()}


class BayesCountRegressor(BayesRegressor, GeneralisedLinearEstimator):
    """Regression of counts, with WBIC and the marginal likelihood.

    A count's mean m is its exposure times the exponential of a polynomial in X. Criteria and
    coefficients are computed on first request.

    Parameters
    ----------
    degree : int, default=1
        The degree of the polynomial in the columns of X; 0 fits the intercept alone.
    family : {"poisson", "negative-binomial"}, default="poisson"
        The variance is m, or m + a m². The prior makes a / (1 + a) uniform.
    fit_intercept : bool, default=True
    prior : priors.UnitNormal or priors.Normal, default=None
        The prior on the coefficients; None is ``UnitNormal()``.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of the ensemble and the cap on its steps. None chooses them for the model.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        The posterior mean, for the monomials in the order of `PolynomialFeatures`.
    intercept_ : float
    term_names_ : list of str
        The monomial that each entry of `coef_` multiplies.
    dispersion_ : float
        The posterior mean of a; 0 for the Poisson family.
    wbic_, bic_, aic_, aicc_, looic_, waic_ : float
        Lower is better. `criterion` gives each with its error.
    log_marginal_likelihood_ : float
        In nats; larger is better.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X has column names.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 1))
    >>> y = rng.poisson(np.exp(1 + 0.5 * X[:, 0]) * rng.exponential(size=200))
    >>> plain = BayesCountRegressor(random_state=0).fit(X, y)
    >>> spread = BayesCountRegressor(family="negative-binomial", random_state=0).fit(X, y)
    >>> spread.wbic_ < plain.wbic_
    True
    >>> plain.predict_interval([[0.0]], coverage=0.9)
    array([[0., 6.]])
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        family: str = "poisson",
        fit_intercept: bool = True,
        prior: priors.UnitNormal | priors.Normal | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.degree = degree
        self.family = family
        self.fit_intercept = fit_intercept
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
        exposure: ArrayLike | None = None,
    ) -> Self:
        """Bind the model to the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Counts. Fractions can be fitted and predicted, but have no criteria.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.
        exposure : float or array-like of shape (n_samples,), default=None
            The time, area or population over which each count was taken.

        Returns
        -------
        self
        """
        X, y = read_features(self, X, reset=True), read_target(self, y)
        if y.min() < 0:
            raise ValueError(
                f"y holds a negative count, {y.min():g}, in row {y.argmin()}. Counts are 0 or "
                "more; for other numbers use BayesPolyRegressor."
            )
        table = read_table(X, y, sample_weight, exposure=exposure)
        X, counts, weights, row_data = table.counted()
        family = FAMILIES[one_of(self.family, "family", FAMILIES)]
        offset = np.log(row_data.get("exposure", np.ones(len(X))))
        model = Counts(family, X, np.asarray(counts), weights, offset, **self._model_options())
        return self._keep_model(table, model)

    @property
    def dispersion_(self) -> float:
        """The posterior mean of the dispersion."""
        return float(self._posterior_mean("dispersion")) if self._model.family.n_extra else 0.0

    def _mean(self, X: Array) -> Array:
        points = self._analysis.posterior if self._sampler.has_wall else self._sampler.sketch
        return self._model.mean(points, X)

    def _predictive(self, X: Array, exposure: Array | None) -> Predictive:
        return self._model.predictive(self._analysis.posterior, X, exposure)

    def _row_scales(self, n_rows: int, exposure: ArrayLike | None = None) -> Array:  # type: ignore[override]
        return read_per_row(1.0 if exposure is None else exposure, n_rows, "exposure")

    def predict(  # type: ignore[override]
        self, X: ArrayLike, return_std: bool = False, *, exposure: ArrayLike | None = None
    ) -> Array | tuple[Array, Array]:
        """Predict with the posterior mean.

        Where the data leave a rate open by a factor of about ten, it is held to twice the
        posterior's geometric mean, or to the overall rate of the data if that is larger.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new count.
        exposure : float or array-like of shape (n_samples,), default=None
            None is 1, which predicts rates.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        rates = self._mean(self._read_new(X))
        mean = rates * self._row_scales(len(rates), exposure)
        if return_std:
            return mean, mean_and_std(self._predictives(X, "observation", exposure=exposure))[1]
        return mean

    def predict_interval(  # type: ignore[override]
        self,
        X: ArrayLike,
        coverage: float = 0.95,
        *,
        kind: str = "observation",
        exposure: ArrayLike | None = None,
    ) -> Array:
        """Return central posterior intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.95
            The interval of a count has whole ends, which it includes, so it covers at least this.
        kind : {"observation", "mean"}, default="observation"
            Whether to cover a new count, or its mean.
        exposure : float or array-like of shape (n_samples,), default=None
            None is 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        ends = intervals(self._predictives(X, kind, exposure=exposure), coverage)
        return ends * self._row_scales(len(ends), exposure)[:, None] if kind == "mean" else ends

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
    ) -> float:
        """Return R² of the predictions at this `exposure`."""
        return r_squared(self, y, self.predict(X, exposure=exposure), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
