"""Independent groups of walkers, each with its own estimate of the integral that it samples."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skwbic.models.base import Array
from skwbic.sampling.base import Measurement
from skwbic.sampling.ensemble import LOG_LIKELIHOOD, Walkers
from skwbic.sampling.errors import mean_of_groups


class Population(NamedTuple):
    """Walkers at one beta, in consecutive groups of equal size.

    A small group may hold the modes in the wrong proportions, but its average times its
    integral is unbiased. So groups count in proportion to their integrals, never equally.
    """

    beta: float
    walkers: Walkers
    log_integrals: Array
    """Each group's estimate of the log of the integral of prior x L**beta."""
    step: float = 1.0
    """A factor on the length of a move, tuned on the way."""
    n_steps: int = 0
    """The steps taken since the prior."""

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.log_integrals)

    @property
    def shares(self) -> Array:
        """How much each group counts; they sum to 1."""
        return softmax(self.log_integrals)

    @property
    def effective_groups(self) -> float:
        """The number of equal groups that would give the same precision."""
        return float(1 / np.square(self.shares).sum())

    @property
    def log_likelihood(self) -> Array:
        """Of each walker, with shape (groups, walkers in a group)."""
        return self.grouped(self.walkers.records[:, LOG_LIKELIHOOD])

    def grouped(self, values: Array) -> Array:
        """Give one value a walker the shape (groups, walkers in a group)."""
        return values.reshape(self.n_groups, -1)

    def resample(self, log_weights: Array, rng: np.random.Generator) -> "Population":
        """Multiply the density by each walker's weight, and resample within groups."""
        log_weights = self.grouped(log_weights)
        size, top = log_weights.shape[1], log_weights.max(axis=1)
        alive = np.isfinite(top)
        # A group with no weight left counts for nothing, and walks on as a copy of another.
        source = np.where(alive, np.arange(self.n_groups), top.argmax())
        totals = np.exp(log_weights[source] - top[source, None]).cumsum(axis=1)
        reached = np.floor(totals / totals[:, -1:] * size + rng.random((self.n_groups, 1)))
        counts = np.diff(np.minimum(reached, size), prepend=0, axis=1).astype(int)
        index = np.repeat((size * source[:, None] + np.arange(size)).ravel(), counts.ravel())
        return self._replace(
            walkers=self.walkers.take(index),
            log_integrals=self.log_integrals + top + np.log(totals[:, -1] / size),
        )

    def average(self, means: Array) -> Measurement:
        """Combine each group's mean of some quantity."""
        shares, others = self.shares, self._shares_without_each()
        return _jackknife(float(shares @ means), others @ means)

    def log_integral(self) -> Measurement:
        """Return the log of the groups' mean integral."""
        total = np.logaddexp.reduce(self.log_integrals) - np.log(self.n_groups)
        others = np.logaddexp.reduce(self._without_each(), axis=1) - np.log(self.n_groups - 1)
        return _jackknife(total, others)

    def _without_each(self) -> Array:
        floored = np.maximum(self.log_integrals, self.log_integrals.max() - 50)
        return np.where(np.eye(self.n_groups, dtype=bool), -np.inf, floored)

    def _shares_without_each(self) -> Array:
        return softmax(self._without_each(), axis=1)


def _jackknife(estimate: float, without_each: Array) -> Measurement:
    """Remove the leading bias of a ratio or a logarithm, and find its error (Tukey, 1958)."""
    return mean_of_groups(estimate + (len(without_each) - 1) * (estimate - without_each))
