"""The distribution that a normal model's noise variance has, before and after the data."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, zeta

from skwbic.numerics.arrays import Array, Random

LEAST_SHAPE = 1e-9
"""Stands in for the shape of an improper posterior, whose other parameters are still of use."""


class InverseGamma(NamedTuple):
    """The factor v**-shape exp(-rate / v), as a density of log v. The default is p(v) ~ 1/v."""

    shape: Any = 0.0
    rate: Any = 0.0

    def updated(self, count: Any, squares: Any) -> "InverseGamma":
        """Return the posterior after `count` normal residuals with this sum of `squares`."""
        shape = np.maximum(self.shape + count / 2, LEAST_SHAPE)
        return InverseGamma(shape, self.rate + squares / 2)

    def log_integral(self) -> Array:
        """Return the log of the factor's integral."""
        return gammaln(self.shape) - self.shape * np.log(self.rate)

    @property
    def log_constant(self) -> float:
        """The log of a prior's normalising factor; 0 if it has none."""
        return -float(self.log_integral()) if self.shape else 0.0

    def log_density(self, log_variance: Array) -> Array:
        """Return a prior's log density of log v."""
        return self.log_constant - self.shape * log_variance - self.rate * np.exp(-log_variance)

    def draw(self, random: Random) -> Array:
        """Return a variance for each rate."""
        return self.rate / random.standard_gamma(self.shape, np.shape(self.rate))


def cost_of_doubt(shape: Any, n: Any, misfit: Any) -> tuple[Array, Array]:
    """Return what doubt in v adds to the mean of -(n log v + S / v) / 2, and its variance.

    v has this `shape`, and would otherwise be 1 / E[1/v]. `misfit` is S x E[1/v].
    """
    variance = (n**2 * zeta(2, shape) + misfit * (misfit - 2 * n) / shape) / 4
    return n / 2 * (digamma(shape) - np.log(shape)), variance
