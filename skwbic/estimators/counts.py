"""Bayesian Poisson and negative binomial regression on polynomials."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from skwbic import priors
from skwbic.estimators.base.generalised import GeneralisedLinearEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.base.regression import intervals, mean_and_std, r_squared
from skwbic.estimators.inputs.validation import read_features, read_table, read_target
from skwbic.models.glm.families import names_of
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of


class BayesCountRegressor(RegressorMixin, GeneralisedLinearEstimator):
    """Regression of counts, with WBIC and the marginal likelihood.

    A count's mean m is its exposure times the exponential of a polynomial in X. Criteria and
    coefficients are computed on first request.

    Parameters
    ----------
    degree : int, default=1
        The degree of the polynomial in the columns of X; 0 fits the intercept alone.
    family : str, default="negative-binomial"
        The variance is m + a m², where the prior makes a / (1 + a) uniform; for "poisson" it is m.
        With the prefix "zero-inflated-", a share of either's counts is replaced by zeros.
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
        The posterior mean of a; 0 for the Poisson families.
    zero_share_ : float
        The posterior mean of the share of extra zeros, whose prior is uniform; 0 without them.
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
    >>> plain = BayesCountRegressor(family="poisson", random_state=0).fit(X, y)
    >>> spread = BayesCountRegressor(random_state=0).fit(X, y)
    >>> spread.wbic_ < plain.wbic_
    True
    >>> plain.predict_interval([[0.0]], coverage=0.9)
    array([[0., 6.]])
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        family: str = "negative-binomial",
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
            The time, area or population over which each count was taken. A row with no
            exposure and no events says nothing, and does not count towards n.

        Returns
        -------
        self
        """
        X, y = read_features(self, X, reset=True, sample_weight=sample_weight), read_target(self, y)
        table = read_table(X, y, sample_weight, exposure=exposure)
        return self._fit_family(one_of(self.family, "family", names_of("counts")), table, y)

    @property
    def dispersion_(self) -> float:
        """The posterior mean of the dispersion."""
        return self._mean_of_extra("dispersion")

    @property
    def zero_share_(self) -> float:
        """The posterior mean of the share of extra zeros."""
        return self._mean_of_extra("zero_share")

    def _mean_of_extra(self, name: str) -> float:
        return float(np.mean(self._model.parameters(self._points()).get(name, 0.0)))

    def predict(
        self, X: ArrayLike, return_std: bool = False, *, exposure: ArrayLike | None = None
    ) -> Array | tuple[Array, Array]:
        """Predict with the posterior median of each row's expected count.

        Its posterior mean would rest on the far tail wherever the data leave a rate open.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new count, from the posterior medians of its
            variance and of the squared deviation of its expectation.
        exposure : float or array-like of shape (n_samples,), default=None
            None is 1, which predicts rates.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only if `return_std`.
        """
        mean = self._expected(X, exposure=exposure)
        if return_std:
            return mean, mean_and_std(self._predictives(X, "observation", exposure=exposure))[1]
        return mean

    def predict_interval(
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
        return intervals(self._predictives(X, kind, exposure=exposure), coverage)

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
