"""Displays in scikit-learn's manner. They import matplotlib only when they draw."""

from skwbic.plot.criterion import CriterionDisplay
from skwbic.plot.fit import FitDisplay
from skwbic.plot.inclusion import InclusionDisplay
from skwbic.plot.prior_sensitivity import PriorSensitivityDisplay

__all__ = [
    "CriterionDisplay",
    "FitDisplay",
    "InclusionDisplay",
    "PriorSensitivityDisplay",
]
