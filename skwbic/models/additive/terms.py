"""The terms of an additive model. Each turns rows of numbers into a basis, and knows no family.

A penalised term's coefficients are independent normals of one variance, and its basis is scaled
so that this variance is the expected mean square of the term over the rows of the fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from skwbic.numerics.arrays import Array

SIDE_RANK = 5
"""The shapes of each column that an interaction multiplies."""
MAX_POINTS = 1000
"""A column of more distinct values is summarised by this many, to centre and scale its basis."""
FEWEST_KNOTS, MOST_KNOTS = 10, 40
ROUGHNESS = 1.7
"""A curve's squared change grows as this power of the distance; 1 is Brownian and 2 analytic."""
REACH = 2.0
"""The distance, in ranges of the column, over which a curve forgets its value."""
RAW_SHARE = 0.15
"""Distance is this share of the column's own scale, and the rest its rank."""
SIDE_LINE = 0.2
"""The size of the column itself beside its shapes, in an interaction. It makes products exact."""
SIDE_REACH = 3.0
"""The standard deviations beyond which it is held level, so that far rows cannot tilt it."""


class Term(ABC):
    """`width` values a row, whose coefficients differ between `n_levels` levels."""

    name: str
    columns: tuple[int, ...]
    width: int
    n_levels = 1
    is_correlated = False
    """Whether a level's coefficients have a covariance matrix, and not just one variance."""

    @abstractmethod
    def values(self, X: Array) -> Array:
        """Return the basis, in shape (rows, width)."""

    def codes(self, X: Array) -> Array:
        """Return each row's level, or -1 for one that the fit did not see."""
        return np.zeros(len(X), dtype=np.intp)

    @property
    def orders(self) -> Array:
        """How rough each column of the basis is, from 1 up."""
        return np.ones(self.width)

    def expanded(self, X: Array) -> Array:
        """Return the basis with a set of columns for each level."""
        values = self.values(X)
        if self.n_levels == 1:
            return values
        return _outer(self.codes(X)[:, None] == np.arange(self.n_levels), values)


def _outer(first: Array, second: Array) -> Array:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


class Spread(NamedTuple):
    """Where a numeric column's values lie, whatever the order and the repeats of its rows."""

    name: str
    column: int
    distinct: Array
    shares: Array

    @classmethod
    def of(cls, name: str, column: int, X: Array, weights: Array) -> "Spread":
        """Summarise the values of a column that are not missing."""
        is_known = ~np.isnan(X[:, column])
        distinct, index = np.unique(X[is_known, column], return_inverse=True)
        totals = np.bincount(index, weights[is_known])
        return cls(name, column, distinct, totals / totals.sum())

    @property
    def n_knots(self) -> int:
        """The knots that leave the prior, and not the basis, to limit a curve."""
        return int(np.clip(4 * len(self.distinct) ** 0.25, FEWEST_KNOTS, MOST_KNOTS))


class Line(Term):
    """A column in its standard deviations from its mean; 0 where it is missing."""

    width = 1

    def __init__(self, spread: Spread) -> None:
        self.name, self.columns = spread.name, (spread.column,)
        self.centre = spread.shares @ spread.distinct
        span = np.ptp(spread.distinct)
        self.scale = span * np.sqrt(spread.shares @ ((spread.distinct - self.centre) / span) ** 2)

    def standardised(self, x: Array) -> Array:
        """Return values of the column on the line's scale."""
        return (np.where(np.isnan(x), self.centre, x) - self.centre) / self.scale

    def values(self, X: Array) -> Array:
        return self.standardised(X[:, self.columns])


class Lines(Term):
    """Several lines under one variance, as in ridge regression."""

    name = "all lines"

    def __init__(self, lines: Sequence[Line]) -> None:
        self.columns, self.width = tuple(line.columns[0] for line in lines), len(lines)
        self._centres, self.scales = np.array([(line.centre, line.scale) for line in lines]).T

    def values(self, X: Array) -> Array:
        standardised = (X[:, self.columns] - self._centres) / self.scales
        return np.where(np.isnan(standardised), 0.0, standardised / np.sqrt(self.width))


