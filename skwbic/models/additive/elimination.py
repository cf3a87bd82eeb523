"""The coefficients' normal posterior, with the largest grouping factor eliminated by level."""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from skwbic.models.additive.design import Gram
from skwbic.models.additive.terms import Term
from skwbic.models.additive.variances import Moments, Scales, Variances
from skwbic.numerics.arrays import Array

JITTER = 1e-14
"""The share by which the diagonal is raised, so that rounding leaves a matrix positive."""
SMALL = 6
"""Matrices up to this size are factorised entry by entry, all at once."""


def whitener(matrices: Array) -> Array:
    """Return the inverses of the lower Cholesky factors; NaN for a matrix that has none."""
    size = matrices.shape[-1]
    if size <= SMALL:
        rows = np.concatenate([matrices, np.broadcast_to(np.eye(size), matrices.shape)], axis=-1)
        for i in range(size):
            rows[..., i, :] /= np.sqrt(rows[..., i, i, None])
            rows[..., i + 1 :, :] -= rows[..., i, i + 1 : size, None] * rows[..., i, None, :]
        return rows[..., size:]
    inverses = np.empty(matrices.shape)
    for index in np.ndindex(matrices.shape[:-2]):
        upper, failure = dpotrf(matrices[index].T)
        inverses[index] = np.nan if failure else dtrtri(upper, overwrite_c=True)[0].T
    return inverses


class Solution:
    """A `Gram` times the prior of `scales`, in coefficients that the prior makes standard normal.

    `ridge` is 0 for a coefficient whose prior is flat, and else 1. The posterior's covariance is
    `loadings @ loadings.T`, plus `own @ own.T` within each level of the largest grouping factor.
    `loadings` is upper triangular, so without its last columns it describes the posterior given
    the last coefficients. Every array has a leading axis of walkers.
    """

    def __init__(self, gram: Gram, scales: Scales, ridge: Array) -> None:
        self.scales, self.ridge = scales, ridge
        n_walkers, (_, n_levels, size, _) = len(scales.sizes), gram.blocks.shape
        self._first = first = n_levels * size
        panel = scales.inward(scales.inward(gram.panel).swapaxes(1, 2), first).swapaxes(1, 2)
        corner, diagonal = panel[:, first:], np.arange(panel.shape[2])
        corner[:, diagonal, diagonal] *= 1 + JITTER
        corner[:, diagonal, diagonal] += ridge[first:]
        self.own = np.zeros((n_walkers, 0, size, size))
        self._cross = panel[:, :first]
        if n_levels:
            root = scales.root(0, size)[:, None]
            own = whitener(root.swapaxes(2, 3) @ gram.blocks @ root + np.eye(size))
            self.own, self._cross = own.swapaxes(2, 3), by_level(own, self._cross)
            corner = corner - self._cross.swapaxes(1, 2) @ self._cross
        self._root = whitener(corner).swapaxes(1, 2)
        self._entries = panel[:, first:].diagonal(0, 1, 2).copy()
        self.white = self.whiten(scales.inward(gram.pull[..., None]))[..., 0]
        """Its sum of squares is what the mode explains."""

    def whiten(self, gradients: Array) -> Array:
        """Multiply (walkers, coefficients, columns) by a transposed root of the covariance."""
        if not self._first:
            return self._root.swapaxes(1, 2) @ gradients
        own = by_level(self.own.swapaxes(2, 3), gradients[:, : self._first])
        rest = gradients[:, self._first :] - self._cross.swapaxes(1, 2) @ own
        return np.concatenate([own, self._root.swapaxes(1, 2) @ rest], axis=1)

    def colour(self, white: Array) -> Array:
        """Multiply shape (walkers, coefficients, columns) by that root."""
        rest = self._root @ white[:, self._first :]
        if not self._first:
            return rest
        own = by_level(self.own, white[:, : self._first] - self._cross @ rest)
        return np.concatenate([own, rest], axis=1)

    @cached_property
    def mean(self) -> Array:
        """Shape (walkers, coefficients)."""
        return self.colour(self.white[..., None])[..., 0]

    @property
    def coefficients(self) -> Array:
        """The mean, in the design's coefficients."""
        return self.scales.outward(self.mean[..., None])[..., 0]

    @cached_property
    def loadings(self) -> Array:
        """Shape (walkers, coefficients, those outside the largest grouping factor)."""
        if not self._first:
            return self._root
        return np.concatenate([by_level(-self.own, self._cross @ self._root), self._root], axis=1)

    def spread(self) -> tuple[Array, Array]:
        """Return `loadings` and `own` in the design's coefficients."""
        own = self.own
        if self._first:
            own = self.scales.root(0, own.shape[2])[:, None] @ own
        return self.scales.outward(self.loadings), own

    @property
    def inflation(self) -> Array:
        """The most that elimination has divided a diagonal entry by; NaN if none is left."""
        return np.max(self._entries * np.square(self._root.diagonal(0, 1, 2)), axis=1, initial=1.0)

    @property
    def log_pivots(self) -> Array:
        """The logs of the root's diagonal, which sum to half the covariance's log determinant."""
        own = self.own.diagonal(0, 2, 3).reshape(len(self.own), self._first)
        return np.log(np.hstack([own, self._root.diagonal(0, 1, 2)]))

    def _diagonal(self, loadings: Array) -> Array:
        diagonal = np.einsum("wic,wic->wi", loadings, loadings)
        if self._first:
            diagonal[:, : self._first] += np.square(self.own).sum(axis=3).reshape(len(diagonal), -1)
        return diagonal

    def divergence(self) -> Array:
        """Return the Kullback-Leibler divergence of the posterior from the prior."""
        squares = np.square(self.mean) + self._diagonal(self.loadings) - 1
        return squares @ self.ridge / 2 - self.log_pivots.sum(axis=1)

    def freedom(self, variances: Variances, weights: Array | None = None) -> Moments:
        """Return the prior's second moments less the posterior's covariance, term by term.

        That is the effective number of coefficients. `weights` are for the columns of `loadings`.
        """
        loadings = self.loadings if weights is None else self.loadings * np.sqrt(weights)
        matrices, design = [], variances.design
        for term in variances.correlated:
            count = term.n_levels * design.n_predictors
            matrix = count * np.eye(term.width) - _squares(loadings[:, design.place(term)], term)
            if self._first and term is design.terms[0]:
                matrix -= _squares(self.own, term)
            matrices.append(matrix)
        return variances.gather(self.scales, 1 - self._diagonal(loadings), matrices)

    def products(self, variances: Variances, first: Array, second: Array) -> Moments:
        """Return the symmetric products of two sets of standard coefficients, term by term."""
        matrices = []
        for term in variances.correlated:
            place = variances.design.place(term)
            matrix = _squares(first[:, place], term, second[:, place])
            matrices.append((matrix + matrix.swapaxes(1, 2)) / 2)
        return variances.gather(self.scales, first * second, matrices)


def by_level(matrices: Array, values: Array) -> Array:
    """Multiply each level's rows of `values`, in shape (walkers, rows, columns), by its matrix."""
    n_walkers, n_levels, size, _ = matrices.shape
    if size == 1:
        return matrices[..., 0] * values
    return (matrices @ values.reshape(len(values), n_levels, size, -1)).reshape(
        n_walkers, n_levels * size, -1
    )


def _squares(values: Array, term: Term, others: Array | None = None) -> Array:
    shape = len(values), term.n_levels, term.width, -1
    others = values if others is None else others
    return np.einsum("wlac,wlbc->wab", values.reshape(shape), others.reshape(shape))
