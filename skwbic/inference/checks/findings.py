"""Tests quantile residuals for each kind of misfit, and says how large it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, chdtr, chdtrc, ndtr, ndtri

from skwbic.inference.checks.residuals import ENDLESS, Moments, QuantileResiduals, orthonormal
from skwbic.inference.checks.shape import Trend, best_trend, shares_below
from skwbic.numerics.arrays import Array

LEVEL = 0.006
"""The chance of each kind of false finding."""
LEAST_GAIN = 0.01
"""The nats that mending a misfit must gain, for each exact row's worth of information."""
LEAST_SKEW, HEAVY, LIGHT = 0.4, 1.0, -0.45
"""The skewness and the excess kurtoses that are worth about as much."""
FEW_ZEROS = 0.8
"""Too few zeros are reported below this share of those expected."""
OUTLYING, LEAST_LEAN = 3.5, 0.15
LEAST_ROWS = 20
"""Tails, spread and order are not judged on fewer rows."""
HIGH_LEVERAGE, TIMES_THE_MEAN = 0.25, 10.0
"""A row's leverage is reported if it is above the first, and the mean times the second."""
MAX_CELLS, ROW_LIMITS, RUN = 6_000, (600, 2_000), 20
"""More rows than cells / columns, within these limits, are sampled in runs of so many."""
LEAST_INFORMATION = 0.05
"""Rows that tell less than an exact one are sampled in greater numbers, down to this share."""
SCALES = np.exp(0.2 * np.sinh(np.arange(-8, 11) / 3))[:, None]
EXTRA_ZEROS = np.geomspace(1e-3, 0.9, 16)[:, None]


class Finding(NamedTuple):
    """A way in which a model fails to describe its data.

    Attributes
    ----------
    name : str
        "dispersion", "serial", "spread", "tails", "shape", "zeros" or "leverage".
    message : str
        The size of the misfit, and what to try instead.
    """

    name: str
    message: str


class Misfit(NamedTuple):
    """A finding without its remedy, for which `variant` tells apart the ways that it can go."""

    name: str
    text: str
    variant: str = ""


