"""Bayesian model selection as scikit-learn estimators."""

from skwbic import priors
from skwbic.criteria.table import Estimate
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError

__version__ = "0.1.0"

__all__ = [
    "BayesPolyRegressor",
    "CriterionWarning",
    "Estimate",
    "UndefinedCriterionError",
    "priors",
]
