"""Families of any real number: normal and Student-t noise about the predictor."""

import numpy as np
from scipy import stats

from skwbic.inference.model import FLAT_INTERCEPT, JEFFREYS_NOISE
from skwbic.models.glm.families.base import (
    Derivatives,
    Distribution,
    Family,
    Kernel,
    refuse,
    variance,
)
from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import rss_floor
from skwbic.numerics.noise import Noise


class Residuals(Kernel):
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


class Normal(Family):
    """y = eta + s sigma z, where sigma is the row's error bar. `extra` is log s², less a unit."""

    kind = "density"
    row_data = "sigma"
    flat_intercept = FLAT_INTERCEPT
    improper_extras = frozenset({JEFFREYS_NOISE})
    n_extra = 1
    noise = Noise()

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        refuse(datum == 0, datum, "sigma must be positive; got {}.")
        precisions = weights / np.square(datum)
        self.centre = float(np.average(y, weights=precisions))
        self.unit = variance(y, precisions) or 1.0
        self._noise_unit = self.unit * precisions.sum() / weights.sum()
        floor = rss_floor(y, precisions) / weights.sum() / self._noise_unit
        self._residuals = Residuals(self.noise, floor)

    def observed(self, y: Array, datum: Array) -> tuple[Array, Array]:
        return np.column_stack([y, datum * np.sqrt(self._noise_unit)]), np.zeros(len(y))

    def first_guess(self, y: Array) -> Array:
        return y[:, 0]

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        value, slope, by_extra = self._residuals.kernel((eta - y[:, 0]) / y[:, 1], extra, y)
        return value, slope / y[:, 1], by_extra

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        value, slope = self._residuals.base(extra, y)
        return value - np.log(y[:, 1]), slope

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return self._residuals.curvature((eta - y[:, 0]) / y[:, 1], extra, y) / np.square(y[:, 1])

    def extras(self, extra: Array) -> dict[str, Array]:
        return {"noise_variance": self._noise_unit * np.exp(extra[:, 0])}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return eta[:, 0]

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        scale = datum * np.sqrt(self._noise_unit * np.exp(extra))
        if self.noise.is_normal:
            return stats.norm(eta[:, 0], scale)
        return stats.t(self.noise.df, eta[:, 0], scale)


class Student(Normal):
    """The same, where z follows Student's t with 4 degrees of freedom."""

    noise = Noise(4.0)
