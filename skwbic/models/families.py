"""The distribution of a class, a count or a residual, given its linear predictors."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import helmert
from scipy.special import digamma, expit, gammaln, log_expit, ndtr, softmax, xlogy

from skwbic.models.base import Array
from skwbic.models.noise import Noise


class Family(ABC):
    """log p(y | eta, extra), as a `kernel` that holds eta plus a `base` that does not.

    `eta` has shape (walkers, n_predictors, rows), and `extra` (walkers, n_extra).
    """

    n_predictors = 1
    n_extra = 0

    @abstractmethod
    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, Array | None]:
        """Return the kernel of each walker and row, and its derivatives in `eta` and `extra`."""

    def base(self, extra: Array, y: Array) -> tuple[Array, Array | None]:
        """Return the base of each walker and value of y, and its derivative in `extra`."""
        return np.zeros((len(extra), len(y))), None

    @abstractmethod
    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        """Return minus the Hessian in `eta`, in shape (walkers, predictors, predictors, rows)."""


class Multinomial(Family):
    """Classes 0, 1, ... whose logits are orthonormal contrasts, so that no class is special."""

    def __init__(self, n_classes: int) -> None:
        self.n_predictors = n_classes - 1
        self.contrasts = helmert(n_classes).T
        """Takes the predictors to the logits of the classes, which sum to zero."""

    def probabilities(self, eta: Array) -> Array:
        """Return the probability of each class, in place of the axis of predictors."""
        return softmax(self.contrasts @ eta, axis=-2)

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, None]:
        logits = self.contrasts @ eta
        logits -= logits.max(axis=1, keepdims=True)
        observed = np.einsum("wkr,kr->wr", logits, np.arange(len(self.contrasts))[:, None] == y)
        odds = np.exp(logits, out=logits)
        total = odds.sum(axis=1)
        odds /= total[:, None]
        slope = self.contrasts[y.astype(int)].T - self.contrasts.T @ odds
        return observed - np.log(total), slope, None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        probabilities = self.probabilities(eta)
        deviations = self.contrasts[:, :, None] - (self.contrasts.T @ probabilities)[:, None]
        return np.einsum("wkar,wkbr->wabr", probabilities[:, :, None] * deviations, deviations)


class Bernoulli(Family):
    """Classes 0 and 1, whose predictor is the log odds of 1."""

    def probabilities(self, eta: Array) -> Array:
        """Return the probability of each class, in place of the axis of predictors."""
        odds = np.exp(np.clip(eta, -700, 700))
        first = 1 / (1 + odds)
        return np.concatenate([first, odds * first], axis=-2)

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, None]:
        sign = 2.0 * y - 1
        against = eta[:, 0] * -sign
        if against.max() > 700:
            return log_expit(-against), (sign * expit(against))[:, None], None
        # This is the inner loop of every search, and several times as fast as `log_expit`.
        odds = np.exp(against, out=against)
        probability = odds + 1
        np.reciprocal(probability, out=probability)
        odds *= probability
        odds *= sign
        return np.log(probability, out=probability), odds[:, None], None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        odds = np.exp(np.maximum(-np.abs(eta), -700))
        return (odds / np.square(1 + odds))[:, None]


class Poisson(Family):
    """Counts whose predictor is the log of their mean."""

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, Array | None]:
        # Measured from a mean of y, the terms stay small however large the counts are.
        excess = eta[:, 0] - np.log(np.maximum(y, 1e-300))
        slope = y - np.exp(eta)
        return y * excess + slope[:, 0], slope, None

    def base(self, extra: Array, y: Array) -> tuple[Array, Array | None]:
        return np.broadcast_to(xlogy(y, y) - y - gammaln(y + 1), (len(extra), len(y))), None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return np.exp(eta)[:, None]


class NegativeBinomial(Family):
    """Counts of mean m = exp(eta) and variance m + a m², where a is the dispersion.

    `extra` is the normal quantile of a / (1 + a). Unlike log a, it has no long tail towards
    the Poisson limit for walkers to get lost in.
    """

    n_extra = 1

    @staticmethod
    def dispersion(extra: Array) -> Array:
        """Return a."""
        return ndtr(extra) / ndtr(-extra)

    @staticmethod
    def _log_slope(extra: Array) -> Array:
        """Return the derivative of log a."""
        return np.exp(-np.square(extra) / 2) / (np.sqrt(2 * np.pi) * ndtr(extra) * ndtr(-extra))

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, Array]:
        size, mean = 1 / self.dispersion(extra), np.exp(eta[:, 0])
        excess = mean / size
        log_inflation = np.log1p(excess)
        slope = (y - mean) / (1 + excess)
        value = y * eta[:, 0] - (y + size) * log_inflation
        extra_slope = (size * log_inflation + slope - y) * self._log_slope(extra)
        return value, slope[:, None], extra_slope[:, None]

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        size = 1 / self.dispersion(extra)
        total = size + y
        direct = gammaln(total) - gammaln(size) - y * np.log(size)
        direct_slope = y - size * (digamma(total) - digamma(size))
        # Near the Poisson limit the gamma functions cancel to rounding; Stirling's series does not.
        log_growth, correction = np.log1p(y / size), y / size / total / 12
        series = (total - 0.5) * log_growth - y - correction
        series_slope = y - size * log_growth - y / (2 * total) - correction * (1 + size / total)
        is_large = size > 2000
        extra_slope = np.where(is_large, series_slope, direct_slope) * self._log_slope(extra)
        return np.where(is_large, series, direct) - gammaln(y + 1), extra_slope[:, None]

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        mean, dispersion = np.exp(eta), self.dispersion(extra)[:, None]
        return (mean * (1 + dispersion * y) / np.square(1 + dispersion * mean))[:, None]


class Residuals(Family):
    """Residuals eta under `noise`, with `extra` = log s². y plays no part.

    `floor` is a squared residual that every row is charged as a normal one, so that s cannot
    fall below rounding.
    """

    n_extra = 1

    def __init__(self, noise: Noise, floor: float) -> None:
        self.noise, self.floor = noise, floor

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, Array]:
        precision = np.exp(-extra / 2)[:, None]
        z = eta * precision
        pull = self.noise.weight(z) * z
        return -self.noise.loss(z[:, 0]), pull * -precision, pull * z / 2

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        charge = np.broadcast_to(self.floor * np.exp(-extra) / 2, (len(extra), len(y)))
        return self.noise.log_constant - extra / 2 - charge, charge[:, None] - 0.5

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        precision = np.exp(-extra / 2)[:, None]
        return (self.noise.curvature(eta * precision) * precision**2)[:, None]
