"""Condenses thousands of posterior draws a row into a few weighted nodes a row."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from skwbic.numerics.arrays import Array

SHARES = ndtr(np.linspace(-3, 3, 25))
"""Where the sorted draws are cut: the strata are thin in the tails, which intervals read."""
SPREAD_SHARES = ndtr(np.array([-1.0, 0.0, 1.0]))


class Strata(NamedTuple):
    """The components of a mixture for each row."""

    weights: Array
    """Shape (nodes,), summing to 1."""
    locations: Array
    """Shape (nodes, rows)."""
    spreads: Array
    """Shape (nodes, parameters)."""


def _cuts(size: int, shares: Array) -> Array:
    return np.unique(np.r_[0, np.rint(size * shares), size].astype(int))


def stratify(locations: Array, spreads: Array) -> Strata:
    """Average `locations` (draws, rows) and `spreads` (draws, ...) within cells of like draws."""
    spreads, groups = spreads.reshape(len(locations), -1), [np.arange(len(spreads))]
    for values in spreads.T[np.ptp(spreads, axis=0) > 0]:
        groups = [
            part
            for group in groups
            for part in np.split(
                group[np.argsort(values[group])], _cuts(len(group), SPREAD_SHARES)[1:-1]
            )
        ]
    parts = []
    for group in groups:
        cuts = _cuts(len(group), SHARES)
        sizes = np.diff(cuts)[:, None]
        ordered = np.sort(np.ascontiguousarray(locations[group].T))
        means = np.add.reduceat(ordered, cuts[:-1], axis=1).T / sizes
        shared = np.tile(spreads[group].mean(axis=0), (len(sizes), 1))
        parts.append((sizes[:, 0] / len(spreads), means, shared))
    return Strata(*map(np.concatenate, zip(*parts, strict=True)))


class Empirical(NamedTuple):
    """The distribution of `draws`, which have shape (draws, rows)."""

    draws: Array

    @property
    def is_discrete(self) -> bool:
        return False

    def mean(self) -> Array:
        return self.draws.mean(axis=0)

    def variance(self) -> Array:
        return self.draws.var(axis=0)

    def cdf(self, values: Array) -> Array:
        return (self.draws <= values).mean(axis=0)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        ordered = np.sort(np.ascontiguousarray(self.draws.T))
        # Each draw stands at the middle of its share of the probability.
        place = np.clip(probability * len(self.draws) - 0.5, 0, len(self.draws) - 1)
        low, high = ordered[..., int(place)].T, ordered[..., int(np.ceil(place))].T
        with np.errstate(invalid="ignore"):
            quantiles = np.fmax(low + place % 1 * (high - low), low)
        return quantiles, quantiles
