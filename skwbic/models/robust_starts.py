"""A search for the local maxima of a Student-t regression, of which outliers can make several."""

import numpy as np

from skwbic.models.base import Array
from skwbic.models.noise import Noise

MAX_ROWS = 2000
"""The search sees evenly spaced rows, up to this many or to 10 for each coefficient."""
MAX_STARTS = 32
WORK = 2e7
"""Rows x coefficients² x starts, beyond which there are fewer random starts."""
TRIMS = (0.05, 0.15, 0.3, 0.5)
MAX_SWEEPS = 40
MAX_FOUND = 6


def _start_weights(design: Array) -> Array:
    """Choose the rows of each first fit: all, those of low leverage, or a random few."""
    rank, n_rows = design.shape
    leverage = np.square(design).sum(axis=0)
    trimmed = leverage <= np.quantile(leverage, 1 - np.array([0, *TRIMS]))[:, None]
    n_random = int(min(MAX_STARTS, WORK / (n_rows * rank**2 + 1)))
    ranks = np.random.default_rng(0).random((n_random, n_rows)).argsort(axis=1)
    return np.vstack([trimmed, ranks <= rank]) + 1e-6


def local_fits(
    design: Array,
    response: Array,
    weights: Array,
    noise: Noise,
    *,
    variance: float | None,
    floor: float,
) -> tuple[Array, Array]:
    """Return distinct fits by reweighted least squares, and their s², the best first.

    `design` has shape (rank, rows) and is orthonormal under `weights`. s² is `variance` if that
    is known, and else at least `floor`. It counts n - rank degrees of freedom, or it could
    collapse on the rows that any fit can pass through.
    """
    rank, n = len(design), weights.sum()
    seen = slice(None, None, -(-len(weights) // max(MAX_ROWS, 10 * rank)))
    design, response, weights = design[:, seen], response[seen], weights[seen]
    weights = weights * (n / weights.sum())
    freedom = max(n - rank, 1e-3 * n)
    ridge = 1e-12 * np.eye(rank)

    def refit(trust: Array, residuals: Array) -> Array:
        weighted = design * (weights * trust)[:, None]
        gram = weighted @ design.T + ridge * trust.mean(axis=1)[:, None, None]
        return np.linalg.solve(gram, weighted @ residuals[..., None])[..., 0]

    fits = refit(_start_weights(design), response)
    residuals = response - fits @ design
    variances = np.quantile(np.square(residuals), min(0.5 + rank / len(weights), 1), axis=1) + floor
    for _ in range(MAX_SWEEPS):
        trust = noise.weight(residuals / np.sqrt(variances)[:, None])
        step = refit(trust, residuals)
        fits = fits + step
        residuals = response - fits @ design
        spread = (trust * np.square(residuals)) @ weights / freedom + floor
        previous, variances = (
            variances,
            spread if variance is None else np.full(len(fits), variance),
        )
        if np.all(
            np.square(step).sum(axis=1) + n * variances * np.log(variances / previous) ** 2
            < 1e-2 * variances
        ):
            break

    losses = noise.loss(residuals / np.sqrt(variances)[:, None]) @ weights
    kept: list[int] = []
    for i in np.argsort(losses + freedom / 2 * np.log(variances)):
        if all(np.square(fits[i] - fits[j]).sum() > (1 + n / 50) * variances[j] for j in kept):
            kept.append(i)
    return fits[kept[:MAX_FOUND]], variances[kept[:MAX_FOUND]]
