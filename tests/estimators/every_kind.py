"""One small problem for each public estimator and selector."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

import skwbic

rng = np.random.default_rng(0)
TABLE = np.c_[rng.integers(0, 40, 80), rng.integers(0, 2, 80)].astype(float)
COUNTS = rng.poisson(2 + TABLE[:, 0] / 10).astype(float)


def line(x, intercept, slope):
    return intercept + slope * x


CURVE_PRIOR = {"intercept": stats.norm(0, 5), "slope": stats.norm(0, 1)}
PROBLEMS = {
    "polynomial": (skwbic.BayesPolyRegressor(2), TABLE, COUNTS),
    "student-t": (skwbic.BayesPolyRegressor(noise="student-t"), TABLE, COUNTS),
    "piecewise": (skwbic.BayesPiecewiseRegressor(degree=1), TABLE[:, :1], COUNTS),
    "logistic": (skwbic.BayesLogisticClassifier(), TABLE, (COUNTS > 3) * 1.0),
    "counts": (skwbic.BayesCountRegressor(), TABLE, COUNTS),
    "additive": (skwbic.BayesAdditiveRegressor("."), TABLE, COUNTS),
    "additive classes": (skwbic.BayesAdditiveClassifier(), TABLE, (COUNTS > 3) * 1.0),
    "curve": (skwbic.BayesCurveRegressor(line, CURVE_PRIOR), TABLE[:, :1], COUNTS),
    "mixture": (skwbic.BayesNormalMixture(), TABLE, None),
    "reduced rank": (skwbic.BayesReducedRankRegressor(), TABLE, np.c_[COUNTS, COUNTS[::-1]]),
    "histogram": (skwbic.BayesHistogram(4), TABLE[:, :1], None),
    "chain": (skwbic.BayesMarkovChain(), TABLE[:, 1:], None),
    "WBICSelector": (skwbic.WBICSelector(), TABLE, COUNTS),
    "SwitchSelector": (skwbic.SwitchSelector(), TABLE, COUNTS),
    "SubsetSelector": (skwbic.SubsetSelector(), TABLE, COUNTS),
}
MODELS = [name for name in PROBLEMS if not name.endswith("Selector")]


def each_of(names):
    return pytest.mark.parametrize("kind", list(names))


def problem(kind):
    """Return a seeded estimator, and copies of its X and y."""
    estimator, X, y = PROBLEMS[kind]
    estimator = clone(estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator, X.copy(), None if y is None else y.copy()


def answers(fitted, X, y):
    """Return a criterion and the usual score."""
    criterion = fitted.best_score_ if hasattr(fitted, "best_score_") else fitted.aic_
    return criterion, fitted.score(X, y)