class Curve(Term):
    """A centred spline, which is 0 where the column is missing.

    The knots are quantiles of the distinct values, and the B-splines' coefficients are a Gaussian
    process over their ranks. So a skewed column bends where its data are, and cannot swing
    through a gap. The basis is that prior's principal components, of which `rank` are kept.
    With `beside_line` it is orthogonal to the column itself, and beyond the data it follows its
    tangent. Without, it stays level there, and leaves any trend to a shrunken line.
    """

    def __init__(
        self, spread: Spread, n_knots: int, *, rank: int | None = None, beside_line: bool = False
    ) -> None:
        self.name, self.columns, self._line = f"s({spread.name})", (spread.column,), Line(spread)
        z, shares = self._line.standardised(spread.distinct), spread.shares
        degree, n_knots = 3 if len(z) > n_knots else 1, min(n_knots, len(z))
        ranks = np.linspace(0, 1, n_knots)
        inner = np.interp(ranks * (len(z) - 1), np.arange(len(z)), z)
        knots = np.concatenate([[z[0]] * degree, inner, [z[-1]] * degree])
        centres = np.convolve(knots[1:-1], np.full(degree, 1 / degree), mode="valid")
        places = RAW_SHARE * centres / np.ptp(z)
        places += (1 - RAW_SHARE) * np.interp(centres, inner, ranks)
        root = np.linalg.cholesky(
            np.exp(-((np.abs(places[:, None] - places) / REACH) ** ROUGHNESS))
            + 1e-12 * np.eye(len(places))
        )
        self._ends, self._is_beside_line = z[[0, -1]], beside_line
        if len(z) > MAX_POINTS:
            starts = np.linspace(0, len(z), MAX_POINTS + 1)[:-1].round().astype(int)
            z, shares = np.add.reduceat([z * shares, shares], starts, axis=1)
            z = z / shares
        basis = BSpline.construct_fast(knots, root, degree)(z)
        root -= shares @ basis
        basis -= shares @ basis
        if beside_line:
            slopes = (shares * z) @ basis / (shares @ z**2)
            root -= np.outer(centres, slopes)
            basis -= np.outer(z, slopes)
        sizes, axes = np.linalg.eigh((basis.T * shares) @ basis)
        self.width = min(rank or len(root), len(root) - 1 - beside_line)
        kept = slice(-1, -1 - self.width, -1)
        coefficients = root @ axes[:, kept] / np.sqrt(sizes[kept].sum())
        self._spline = BSpline.construct_fast(knots, coefficients, degree)

    def values(self, X: Array) -> Array:
        x = X[:, self.columns[0]]
        z = self._line.standardised(x)
        within = z.clip(*self._ends)
        values = self._spline(within)
        if self._is_beside_line and len(beyond := np.flatnonzero(z != within)):
            values[beyond] += (z - within)[beyond, None] * self._spline(within[beyond], nu=1)
        values[np.isnan(x)] = 0.0
        return values

    def leading(self, X: Array, rank: int) -> Array:
        """Return the column and the smoothest part of the basis, held level beyond the data."""
        x, (knots, coefficients, degree) = X[:, self.columns[0]], self._spline.tck
        spline = BSpline.construct_fast(knots, np.array(coefficients[:, :rank]), degree)
        within = self._line.standardised(x).clip(*self._ends)
        return (
            np.column_stack([SIDE_LINE * within.clip(-SIDE_REACH, SIDE_REACH), spline(within)])
            * ~np.isnan(x)[:, None]
        )


class Gap(Term):
    """The effect of a numeric column's being missing."""

    width = 1

    def __init__(self, name: str, column: int) -> None:
        self.name, self.columns = f"missing({name})", (column,)

    def values(self, X: Array) -> Array:
        return np.isnan(X[:, self.columns]).astype(float)


