"""Mixtures of Student-t distributions that follow a posterior of many modes or of curved shape."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, softmax

from skwbic.models.base import Array, Random
from skwbic.models.quadrature import log_sum_exp
from skwbic.sampling.student import log_peak, standard_draws

MAX_DEPTH = 6
"""A fitted mixture has at most 2 to this power components."""
EM_STEPS = 4


class Mixture:
    """Student-t components of `df` degrees of freedom, with scale matrices scale @ scale.T."""

    def __init__(self, weights: Array, means: Array, scales: Array, df: float) -> None:
        self.weights, self.means, self.scales, self.df = weights / weights.sum(), means, scales, df
        self._power = (df + means.shape[1]) / 2
        self._whiteners = np.linalg.inv(scales).swapaxes(1, 2)
        self._log_peaks = np.log(self.weights) + log_peak(scales, df)

    def whiten(self, coords: Array) -> Array:
        """Return `coords` as each component sees them, with shape (components, points, n_dim)."""
        return (coords - self.means[:, None]) @ self._whiteners

    def log_terms(self, white: Array) -> Array:
        """Return the log of each component's weighted density, with shape (components, points)."""
        radius = np.einsum("kpd,kpd->kp", white, white)
        return self._log_peaks[:, None] - self._power * np.log1p(radius / self.df)

    def draw(self, size: int, random: Random) -> tuple[Array, Array]:
        """Return draws, and the log term of each one's own component less its known mean."""
        which = random.choice(len(self.weights), size, p=self.weights)
        white = standard_draws(size, self.means.shape[1], self.df, random)
        fall = np.log1p(np.square(white).sum(axis=1) / self.df)
        fall -= digamma(self._power) - digamma(self.df / 2)
        control = self._log_peaks[which] - self.weights @ self._log_peaks - self._power * fall
        return self.means[which] + (self.scales[which] @ white[..., None])[..., 0], control

    def improved(self, points: Array) -> "Mixture":
        """Take a step of EM, in whitened coordinates so that thin components keep their digits."""
        white, n_dim = self.whiten(points), points.shape[1]
        shares = softmax(self.log_terms(white), axis=0)
        kept = shares.sum(axis=1) >= min(n_dim + 2, shares.sum(axis=1).max())
        white, shares, scales = white[kept], shares[kept], self.scales[kept]
        pull = shares * (self.df + n_dim) / (self.df + np.einsum("kpd,kpd->kp", white, white))
        shift = pull[:, None] @ white / pull.sum(axis=1)[:, None, None]
        white -= shift
        counts = shares.sum(axis=1)
        scatter = (pull[..., None] * white).swapaxes(1, 2) @ white + n_dim * np.eye(n_dim)
        root = np.linalg.cholesky(scatter / (counts + n_dim)[:, None, None])
        means = self.means[kept] + (shift @ scales.swapaxes(1, 2))[:, 0]
        return Mixture(counts, means, scales @ root, self.df)


class Blend(NamedTuple):
    """Mixtures that each make a share of the proposals."""

    shares: Array
    parts: list[Mixture]

    def log_density(self, coords: Array) -> Array:
        """Return the log density at `coords`."""
        terms = np.concatenate(
            [
                np.log(share) + part.log_terms(part.whiten(coords))
                for share, part in zip(*self, strict=True)
            ]
        )
        return log_sum_exp(terms)

    def draw(self, size: int, random: Random) -> tuple[Array, Array]:
        """Return draws, and functions of them whose mean is zero and which follow the density."""
        which = random.choice(len(self.parts), size, p=self.shares)
        chosen = which[:, None] == np.arange(len(self.parts))
        coords, controls = np.empty((size, self.parts[0].means.shape[1])), np.zeros(chosen.shape)
        for i, part in enumerate(self.parts):
            coords[which == i], controls[which == i, i] = part.draw(int(chosen[:, i].sum()), random)
        return coords, np.hstack([controls, (chosen - self.shares)[:, 1:]])


def fit_mixture(points: Array, width: Array, df: float) -> Mixture:
    """Fit a mixture of as many components as `points` justify; `width` is the prior's spread."""
    _, cells = _partition(np.unique(points, axis=0), width, MAX_DEPTH)
    counts, means, scales = map(np.array, zip(*cells, strict=True))
    mixture = Mixture(counts, means, scales, df)
    for _ in range(EM_STEPS):
        mixture = mixture.improved(points)
    return mixture


def _partition(
    points: Array, width: Array, depth: int
) -> tuple[float, list[tuple[int, Array, Array]]]:
    """Cut `points` across their longest axis, again and again, and keep the cuts that pay.

    Return the penalised log-likelihood of a normal in each cell, and the cells' size, mean, scale.
    """
    size, n_dim = points.shape
    mean = points.mean(axis=0)
    centred = points - mean
    rounding = np.diag(1e-15 * np.abs(mean) + 1e-100 * width)
    scale = np.transpose(np.linalg.qr(np.vstack([centred / np.sqrt(size), rounding]), mode="r"))
    penalty = 1.5 * (n_dim + 1) * (n_dim + 2) / 2 + 2
    score = size * (np.log(size) - np.log(np.abs(scale.diagonal())).sum()) - penalty
    least = 4 * n_dim + 8
    if depth and size >= 2 * least:
        along = centred / width @ np.linalg.svd(scale / width[:, None])[0][:, 0]
        order, below = np.argsort(along), np.arange(least, size - least + 1)
        # Two-means on a line: the cut that leaves the most variance between its sides.
        between = np.square(np.cumsum(along[order])[below - 1]) / (below * (size - below))
        sides = np.split(points[order], [below[between.argmax()]])
        (left_score, left), (right_score, right) = (_partition(s, width, depth - 1) for s in sides)
        # Cells with hard walls fit one normal worse than soft ones would, by about this much.
        if left_score + right_score + 0.1 * size > score:
            return max(left_score + right_score, score), left + right
    return score, [(size, mean, scale)]
