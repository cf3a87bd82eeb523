"""Reduced-rank regression in its standard form, where each factor is normal given the other.

    Z = diag(gains) A B + noise,    A: (inputs, rank),    B: (rank, outputs)

The entries of A and B are N(0, 1), and the noise of output j has variance v_j. An output's
misfit is the sum of squares of its column of Z - diag(gains) A B. Arrays of factors have a
leading axis of walkers.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skwbic.inference.model import Evaluation
from skwbic.numerics.arrays import Array, Random
from skwbic.numerics.inverse_gamma import InverseGamma


class Factors(NamedTuple):
    """The parameters of a batch of walkers."""

    A: Array
    B: Array
    variance: Array

    def flatten(self) -> Array:
        """Return one row of unbounded coordinates a walker."""
        parts = self.A, self.B, np.log(self.variance)
        return np.hstack([part.reshape(len(part), part[0].size) for part in parts])


class Ridge:
    """The posterior of N(0, 1) coefficients b_j, given y_j = gain_j design b_j + N(0, 1) noise.

    One singular value decomposition a walker serves every column j. Nothing is squared first,
    so data that are exact to 13 digits keep their small singular values.
    """

    def __init__(self, design: Array, responses: Array, gains: Array) -> None:
        self.left, self.singular, self.right = np.linalg.svd(design, full_matrices=False)
        self.signal = self.singular[:, :, None] * gains[..., None, :]
        self.shrinkage = 1 / (1 + np.square(self.signal))
        self.leverage = np.square(self.signal) * self.shrinkage
        self.projection = transposed(self.left) @ responses
        self.responses = responses

    def mean(self) -> Array:
        """Return the mean coefficients, with shape (walkers, rank, columns)."""
        return transposed(self.right) @ (self.signal * self.shrinkage * self.projection)

    def draw(self, random: Random) -> Array:
        """Return coefficients, with shape (walkers, rank, columns)."""
        noise = np.sqrt(self.shrinkage) * random.standard_normal(self.signal.shape)
        return transposed(self.right) @ (self.signal * self.shrinkage * self.projection + noise)

    @cached_property
    def residuals(self) -> tuple[Array, Array]:
        """The mean residuals outside the design's span, and their coordinates inside it."""
        return self.responses - self.left @ self.projection, self.shrinkage * self.projection

    @cached_property
    def rss_mean(self) -> Array:
        """The posterior mean of each column's residual sum of squares."""
        outside, inside = self.residuals
        return np.square(outside).sum(axis=1) + (np.square(inside) + self.leverage).sum(axis=1)

    @property
    def rss_variance(self) -> Array:
        """Its posterior variance."""
        _, inside = self.residuals
        return (2 * self.leverage * (self.leverage + 2 * np.square(inside))).sum(axis=1)


class KnownNoise(NamedTuple):
    """The factor exp(-rate / v) of a density in which v is fixed."""

    variance: Array
    rate: Array

    def typical(self, extra_rate: Array) -> Array:
        """Return v."""
        return np.broadcast_to(self.variance, extra_rate.shape)

    def draw(self, extra_rate: Array, random: Random) -> Array:
        """Return v."""
        return self.typical(extra_rate)

    def log_density(self, variance: Array) -> Array:
        """Return the log of the factor."""
        return -(self.rate / variance).sum(axis=-1)

    def log_integral(self) -> float:
        """Return the log of the factor, there being nothing to integrate over."""
        return float(self.log_density(self.variance))

    def controls(self, variance: Array, extra_rate: Array, centre: Array, best: Array) -> Array:
        """Return no controls, since nothing varies."""
        return variance[:, :0]


