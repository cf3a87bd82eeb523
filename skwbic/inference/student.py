"""The multivariate Student-t distribution, from which the samplers propose."""

import numpy as np
from scipy.special import gammaln

from skwbic.inference.ensemble import LOG_DENSITY, Walkers
from skwbic.inference.model import Gaussian
from skwbic.numerics.arrays import Array, Random


class StudentT:
    """A multivariate Student-t about a normal fit, whose tails cover a skewed target.

    A `fit` with a leading axis stands for several, and then results have that axis first.
    """

    def __init__(self, fit: Gaussian, df: float | None = None) -> None:
        self.fit, self.n_dim = fit, fit.mean.shape[-1]
        # With fewer degrees of freedom, the radius would stray far from a normal's in many
        # dimensions.
        self.df = df or 4.0 + 2 * self.n_dim
        self._power = (self.df + self.n_dim) / 2
        self._whitener = np.linalg.inv(fit.scale).swapaxes(-1, -2)
        constant = gammaln(self._power) - gammaln(self.df / 2)
        constant -= self.n_dim / 2 * np.log(self.df * np.pi)
        self._centre, self._log_peak = fit.mean, constant - np.linalg.slogdet(fit.scale)[1]
        if fit.mean.ndim > 1:
            self._centre, self._log_peak = self._centre[:, None], self._log_peak[:, None]

    def whiten(self, coords: Array) -> Array:
        """Return the coordinates in which the normal fit is standard."""
        return (coords - self._centre) @ self._whitener

    def draw(self, size: int, random: Random) -> Array:
        """Return `size` draws, one a row."""
        return self._centre + self._white_draws(size, random) @ self.fit.scale.swapaxes(-1, -2)

    def _white_draws(self, size: int, random: Random) -> Array:
        stretch = np.sqrt(self.df / random.chisquare(self.df, (size, 1)))
        return stretch * random.standard_normal((size, self.n_dim))

    def log_pdf(self, coords: Array) -> Array:
        """Return the log density."""
        return self._log_peak - self._power * self._fall(self.whiten(coords))

    def _fall(self, white: Array) -> Array:
        return np.log1p(np.einsum("...d,...d->...", white, white) / self.df)

    def gradient(self, coords: Array) -> Array:
        """Return the gradient of `log_pdf`."""
        white = self.whiten(coords)
        radius = np.square(white).sum(axis=-1, keepdims=True)
        return (
            -(self.df + self.n_dim) / (self.df + radius) * white @ self._whitener.swapaxes(-1, -2)
        )

    def log_ratio(self, walkers: Walkers) -> Array:
        """Return the log of the target's density over this one."""
        return walkers.records[..., LOG_DENSITY] - self.log_pdf(walkers.coords)