def repeated_rows(weights: Array, limit: int) -> Array:
    """Return indices of rows, each as often as it counts, or runs of about `limit` of them."""
    if len(weights) <= limit and np.all(weights == 1):
        return np.arange(len(weights))
    totals = np.cumsum(weights)
    size = round(float(totals[-1]))
    if size <= limit:
        places = np.arange(size)
    else:
        # Evenly spread, at uneven steps, so that they alias with no cycle in the rows.
        edges = np.linspace(0, size - RUN, limit // RUN + 1)
        starts = edges[:-1] + np.random.default_rng(0).random(len(edges) - 1) * (edges[1] - RUN)
        places = (np.floor(starts)[:, None] + np.arange(RUN)).ravel()
    return np.searchsorted(totals, places + 0.5).clip(max=len(weights) - 1)


def leverage_of(residuals: QuantileResiduals, weights: Array, information: Array) -> Array:
    """Return the share of its own fitted value that one copy of each row decides."""
    if residuals.leverage is not None:
        return residuals.leverage
    design = residuals.design * (residuals.slopes * np.sqrt(information))[:, None]
    basis = orthonormal(design, weights)
    return np.einsum("rk,rk->r", basis, basis)


class Checker:
    """Tests one response. X has the columns `names`, and `positions` are the caller's row numbers.

    `n_parts` shares the chance of a false finding among several responses.
    """

    def __init__(
        self,
        residuals: QuantileResiduals,
        X: Array,
        weights: Array,
        names: Sequence[str],
        positions: Array,
        *,
        n_parts: int,
    ) -> None:
        self.residuals, self.weights, self.positions = residuals, weights, positions
        self.names = [*names, "the fitted values"]
        self.level, self.X = LEVEL / n_parts, X
        self.whole = Moments.between(residuals.low, residuals.high)
        self.leverage = leverage_of(residuals, weights, self.whole.information)
        limit = np.clip(MAX_CELLS // (1 + X.shape[1]), *ROW_LIMITS)
        worth = max(self.whole.information @ weights / weights.sum(), LEAST_INFORMATION)
        self.rows = repeated_rows(weights, int(limit / worth) + 4 * residuals.design.shape[1])
        self.is_exact = np.array_equal(residuals.low, residuals.high)
        self.is_binary = bool(np.all((residuals.low == -ENDLESS) | (residuals.high == ENDLESS)))
        # A fit shrinks the residuals of the rows that draw it to themselves.
        self.pull = self.leverage * (not residuals.is_drawn)
        self.shrinkage = np.sqrt(np.maximum(1 - self.pull * self.whole.information, 0.0))

    def misfits(self, *, is_ordered: bool) -> Iterator[Misfit]:
        """Yield what is wrong; neighbouring rows are compared only if the table `is_ordered`."""
        residuals, rows, self.is_ordered = self.residuals, self.rows, is_ordered
        self.freedom = len(rows) - self.pull[rows].sum()
        if self.freedom > 0.5 and not (residuals.is_scale_fitted or self.is_binary):
            yield from self._dispersion()
        if self.freedom > 0.5 and residuals.zeros:
            yield from self._zeros(*residuals.zeros)
        if self.freedom > 3 and residuals.expected is not None:
            yield from self._patterns(residuals.expected)
        if self.freedom >= LEAST_ROWS and not self.is_binary:
            yield from self._tails()
        yield from self._leverage()

    def _counts(self, chance: float, gain: float, information: float) -> bool:
        return bool(chance < self.level and gain >= LEAST_GAIN * information)

    def _dispersion(self) -> Iterator[Misfit]:
        if self.is_exact:
            total, freedom = self.whole.square @ self.weights, (1 - self.pull) @ self.weights
            ratio, chance = total / freedom, 2 * min(chdtr(freedom, total), chdtrc(freedom, total))
            gain, information = (ratio - 1 - np.log(ratio + 1e-300)) / 2, 1.0
            text = f"Chi-square is {total:,.1f} on {freedom:,.0f} degrees of freedom: the residuals"
        else:
            rows = self.rows[self.shrinkage[self.rows] > 0.1]
            low, high = (end[rows] / self.shrinkage[rows] for end in self.residuals[:2])
            low, high = low / SCALES, high / SCALES
            first = Moments.between(low, high)
            shift = (first.mean.sum(axis=1) / first.information.sum(axis=1))[:, None]
            heights = Moments.between(low - shift, high - shift).log_likelihood
            heights = (heights - (low == high) * np.log(SCALES)).sum(axis=1)
            ratio, gain = (
                SCALES[heights.argmax(), 0] ** 2,
                heights.max() - heights[SCALES[:, 0] == 1],
            )
            chance, information = chdtrc(1, 2 * gain[0]), self.whole.information[rows].sum()
            gain, text = gain[0], "The residuals"
        if self._counts(chance, gain, information):
            text += f" are {np.sqrt(ratio):.2g} times as wide as the model allows."
            yield Misfit("dispersion", text, "" if ratio > 1 else "narrow")

    def _zeros(self, is_zero: Array, chances: Array) -> Iterator[Misfit]:
        rows = self.rows
        size, seen, share = len(rows), int(is_zero[rows].sum()), chances[rows].mean()
        odds = is_zero[rows] / np.maximum(chances[rows], 1e-300)
        gain = max(np.log1p(EXTRA_ZEROS * (odds - 1)).sum(axis=1).max(), 0.0)
        # Unequal chances make the number of zeros vary less than a binomial's.
        worth = share * (1 - share) / max(chances[rows] @ (1 - chances[rows]) / size, 1e-300)
        scaled = seen * worth, int(size * min(worth, 1e3)), share
        excess = seen / size - share
        if worth < 1e3:
            gain = max(gain, size * worth * excess**2 / (2 * max(share, seen / size)))
        tail = bdtrc(scaled[0] - 1, *scaled[1:]) if excess > 0 else bdtr(*scaled)
        chance = 1.5 * min(tail, chdtrc(1, 2 * gain) / 2)
        is_visible = excess > 0 or seen < FEW_ZEROS * share * size
        if is_visible and self._counts(chance, gain, self.whole.information[rows].sum()):
            found, expected = is_zero @ self.weights, chances @ self.weights
            text = f"y has {found:,.0f} zeros, where the model expects {expected:,.1f}."
            yield Misfit("zeros", text, "" if excess > 0 else "few")

    def _patterns(self, expected: Array) -> Iterator[Misfit]:
        """Yield the findings of shape, and then of serial and spread about any trend."""
        residuals, rows = self.residuals, self.rows
        columns = np.column_stack([self.X[rows], expected[rows]])
        if np.ptp(expected) <= 1e-9 * np.abs(expected).max():
            columns[:, -1] = 0.0
        shares, root = shares_below(columns), np.sqrt(self.whole.information[rows])
        slopes = np.broadcast_to(residuals.slopes, len(expected))[rows] * root
        basis = orthonormal(residuals.design[rows] * slopes[:, None])
        scores = self.whole.mean[rows] / root
        scores -= basis @ (scores @ basis)
        scale = np.square(self.whole.mean[rows]).sum() / (root @ root) * len(rows) / self.freedom
        if not scale > 0:
            return
        trend = best_trend(columns, shares, scores, slopes, basis, n_raw=self.X.shape[1])
        if trend and not self._is_real(trend, scores, scale, 0.0):
            trend = None
        serial = self._serial((scores - trend.shifts if trend else scores) * root, basis)
        if trend and serial and not self._is_real(trend, scores, scale, serial[0]):
            trend, serial = None, self._serial(scores * root, basis)
        shifts = np.zeros(len(rows))
        if trend:
            share = min(trend.statistic / scale / self.freedom, 1.0)
            along = " and ".join(self.names[i] for i in trend.columns)
            how = "the product of " * (len(trend.columns) > 1)
            text = f"The residuals follow {how}{along}, which explains {share:.0%} of them."
            yield Misfit("shape", text, "pair" if how else "")
            shifts = trend.shifts / root
        if serial:
            yield serial[1]
        if self.freedom >= LEAST_ROWS and not self.is_binary:
            yield from self._spread(shares, shifts)

    def _is_real(self, trend: Trend, scores: Array, scale: float, correlation: float) -> bool:
        """Whether a trend stands out from noise of this correlation between neighbours."""
        rows, unit = self.rows, trend.shifts / np.sqrt(trend.statistic + 1e-300)
        share = min(trend.statistic / scale / self.freedom, 1 - 1e-12)
        statistic = -(self.freedom - trend.n_terms / 2 - 1) * np.log1p(-share)
        if not self.residuals.is_scale_fitted:
            statistic = min(statistic, trend.statistic)
        if self.is_exact:
            # A trend may rest on the rows whose noise is the widest.
            left = np.square(scores - trend.shifts)
            statistic /= max(np.square(unit) @ left / (left.mean() + 1e-300), 1.0)
        else:
            # Far from the bulk, a score overstates what one rare event can show.
            shifts = trend.shifts / np.sqrt(self.whole.information[rows]) * [[0.3], [0.6], [1], [2]]
            moved = Moments.between(*(end[rows] - shifts for end in self.residuals[:2]))
            gains = moved.log_likelihood.sum(axis=1) - self.whole.log_likelihood[rows].sum()
            statistic = min(statistic, 2.2 * gains.max())
        echo = correlation * (unit[1:] @ unit[:-1])
        statistic = max(statistic, 0.0) * min((1 - echo) / (1 + echo), 1.0)
        chance = chdtrc(trend.n_terms, statistic) * trend.n_tried / 2
        gain = (statistic - trend.n_terms) / 2
        return self._counts(chance, gain, self.whole.information[rows].sum())

    def _serial(self, values: Array, basis: Array) -> tuple[float, Misfit] | None:
        """Return the correlation of neighbours and the finding, if rows 1 or 2 apart are alike."""
        if not self.is_ordered or self.freedom < LEAST_ROWS:
            return None
        found, values = [], values.clip(-4 * values.std(), 4 * values.std())
        for lag in (1, 2):
            is_pair = self.rows[lag:] - self.rows[:-lag] == lag
            products = (values[lag:] * values[:-lag])[is_pair]
            mean_square = np.square(values).sum() / self.freedom + 1e-300
            # The fit itself makes neighbouring residuals differ.
            bias = np.sum(basis[lag:] * basis[:-lag], axis=1) @ is_pair * mean_square
            total, null = products.sum() + bias, len(products) * mean_square**2
            statistic = total**2 / max(null, (null + products @ products) / 2)
            found.append((statistic - 2 * (lag - 1), total / null * mean_square, lag))
        statistic, correlation, lag = max(found)
        if not self._counts(1.3 * chdtrc(1, max(statistic, 0)), correlation**2 / 2, 1.0):
            return None
        apart = "neighbouring rows" if lag == 1 else "rows two apart"
        text = f"The residuals of {apart} have a correlation of {min(correlation, 1):.2f}"
        return float(np.clip(found[0][1], -0.99, 0.99)), Misfit(
            "serial", f"{text}, so the rows are not independent, and intervals mislead."
        )

    def _spread(self, shares: Array, shifts: Array) -> Iterator[Misfit]:
        kept = self.shrinkage[self.rows] > 0.1
        rows, shares = self.rows[kept], shares[kept]
        ends = [(end[rows] - shifts[kept]) / self.shrinkage[rows] for end in self.residuals[:2]]
        _, means, squares = Moments.between(*ends)
        squares = np.minimum(squares, 9 * squares.mean()) / (squares.mean() + 1e-300)
        terms = np.hstack([ndtri(shares), np.cos(2 * np.pi * shares)])
        terms -= terms.mean(axis=0)
        # Absolute values notice a narrow stretch better, but ranges have no such score.
        excess = np.sqrt(squares)
        if not self.is_exact:
            # In a lopsided range, a part of the square only repeats the mean.
            echo = orthonormal(means[:, None] * np.vander(terms[:, shares.shape[1] - 1], 2))
            excess = squares - echo @ ((squares - squares.mean()) @ echo)
        sizes, excess = np.square(terms), excess - excess.mean()
        pooled = sizes.sum(axis=0) * excess.var()
        variances = np.maximum(pooled, (2 * pooled + np.square(excess) @ sizes) / 3)
        statistics = np.square(excess @ terms) / (variances + 1e-9)
        width = shares.shape[1]
        # A spread that is least or greatest in the middle is the rarer kind.
        chances = chdtrc(1, statistics) * np.repeat([1.25, 5.0], width) * width
        # Of columns that agree, the fitted values are named, for which there are remedies.
        best = np.argmin(chances * np.tile(np.r_[np.ones(width - 1), 0.999], 2))
        if self._counts(chances[best], statistics[best] / 2, self.whole.information[rows].sum()):
            term = terms[:, best]
            ends = [term <= np.quantile(term, 0.25), term >= np.quantile(term, 0.75)]
            ends = [term < 0, term > 0] if ends[0].all() or ends[1].all() else ends
            places = ("low", "high") if best < width else ("middling", "extreme")
            (narrow, first), (wide, last) = sorted(
                (np.sqrt(squares[end].mean()), place)
                for end, place in zip(ends, places, strict=True)
            )
            of = "fitted values" if best % width == width - 1 else self.names[best % width]
            where = f"at {last} {of} as at {first}"
            if best < width - 1 and np.isin(self.X[rows, best], (0, 1)).all():
                where = f"where {of} is {int(last == 'high')} as elsewhere"
            ratio = wide / (narrow + 1e-300)
            yield Misfit("spread", f"The residuals are {ratio:.2g} times as wide {where}.")

    def _tails(self) -> Iterator[Misfit]:
        # All the rows are seen, since a few outliers matter however many there are.
        rows = repeated_rows(self.weights, max(len(self.weights), len(self.rows)))
        rows = rows[self.shrinkage[rows] > 0.1]
        z = self.residuals.drawn(rows) / self.shrinkage[rows]
        z = (z - z.mean()) / (z.std() + 1e-300)
        squares = np.square(z)
        skew, kurtosis = np.mean(squares * z), np.mean(np.square(squares)) - 3
        chances = 2 * ndtr(-np.abs(_moment_scores(skew, kurtosis, len(z))))
        by_skew, by_kurtosis = chances < self.level / 1.6
        is_heavy = by_kurtosis and kurtosis >= HEAVY
        if by_skew and abs(skew) >= LEAST_SKEW and (not is_heavy or _leans(z, skew)):
            variant = "right" if skew > 0 else "left"
            text = f"The residuals are skewed to the {variant} (skewness {skew:.2g})"
        elif by_kurtosis and not LIGHT < kurtosis < HEAVY:
            variant = "" if kurtosis > 0 else "light"
            text = f"The residuals have {variant or 'heavy'} tails (excess kurtosis {kurtosis:.3g})"
        else:
            return
        if abs(z[worst := squares.argmax()]) > OUTLYING:
            text += f"; row {self.positions[rows[worst]]} is {abs(z[worst]):.1f} deviations out"
        yield Misfit("tails", f"{text}.", variant)

    def _leverage(self) -> Iterator[Misfit]:
        mean = self.leverage @ self.weights / self.weights.sum()
        high = np.flatnonzero(self.leverage > max(HIGH_LEVERAGE, min(TIMES_THE_MEAN * mean, 0.9)))
        if len(high) and mean < 0.5:
            top = high[self.leverage[high].argmax()]
            others = f", and {len(high) - 1} more row(s) are like it" * (len(high) > 1)
            yield Misfit(
                "leverage",
                f"Row {self.positions[top]} decides {min(self.leverage[top], 1):.0%} of its own "
                f"fitted value, against {mean:.1%} on average{others}.",
            )


def _leans(z: Array, skew: float) -> bool:
    """Whether the deciles are skewed too, which a few outliers on one side do not make them."""
    low, middle, high = np.quantile(z, [0.1, 0.5, 0.9])
    return bool(np.sign(skew) * (high + low - 2 * middle) > LEAST_LEAN * (high - low))


def _moment_scores(skew: float, kurtosis: float, n: int) -> Array:
    """Return normal scores of a normal sample's skewness and excess kurtosis.

    These are the transforms of D'Agostino (1970), and of Anscombe and Glynn (1983).
    """
    fourth = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (fourth - 1)) - 1
    spread = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)) * 2 / (w - 1))
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    third = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9))
    third *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / third * (2 / third + np.sqrt(1 + 4 / third**2))
    standard = (kurtosis + 6 / (n + 1)) / np.sqrt(variance)
    root = np.cbrt((1 - 2 / a) / max(1 + standard * np.sqrt(2 / (a - 4)), 1e-9))
    return np.array(
        [
            np.arcsinh(skew / spread) / np.sqrt(np.log(w) / 2),
            (1 - 2 / (9 * a) - root) * np.sqrt(4.5 * a),
        ]
    )