class Group(Term):
    """Effects for the levels of some columns together: an `intercept`, and `slopes` of others.

    These are orthonormal on the data, so that their prior is free of units and origin.
    `to_raw` takes a level's coefficients to the intercept and the slopes as the user knows them.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[int],
        X: Array,
        weights: Array,
        *,
        slopes: Mapping[str, int] | None = None,
        intercept: bool = True,
    ) -> None:
        self.name, self.columns = name, tuple(columns)
        self.slopes, self.intercept = dict(slopes or {}), intercept
        self._keys: list[tuple[Array, Array]] = []
        codes = np.zeros(len(X), dtype=np.intp)
        for column in columns:
            seen, index = np.unique(_labels(X[:, column]), return_inverse=True)
            joint, first, codes = np.unique(codes * len(seen) + index, True, True)
            self._keys.append((seen, joint))
        self.levels = X[first][:, self.columns]
        """The values of the columns at each level."""
        self.n_levels, self.width = len(first), intercept + len(self.slopes)
        self.is_correlated = self.width > 1
        self.shares = np.bincount(codes, weights) / weights.sum()
        self.to_raw = np.ones((1, 1))
        if slopes:
            raw = self._raw(X) * np.sqrt(weights / weights.sum())[:, None]
            root = np.asarray(np.linalg.qr(raw, mode="r"))
            if len(root) < self.width or np.any(
                np.abs(root.diagonal()) <= 1e-12 * np.linalg.norm(root, axis=0)
            ):
                raise ValueError(
                    f"The slopes of {name} are constant or repeat each other. Leave out those that "
                    "add nothing."
                )
            self.to_raw = np.linalg.inv(root * np.sign(root.diagonal())[:, None])

    def _raw(self, X: Array) -> Array:
        return np.hstack([np.ones((len(X), int(self.intercept))), X[:, list(self.slopes.values())]])

    def values(self, X: Array) -> Array:
        return self._raw(X) @ self.to_raw

    def codes(self, X: Array) -> Array:
        codes = super().codes(X)
        for column, (seen, joint) in zip(self.columns, self._keys, strict=True):
            index = _find(seen, _labels(X[:, column]))
            codes = _find(joint, np.where((index < 0) | (codes < 0), -1, codes * len(seen) + index))
        return codes


def _labels(x: Array) -> Array:
    """Make missing values one level more."""
    return np.where(np.isnan(x), np.inf, x)


def _find(ordered: Array, values: Array) -> Array:
    index = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return np.where(ordered[index] == values, index, -1)


class Shapes(Term):
    """A column and the `rank` smoothest shapes of its curve, as one side of an interaction."""

    def __init__(self, name: str, curve: Curve, rank: int) -> None:
        self.name, self.columns, self._curve = name, curve.columns, curve
        self.width = 1 + min(rank, curve.width)

    @property
    def orders(self) -> Array:
        return np.r_[2, 1 : self.width]

    def values(self, X: Array) -> Array:
        return self._curve.leading(X, self.width - 1)


class Contrasts(Term):
    """The centred indicators of a few levels, as one side of an interaction."""

    def __init__(self, name: str, group: Group) -> None:
        self.name, self.columns, self._group = name, group.columns, group
        shares = group.shares
        centred = np.eye(len(shares)) - shares
        axes = np.linalg.svd(centred)[2][:-1].T
        self.width = len(shares) - 1
        self._table = np.vstack([centred @ axes / np.sqrt(1 - shares @ shares), axes[0] * 0])

    def values(self, X: Array) -> Array:
        return self._table[self._group.codes(X)]


class Interaction(Term):
    """The products of two bases, as far as their `orders` multiply. Either may have levels."""

    def __init__(self, first: Term, second: Term, max_order: float = np.inf) -> None:
        self.name, self.sides = f"s({first.name}, {second.name})", (first, second)
        self.columns = first.columns + second.columns
        self._kept = np.nonzero(np.outer(first.orders, second.orders) <= max_order)
        self.width, self.n_levels = len(self._kept[0]), first.n_levels * second.n_levels

    def values(self, X: Array) -> Array:
        (first, second), (left, right) = self.sides, self._kept
        return first.values(X)[:, left] * second.values(X)[:, right]

    def codes(self, X: Array) -> Array:
        first, second = (side.codes(X) for side in self.sides)
        return np.where((first < 0) | (second < 0), -1, first * self.sides[1].n_levels + second)
