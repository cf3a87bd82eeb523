"""Poisson and negative binomial regression, with a log link and exposures."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, pdtr

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import Array, Maximum
from skwbic.models.families import NegativeBinomial
from skwbic.models.glm import GeneralisedLinear
from skwbic.models.least_squares import LeastSquares
from skwbic.models.predictive import Predictive
from skwbic.models.strata import Empirical, stratify

MAX_COUNT = 2.0**51
"""Beyond this, floats cannot bisect the integers."""
MAX_LOG_RATE = 300.0
"""Predictions far outside the data stop here, so that their squares do not overflow."""
MAX_SKEW = 2.0
"""A predicted rate above the data's own is at most this many times its geometric mean.

Where the data hardly fix a rate, its mean rests on the far tail, and changes with every seed.
"""


class CountMixture(NamedTuple):
    """A weighted mixture of negative binomials, or of Poissons where the dispersions are 0."""

    weights: Array
    """Shape (components,), summing to 1."""
    means: Array
    """Shape (components, rows)."""
    dispersions: Array
    """Shape (components, 1)."""

    @property
    def is_discrete(self) -> bool:
        return True

    def mean(self) -> Array:
        return self.weights @ self.means

    def variance(self) -> Array:
        within = self.means * (1 + self.dispersions * self.means)
        return self.weights @ (within + np.square(self.means - self.mean()))

    def cdf(self, values: Array) -> Array:
        counts = np.floor(np.maximum(values, 0))
        if self.dispersions.any():
            parts = betainc(
                1 / self.dispersions, counts + 1, 1 / (1 + self.dispersions * self.means)
            )
        else:
            parts = pdtr(counts, self.means)
        return np.where(values < 0, 0.0, self.weights @ parts)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        # Cantelli's inequality.
        mean, spread = self.mean(), np.sqrt(self.variance())
        odds = np.sqrt(probability / (1 - probability))
        low, high = np.floor(mean - spread / odds), np.ceil(mean + spread * odds)
        return np.clip(low, 0, MAX_COUNT), np.clip(high, 0, MAX_COUNT)


class Counts(GeneralisedLinear):
    """The model of counts y, whose `offset` is the log of their exposure."""

    likelihood_kind = "counts"

    def _first_guess(self, y: Array) -> Array:
        return np.log(y + 0.5)

    def _unit(self, fit: LeastSquares) -> tuple[float, float]:
        return float(np.log(self._overall_rate)), 1.0

    @cached_property
    def _overall_rate(self) -> float:
        y, offset, weights = self._rows
        return float((weights @ y + 0.5) / (weights @ np.exp(offset)))

    @cached_property
    def _fractions(self) -> Array:
        y = self._rows[0]
        return y[np.abs(y - np.rint(y)) > 1e-9 * (1 + y)]

    def _check_whole(self) -> None:
        if (fractions := self._fractions).size:
            raise UndefinedCriterionError(
                f"A criterion needs the probability of y, but y holds {fractions[0]:.6g}, which "
                "is not a count. If y is a rate, pass the counts as y and the divisor as exposure."
            )

    def maximum(self) -> Maximum:
        self._check_whole()
        return super().maximum()

    def check_posterior(self, beta: float) -> None:
        # Fractions can still be predicted, from the posterior at beta = 1.
        if beta != 1:
            self._check_whole()

    def check_evidence(self) -> None:
        self._check_whole()

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        self._check_whole()
        return super().pointwise_log_likelihood(theta, rows)

    def parameters(self, theta: Array) -> dict[str, Array]:
        named = self._named(self._raw(theta)[:, 0])
        return {**named, "dispersion": self._dispersions(theta)} if self.family.n_extra else named

    def _dispersions(self, theta: Array) -> Array:
        if isinstance(self.family, NegativeBinomial):
            return self.family.dispersion(theta[:, -1])
        return np.zeros(len(theta))

    def _rates(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta[:, 0], MAX_LOG_RATE))

    def mean(self, theta: Array, X: Array) -> Array:
        """Return each row's mean at unit exposure, averaged over the draws `theta`."""

        def average(eta: Array) -> Array:
            typical = self._rates(eta.mean(axis=0, keepdims=True))[0]
            bound = np.maximum(MAX_SKEW * typical, self._overall_rate)
            return np.minimum(self._rates(eta).mean(axis=0), bound)

        return np.concatenate([average(eta) for eta in self.predictors(theta, X)])

    def predictive(self, theta: Array, X: Array, exposure: Array | None) -> Predictive:
        """Return the distribution of a new count, or of its rate if `exposure` is None."""
        rates = np.hstack([self._rates(eta) for eta in self.predictors(theta, X)])
        if exposure is None:
            return Empirical(rates)
        weights, rates, dispersions = stratify(rates, self._dispersions(theta))
        return CountMixture(weights, rates * exposure, dispersions)
