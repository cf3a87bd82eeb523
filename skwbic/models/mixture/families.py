"""The three distributions that are conjugate to a normal mixture, batched over leading axes.

Vectors have shape (..., components, blocks, size) and matrices one more axis: a full covariance is
one block, and a diagonal one has a block of size 1 for each column. Each log density is
`coefficients() . features(value)`, one number a component, so that many distributions meet many
values in one matrix product.
"""

from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import gammaln

from skwbic.numerics.arrays import Array, Random


def inverse(matrices: Array) -> Array:
    """Invert a batch of matrices."""
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def solve(matrices: Array, right: Array) -> Array:
    """Solve a batch of systems, each for the columns of its matrix in `right`."""
    return right / matrices if matrices.shape[-1] == 1 else np.linalg.solve(matrices, right)


def cholesky(matrices: Array) -> Array:
    """Return the lower Cholesky factors of a batch of matrices."""
    return np.sqrt(matrices) if matrices.shape[-1] == 1 else np.linalg.cholesky(matrices)


def log_det(matrices: Array) -> Array:
    """Return the log determinants of a batch of positive definite matrices."""
    if matrices.shape[-1] == 1:
        return np.log(matrices[..., 0, 0])
    return np.linalg.slogdet(matrices)[1]


def times(matrices: Array, vectors: Array) -> Array:
    """Multiply each vector by its matrix."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def outer(left: Array, right: Array) -> Array:
    """Return the outer product of each pair of vectors."""
    return left[..., :, None] * right[..., None, :]


def inner(left: Array, right: Array) -> Array:
    """Return the inner product of each pair of vectors."""
    return np.einsum("...i,...i->...", left, right)


def flat(array: Array, n_axes: int) -> Array:
    """Merge the last `n_axes` axes."""
    return array.reshape(*array.shape[:-n_axes], -1)


@cache
def triangle(size: int, offset: int = 0) -> tuple[Array, Array, Array]:
    """Return the rows and columns of a triangle, and the place in it of each entry of a matrix."""
    rows, columns = np.triu_indices(size, offset)
    places = np.zeros((size, size), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


class Dirichlet(NamedTuple):
    """A distribution of weights. Its values are their logarithms."""

    concentration: Array

    def draw(self, random: Random) -> Array:
        # A gamma variate of small shape would underflow before its logarithm is taken.
        logs = np.log(random.standard_gamma(self.concentration + 1))
        logs -= random.standard_exponential(logs.shape) / self.concentration
        return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)

    def mean(self) -> Array:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    def coefficients(self) -> Array:
        alpha = self.concentration
        shared = gammaln(alpha.sum(axis=-1, keepdims=True)) / alpha.shape[-1]
        return np.stack([shared - gammaln(alpha), alpha - 1], axis=-1)

    @staticmethod
    def features(log_weights: Array) -> Array:
        return np.stack([np.ones_like(log_weights), log_weights], axis=-1)


class Normal(NamedTuple):
    """A normal distribution of independent blocks."""

    mean: Array
    precision: Array

    def draw(self, random: Random) -> Array:
        noise = random.standard_normal((*self.mean.shape, 1))
        return self.mean + solve(cholesky(self.precision).swapaxes(-1, -2), noise)[..., 0]

    def coefficients(self) -> Array:
        size = self.mean.shape[-1]
        rows, columns, _ = triangle(size)
        pull = times(self.precision, self.mean)
        constant = log_det(self.precision) - inner(pull, self.mean) - size * np.log(2 * np.pi)
        quadratic = self.precision[..., rows, columns] * np.where(rows == columns, -0.5, -1.0)
        quadratic = np.broadcast_to(quadratic, (*pull.shape[:-1], len(rows)))
        parts = constant.sum(axis=-1, keepdims=True) / 2, flat(pull, 2), flat(quadratic, 2)
        return np.concatenate(parts, axis=-1)

    @staticmethod
    def features(x: Array) -> Array:
        """Return 1, x and the triangle of xx'."""
        rows, columns, _ = triangle(x.shape[-1])
        parts = np.ones((*x.shape[:-2], 1)), flat(x, 2), flat(x[..., rows] * x[..., columns], 2)
        return np.concatenate(parts, axis=-1)


class Wishart(NamedTuple):
    """A distribution of precisions, whose inverses scatter about `scatter` / `dof`."""

    dof: Array
    """Shape (..., components, 1)."""
    scatter: Array

    def draw(self, random: Random) -> Array:
        """Draw by Bartlett's decomposition."""
        size = self.scatter.shape[-1]
        diagonal = np.arange(size)
        root, below = np.zeros(self.scatter.shape), triangle(size, 1)
        root[..., below[1], below[0]] = random.standard_normal((*root.shape[:-2], len(below[0])))
        dof = self.dof[..., None] - diagonal
        root[..., diagonal, diagonal] = np.sqrt(random.chisquare(dof, self.scatter.shape[:-1]))
        root = solve(cholesky(self.scatter).swapaxes(-1, -2), root)
        return root @ np.ascontiguousarray(root.swapaxes(-1, -2))

    def mean(self) -> Array:
        return self.dof[..., None, None] * inverse(self.scatter)

    def coefficients(self) -> Array:
        size = self.scatter.shape[-1]
        constant = (
            self.dof / 2 * log_det(self.scatter / 2)
            - gammaln((self.dof[..., None] - np.arange(size)) / 2).sum(axis=-1)
            - size * (size - 1) / 4 * np.log(np.pi)
        ).sum(axis=-1, keepdims=True)
        power = np.broadcast_to((self.dof - size - 1) / 2, constant.shape)
        return np.concatenate([constant, power, -flat(self.scatter, 3) / 2], axis=-1)

    @staticmethod
    def features(precision: Array) -> Array:
        log_dets = log_det(precision).sum(axis=-1, keepdims=True)
        return np.concatenate([np.ones_like(log_dets), log_dets, flat(precision, 3)], axis=-1)


Family: TypeAlias = Dirichlet | Normal | Wishart


def log_pdf(family: Family, value: Array) -> Array:
    """Return each component's part of the log density of `value`."""
    return inner(family.coefficients(), family.features(value))
