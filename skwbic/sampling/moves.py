"""Moves for smooth targets. Each walker moves alone, so walkers are independent chains."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from skwbic.models.base import Array, Gaussian
from skwbic.sampling.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Walkers


class StudentT:
    """A multivariate Student-t about a normal fit, whose tails cover a skewed target."""

    def __init__(self, fit: Gaussian) -> None:
        self.fit = fit
        self.n_dim = len(fit.mean)
        # With fewer degrees of freedom, the radius would stray far from a normal's in many
        # dimensions.
        self.df = 4.0 + 2 * self.n_dim
        self._whitener = np.linalg.inv(fit.scale).T
        self._log_constant = (
            gammaln((self.df + self.n_dim) / 2)
            - gammaln(self.df / 2)
            - self.n_dim / 2 * np.log(self.df * np.pi)
            - np.linalg.slogdet(fit.scale)[1]
        )

    def whiten(self, coords: Array) -> Array:
        """Return the coordinates in which the normal fit is standard."""
        return (coords - self.fit.mean) @ self._whitener

    def draw(self, size: int, random: np.random.Generator | np.random.RandomState) -> Array:
        """Return `size` draws, one a row."""
        stretch = np.sqrt(self.df / random.chisquare(self.df, (size, 1)))
        return (
            self.fit.mean + stretch * random.standard_normal((size, self.n_dim)) @ self.fit.scale.T
        )

    def log_ratio(self, walkers: Walkers) -> Array:
        """Return the log of the target's density over this one."""
        radius = np.square(self.whiten(walkers.coords)).sum(axis=-1)
        log_pdf = self._log_constant - (self.df + self.n_dim) / 2 * np.log1p(radius / self.df)
        return walkers.records[..., LOG_DENSITY] - log_pdf


class IndependenceMove(ArrayMove):
    """Proposes from a fixed distribution, wherever the walker is (Tierney, 1994)."""

    def __init__(self, proposal: StudentT) -> None:
        self.proposal = proposal

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        coords = self.proposal.draw(len(current.coords), random)
        proposed = Walkers(coords, density(coords))
        return proposed, self.proposal.log_ratio(proposed) - self.proposal.log_ratio(current)


class HamiltonianMove(ArrayMove):
    """Leapfrog trajectories in coordinates whitened by `scale` (Neal, 2011)."""

    def __init__(self, scale: Array, step_size: float, n_leaps: int) -> None:
        self.scale = scale
        self.step_size = step_size
        self.n_leaps = n_leaps

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        coords, records = current
        # A step of random length cannot resonate, and frees a walker where the target is stiff.
        step = self.step_size * random.uniform(0.5, 1.3, (len(coords), 1))
        momentum = random.standard_normal(coords.shape)
        start = records[:, LOG_DENSITY] - np.square(momentum).sum(axis=1) / 2
        for _ in range(self.n_leaps):
            momentum += step / 2 * records[:, GRADIENT] @ self.scale
            coords = coords + step * momentum @ self.scale.T
            records = density(coords)
            momentum += step / 2 * records[:, GRADIENT] @ self.scale
        end = records[:, LOG_DENSITY] - np.square(momentum).sum(axis=1) / 2
        return Walkers(coords, records), end - start
