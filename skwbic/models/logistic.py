"""Logistic regression of two classes or more."""

from collections.abc import Sequence

import numpy as np

from skwbic import priors
from skwbic.models.base import Array
from skwbic.models.families import Bernoulli, Multinomial
from skwbic.models.glm import GeneralisedLinear
from skwbic.models.least_squares import LeastSquares


class Logistic(GeneralisedLinear):
    """The model of labels y among 0 to `n_classes` - 1."""

    family: Bernoulli | Multinomial
    likelihood_kind = "labels"

    def __init__(
        self,
        X: Array,
        y: Array,
        weights: Array,
        n_classes: int,
        prior: priors.UnitNormal | priors.Normal,
        *,
        degree: int,
        intercept: bool,
        features: Sequence[str],
    ) -> None:
        if n_classes > 2 and isinstance(prior, priors.Normal) and np.any(prior.mean):
            raise ValueError(
                "With more than two classes the prior's mean must be 0: a mean that all classes "
                "share cancels out of their probabilities."
            )
        super().__init__(
            Bernoulli() if n_classes == 2 else Multinomial(n_classes),
            X,
            y,
            weights,
            np.zeros(len(y)),
            prior,
            degree=degree,
            intercept=intercept,
            features=features,
        )

    def _first_guess(self, y: Array) -> Array:
        return np.zeros(len(y))

    def _unit(self, fit: LeastSquares) -> tuple[float, float]:
        even_odds = np.zeros((1, self.family.n_predictors, 1))
        return 0.0, 1 / self.family.curvature(even_odds, np.empty((1, 0)), np.zeros(1)).flat[0]

    def parameters(self, theta: Array) -> dict[str, Array]:
        raw = self._raw(theta)
        if isinstance(self.family, Multinomial):
            raw = self.family.contrasts @ raw
        return self._named(raw)

    def probabilities(self, theta: Array, X: Array) -> Array:
        """Return each row's class probabilities, averaged over the draws `theta`."""
        parts = [self.family.probabilities(eta).mean(axis=0).T for eta in self.predictors(theta, X)]
        return np.concatenate(parts)
