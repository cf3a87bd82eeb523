"""The criteria of scikit-learn's own estimators, each for those that it truly has."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, LassoLarsIC, LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.validation import as_numbers
from skwbic.estimators.logistic import BayesLogisticClassifier
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.inference.criteria.analysis import Analysis, penalty
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.exact import ExactSampler
from skwbic.inference.model import Maximum, Model
from skwbic.inference.run import Settings
from skwbic.numerics.arrays import Array

EVIDENCE = "log_marginal_likelihood"


class Reported(Model):
    """A model that is known only by the numbers that its estimator reports."""

    def __init__(self, weights: Array, n_parameters: int, score: float) -> None:
        self.weights, self.n_parameters, self.score = weights, n_parameters, float(score)

    def maximum(self) -> Maximum:
        return Maximum(self.score, self.n_parameters)

    def log_evidence(self) -> float:
        return self.score


Adapted = tuple[Any, tuple[str, ...]]


def _gaussian_mixture(fitted: Any, X: Array, y: None, weights: Array) -> Adapted:
    log_likelihood = fitted.score(X) * len(weights)
    n_parameters = round(fitted.aic(X) / 2 + log_likelihood)
    return Reported(weights, n_parameters, log_likelihood), PENALISED


def _gaussian_process(fitted: Any, X: Array, y: Array, weights: Array) -> Adapted:
    score = fitted.log_marginal_likelihood_value_
    if fitted.normalize_y:
        spread = np.std(np.asarray(y, dtype=float), axis=0)
        score -= len(y) * np.log(np.where(spread > 0, spread, 1.0)).sum()
    if fitted.optimizer is not None:
        score -= penalty("bic", fitted.kernel_.n_dims, weights.sum())
    return Reported(weights, fitted.kernel_.n_dims, score), (EVIDENCE,)


def _bayesian_ridge(fitted: Any, X: Array, y: Array, weights: Array) -> Adapted:
    # Its scores_ are kept only on request, and include the hyperpriors' terms.
    X, noise, prior = as_numbers(X), fitted.alpha_, fitted.lambda_
    rss = weights @ np.square(np.ravel(y) - X @ fitted.coef_ - fitted.intercept_)
    centred = X - fitted.fit_intercept * np.average(X, axis=0, weights=weights)
    singular = np.linalg.svd(np.sqrt(weights)[:, None] * centred, compute_uv=False)
    deviance = (
        weights.sum() * np.log(2 * np.pi / noise)
        + (noise * rss + prior * fitted.coef_ @ fitted.coef_)
        + np.log1p(noise / prior * singular**2).sum()
    )
    # Two precisions and the intercept are optimised, where the slopes are integrated out.
    score = -deviance / 2 - penalty("bic", 2 + fitted.fit_intercept, weights.sum())
    return Reported(weights, X.shape[1] + fitted.fit_intercept + 1, score), (EVIDENCE,)


def _lasso(fitted: Any, X: Array, y: Array, weights: Array) -> Adapted:
    n_slopes = int(np.count_nonzero(np.abs(fitted.coef_) > np.finfo(float).eps))
    cost = np.log(len(y)) if fitted.criterion == "bic" else 2.0
    log_likelihood = (cost * n_slopes - fitted.criterion_.min()) / 2
    return Reported(weights, n_slopes, log_likelihood), (fitted.criterion,)


def _least_squares(fitted: Any, X: Array, y: Array, weights: Array) -> Adapted:
    if fitted.positive:
        raise ValueError("LinearRegression has criteria only with positive=False.")
    twin = BayesPolyRegressor(fit_intercept=fitted.fit_intercept, random_state=0)
    return Fitted(twin.fit(X, y, weights)).model, (*PENALISED, "cp")


def _logistic(fitted: Any, X: Array, y: Array, weights: Array) -> Adapted:
    # Each release of scikit-learn has its own way to say "no penalty".
    no_penalty = {"penalty": None, "C": np.inf, "alpha": 0}
    penalised = not any(getattr(fitted, name, "") == value for name, value in no_penalty.items())
    if penalised or fitted.class_weight is not None:
        raise ValueError(
            "LogisticRegression has criteria only when it maximises the plain likelihood: set "
            "C=np.inf (from scikit-learn 1.10, alpha=0) and no class_weight, or use "
            "BayesLogisticClassifier."
        )
    twin = BayesLogisticClassifier(fit_intercept=fitted.fit_intercept, random_state=0)
    return Fitted(twin.fit(X, y, weights)).model, PENALISED


ADAPTERS: dict[type, Callable[[Any, Any, Any, Array], Adapted]] = {
    GaussianMixture: _gaussian_mixture,
    GaussianProcessRegressor: _gaussian_process,
    BayesianRidge: _bayesian_ridge,
    LassoLarsIC: _lasso,
    LinearRegression: _least_squares,
    LogisticRegression: _logistic,
}


def adapt(fitted: Any, X: Any, y: Any, weights: Array) -> tuple[Analysis, tuple[str, ...]]:
    """Analyse a scikit-learn estimator that was fitted to these rows, and name its criteria."""
    owner = type(fitted).__name__
    if type(fitted) not in ADAPTERS:
        raise ValueError(
            f"{owner} has no likelihood that skwbic knows. A candidate is one of skwbic's "
            f"estimators or one of {', '.join(kind.__name__ for kind in ADAPTERS)}."
        )
    model, offered = ADAPTERS[type(fitted)](fitted, X, y, weights)
    return Analysis(model, ExactSampler(model, Settings())), offered


def uncounted_parameters(fitted: Any) -> int:
    """Return the parameters that an estimator's own criterion leaves out, and others count."""
    if isinstance(fitted, LassoLarsIC):
        return fitted.fit_intercept + (fitted.noise_variance is None)
    return 0
