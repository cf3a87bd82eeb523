"""Bayesian model selection as scikit-learn estimators."""

from skwbic import plot, priors
from skwbic.criteria.table import Estimate
from skwbic.estimators.counts import BayesCountRegressor
from skwbic.estimators.logistic import BayesLogisticClassifier
from skwbic.estimators.mixture import BayesNormalMixture
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.estimators.reduced_rank import BayesReducedRankRegressor
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.selection.scoring import FullData, criterion_scorer
from skwbic.selection.subset import SubsetSelector
from skwbic.selection.wbic import WBICSelector

__version__ = "0.1.0"

__all__ = [
    "BayesCountRegressor",
    "BayesLogisticClassifier",
    "BayesNormalMixture",
    "BayesPolyRegressor",
    "BayesReducedRankRegressor",
    "CriterionWarning",
    "Estimate",
    "FullData",
    "SubsetSelector",
    "UndefinedCriterionError",
    "WBICSelector",
    "criterion_scorer",
    "plot",
    "priors",
]
