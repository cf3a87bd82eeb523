"""The coordinates in which a mixture is fitted: centred, of unit spread, and free of units."""

import numpy as np

from skwbic.models.mixture.families import flat, inverse, log_det, times
from skwbic.models.mixture.likelihood import Layout, Rounding
from skwbic.numerics.arrays import Array
from skwbic.numerics.rounding import rounding_step

DEPENDENT = 1e-13
"""A column is a linear function of others if they leave less than this share of its variance."""
FINEST = 1e-12
"""The least share of the total variance that the prior expects of a component."""
NARROWEST = 5e-6
"""The least share of a column's standard deviation that its values may occupy."""
MAX_JOINT_COLUMNS = 500
"""The most columns that are ever treated as one block."""


class Frame:
    """An affine map from rows of X to blocks of standard coordinates.

    One block is turned to the principal axes of the correlation matrix. Columns that are constant,
    or linear functions of earlier ones, are left out: they say nothing about clusters, and would
    make every density infinite.

    Attributes
    ----------
    log_jacobian : float
        What turns a log density in the frame into one in the units of X.
    resolution : ndarray of shape (blocks, size)
        The square of the usual gap between neighbouring values, along each axis.
    rounding : Rounding
    spread : ndarray of shape (blocks, size)
        The length of each axis, in standard deviations of the columns.
    """

    def __init__(self, X: Array, weights: Array, covariance_type: str, n_components: int) -> None:
        shares = weights / weights.sum()
        self.centre = X[0] + shares @ (X - X[0])
        deviations = X - self.centre
        sd = _root_mean_square(deviations, shares)
        self.kept, self._slopes = _independent_columns(deviations, sd, shares)
        self.layout = layout = Layout.of(covariance_type, n_components, int(self.kept.sum()))
        if n_components > 1:
            _check_spans(X, sd)
        sd = np.where(sd > 0, sd, 1.0)[self.kept]
        if layout.shares_blocks:
            sd = np.full_like(sd, _root_mean_square(sd[:, None], np.full(len(sd), 1 / len(sd)))[0])
        shape = layout.n_blocks, layout.size
        standard = deviations[:, self.kept] / sd
        gaps = np.reshape([_usual_gap(column) for column in standard.T], shape)
        variances, axes = np.ones(shape), np.ones((*shape, 1))
        if layout.size > 1:
            # Rounding gives a width to the directions that few rows leave empty.
            rounding = np.diag(np.square(gaps[0]) / 12 + DEPENDENT)
            variances, axes = np.linalg.eigh([(standard.T * shares) @ standard + rounding])
        self.spread = np.sqrt(variances)
        turn = axes.swapaxes(1, 2) / self.spread[..., None]
        self.resolution = np.clip(times(np.square(turn), np.square(gaps)), FINEST, 1.0)
        self.matrix = turn / sd.reshape(shape)[:, None, :]
        steps = np.reshape([_step(column, weights) for column in X[:, self.kept].T], shape)
        self.rounding = Rounding(self.matrix.swapaxes(1, 2) * steps[..., None])
        self._back = inverse(turn) * sd.reshape(shape)[..., None]
        self.log_jacobian = float(log_det(turn).sum() - np.log(sd).sum())

    def enter(self, X: Array) -> Array:
        """Return rows of X in the frame, with shape (rows, blocks, size)."""
        deviations = (X - self.centre)[:, self.kept]
        return times(self.matrix, deviations.reshape(len(X), *self.spread.shape))

    def leave(self, points: Array) -> Array:
        """Return points of the frame in the units of X."""
        return self.centre + self._widen(flat(times(self._back, points), 2), self._slopes)

    def covariances(self, precisions: Array) -> Array:
        """Return the covariances of a batch of mixtures in the units of X, as blocks would be."""
        return self._back @ inverse(precisions) @ self._back.swapaxes(1, 2)

    def full(self, covariances: Array) -> Array:
        """Return covariances of one block as matrices over all the columns."""
        half = self._widen(covariances[..., 0, :, :], self._slopes)
        return self._widen(half.swapaxes(-1, -2), self._slopes)

    def diagonal(self, covariances: Array) -> Array:
        """Return covariances of many blocks as variances of all the columns."""
        return self._widen(covariances[..., 0, 0], np.square(self._slopes))

    def _widen(self, values: Array, slopes: Array) -> Array:
        """Fill in the columns that were left out."""
        wide = np.empty((*values.shape[:-1], len(self.kept)))
        wide[..., self.kept], wide[..., ~self.kept] = values, values @ slopes
        return wide


def _root_mean_square(values: Array, shares: Array) -> Array:
    """Return that of each column, without overflow in huge units or underflow in tiny ones."""
    largest = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    return largest * np.sqrt(shares @ np.square(values / largest))


def _check_spans(X: Array, sd: Array) -> None:
    """Refuse clusters so far apart that their widths vanish from sums of squares."""
    for place in np.flatnonzero(sd):
        gaps = np.diff(np.unique(X[:, place]))
        # Twins such as 0.3 and 0.1 + 0.2 are one value.
        gaps = gaps[gaps > 1e-14 * sd[place]]
        if np.median(gaps) * len(gaps) < NARROWEST * sd[place]:
            raise ValueError(
                f"Column {place} of X has values from {X[:, place].min():.6g} to "
                f"{X[:, place].max():.6g}, but most lie within {np.median(gaps):.2g} of another: "
                "too wide a range to resolve their clusters. Remove wild values or codes for "
                "missing ones, take logarithms, or fit the far groups apart."
            )


def _step(column: Array, weights: Array) -> float:
    """Return the rounding step or, if most rows are tied and that is wider, a wide usual gap.

    Values that were converted or transformed after their rounding lie on no one lattice.
    """
    step, gaps = rounding_step(column, weights), np.diff(np.unique(column))
    if not 0 < len(gaps) < weights.sum() / 2 - 1:
        return step
    return max(step, np.quantile(gaps[gaps < 2.1 * np.median(gaps)], 0.75, method="lower"))


def _usual_gap(column: Array) -> float:
    gaps = np.diff(np.sort(column))
    gaps = gaps[gaps > 1e-12]
    return float(np.median(gaps)) if len(gaps) else 1.0


def _independent_columns(deviations: Array, sd: Array, shares: Array) -> tuple[Array, Array]:
    """Return which columns to keep, and the slopes of the others on them."""
    varies = sd > 0
    if not varies.any():
        return np.arange(len(sd)) == 0, np.zeros((1, len(sd) - 1))
    # So few rows as columns are dependent whatever they hold.
    if not 1 < len(sd) <= MAX_JOINT_COLUMNS or varies.sum() >= len(deviations):
        return varies, np.zeros((varies.sum(), (~varies).sum()))
    standard = deviations / np.where(varies, sd, 1.0)
    correlation = (standard.T * shares) @ standard
    left, kept = correlation.copy(), varies.copy()
    for column in range(len(sd)):
        kept[column] = left[column, column] > DEPENDENT
        if kept[column]:
            left -= np.outer(left[column], left[column] / left[column, column])
    slopes = np.linalg.solve(correlation[kept][:, kept], correlation[kept][:, ~kept])
    return kept, slopes * sd[~kept] / sd[kept, None]
