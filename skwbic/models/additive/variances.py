"""The prior of the coefficients given a few parameters, which are themselves standard normal."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import gammainccinv, log_ndtr, ndtr

from skwbic.models.additive.design import Design
from skwbic.models.additive.terms import Term
from skwbic.models.linear.conjugate import InverseGamma
from skwbic.numerics.arrays import Array

LOG_ROOT_TAU = np.log(2 * np.pi) / 2
FARTHEST = 9.0
"""No standard normal quantile is taken beyond this, where a scale would overflow."""


class Law(Protocol):
    """The prior of a scale."""

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """Return the log of the scale at standard normal quantiles `theta`, and its slope."""


class LogLogistic(NamedTuple):
    """A scale that is `median` times a `power` of the odds of a uniform.

    At power 1 it is like a half-Cauchy: flat at 0, with a tail that precise data can climb.
    """

    median: Array | float
    power: Array | float = 1.0

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        below, above = log_ndtr(theta), log_ndtr(-theta)
        slope = np.exp(-np.square(theta) / 2 - LOG_ROOT_TAU - below - above)
        return np.log(self.median) + self.power * (below - above), self.power * slope


class RootOf(NamedTuple):
    """A scale whose square is inverse gamma."""

    variance: InverseGamma

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        shape, rate = self.variance
        log_variance = np.log(rate / gammainccinv(shape, ndtr(theta.clip(max=8.0))))
        log_slope = -np.square(theta) / 2 - LOG_ROOT_TAU - self.variance.log_density(log_variance)
        return log_variance / 2, np.exp(log_slope) / 2


class Scales(NamedTuple):
    """The coefficients are `rotations` of `sizes` times independent standard normals."""

    sizes: Array
    """Shape (walkers, coefficients)."""
    rotations: list[tuple[slice, Array]]
    """For each correlated term, its place and the axes that all of its levels share."""
    couplings: tuple[tuple[Term, Array], ...] = ()
    """How the logs of the last sizes follow the root of each of some terms' covariances."""

    def _rotate(self, values: Array, *, inward: bool, first: int = 0) -> Array:
        """Turn, in place, shape (walkers, coefficients from `first` on, columns)."""
        for place, axes in self.rotations:
            if place.start >= first:
                part = values[:, place.start - first : place.stop - first]
                by_level = part.reshape(len(part), -1, axes.shape[1], part.shape[2])
                turn = axes.swapaxes(1, 2) if inward else axes
                part[:] = (turn[:, None] @ by_level).reshape(part.shape)
        return values

    def inward(self, values: Array, first: int = 0) -> Array:
        """Take gradients in the coefficients from `first` on, along axis 1, to standard ones."""
        if not self.rotations:
            return values * self.sizes[:, first:, None]
        values = np.array(np.broadcast_to(values, (len(self.sizes), *values.shape[1:])))
        return self._rotate(values, inward=True, first=first) * self.sizes[:, first:, None]

    def outward(self, values: Array) -> Array:
        """Take standard normals, along axis 1, to coefficients."""
        return self._rotate(values * self.sizes[:, :, None], inward=False)

    def times(self, factors: Array) -> "Scales":
        """Scale the coefficients, alike within each term."""
        return self._replace(sizes=self.sizes * factors)

    def root(self, start: int, size: int) -> Array:
        """Return the root of the covariance of one level of the term at `start`."""
        axes = [axes for place, axes in self.rotations if place.start == start] or [np.eye(size)]
        return axes[0] * self.sizes[:, None, start : start + size]


class Moments(NamedTuple):
    """Sums of products of standardised coefficients, term by term."""

    scalars: Array
    """Shape (walkers, terms of one variance)."""
    matrices: list[Array]
    """Shape (walkers, width, width), for each correlated term."""

    def less(self, other: "Moments") -> "Moments":
        """Subtract term by term."""
        matrices = [mine - theirs for mine, theirs in zip(self.matrices, other[1], strict=True)]
        return Moments(self.scalars - other.scalars, matrices)

    def total(self) -> Array:
        """Sum the squares of all terms."""
        return self.scalars.sum(axis=1) + sum(matrix.trace(0, 1, 2) for matrix in self.matrices)


