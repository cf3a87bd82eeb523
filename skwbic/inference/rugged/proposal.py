"""Mixtures of Student-t distributions that follow a posterior of many modes or of curved shape."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, softmax

from skwbic.inference.model import Gaussian
from skwbic.inference.student import StudentT
from skwbic.numerics.arrays import Array, Random
from skwbic.numerics.quadrature import log_sum_exp

MAX_COMPONENTS = 96
EM_STEPS = 4
BEND_POINTS = 512
BEND_COST = 0.25
"""The nats a point that a bent coordinate must gain."""


class Mixture(StudentT):
    """Weighted components with scale matrices scale @ scale.T; `log_pdf` gives each one's term."""

    def __init__(self, weights: Array, means: Array, scales: Array, df: float) -> None:
        super().__init__(Gaussian(means, scales), df)
        self.weights, self.means, self.scales = weights / weights.sum(), means, scales
        self._log_peak += np.log(self.weights)[:, None]

    def mixed_draws(self, size: int, random: Random) -> tuple[Array, Array]:
        """Return draws, and the log term of each one's own component less its known mean."""
        which = random.choice(len(self.weights), size, p=self.weights)
        white, log_peaks = self._white_draws(size, random), self._log_peak[:, 0]
        fall = self._fall(white) - digamma(self._power) + digamma(self.df / 2)
        control = log_peaks[which] - self.weights @ log_peaks - self._power * fall
        return self.means[which] + (self.scales[which] @ white[..., None])[..., 0], control

    def improved(self, points: Array) -> "Mixture":
        """Take a step of EM, in whitened coordinates so that thin components keep their digits."""
        white, n_dim = self.whiten(points), points.shape[1]
        shares = softmax(self._log_peak - self._power * self._fall(white), axis=0)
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


class BentMixture(Mixture):
    """A mixture in which some coordinates are replaced by arcsinh(coordinate / unit).

    That is nearly their logarithm, which straightens a ridge such as that of a exp(b / x).
    """

    def __init__(self, straight: Mixture, is_bent: Array, units: Array) -> None:
        super().__init__(straight.weights, straight.means, straight.scales, straight.df)
        self.is_bent, self.units = is_bent, units

    def log_pdf(self, coords: Array) -> Array:
        log_slopes = -np.log(np.hypot(coords, self.units)) @ self.is_bent
        return super().log_pdf(_bend(coords, self.is_bent, self.units)) + log_slopes

    def mixed_draws(self, size: int, random: Random) -> tuple[Array, Array]:
        bent, control = super().mixed_draws(size, random)
        return np.where(self.is_bent, self.units * np.sinh(bent.clip(-300, 300)), bent), control


def _bend(coords: Array, is_bent: Array, units: Array) -> Array:
    return np.where(is_bent, np.arcsinh(coords / units), coords)


def _best_bends(points: Array, units: Array) -> Array:
    """Return which coordinates to bend, so that one normal fits `points` best."""
    points = points[:: 1 + len(points) // BEND_POINTS]
    log_slopes = -np.log(np.hypot(points, units)).mean(axis=0)

    def score(is_bent: Array) -> float:
        bent = _bend(points, is_bent, units)
        root = np.asarray(np.linalg.qr(bent - bent.mean(axis=0), mode="r"))
        log_volume = np.log(np.abs(root.diagonal()) + 1e-300).sum()
        return log_slopes @ is_bent - log_volume - BEND_COST * is_bent.sum()

    # Two coordinates may straighten a ridge only together, so the search also starts from all.
    each, found = np.eye(len(units), dtype=bool), []
    for chosen in np.full(len(units), False), np.full(len(units), True):
        for flip in each:
            chosen = max(chosen, chosen ^ flip, key=score)
        found.append(chosen)
    return max(found, key=score)


class Blend(NamedTuple):
    """Mixtures that each make a share of the proposals."""

    shares: Array
    parts: list[Mixture]

    def log_density(self, coords: Array) -> Array:
        """Return the log density at `coords`."""
        terms = np.concatenate(
            [np.log(share) + part.log_pdf(coords) for share, part in zip(*self, strict=True)]
        )
        return log_sum_exp(terms)

    def draw(self, size: int, random: Random) -> tuple[Array, Array]:
        """Return draws, and functions of them whose mean is zero and which follow the density."""
        which = random.choice(len(self.parts), size, p=self.shares)
        chosen = which[:, None] == np.arange(len(self.parts))
        coords, controls = np.empty((size, self.parts[0].means.shape[1])), np.zeros(chosen.shape)
        for i, part in enumerate(self.parts):
            own = chosen[:, i]
            coords[own], controls[own, i] = part.mixed_draws(int(own.sum()), random)
        return coords, np.hstack([controls, (chosen - self.shares)[:, 1:]])


def fit_mixture(points: Array, width: Array, df: float, most: int = MAX_COMPONENTS) -> Mixture:
    """Fit a mixture of as many components as `points` justify; `width` is the prior's spread."""
    distinct = np.unique(points, axis=0)
    units = np.quantile(np.abs(distinct), 0.01, axis=0) / 16 + 1e-100 * width
    is_bent = _best_bends(distinct, units)
    points, distinct = _bend(points, is_bent, units), _bend(distinct, is_bent, units)
    least = max(4 * len(width) + 8, len(distinct) // most)
    _, cells = _partition(distinct, np.where(is_bent, 1.0, width), least)
    counts, means, scales = map(np.array, zip(*cells, strict=True))
    mixture = Mixture(counts, means, scales, df)
    for _ in range(EM_STEPS):
        mixture = mixture.improved(points)
    return BentMixture(mixture, is_bent, units) if is_bent.any() else mixture


def _partition(
    points: Array, width: Array, least: int
) -> tuple[float, list[tuple[int, Array, Array]]]:
    """Cut `points` across their longest axis, again and again, and keep the cuts that pay.

    Return the penalised log-likelihood of a normal in each cell, and the cells' size, mean, scale.
    No cell has fewer than `least` points.
    """
    size, n_dim = points.shape
    mean = points.mean(axis=0)
    centred = points - mean
    rounding = np.diag(1e-15 * np.abs(mean) + 1e-100 * width)
    scale = np.transpose(np.linalg.qr(np.vstack([centred / np.sqrt(size), rounding]), mode="r"))
    penalty = 1.5 * (n_dim + 1) * (n_dim + 2) / 2 + 2
    score = size * (np.log(size) - np.log(np.abs(scale.diagonal())).sum()) - penalty
    if size >= 2 * least:
        along = centred / width @ np.linalg.svd(scale / width[:, None])[0][:, 0]
        order, below = np.argsort(along), np.arange(least, size - least + 1)
        # Two-means on a line: the cut that leaves the most variance between its sides.
        between = np.square(np.cumsum(along[order])[below - 1]) / (below * (size - below))
        sides = np.split(points[order], [below[between.argmax()]])
        (left_score, left), (right_score, right) = (_partition(s, width, least) for s in sides)
        # Cells with hard walls fit one normal worse than soft ones would, by about this much.
        if left_score + right_score + 0.1 * size > score:
            return max(left_score + right_score, score), left + right
    return score, [(size, mean, scale)]
