"""Coordinates in which a user's parameters are of like size, and positive ones are logarithms."""

import numpy as np

from skwbic.numerics.arrays import Array


class Coordinates:
    """A map between parameters and the coordinates that are searched and sampled.

    `draws` from the prior, one a row, set the units. A parameter that `keeps_sign` is
    unit x exp(coordinate) and any other is unit x coordinate: no shift, so no lost digits.
    `bounds`, of shape (2, parameters), is the support, where it is known.

    Attributes
    ----------
    centre, width, low, high : ndarray of shape (parameters,)
        The prior's median, spread and support, in coordinates.
    extent : ndarray of shape (parameters,)
        The length of the support, in the parameters' own units.
    """

    def __init__(self, draws: Array, keeps_sign: Array, bounds: Array | None = None) -> None:
        median = np.median(draws, axis=0)
        self.is_log = keeps_sign & (median != 0)
        self.unit = np.where(self.is_log, median, 2 ** np.round(np.log2(_spread(draws))))
        coords = self.from_values(draws)
        self.centre, self.width = np.median(coords, axis=0), _spread(coords)
        if bounds is None:
            bounds = np.outer([-np.inf, np.inf], np.ones(len(median)))
        self.low, self.high = np.sort(self.from_values(bounds), axis=0)
        self.extent = bounds[1] - bounds[0]

    def covers(self, values: Array) -> Array:
        """Return whether each row of `values` has coordinates: no logarithm is of a wrong sign."""
        return np.all((values / self.unit > 0) | ~self.is_log, axis=1)

    def to_values(self, coords: Array) -> Array:
        """Return the parameters at `coords`."""
        return self.unit * np.exp(coords, out=coords.copy(), where=self.is_log)

    def from_values(self, values: Array) -> Array:
        """Return the coordinates of the parameters `values`."""
        ratios = values / self.unit
        return np.log(np.maximum(ratios, 1e-300), out=ratios, where=self.is_log)

    def log_jacobian(self, coords: Array) -> Array:
        """Return what a log density gains in passing from parameters to coordinates."""
        return coords @ self.is_log + np.log(np.abs(self.unit)).sum()


def _spread(draws: Array) -> Array:
    """Return a standard deviation that ignores heavy tails."""
    lower, upper = np.quantile(draws, [0.16, 0.84], axis=0)
    return np.where(upper > lower, (upper - lower) / 2, 1.0)
