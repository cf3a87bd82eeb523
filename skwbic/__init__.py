"""Bayesian model selection as scikit-learn estimators."""

from skwbic import plot, priors
from skwbic.estimators.additive import BayesAdditiveClassifier, BayesAdditiveRegressor
from skwbic.estimators.counts import BayesCountRegressor
from skwbic.estimators.curve import BayesCurveRegressor
from skwbic.estimators.custom import BayesCustomEstimator
from skwbic.estimators.histogram import BayesHistogram
from skwbic.estimators.logistic import BayesLogisticClassifier
from skwbic.estimators.markov import BayesMarkovChain
from skwbic.estimators.mixture import BayesNormalMixture
from skwbic.estimators.piecewise import BayesPiecewiseRegressor
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.estimators.reduced_rank import BayesReducedRankRegressor
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.inference.checks.findings import Finding
from skwbic.inference.criteria.switch import SwitchResult, switch_distribution
from skwbic.inference.criteria.table import Estimate
from skwbic.selection.scoring import FullData, criterion_scorer
from skwbic.selection.subsets.selector import SubsetSelector
from skwbic.selection.switch.selector import SwitchSelector
from skwbic.selection.wbic import WBICSelector

__version__ = "0.2.0"

__all__ = [
    "BayesAdditiveClassifier",
    "BayesAdditiveRegressor",
    "BayesCountRegressor",
    "BayesCurveRegressor",
    "BayesCustomEstimator",
    "BayesHistogram",
    "BayesLogisticClassifier",
    "BayesMarkovChain",
    "BayesNormalMixture",
    "BayesPiecewiseRegressor",
    "BayesPolyRegressor",
    "BayesReducedRankRegressor",
    "CriterionWarning",
    "Estimate",
    "Finding",
    "FullData",
    "SubsetSelector",
    "SwitchResult",
    "SwitchSelector",
    "UndefinedCriterionError",
    "WBICSelector",
    "criterion_scorer",
    "plot",
    "priors",
    "switch_distribution",
]
