"""Least squares under a stationary autoregression, at a cost that does not grow with the rows.

An autoregression is given by the inverse hyperbolic tangents of its partial autocorrelations, so
every point is stationary. Arrays of these, `u`, have one row a point and one column a lag.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

ROUNDING = 1e-13
"""Of the singular values of columns of unit length."""


def log_sech(u: Array) -> Array:
    """Return half the log of 1 - r², with no loss where the partial autocorrelation r is near 1."""
    return np.log(2) - np.logaddexp(u, -u)


def filters(u: Array) -> Array:
    """Return weights on a row and those before it that leave its error of prediction.

    The shape is (points, rows known + 1, lags + 1). This is Durbin and Levinson's recursion.
    """
    size = u.shape[1] + 1
    found = np.zeros((len(u), size, size))
    found[:, :, 0] = 1.0
    for known, partial in enumerate(np.tanh(u).T[..., None], start=1):
        shorter = found[:, known - 1, : known + 1]
        found[:, known, : known + 1] = shorter - partial * shorter[:, ::-1]
    return found


def whitening_of_head(u: Array, weights: Array) -> Array:
    """Return the matrices that turn the first rows, one a lag, into innovations.

    `weights` are the `filters`. A row with few before it has a larger error, and is scaled down.
    """
    row, earlier = np.indices((u.shape[1],) * 2)
    scales = np.exp(log_sech(u)[:, ::-1].cumsum(axis=1))[:, ::-1, None]
    return scales * weights[:, row, row - earlier] * (row >= earlier)


def _share_left(columns: Array, last: int) -> float:
    own, others = columns[:, last], np.delete(columns, last, axis=1)
    return float(np.sum(np.square(own - others @ np.linalg.lstsq(others, own, ROUNDING)[0])))


class LaggedColumns:
    """What whitening needs of some `columns`: their first rows, and a factor of all their lags."""

    def __init__(self, columns: Array, order: int) -> None:
        self.width = width = columns.shape[1]
        self.head = columns[:order]
        windows = sliding_window_view(columns, order + 1, axis=0)[:, :, ::-1].transpose(0, 2, 1)
        size = (order + 1) * width
        factor = np.zeros((width, size))
        for rows in blocks(len(windows), size, at_least=4 * size):
            stacked = np.vstack([factor, windows[rows].reshape(-1, size)])
            factor = np.asarray(np.linalg.qr(stacked, mode="r"))
        # A polynomial in time spans its own lags, so most rows of the factor can go.
        norms = np.linalg.norm(factor, axis=0) + np.finfo(float).tiny
        axes, singular, _ = np.linalg.svd(factor / norms, full_matrices=False)
        factor = axes[:, : max(width, np.sum(singular > ROUNDING))].T @ factor
        self.unpredictable = _share_left(factor / norms, width - 1)
        """The share of the last column's squares that its lags and the other columns leave."""
        self.by_lag = factor.reshape(-1, order + 1, width).transpose(1, 0, 2).reshape(order + 1, -1)

    def factor(self, u: Array) -> Array:
        """Return R of the QR factorisation of the whitened columns, at each point."""
        parts = []
        for points in blocks(len(u), self.by_lag.shape[1] // 8):
            weights = filters(u[points])
            body = (weights[:, -1] @ self.by_lag).reshape(len(weights), -1, self.width)
            head = whitening_of_head(u[points], weights) @ self.head
            parts.append(np.linalg.qr(np.hstack([body, head]), mode="r"))
        return np.concatenate(parts)


def burg(residuals: Array, order: int) -> Array:
    """Return Burg's estimate of `u`, from the errors of predicting forwards and backwards."""
    ahead, behind, partials = residuals, residuals, []
    for _ in range(order):
        ahead, behind = ahead[1:], behind[:-1]
        partials.append(2 * ahead @ behind / (ahead @ ahead + behind @ behind or 1.0))
        ahead, behind = ahead - partials[-1] * behind, behind - partials[-1] * ahead
    return np.arctanh(np.clip(partials, -0.999, 0.999))
