"""Ridge regression on every prefix of a table, for many penalties and orders of rows at once.

With G, b and c the sums of zz', zy and y² over a prefix, and T a diagonal penalty, a marginal
likelihood needs only log det(G + T) and the penalised sum of squares c - b'(G + T)^-1 b. Rows
enter by rotations, never through G, so sorted, singular and precise data keep their digits.
"""

from math import isqrt

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

INTERPOLATION_ERROR = 1e-10


def _triangular(matrices: Array) -> Array:
    return np.asarray(np.linalg.qr(matrices, "r"))


class RunningRidge:
    """The prefixes that end within one stretch of rows, under the penalties `t * penalty`.

    `rows` has shape (orders, rows, columns), with y last. `start` is the triangular factor of the
    earlier rows, of shape (orders, columns, columns), and `end` is that of all. The stretch is cut
    into lanes that advance side by side, so that each NumPy call serves many rows.
    """

    def __init__(self, start: Array, rows: Array, penalty: Array) -> None:
        n_orders, self.n_rows, width = rows.shape
        self.penalty = penalty
        n_lanes = -(-self.n_rows // max(isqrt(n_orders * self.n_rows // 2), 3 * width))
        padded = np.pad(rows, [(0, 0), (0, -self.n_rows % n_lanes), (0, 0)])
        self.lanes = padded.reshape(n_orders, n_lanes, -1, width)
        factors = [start]
        for lane in self.lanes.swapaxes(0, 1):
            factors.append(_triangular(np.concatenate([factors[-1], lane], axis=1)))
        self.starts, self.end = np.stack(factors[:-1], axis=1), factors[-1]

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """Return the log determinants and the sums of squares, in shape (t, orders, rows).

        Both are analytic in t, so where the data outweigh the penalty a few values give all.
        """
        middle, reach = (t.max() + t.min()) / 2, np.ptp(t) / 2
        if reach and (size := self._interpolation_size(middle, reach)) < len(t):
            points = chebpts1(size)
            log_det, squares = self._exact(middle + reach * points)
            # Interpolation errs by a share of the largest value, which must not swamp the least.
            if np.all(squares[-1] <= 100 * squares[0]):
                spread = chebvander((t - middle) / reach, size - 1)
                spread = spread @ np.linalg.inv(chebvander(points, size - 1))
                return np.tensordot(spread, log_det, 1), np.tensordot(spread, squares, 1)
        return self._exact(t)

    def _interpolation_size(self, middle: float, reach: float) -> int:
        """Count the Chebyshev points needed, from the distance to the nearest singularity."""
        if not self.penalty.size:
            return 1
        least = np.linalg.svd(self.starts[:, 0, :-1, :-1], compute_uv=False).min()
        rate = np.arccosh(max((middle + least**2 / self.penalty.max()) / reach, 1 + 1e-9))
        return 1 + int(np.ceil(-np.log(INTERPOLATION_ERROR) / rate))

    def _exact(self, t: Array) -> tuple[Array, Array]:
        parts = [self._sweep(t[some]) for some in blocks(len(t), self.starts.size // 32)]
        log_det, squares = np.concatenate(parts, axis=1)
        return log_det, squares

    def _sweep(self, t: Array) -> Array:
        """Add each lane's rows in turn by Gentleman's (1973) rotations, which take no roots."""
        *batch, length, width = len(t), *self.lanes.shape
        stacked = np.zeros((*batch, 2 * width - 1, width))
        stacked[..., :width, :] = self.starts
        diagonal = np.arange(width - 1)
        roots = np.sqrt(np.outer(t, self.penalty))
        stacked[..., width + diagonal, diagonal] = roots[:, None, None]
        factor = _triangular(stacked).reshape(-1, width, width).transpose(1, 2, 0)
        roots = np.diagonal(factor).T
        # No pivot is below its penalty, unless rounding has lost that beside the data.
        least = np.repeat(np.outer(self.penalty, t), batch[1] * batch[2], axis=1)
        pivots = np.maximum(np.square(roots[:-1]), least, order="C")
        upper = np.divide(factor[:-1], np.copysign(np.sqrt(pivots), roots[:-1])[:, None], order="C")

        gains = np.empty((2, length, factor.shape[-1]))
        first = np.array([np.log(pivots).sum(axis=0), np.square(roots[-1])])
        for step, rows in enumerate(self.lanes.transpose(2, 3, 0, 1)):
            row = np.tile(rows.reshape(width, -1), len(t))
            weight = np.ones(row.shape[1])
            for j, pivot in enumerate(pivots):
                pull = weight * row[j]
                grown = pivot + pull * row[j]
                kept = pivot / grown
                pivot[:] = grown
                weight *= kept
                rest, old = row[j + 1 :], upper[j, j + 1 :]
                added = pull / grown * rest
                rest -= row[j] * old
                old *= kept
                old += added
            gains[:, step] = -np.log(weight), weight * np.square(row[-1])
        totals = (first[:, None] + gains.cumsum(axis=1)).swapaxes(1, 2)
        return totals.reshape(2, *batch[:2], -1)[..., : self.n_rows]
