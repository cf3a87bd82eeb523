"""Bayesian logistic regression on polynomials."""

from typing import Any, Self

from numpy.typing import ArrayLike

from skwbic import priors
from skwbic.estimators.base.labels import LabelsEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.inputs.validation import (
    read_features,
    read_table,
)


class BayesLogisticClassifier(LabelsEstimator):
    """Logistic regression of two classes or more, with WBIC and the marginal likelihood.

    Criteria and coefficients are computed on first request. Probabilities are averaged over
    the posterior, so they stay away from 0 and 1 where the classes are separated.

    Parameters
    ----------
    degree : int, default=1
        The degree of the polynomial in the columns of X; 0 fits the intercept alone.
    fit_intercept : bool, default=True
    prior : priors.UnitNormal or priors.Normal, default=None
        None is ``UnitNormal()``. With more than two classes, `Normal` applies to the
        coefficients of every class.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of the ensemble and the cap on its steps. None chooses them for the model.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the rows of positive weight, sorted.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The posterior mean, for the monomials in the order of `PolynomialFeatures`. Two classes
        have one row, the log odds of ``classes_[1]``; more have one each, and these sum to 0.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    term_names_ : list of str
        The monomial that each column of `coef_` multiplies.
    wbic_, bic_, aic_, aicc_, looic_, waic_ : float
        Lower is better. `criterion` gives each with its error.
    log_marginal_likelihood_ : float
        In nats; larger is better.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X has column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BayesLogisticClassifier(random_state=0).fit(X[:, :2], y)
    >>> model.predict([[5.0, 3.5], [7.0, 3.0]])
    array([0, 2])
    >>> flat = BayesLogisticClassifier(degree=0, random_state=0).fit(X[:, :2], y)
    >>> model.wbic_ < flat.wbic_
    True
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        fit_intercept: bool = True,
        prior: priors.UnitNormal | priors.Normal | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.prior = prior
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Bind the model to the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Labels of any kind.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self
        """
        X = read_features(self, X, reset=True, sample_weight=sample_weight)
        table = read_table(X, self._read_labels(y), sample_weight)
        return self._fit_family("logistic", table, self._learn_classes(table))