class Overlap(NamedTuple):
    """How a group term could mimic each of the last coefficients, which are fixed effects."""

    shares: Array
    """The share of each one's sum of squares that the levels' effects can fit."""
    directions: Array
    """Shape (those, width, width): the squares of the effects that do so, of trace 1 / unit."""


class Variances:
    """The variances of a design's terms, each under its `Law`; a term without one has variance 1.

    The parameters are a normal quantile for each scalar variance, and then a symmetric normal
    matrix for each correlated term. Its eigenvectors are the axes of the covariance, and its
    eigenvalues are the quantiles of the scales along them, so no direction is special.
    """

    def __init__(
        self, design: Design, laws: Mapping[Term, Law], overlaps: Mapping[Term, Overlap]
    ) -> None:
        self.design, self.laws, self._overlaps = design, laws, overlaps
        self.scalars = [term for term in laws if not term.is_correlated]
        self.correlated = [term for term in laws if term.is_correlated]
        self._owner = np.full(design.n_coefficients, len(self.scalars))
        for i, term in enumerate(self.scalars):
            self._owner[design.place(term)] = i
        self._order = np.argsort(self._owner, kind="stable")
        self._edges = np.searchsorted(self._owner[self._order], np.arange(len(self.scalars)))
        self._n_owned = int(np.sum(self._owner < len(self.scalars)))
        # Nearly all laws are of one kind, and are evaluated together.
        usual = {
            i: law for i, t in enumerate(self.scalars) if isinstance(law := laws[t], LogLogistic)
        }
        together = LogLogistic(*np.array(list(usual.values())).reshape(-1, 2).T)
        self._batches: list[tuple[list[int], Law]] = [(list(usual), together)]
        self._batches += [([i], laws[t]) for i, t in enumerate(self.scalars) if i not in usual]
        counts = [len(self.scalars), *(t.width * (t.width + 1) // 2 for t in self.correlated)]
        ends = np.cumsum(counts)
        self._parts = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
        self.n_dim = int(ends[-1])

    def index(self, term: Term) -> slice:
        """Return where a term's parameters are."""
        if term.is_correlated:
            return self._parts[1 + self.correlated.index(term)]
        return slice(self.scalars.index(term), self.scalars.index(term) + 1)

    def membership(self) -> Array:
        """Return whether each coefficient belongs to each scalar term."""
        return self._owner[:, None] == np.arange(len(self.scalars))

    def gather(self, scales: Scales, by_coefficient: Array, matrices: Any = None) -> Moments:
        """Sum products by term, given those of each coefficient and the correlated `matrices`."""
        owned = by_coefficient[:, self._order[: self._n_owned]]
        scalars = np.add.reduceat(owned, self._edges, axis=1) if self.scalars else owned
        matrices = matrices or [np.zeros((len(owned), t.width, t.width)) for t in self.correlated]
        for term, coupling in scales.couplings:
            added = np.einsum("wj,wjab->wab", by_coefficient[:, -coupling.shape[1] :], coupling)
            if term.is_correlated:
                matrices[self.correlated.index(term)] += added
            else:
                scalars[:, self.index(term)] += added[:, 0]
        return Moments(scalars, matrices)

    def _widened(self, scales: Scales) -> Scales:
        """Widen the prior of a fixed effect by the variance of the groups that can mimic it.

        One row then holds as much information on it as the prior does, between groups as within.
        """
        inflation, slopes = np.ones((len(scales.sizes), 1)), []
        for term, (shares, directions) in self._overlaps.items():
            root = scales.root(self.design.place(term).start, term.width)[:, None]
            along = root.swapaxes(2, 3) @ directions @ root
            damping = 1 + (1 - shares) * along.trace(0, 2, 3)
            inflation = inflation + shares * along.trace(0, 2, 3) / damping
            slopes.append((term, along * (shares / damping**2)[..., None, None]))
        scales.sizes[:, -inflation.shape[1] :] *= np.sqrt(inflation)
        couplings = tuple((term, each / inflation[..., None, None]) for term, each in slopes)
        return scales._replace(couplings=couplings)

    def at(self, theta: Array) -> "Setting":
        """Return the prior at each row of `theta`."""
        theta = theta.clip(-FARTHEST, FARTHEST)
        log_sizes, slopes = np.zeros((2, len(theta), len(self.scalars) + 1))
        for index, law in self._batches:
            log_sizes[:, index], slopes[:, index] = law(theta[:, index])
        sizes, rotations, frames = np.exp(log_sizes)[:, self._owner], [], []
        k = self.design.n_predictors
        for term, part in zip(self.correlated, self._parts[1:], strict=True):
            quantiles, axes = np.linalg.eigh(_symmetric(theta[:, part], term.width))
            log_size, slope = self.laws[term](quantiles)
            place = self.design.place(term)
            sizes[:, place] = np.tile(np.exp(log_size).repeat(k, axis=1), term.n_levels)
            rotations.append((place, np.kron(axes, np.eye(k))))
            # The divided differences of Daleckii and Krein, for a function of a matrix.
            gaps = quantiles[:, :, None] - quantiles[:, None]
            is_tied = np.abs(gaps) < 1e-7
            rises = np.sinh(log_size[:, :, None] - log_size[:, None]) / np.where(is_tied, 1, gaps)
            frames.append((axes, np.where(is_tied, slope[:, None], rises)))
        scales = Scales(sizes, rotations)
        return Setting(
            theta, self._widened(scales) if self._overlaps else scales, slopes[:, :-1], frames
        )


def _symmetric(packed: Array, size: int) -> Array:
    """Unpack symmetric matrices, keeping their norms."""
    row, column = np.triu_indices(size)
    matrix = np.empty((len(packed), size, size))
    matrix[:, row, column] = matrix[:, column, row] = packed * np.where(row == column, 1, 0.5**0.5)
    return matrix


def _packed(matrix: Array) -> Array:
    row, column = np.triu_indices(matrix.shape[1])
    return matrix[:, row, column] * np.where(row == column, 1, 2**0.5)


class Setting(NamedTuple):
    """The coefficients' prior at a batch of parameters `theta`, with its derivatives."""

    theta: Array
    scales: Scales
    slopes: Array
    frames: list[tuple[Array, Array]]

    def gradient(self, excess: Moments) -> Array:
        """Return the gradient of log L, from the posterior's second moments less the prior's."""
        parts = [self.slopes * excess.scalars]
        for (axes, slopes), matrix in zip(self.frames, excess.matrices, strict=True):
            parts.append(_packed(axes @ (slopes * matrix) @ axes.swapaxes(1, 2)))
        return np.hstack(parts)

    def curvatures(self, found: Moments, expected: Moments) -> Array:
        """Return a rough diagonal of minus the log posterior's Hessian, in the scalar variances."""
        return 1 + self.slopes**2 * _information(found.scalars, expected.scalars)

    def step(self, found: Moments, expected: Moments) -> Array:
        """Return a step towards the posterior mode of theta, at which the two moments nearly agree.

        `found` holds the squares of the coefficients' means, and `expected` their effective number.
        Without a prior this is the update of MacKay (1992), written as a step of Newton's method.
        """
        size = self.slopes.shape[1]
        gradient = self.slopes * (found.scalars - expected.scalars) - self.theta[:, :size]
        parts = [gradient / self.curvatures(found, expected)]
        for (axes, slopes), one, other in zip(self.frames, *[found[1], expected[1]], strict=True):
            start, size = size, size + len(axes.T) * (len(axes.T) + 1) // 2
            theta = _symmetric(self.theta[:, start:size], len(axes.T))
            gradient = slopes * (one - other) - axes.swapaxes(1, 2) @ theta @ axes
            along = _information(one.diagonal(0, 1, 2), other.diagonal(0, 1, 2))
            step = gradient / (1 + slopes**2 * np.sqrt(along[:, :, None] * along[:, None]))
            parts.append(_packed(axes @ step @ axes.swapaxes(1, 2)))
        return np.hstack(parts)


def _information(found: Array, expected: Array) -> Array:
    """Return twice the logarithmic mean."""
    found, expected = np.maximum(found, 1e-12), np.maximum(expected, 1e-12)
    half = np.maximum(np.abs(np.log(found / expected)) / 2, 1e-6)
    return 2 * np.sqrt(found * expected) * np.sinh(half) / half
