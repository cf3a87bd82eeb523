"""The multivariate Student-t distribution, from which the samplers propose."""

import numpy as np
from scipy.special import gammaln

from skwbic.models.base import Array, Gaussian, Random
from skwbic.sampling.ensemble import LOG_DENSITY, Walkers


def log_peak(scale: Array, df: float) -> Array:
    """Return the log density at the centre, for one or more scale matrices `scale @ scale.T`."""
    n_dim = scale.shape[-1]
    constant = gammaln((df + n_dim) / 2) - gammaln(df / 2) - n_dim / 2 * np.log(df * np.pi)
    return constant - np.linalg.slogdet(scale)[1]


def standard_draws(size: int, n_dim: int, df: float, random: Random) -> Array:
    """Return draws of centre 0 and unit scale, one a row."""
    stretch = np.sqrt(df / random.chisquare(df, (size, 1)))
    return stretch * random.standard_normal((size, n_dim))


class StudentT:
    """A multivariate Student-t about a normal fit, whose tails cover a skewed target."""

    def __init__(self, fit: Gaussian) -> None:
        self.fit = fit
        self.n_dim = len(fit.mean)
        # With fewer degrees of freedom, the radius would stray far from a normal's in many
        # dimensions.
        self.df = 4.0 + 2 * self.n_dim
        self._whitener = np.linalg.inv(fit.scale).T
        self._log_constant = log_peak(fit.scale, self.df)

    def whiten(self, coords: Array) -> Array:
        """Return the coordinates in which the normal fit is standard."""
        return (coords - self.fit.mean) @ self._whitener

    def draw(self, size: int, random: Random) -> Array:
        """Return `size` draws, one a row."""
        return self.fit.mean + standard_draws(size, self.n_dim, self.df, random) @ self.fit.scale.T

    def log_pdf(self, coords: Array) -> Array:
        """Return the log density."""
        radius = np.square(self.whiten(coords)).sum(axis=-1)
        return self._log_constant - (self.df + self.n_dim) / 2 * np.log1p(radius / self.df)

    def gradient(self, coords: Array) -> Array:
        """Return the gradient of `log_pdf`."""
        white = self.whiten(coords)
        radius = np.square(white).sum(axis=-1, keepdims=True)
        return -(self.df + self.n_dim) / (self.df + radius) * white @ self._whitener.T

    def log_ratio(self, walkers: Walkers) -> Array:
        """Return the log of the target's density over this one."""
        return walkers.records[..., LOG_DENSITY] - self.log_pdf(walkers.coords)
