"""Least squares on many subsets of columns, from their inner products alone."""

import numpy as np

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

RIDGE = 2e-15
"""Times the root of a subset's size, it outweighs the rounding of a matrix of unit diagonal."""
SIZE_CLASS = 16
"""Subsets whose sizes share a multiple of this are padded to one size, and factored together."""


class Gram:
    """Inner products of `vectors`, which are columns of squared length `scale` or less, and last y.

    `beyond` is the squared length of y that lies outside their coordinates.
    It keeps half the digits that a QR factorisation would, so it only guides a search.
    """

    LEAST = 1e-12
    """The share of its scale below which a squared length is lost to rounding."""

    def __init__(self, vectors: Array, scale: float, beyond: float) -> None:
        self._width, self.total = len(vectors) - 1, float(vectors[-1] @ vectors[-1] + beyond)
        vectors = vectors / np.sqrt([scale] * self._width + [self.total])[:, None]
        # Orthonormal columns come after y, to pad with.
        self._padded = np.eye(len(vectors) + SIZE_CLASS)
        self._padded[: len(vectors), : len(vectors)] = vectors @ vectors.T
        # The 1 that y gains keeps an exact fit from failing.
        self._padded[self._width, self._width] = 2.0

    def _pivots(self, subsets: Array, sizes: Array) -> Array:
        """Return the squared length that each column, and last y, adds to those before it."""
        most, width = sizes.max(), self._width
        columns = np.arange(width + most, width - 1, -1)[None].repeat(len(subsets), axis=0)
        columns[np.arange(most + 1) < sizes[:, None]] = np.flatnonzero(subsets) % width
        stack = self._padded.take(columns[:, :, None] * len(self._padded) + columns[:, None])
        stack.reshape(len(stack), -1)[:, :: most + 2] += RIDGE * np.sqrt(most + 1)
        return np.square(np.linalg.cholesky(stack).diagonal(axis1=1, axis2=2))

    def fit(self, subsets: Array) -> tuple[Array, Array]:
        """Return the rank of each subset, and the squared length of y that it leaves."""
        sizes = np.count_nonzero(subsets, axis=1)
        ranks, classes = sizes.copy(), sizes // SIZE_CLASS
        rss = np.empty(len(subsets))
        for size_class in set(classes.tolist()):
            alike = np.flatnonzero(classes == size_class)
            for rows in blocks(len(alike), (sizes[alike].max() + 1) ** 2 // 2):
                some = alike[rows]
                pivots = self._pivots(subsets[some], sizes[some])
                ranks[some] -= (pivots[:, :-1] < self.LEAST).sum(axis=1)
                rss[some] = pivots[:, -1] - 1.0
        return ranks, np.maximum(rss, self.LEAST) * self.total
