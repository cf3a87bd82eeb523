"""Displays in scikit-learn's manner. They import matplotlib only when they draw."""

from skwbic.plot.catch_up import CatchUpDisplay
from skwbic.plot.clusters import ClusterDisplay
from skwbic.plot.coefficients import CoefficientDisplay
from skwbic.plot.criterion import CriterionDisplay
from skwbic.plot.effect import EffectDisplay
from skwbic.plot.fit import FitDisplay
from skwbic.plot.inclusion import InclusionDisplay
from skwbic.plot.prior_sensitivity import PriorSensitivityDisplay
from skwbic.plot.residuals import ResidualDisplay
from skwbic.plot.series import SeriesDisplay

__all__ = [
    "CatchUpDisplay",
    "ClusterDisplay",
    "CoefficientDisplay",
    "CriterionDisplay",
    "EffectDisplay",
    "FitDisplay",
    "InclusionDisplay",
    "PriorSensitivityDisplay",
    "ResidualDisplay",
    "SeriesDisplay",
]
