"""Integrates the coefficients, and if asked the noise, out of a tempered normal linear model.

In orthonormal coordinates each least-squares estimate z is N(theta, s²), and under every prior
theta is flat or N(0, ratio x s²). All arrays broadcast, with groups of coordinates that share a
ratio on the last axis, so one call serves many hyperparameters, subsets or prefixes.
"""

from typing import Any, NamedTuple

import numpy as np

from skwbic.numerics.arrays import Array
from skwbic.numerics.inverse_gamma import InverseGamma, cost_of_doubt
from skwbic.numerics.quadrature import DEPTH


class Statistics(NamedTuple):
    """What the likelihood keeps of the data."""

    n: Any
    rss: Any
    log_constant: Any
    """The part of log L that holds no parameter."""
    counts: Array
    """The number of coordinates in each group."""
    squares: Array
    """Each group's sum of z², taken about the prior mean."""
    n_flat: int = 0
    """The coordinates whose prior is flat; they belong to no group."""
    log_flat_density: Any = 0.0
    """Their prior density."""


class Conditional(NamedTuple):
    """A tempered posterior, given the ratios.

    1/s² is gamma with mean exp(-log_variance), and given s² a coordinate is
    N((1 - shrinkage) z, (1 - shrinkage) s² / beta).
    """

    statistics: Statistics
    beta: float
    log_integral: Array
    """Of prior x L**beta."""
    shrinkage: Array
    """How far each group is drawn to its prior mean, from 0 to 1."""
    trust: Array
    """1 - shrinkage, kept apart because either may be tiny."""
    shape: Any
    """Of the gamma distribution; None where s² is given."""
    log_variance: Array

    def take(self, index: slice) -> "Conditional":
        """Index the leading axis of the ratios."""
        by_node = "log_integral", "shrinkage", "trust", "log_variance"
        return self._replace(**{name: getattr(self, name)[index] for name in by_node})

    def log_likelihood_moments(self) -> tuple[Array, Array]:
        """Return the mean and the variance of log L."""
        n, rss, log_constant, counts, squares, n_flat, _ = self.statistics
        bias = squares * np.square(self.shrinkage)
        precision = np.exp(-self.log_variance)
        mean, variance = self.noise_moments(n, precision * (rss + bias.sum(axis=-1)))
        mean += log_constant - (n_flat + (counts * self.trust).sum(axis=-1)) / (2 * self.beta)
        variance += precision * (bias * self.trust).sum(axis=-1) / self.beta
        variance += (n_flat + (counts * np.square(self.trust)).sum(axis=-1)) / (2 * self.beta**2)
        return mean, variance

    def noise_moments(self, n: Any, misfit: Array) -> tuple[Array, Array]:
        """Return the mean and variance over s² of -(n log s² + S / s²) / 2.

        `misfit` is S x E[1/s²].
        """
        mean = -(n * self.log_variance + misfit) / 2
        if self.shape is None:
            return mean, np.zeros_like(mean)
        shift, variance = cost_of_doubt(self.shape, n, misfit)
        return mean + shift, variance


def condition(
    statistics: Statistics, ratio: Array, noise: InverseGamma | Array | float, beta: float = 1.0
) -> Conditional:
    """Return the posterior under prior x L**beta. `noise` is the prior of s², or log s² itself."""
    n, rss, log_constant, counts, squares, n_flat, log_flat_density = statistics
    gain = beta * ratio
    shrinkage = 1 / (1 + gain)
    misfit = beta * (rss + (squares * shrinkage).sum(axis=-1))
    count = beta * n - n_flat
    log_integral = (
        beta * log_constant + log_flat_density + n_flat / 2 * np.log(2 * np.pi / beta)
    ) - (counts * np.log1p(gain)).sum(axis=-1) / 2
    if isinstance(noise, InverseGamma):
        shape, rate = posterior = noise.updated(count, misfit)
        log_integral = log_integral + noise.log_constant + posterior.log_integral()
        log_variance = np.log(rate / shape)
    else:
        shape = None
        log_integral = log_integral - (count * noise + misfit * np.exp(-noise)) / 2
        log_variance = np.broadcast_to(noise, log_integral.shape)
    trust = gain * shrinkage
    return Conditional(statistics, beta, log_integral, shrinkage, trust, shape, log_variance)


def max_log_likelihood(
    rss: Array | float, noise_variance: float | None, *, n: float, log_constant: float
) -> Array | float:
    """Return the maximum of log L, given the residual sum of squares."""
    variance = rss / n if noise_variance is None else noise_variance
    return log_constant - (n * np.log(variance) + rss / variance) / 2


def log_g_range(
    g_prior: InverseGamma, n_slopes: float, signal_to_noise: float
) -> tuple[float, float]:
    """Return bounds on the posterior of log g, given the explained sum of squares over s²."""
    low = np.log(g_prior.rate / (n_slopes + 1)) - 4.5
    return low, np.log(g_prior.rate + signal_to_noise) + DEPTH