class UnknownNoise(NamedTuple):
    """The factor v**-shape exp(-rate / v) of each output, as a density of log v."""

    shape: float
    rate: Array
    is_shared: bool
    """Whether all outputs have the same v."""

    def typical(self, extra_rate: Array) -> Array:
        """Return the v at the mode of log v, given the `extra_rate` that the misfit adds."""
        shape, rate = self._pooled(self.rate + extra_rate)
        return np.broadcast_to(rate / shape, extra_rate.shape)

    def draw(self, extra_rate: Array, random: Random) -> Array:
        """Return a draw of v, given `extra_rate`."""
        return np.broadcast_to(self._pooled(self.rate + extra_rate).draw(random), extra_rate.shape)

    def log_density(self, variance: Array) -> Array:
        """Return the log of the factor."""
        return -(self.shape * np.log(variance) + self.rate / variance).sum(axis=-1)

    def log_integral(self) -> float:
        """Return the log of its integral."""
        return float(np.sum(self._pooled(self.rate).log_integral()))

    def controls(self, variance: Array, extra_rate: Array, centre: Array, best: Array) -> Array:
        """Return Stein's zero-mean controls for the fields 1, x and x², x = log(v / centre).

        They are summed over outputs, plainly and weighted by centre / best: the more that
        tempering raises a variance above its `best` fit, the more weakly it is held.
        """
        shape, rate = self._pooled(self.rate + extra_rate)
        free = slice(rate.shape[-1])
        slope, x = rate / variance[:, free] - shape, np.log(variance / centre)[:, free]
        fields = np.stack([slope, x * slope + 1, x * (x * slope + 2)], axis=-1)
        weighted = fields[..., :2] * (centre / best)[:, free, None]
        return np.hstack([fields.sum(axis=1), weighted.sum(axis=1)])

    def _pooled(self, rate: Array) -> InverseGamma:
        if self.is_shared:
            return InverseGamma(self.shape * rate.shape[-1], rate.sum(axis=-1, keepdims=True))
        return InverseGamma(self.shape, rate)


class FactorTarget(NamedTuple):
    """The density N(A) N(B) noise(v) exp(-beta sum(misfit / 2v))."""

    Z: Array
    gains: Array
    rank: int
    noise: KnownNoise | UnknownNoise
    powers: Array | float = 1.0
    """Each walker's own factor on beta."""

    @property
    def n_dim(self) -> int:
        """The number of coordinates."""
        return self.rank * sum(self.Z.shape) + self.Z.shape[1]

    def misfit(self, A: Array, B: Array) -> Array:
        """Return each output's misfit, with shape (walkers, outputs)."""
        return np.square(self.Z - (self.gains[:, None] * A) @ B).sum(axis=1)

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Return the log density, and the part of it that beta multiplies."""
        A, B, variance = unflatten(theta, self.Z.shape, self.rank)
        fit = -(self.misfit(A, B) / variance).sum(axis=1) / 2
        log_prior = -(np.square(A).sum(axis=(1, 2)) + np.square(B).sum(axis=(1, 2))) / 2
        log_prior += self.noise.log_density(variance)
        return Evaluation(log_prior + beta * self.powers * fit, fit)

    def given_A(self, A: Array, precision: Array) -> Ridge:
        """Return the distribution of B, at each output's `precision`, which is beta / v."""
        root = np.sqrt(precision)
        return Ridge(self.gains[:, None] * A, self.Z * root[:, None], root)

    def given_B(self, B: Array, precision: Array) -> Ridge:
        """Return the distribution of A's transpose."""
        root = np.sqrt(precision)[:, :, None]
        return Ridge(transposed(B) * root, self.Z.T * root, self.gains)


def unflatten(theta: Array, shape: tuple[int, ...], rank: int) -> Factors:
    """Undo `Factors.flatten` for a Z of this `shape`, ignoring any further coordinates."""
    size, (n_inputs, n_outputs) = len(theta), shape
    first, second = rank * n_inputs, rank * (n_inputs + n_outputs)
    return Factors(
        theta[:, :first].reshape(size, n_inputs, rank),
        theta[:, first:second].reshape(size, rank, n_outputs),
        np.exp(theta[:, second : second + n_outputs]),
    )


def transposed(matrices: Array) -> Array:
    """Transpose each matrix of a batch."""
    return matrices.swapaxes(-1, -2)
