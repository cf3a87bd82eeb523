"""Families of positive numbers, such as costs and times, whose predictor is on the log scale."""

from abc import abstractmethod

import numpy as np
from scipy import stats
from scipy.special import digamma, erfcx, gammaln, log_ndtr

from skwbic.models.glm.families.base import (
    MAX_EXPONENT,
    Derivatives,
    Distribution,
    Family,
    refuse,
    variance,
)
from skwbic.numerics.arrays import Array

LOG_SPREAD_SCALE = 2.0
"""The prior's standard deviation of the log of the noise's spread, about that of log y."""
LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Positive(Family):
    """What they share: the observed y is log y, and one extra parameter sets its spread."""

    kind = "density"
    has_log_link = True
    flat_intercept = "a flat intercept on the log scale"
    default_datum = 0.0
    n_extra = 1

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        refuse(
            y <= 0,
            y,
            "y holds {}, but this family's y is positive. For counts use "
            "family='negative-binomial', and for other numbers 'normal' or 'student-t'.",
        )
        refuse((datum != 0) & (datum != 1), datum, "censored must be True or False; got {}.")
        exact = weights * (datum == 0)
        if not exact.any():
            raise ValueError(
                "Every row is censored, from row 0 on, so nothing bounds y from above. censored is "
                "True where y is only a lower bound: if it marks the events, pass its opposite. "
                "To model who outlasts a fixed time, use family='logistic'."
            )
        self.centre = float(np.average(np.log(y), weights=weights))
        # Where most rows are censored at one time, only the others show the spread.
        self.unit = max(variance(np.log(y), weights), variance(np.log(y), exact))
        if self.unit < 1e-24:
            raise ValueError(
                f"y is {y[weights.argmax()]:g} in every row, as if it were 1 sample, so it has no "
                "spread for this family to fit. Use family='normal'."
            )

    def observed(self, y: Array, datum: Array) -> tuple[Array, Array]:
        return np.column_stack([np.log(y), datum]), np.zeros(len(y))

    def first_guess(self, y: Array) -> Array:
        return y[:, 0]

    def _spread(self, extra: Array) -> Array:
        return np.sqrt(self.unit) * np.exp(LOG_SPREAD_SCALE * extra)


class Gamma(Positive):
    """y has the mean exp(eta), and the spread is its coefficient of variation."""

    def _shape(self, extra: Array) -> Array:
        return self._spread(extra) ** -2

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        shape, log_ratio = self._shape(extra), y[:, 0] - eta[:, 0]
        excess = np.expm1(np.minimum(log_ratio, MAX_EXPONENT))
        value = shape * (log_ratio - excess)
        return value, (shape * excess)[:, None], -2 * LOG_SPREAD_SCALE * value[:, None]

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        shape = self._shape(extra)
        # For precise data the gamma functions cancel to rounding; Stirling's series does not.
        is_large, log_shape = shape > 2000, np.log(shape)
        series = log_shape / 2 - LOG_ROOT_TWO_PI - 1 / (12 * shape)
        value = np.where(is_large, series, shape * (log_shape - 1) - gammaln(shape))
        slope = np.where(is_large, 0.5 + 1 / (12 * shape), shape * (log_shape - digamma(shape)))
        return value - y[:, 0], (-2 * LOG_SPREAD_SCALE * slope * np.ones(len(y)))[:, None]

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return (self._shape(extra) * np.exp(y[:, 0] - eta[:, 0]))[:, None, None]

    def extras(self, extra: Array) -> dict[str, Array]:
        return {"shape": self._shape(extra[:, 0])}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return np.exp(eta[:, 0])

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        shape = self._shape(extra)
        return stats.gamma(shape, scale=np.exp(eta[:, 0]) / shape)


class Lifetime(Positive):
    """log y = eta + spread z. Where a row is censored, y is only a lower bound."""

    row_data = "censored"

    @abstractmethod
    def _standard(self, z: Array, is_censored: Array) -> tuple[Array, Array, Array]:
        """Return the log density or log survival of z, and minus its first two derivatives."""

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        spread = self._spread(extra)
        z = (y[:, 0] - eta[:, 0]) / spread
        value, fall, _ = self._standard(z, y[:, 1] > 0)
        return value, (fall / spread)[:, None], (LOG_SPREAD_SCALE * fall * z)[:, None]

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        is_exact = np.broadcast_to(1 - y[:, 1], (len(extra), len(y)))
        log_jacobian = -np.log(self._spread(extra)) - y[:, 0]
        return is_exact * log_jacobian, -LOG_SPREAD_SCALE * is_exact[:, None]

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        spread = self._spread(extra)
        bend = self._standard((y[:, 0] - eta[:, 0]) / spread, y[:, 1] > 0)[2]
        return (bend / np.square(spread))[:, None, None]

    def cdf_range(self, eta: Array, extra: Array, y: Array, datum: Array) -> tuple[Array, Array]:
        below = self.distribution(eta, extra, datum).cdf(y)
        return below, np.maximum(below, datum)


class Lognormal(Lifetime):
    """z is normal, so eta is the log of the median."""

    def _standard(self, z: Array, is_censored: Array) -> tuple[Array, Array, Array]:
        value, fall, bend = -np.square(z) / 2 - LOG_ROOT_TWO_PI, z.copy(), np.ones(z.shape)
        bounds = z[:, is_censored]
        hazard = np.sqrt(2 / np.pi) / erfcx(bounds / np.sqrt(2))
        value[:, is_censored], fall[:, is_censored] = log_ndtr(-bounds), hazard
        bend[:, is_censored] = np.clip(hazard * (hazard - bounds), 0, 1)
        return value, fall, bend

    def extras(self, extra: Array) -> dict[str, Array]:
        return {"sigma": self._spread(extra[:, 0])}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return np.exp(eta[:, 0] + np.square(self._spread(extra)) / 2)

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        return stats.lognorm(self._spread(extra), scale=np.exp(eta[:, 0]))


class Weibull(Lifetime):
    """exp(z) is exponential, so eta is the log of the scale, and the shape is 1 / spread."""

    def _standard(self, z: Array, is_censored: Array) -> tuple[Array, Array, Array]:
        hazard = np.exp(np.minimum(z, MAX_EXPONENT))
        return z * ~is_censored - hazard, hazard - ~is_censored, hazard

    def extras(self, extra: Array) -> dict[str, Array]:
        return {"shape": 1 / self._spread(extra[:, 0])}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return np.exp(eta[:, 0] + gammaln(1 + self._spread(extra)))

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        return stats.weibull_min(1 / self._spread(extra), scale=np.exp(eta[:, 0]))
