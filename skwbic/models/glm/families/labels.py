"""Families of labels, coded 0, 1, ..., and of successes in trials."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import helmert
from scipy.special import expit, gammaln, log_expit, logit, softmax

from skwbic.models.glm.families.base import Derivatives, Distribution, Family, is_fraction, refuse
from skwbic.numerics.arrays import Array

MAX_CLASSES = 256
FEW_CLASSES = 30
"""More classes than this, with under two rows each on average, are taken for an identifier."""


def count_classes(y: Array, weights: Array) -> int:
    """Return the number of classes, unless it is too large to be meant."""
    n_classes, n = int(y.max()) + 1, max(weights.sum(), np.count_nonzero(weights))
    if n_classes > min(MAX_CLASSES, max(FEW_CLASSES, n / 2)):
        raise ValueError(
            f"y holds {n_classes:,} classes in {n:,.0f} rows, as an identifier or a measurement "
            f"would. The limit is {MAX_CLASSES} classes, and beyond {FEW_CLASSES} two rows a class "
            "on average. Check that y is the right column, merge rare classes, or use a regressor."
        )
    return n_classes


class Categorical(NamedTuple):
    """Codes whose `cumulative` probabilities have shape (classes, draws, rows)."""

    cumulative: Array

    def cdf(self, values: Array) -> Array:
        codes = np.arange(len(self.cumulative))[:, None, None]
        return np.where(codes <= values, self.cumulative, 0.0).max(axis=0)

    def ppf(self, probability: Array | float) -> Array:
        return (self.cumulative[:-1] < probability).sum(axis=0)

    def var(self) -> Array:
        above = 1 - self.cumulative
        return np.tensordot(2 * np.arange(len(above)) + 1, above, 1) - above.sum(axis=0) ** 2

    def rvs(self, *, random_state: np.random.Generator) -> Array:
        return self.ppf(random_state.random(self.cumulative.shape[1:]))


class Labels(Family):
    """A family whose mean is the probability of each class."""

    kind = "labels"
    unit = 4.0

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        self.n_classes = count_classes(y, weights)

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        return Categorical(self.mean(eta, extra, datum).swapaxes(0, 1).cumsum(axis=0))


class Multinomial(Labels):
    """Classes whose logits are orthonormal contrasts, so that no class is special."""

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        super().__init__(y, weights, datum)
        self.n_predictors, self.unit = self.n_classes - 1, float(self.n_classes)
        self.contrasts = helmert(self.n_classes).T
        """Takes the predictors to the logits of the classes, which sum to zero."""

    @classmethod
    def of(cls, y: Array, weights: Array, datum: Array) -> Family:
        return (Bernoulli if y.max() < 2 else cls)(y, weights, datum)

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, None]:
        logits = self.contrasts @ eta
        logits -= logits.max(axis=1, keepdims=True)
        at_y = slice(None), y.astype(int), np.arange(len(y))
        observed, odds = logits[at_y], np.exp(logits, out=logits)
        total = odds.sum(axis=1)
        odds *= -1 / total[:, None]
        odds[at_y] += 1
        return observed - np.log(total), self.contrasts.T @ odds, None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        probabilities = self.mean(eta, extra, y).swapaxes(1, 2)
        deviations = self.contrasts - (probabilities @ self.contrasts)[:, :, None]
        deviations *= np.sqrt(probabilities)[..., None]
        return np.moveaxis(deviations.swapaxes(2, 3) @ deviations, 1, 3)

    def curvature_trace(self, eta: Array, extra: Array, y: Array, leverage: Array) -> Array:
        probabilities = np.ascontiguousarray(self.mean(eta, extra, y).transpose(2, 0, 1))
        by_class = self.contrasts @ np.ascontiguousarray(leverage.T) @ self.contrasts.T
        own = by_class.diagonal(axis1=1, axis2=2)[:, None]
        return np.einsum("rwk,rwk->w", own - probabilities @ by_class, probabilities)

    def named(self, intercept: Array, coef: Array, extra: Array) -> dict[str, Array]:
        return {"coef": self.contrasts @ coef, "intercept": intercept @ self.contrasts.T}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return softmax(self.contrasts @ eta, axis=1)


def _logistic_density(eta: Array) -> Array:
    odds = np.exp(np.maximum(-np.abs(eta), -700))
    return odds / np.square(1 + odds)


class Bernoulli(Labels):
    """Two classes, whose predictor is the log odds of the second."""

    def kernel(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array, None]:
        sign = 2.0 * y - 1
        against = eta[:, 0] * -sign
        if against.max() > 700:
            return log_expit(-against), (sign * expit(against))[:, None], None
        # This is the inner loop of every search, and several times as fast as `log_expit`.
        odds = np.exp(against, out=against)
        probability = odds + 1
        np.reciprocal(probability, out=probability)
        odds *= probability
        odds *= sign
        return np.log(probability, out=probability), odds[:, None], None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return _logistic_density(eta)[:, None]

    def named(self, intercept: Array, coef: Array, extra: Array) -> dict[str, Array]:
        return {"coef": coef, "intercept": intercept}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        odds = np.exp(np.clip(eta, -700, 700))
        first = 1 / (1 + odds)
        return np.concatenate([first, odds * first], axis=1)


class Ordinal(Labels):
    """Ordered classes, with P(y <= k) = expit(cutpoint k - eta) (McCullagh, 1980).

    The cutpoints sum to zero, since eta has the intercept. The gaps between them are lognormal,
    about those that would make all classes equally likely.
    """

    LOG_GAP_SCALE = 1.5

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        super().__init__(y, weights, datum)
        self.n_extra = self.n_classes - 2
        self._even_gaps = np.diff(logit(np.arange(1, self.n_classes) / self.n_classes))
        sums = np.tri(self.n_classes - 1, self.n_extra, -1).T
        self._to_cutpoints = sums - sums.mean(axis=1, keepdims=True)

    def _gaps(self, extra: Array) -> Array:
        return self._even_gaps * np.exp(self.LOG_GAP_SCALE * extra)

    def _margins(self, eta: Array, extra: Array, y: Array) -> tuple[Array, Array]:
        """Return how far eta lies above the lower cutpoint of each y, and below the upper."""
        cutpoints, codes = self._gaps(extra) @ self._to_cutpoints, y.astype(int)
        ends = np.pad(cutpoints, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        return eta[:, 0] - ends[:, codes], ends[:, codes + 1] - eta[:, 0]

    # expit(b) - expit(a) = expit(b) expit(-a) (1 - exp(a - b)), whose last factor is the base.
    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        above, below = self._margins(eta, extra, y)
        up, down, codes = expit(-above), expit(-below), y.astype(int)
        moves = np.pad(self._to_cutpoints, [(0, 0), (1, 1)])
        by_gap = down[:, None] * moves[:, codes + 1] - up[:, None] * moves[:, codes]
        by_gap *= self.LOG_GAP_SCALE * self._gaps(extra)[..., None]
        return log_expit(above) + log_expit(below), (up - down)[:, None], by_gap

    def base(self, extra: Array, y: Array) -> tuple[Array, Array]:
        gaps, is_in_gap = self._gaps(extra), np.arange(1, self.n_classes - 1)[:, None] == y
        share = -np.expm1(-gaps)
        slope = self.LOG_GAP_SCALE * gaps * np.exp(-gaps) / share
        return np.log(share) @ is_in_gap, slope[..., None] * is_in_gap

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        above, below = self._margins(eta, extra, y)
        return (_logistic_density(above) + _logistic_density(below))[:, None, None]

    def named(self, intercept: Array, coef: Array, extra: Array) -> dict[str, Array]:
        cutpoints = self._gaps(extra) @ self._to_cutpoints - intercept
        return {"coef": coef, "intercept": np.zeros(intercept.shape), "cutpoints": cutpoints}

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        gaps = self._gaps(extra)
        margins = (gaps @ self._to_cutpoints)[..., None] - eta
        probabilities = np.ones((len(eta), self.n_classes, eta.shape[2]))
        probabilities[:, :-1] = expit(margins)
        probabilities[:, 1:] *= expit(-margins)
        probabilities[:, 1:-1] *= -np.expm1(-gaps)[..., None]
        return probabilities


class Binomial(Family):
    """Successes in a known number of trials, whose predictor is the log odds of each."""

    kind = "successes"
    row_data = "trials"
    unit = 4.0

    def __init__(self, y: Array, weights: Array, datum: Array) -> None:
        refuse(is_fraction(datum), datum, "trials must be whole numbers; got {}.")
        refuse(y < 0, y, "y holds {}, but successes are 0 or more. Try family='normal'.")
        refuse(
            is_fraction(y),
            y,
            "y holds {}, which is no number of successes. For a proportion, pass its numerator "
            "as y and its denominator as trials; if it has none, use family='normal'.",
        )
        refuse(
            np.rint(y) > np.rint(datum),
            y,
            "y holds {}, which is more successes than trials. Pass each row's total as trials "
            "(it is 1 if not given), or use family='negative-binomial' for counts with no limit.",
        )
        if not weights @ datum:
            raise ValueError("No row has any trials, so there is nothing to fit.")

    def counted(self, weights: Array, datum: Array) -> Array:
        return weights * (datum > 0)

    def observed(self, y: Array, datum: Array) -> tuple[Array, Array]:
        return np.rint(np.column_stack([y, datum - y])), np.zeros(len(y))

    def first_guess(self, y: Array) -> Array:
        return np.log((y[:, 0] + 0.5) / (y[:, 1] + 0.5))

    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        successes, failures = y.T
        log_for, log_against = log_expit(eta), log_expit(-eta)
        slope = successes * np.exp(log_against) - failures * np.exp(log_for)
        return (successes * log_for + failures * log_against)[:, 0], slope, None

    def base(self, extra: Array, y: Array) -> tuple[Array, None]:
        ways = gammaln(y.sum(axis=1) + 1) - gammaln(y + 1).sum(axis=1)
        return np.broadcast_to(ways, (len(extra), len(y))), None

    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        return (y.sum(axis=1) * _logistic_density(eta))[:, None]

    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        return datum * expit(eta[:, 0])

    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        return stats.binom(np.rint(datum).astype(int), expit(eta[:, 0]))
