"""Predictive distributions, row by row, in a form that can be mixed and inverted."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from skwbic.numerics.arrays import Array


class Quantiles(Protocol):
    """What it takes to find the quantiles of one distribution for each of some rows."""

    @property
    def is_discrete(self) -> bool:
        """Whether it lives on the integers."""

    def cdf(self, values: Array) -> Array:
        """Return each row's probability of `values` or less."""

    def bracket(self, probability: float) -> tuple[Array, Array]:
        """Return bounds between which each row's quantile lies."""


class Predictive(Quantiles, Protocol):
    """One distribution for each of some rows."""

    def mean(self) -> Array:
        """Return each row's mean."""

    def variance(self) -> Array:
        """Return each row's variance."""


class StudentMixture(NamedTuple):
    """A weighted mixture of Student-t distributions; `df=np.inf` makes them normal."""

    weights: Array
    """Shape (components,), summing to 1."""
    location: Array
    """Shape (components, rows)."""
    scale: Array
    """Broadcasts against `location`; zero is a point mass."""
    df: float

    @property
    def is_discrete(self) -> bool:
        return False

    def mean(self) -> Array:
        return self.weights @ self.location

    def variance(self) -> Array:
        if self.df <= 2:
            return np.full(self.location.shape[1], np.inf)
        within = np.square(self.scale) / (1 - 2 / self.df)
        return self.weights @ (within + np.square(self.location - self.mean()))

    def cdf(self, values: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.nan_to_num((values - self.location) / self.scale, nan=np.inf)
        return self.weights @ (ndtr(z) if np.isinf(self.df) else stdtr(self.df, z))

    def bracket(self, probability: float) -> tuple[Array, Array]:
        z = ndtri(probability) if np.isinf(self.df) else stdtrit(self.df, probability)
        quantiles = self.location + z * self.scale
        return quantiles.min(axis=0), quantiles.max(axis=0)


class Average(NamedTuple):
    """The weighted mixture of several models' predictive distributions."""

    weights: Array
    parts: Sequence[Quantiles]

    @property
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    def cdf(self, values: Array) -> Array:
        return self.weights @ np.array([part.cdf(values) for part in self.parts])

    def bracket(self, probability: float) -> tuple[Array, Array]:
        bounds = np.array([part.bracket(probability) for part in self.parts])
        return bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)


def central_intervals(predictive: Quantiles, coverage: float) -> Array:
    """Return each row's central interval, in shape (rows, 2)."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, as 0.95 does; got {coverage!r}.")
    return np.stack([quantile(predictive, (1 + side * coverage) / 2) for side in (-1, 1)], axis=-1)


def quantile(predictive: Quantiles, probability: float) -> Array:
    """Return each row's least value whose cdf reaches `probability`."""
    low, high = (np.array(bound, dtype=float) for bound in predictive.bracket(probability))
    if predictive.is_discrete:
        while np.any(low < high):
            middle = np.floor((low + high) / 2)
            reached = predictive.cdf(middle) >= probability
            low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
        return high

    # False position on the normal scale, where the cdf is nearly a line, with the Illinois rule.
    def excess(values: Array) -> Array:
        return ndtri(np.clip(predictive.cdf(values), 1e-300, 1 - 1e-16)) - ndtri(probability)

    kept, latest, kept_excess, latest_excess = low, high, excess(low), excess(high)
    is_at_low = kept_excess > -1e-9
    for _ in range(100):
        active = (np.abs(latest_excess) > 1e-9) & (kept_excess * latest_excess < 0)
        active &= np.abs(latest - kept) > 1e-15 * np.abs(latest)
        if not active.any():
            break
        share = latest_excess / np.where(active, latest_excess - kept_excess, np.inf)
        guess = latest + share * (kept - latest)
        guess_excess = excess(guess)
        crossed = guess_excess * latest_excess < 0
        kept = np.where(crossed, latest, kept)
        kept_excess = np.where(crossed, latest_excess, np.where(active, 0.5, 1) * kept_excess)
        latest, latest_excess = guess, guess_excess
    return np.where(is_at_low, low, latest)
