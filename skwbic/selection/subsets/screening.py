"""Quick, approximate scores of subsets, which guide a search and are corrected afterwards."""

import numpy as np

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.inference.criteria.analysis import log_n, penalty
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.models.glm.subsets import LaplaceSubsets
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.adapters import EVIDENCE
from skwbic.selection.candidates.candidate import Candidate


class Screen:
    """Approximates a criterion of the subsets of a logistic or count model."""

    def __init__(self, model: GeneralisedLinear, name: str) -> None:
        self.name, self.n = name, model.n
        self.subsets = LaplaceSubsets(model, 1 / log_n(model.n) if name == "wbic" else 1.0)

    @classmethod
    def of(cls, largest: Candidate, name: str) -> "Screen | None":
        """Return the screen of the model of all the terms, if it can have one."""
        model = largest.model
        if isinstance(largest.estimator, BayesEstimator) and isinstance(model, GeneralisedLinear):
            has_default_prior = isinstance(model.prior, priors.UnitNormal)
            return cls(model, name) if has_default_prior and model.rank else None
        return None

    def __call__(self, held: Array) -> Array:
        """Return a score for each row of `held`."""
        return np.array([self._score(terms) for terms in held])

    def _score(self, held: Array) -> float:
        found = self.subsets.approximate(held)
        if self.name == EVIDENCE:
            return found.log_integral
        if self.name == "wbic":
            return found.mean_log_likelihood
        # AIC stands in for leave-one-out and WAIC, and for AICc, which may be undefined.
        kin = "bic" if self.name == "bic" else "aic"
        return found.peak_log_likelihood - penalty(kin, found.n_parameters, self.n)
