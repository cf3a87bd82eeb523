"""A search for the local maxima of a Student-t regression, of which outliers can make several."""

from typing import NamedTuple

import numpy as np

from skwbic.inference.rugged.climb import distinct
from skwbic.numerics.arrays import Array
from skwbic.numerics.noise import Noise

MAX_ROWS = 2000
"""The search sees evenly spaced rows, up to this many or to 10 for each coefficient."""
MAX_STARTS = 32
WORK = 2e7
"""Rows x coefficients² x starts, beyond which there are fewer random starts."""
TRIMS = (0.05, 0.15, 0.3, 0.5)
MAX_SWEEPS = 40
MAX_FOUND = 12
N_FLIPS = 12
LEAST_RISE = 0.1
QUIET_ROUNDS = 6
"""The rounds without a higher fit that end a search, once `MAX_FOUND` fits differ."""
LEAST_TRUST = 1e-14
"""The weight of a row that a first fit leaves out: a wild x must not outweigh it."""


class Fits(NamedTuple):
    """Local fits, one a row, with their s² and log L less a constant."""

    fits: Array
    variances: Array
    heights: Array

    def best(self, n: float) -> "Fits":
        """Return the highest few that differ by more than the search's own error, in order."""

        def distances(fit: int, others: Array) -> Array:
            squares = np.square(self.fits[others] - self.fits[fit]).sum(axis=1)
            return squares / ((1 + n / 50) * self.variances[fit])

        kept = distinct(self.heights, distances, MAX_FOUND)
        return Fits(*(column[kept] for column in self))


def _n_starts(design: Array) -> int:
    return int(min(MAX_STARTS, WORK / (design.size * len(design) + 1)))


def _start_weights(design: Array, rng: np.random.Generator) -> Array:
    """Choose the rows of each first fit: all, those of low leverage, or a random few."""
    rank, n_rows = design.shape
    leverage = np.square(design).sum(axis=0)
    trimmed = leverage <= np.quantile(leverage, 1 - np.array([0, *TRIMS]))[:, None]
    ranks = rng.random((_n_starts(design), n_rows)).argsort(axis=1)
    return np.vstack([trimmed, ranks <= rank])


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
    gap = -(-len(weights) // max(MAX_ROWS, 10 * rank))
    # A row of high leverage is seen as itself, and any other stands for its neighbours too.
    is_far = np.square(design).sum(axis=0) * weights > 0.1 / gap
    seen = is_far | (np.arange(len(weights)) % gap == 0)
    design, response, weights = (
        design[:, seen],
        response[seen],
        np.where(is_far, 1, gap)[seen] * weights[seen],
    )
    weights = weights * (n / weights.sum())
    freedom = max(n - rank, 1e-3 * n)
    ridge = 1e-15 * np.eye(rank)

    def refit(trust: Array, residuals: Array) -> Array:
        weighted = design * (weights * trust)[:, None]
        gram = weighted @ design.T + ridge * trust.mean(axis=1)[:, None, None]
        return np.linalg.solve(gram, weighted @ residuals[..., None])[..., 0]

    def settle(trust: Array) -> Fits:
        fits = refit(trust + LEAST_TRUST, response)
        residuals = response - fits @ design
        middle = min(0.5 + rank / len(weights), 1)
        variances = np.quantile(np.square(residuals), middle, axis=1) + floor
        for _ in range(MAX_SWEEPS):
            trust = noise.weight(residuals / np.sqrt(variances)[:, None])
            step = refit(trust, residuals)
            fits = fits + step
            residuals = response - fits @ design
            spread = (trust * np.square(residuals)) @ weights / freedom + floor
            previous = variances
            variances = spread if variance is None else np.full(len(fits), variance)
            change = np.square(step).sum(axis=1) + n * variances * np.log(variances / previous) ** 2
            if np.all(change < 1e-2 * variances):
                break
        losses = noise.loss(residuals / np.sqrt(variances)[:, None]) @ weights
        return Fits(fits, variances, -losses - freedom / 2 * np.log(variances))

    rng, quiet = np.random.default_rng(0), 0
    found, leverage = settle(_start_weights(design, rng)).best(n), np.square(design).sum(axis=0)
    pivotal = np.argsort(-leverage * weights)[: min(_n_starts(design), N_FLIPS)]
    while len(pivotal) and quiet < (QUIET_ROUNDS if len(found.fits) == MAX_FOUND else 1):
        top, z = found.heights[0], (response - found.fits[0] @ design) / found.variances[0] ** 0.5
        # A row of high leverage is either passed through or ignored; try the other for each.
        trust = np.tile(noise.weight(z), (len(pivotal), 1))
        trust[np.arange(len(pivotal)), pivotal] = np.where(np.abs(z[pivotal]) < 2, 0.0, n)
        if len(found.fits) > 2:
            # Where maxima abound, pass through a few rows, most of which the best fit trusts.
            keys = rng.exponential(size=(_n_starts(design), len(z))) / noise.weight(z)
            trust = np.vstack([trust, keys.argsort(axis=1).argsort(axis=1) < rank])
        found = Fits(*map(np.concatenate, zip(found, settle(trust), strict=True))).best(n)
        quiet = 0 if found.heights[0] > top + LEAST_RISE else quiet + 1
    return found.fits, found.variances
