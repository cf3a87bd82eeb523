"""Families of counts, whose predictor is the log of the rate in a unit of exposure."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln, log_ndtr, ndtr, xlogy

from skwbic.models.glm.families.base import (
    MAX_EXPONENT,
    Derivatives,
    Distribution,
    Family,
    is_fraction,
    refuse,
)
from skwbic.numerics.arrays import Array


class Counts(Family):
    """What the families of counts share."""

    kind = "counts"
    row_data = "exposure"
    has_log_link = True

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        refuse(
            y < 0,
            y,
            "y holds a negative count, {}. Counts are 0 or more; for other numbers use normal "
            "noise, as BayesPolyRegressor does.",
        )
        refuse(
            (datum == 0) & (y > 0) & (weights > 0),
            y,
            "y holds {}, whose exposure is 0. Events need a positive exposure: correct the row.",
        )
        if not weights @ datum:
            raise ValueError("No row has any exposure, so there is nothing to fit.")
        self.centre = float(np.log((weights @ y + 0.5) / (weights @ datum)))
        if (fractions := y[is_fraction(y) & (weights > 0)]).size:
            self.no_criteria = (
                f"A criterion needs the probability of y, but y holds {fractions[0]:.6g}, which "
                "is not a count. If y is a rate, pass the counts as y and the divisor as exposure."
            )

    def counted(self, weights: Array, datum: Array) -> Array:
        return weights * (datum > 0)

    def observed(self, y: Array, datum: Array) -> tuple[Array, Array]:
        return y, np.log(datum)

    def first_guess(self, y: Array) -> Array:
        return np.log(y + 0.5)

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return np.exp(eta[:, 0]) * datum


class Poisson(Counts):
    """Counts whose variance is their mean."""

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        # Measured from a mean of y, the terms stay small however large the counts are.
        excess = eta[:, 0] - np.log(np.maximum(y, 1e-300))
        slope = y - np.exp(np.minimum(eta, MAX_EXPONENT))
        return y * excess + slope[:, 0], slope, None

    def base(self, extra: Array, y: Array) -> tuple[Array, Array | None]:
        return np.broadcast_to(xlogy(y, y) - y - gammaln(y + 1), (len(extra), len(y))), None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return np.exp(np.minimum(eta, MAX_EXPONENT))[:, None]

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        return stats.poisson(self.mean(eta, extra, datum))


class NegativeBinomial(Counts):
    """Counts of mean m = exp(eta) and variance m + a m², where a is the dispersion.

    `extra` is the normal quantile of a / (1 + a). Unlike log a, it has no long tail towards
    the Poisson limit for walkers to get lost in.
    """

    n_extra = 1

    @staticmethod
    def dispersion(extra: Array) -> Array:
        """Return a."""
        return ndtr(extra) / ndtr(-extra)

    @staticmethod
    def _log_slope(extra: Array) -> Array:
        """Return the derivative of log a."""
        return np.exp(-np.square(extra) / 2) / (np.sqrt(2 * np.pi) * ndtr(extra) * ndtr(-extra))

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        size, log_mean = 1 / self.dispersion(extra), np.minimum(eta[:, 0], MAX_EXPONENT)
        mean = np.exp(log_mean)
        excess = mean / size
        log_inflation = np.log1p(excess) + (eta[:, 0] - log_mean)
        slope = (y - mean) / (1 + excess)
        value = y * eta[:, 0] - (y + size) * log_inflation
        extra_slope = (size * log_inflation + slope - y) * self._log_slope(extra)
        return value, slope[:, None], extra_slope[:, None]

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        size = 1 / self.dispersion(extra)
        total = size + y
        direct = gammaln(total) - gammaln(size) - y * np.log(size)
        direct_slope = y - size * (digamma(total) - digamma(size))
        # Near the Poisson limit the gamma functions cancel to rounding; Stirling's series does not.
        log_growth, correction = np.log1p(y / size), y / size / total / 12
        series = (total - 0.5) * log_growth - y - correction
        series_slope = y - size * log_growth - y / (2 * total) - correction * (1 + size / total)
        is_large = size > 2000
        extra_slope = np.where(is_large, series_slope, direct_slope) * self._log_slope(extra)
        return np.where(is_large, series, direct) - gammaln(y + 1), extra_slope[:, None]

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        mean, dispersion = np.exp(np.minimum(eta, MAX_EXPONENT)), self.dispersion(extra)[:, None]
        return (mean * (1 + dispersion * y) / np.square(1 + dispersion * mean))[:, None]

    def extras(self, extra: Array) -> dict[str, Array]:
        return {"dispersion": self.dispersion(extra[:, 0])}

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        mean = self.mean(eta, extra, datum)
        chance = 1 / (1 + np.maximum(self.dispersion(extra) * mean, 1e-15))
        # The size is taken from the rounded chance, so that the mean is kept however small it is.
        return stats.nbinom(np.maximum(mean * chance / (1 - chance), 1e-300), chance)


class WithZeros(NamedTuple):
    """Counts of this `mean`, a `share` of which are replaced by zeros."""

    counts: Distribution
    mean: Array
    share: Array

    def cdf(self, values: Array) -> Array:
        return self.share * (values >= 0) + (1 - self.share) * self.counts.cdf(values)

    def ppf(self, probability: Array | float) -> Array:
        rest = np.maximum(probability - self.share, 0) / (1 - self.share)
        return np.maximum(self.counts.ppf(rest), 0)

    def var(self) -> Array:
        return (1 - self.share) * (self.counts.var() + self.share * np.square(self.mean))

    def rvs(self, *, random_state: np.random.Generator) -> Array:
        is_kept = random_state.random(self.mean.shape) >= self.share
        return is_kept * self.counts.rvs(random_state=random_state)


class ZeroInflatedPoisson(Counts):
    """Counts of which a constant share are replaced by zeros (Lambert, 1992).

    The last extra parameter is the normal quantile of that share, whose prior is thus uniform.
    """

    plain: ClassVar[type[Counts]] = Poisson

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        super().__init__(y, weights, datum)
        self.counts = self.plain(y, weights, datum)
        self.n_extra = self.counts.n_extra + 1

    def _parts(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, Derivatives]:
        """Return the kernel, the log chance that y was not replaced, and the plain kernel."""
        plain, quantile = self.counts.kernel(eta, extra[:, :-1], y), extra[:, -1:]
        kept = log_ndtr(-quantile) + plain[0]
        value, is_zero = kept.copy(), y == 0
        # The plain base of a zero is 0, so its kernel is all of its probability.
        value[:, is_zero] = np.logaddexp(kept[:, is_zero], log_ndtr(quantile))
        return value, kept - value, plain

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        value, log_kept, (_, slope, plain_slope) = self._parts(eta, extra, y)
        kept, quantile = np.exp(log_kept)[:, None], extra[:, -1:, None]
        log_pdf = -(np.square(quantile) + np.log(2 * np.pi)) / 2
        rise, fall = (np.exp(log_pdf - log_ndtr(side * quantile)) for side in (1, -1))
        by_extra = (1 - kept) * rise - kept * fall
        if plain_slope is not None:
            by_extra = np.hstack([kept * plain_slope, by_extra])
        return value, kept * slope, by_extra

    def base(self, extra: Array, y: Array) -> tuple[Array, Array | None]:
        value, slope = self.counts.base(extra[:, :-1], y)
        return value, None if slope is None else np.hstack([slope, np.zeros(slope.shape)])

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        _, log_kept, (_, slope, _) = self._parts(eta, extra, y)
        kept, plain = np.exp(log_kept), self.counts.curvature(eta, extra[:, :-1], y)[:, 0, 0]
        return (kept * plain - kept * (1 - kept) * slope[:, 0] * slope[:, 0])[:, None, None]

    def extras(self, extra: Array) -> dict[str, Array]:
        return {**self.counts.extras(extra[:, :-1]), "zero_share": ndtr(extra[:, -1])}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return ndtr(-extra[:, -1:]) * super().mean(eta, extra, datum)

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        given = eta, extra[:, :-1], datum
        counts = self.counts.distribution(*given)
        return WithZeros(counts, self.counts.mean(*given), ndtr(extra[:, -1:]))


class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson):
    """The same, of negative binomial counts."""

    plain = NegativeBinomial
