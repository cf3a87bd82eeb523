"""The move for a product of two normal factors: Gibbs draws, and jumps along the symmetry."""

from typing import Any

import numpy as np

from skwbic.inference.ensemble import ArrayMove, Walkers
from skwbic.models.reduced_rank.factors import Factors, FactorTarget, Ridge, transposed, unflatten
from skwbic.numerics.arrays import Array, Random

SHEAR_ROUNDS = 2
PROPOSAL_DF = 3


class FactorGibbsMove(ArrayMove):
    """Draws the noise, the split of A B, then A and B, each given the rest. It never rejects."""

    latest: Ridge
    """The distribution from which the last sweep drew B."""

    def __init__(self, target: FactorTarget, beta: Array) -> None:
        self.target = target
        self.beta = beta[:, None]

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        target = self.target
        A, B, _ = unflatten(current.coords, target.Z.shape, target.rank)
        variance = target.noise.draw(self.beta * target.misfit(A, B) / 2, random)
        coords = self.redraw(resplit(A, B, random), variance, random)
        return Walkers(coords, density(coords)), np.zeros(len(coords))

    def redraw(self, B: Array, variance: Array, random: Random) -> Array:
        """Draw A given B, then B given A, and return the coordinates."""
        A = transposed(self.target.given_B(B, self.beta / variance).draw(random))
        self.latest = self.target.given_A(A, self.beta / variance)
        return Factors(A, self.latest.draw(random), variance).flatten()


def resplit(A: Array, B: Array, random: Random) -> Array:
    """Move to (A M, M^-1 B), which leaves the likelihood alone, and return the new B.

    Gibbs draws cross this orbit in steps the size of the noise, while the prior makes it wide.
    With A B = U diag(c) V', write A = U diag(c)^1/2 T and B = T^-1 diag(c)^1/2 V'. Given the
    product, T has the density |T|^(inputs - outputs) exp(-sum_h c_h (|T_h|² + |S_h|²) / 2) under
    Haar measure, where T_h and S_h are the rows of T and of S = T^-T (Liu and Sabatti, 2000).
    """
    rank = len(B[0])
    if rank == 0:
        return B
    triangle = np.linalg.qr(A, mode="r")
    left, c, right = np.linalg.svd(triangle @ B, full_matrices=False)
    c = np.maximum(c, np.finfo(float).eps * c[:, :1])
    root = np.sqrt(c)[:, :, None]
    T, S = transposed(left) @ triangle / root, right @ transposed(B) / root
    for _ in range(SHEAR_ROUNDS if rank > 1 else 0):
        i, k = random.permutation(rank)[: rank // 2 * 2].reshape(2, -1)
        for one, other in [(i, k), (k, i)]:
            _shear(T, S, c, one, other, random)
    stretch = _stretch(c * _dot(T, T), c * _dot(S, S), (A.shape[1] - B.shape[2]) / 2, random)
    return transposed(S * root / stretch[:, :, None]) @ right


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("whk,whk->wh", first, second)


def _shear(T: Array, S: Array, c: Array, i: Array, k: Array, random: Random) -> None:
    """Add t T_k to T_i and take t S_i from S_k, in place, for disjoint pairs; t is normal."""
    Ti, Tk, Si, Sk, ci, ck = T[:, i], T[:, k], S[:, i], S[:, k], c[:, i], c[:, k]
    precision = ci * _dot(Tk, Tk) + ck * _dot(Si, Si)
    pull = ck * _dot(Sk, Si) - ci * _dot(Ti, Tk)
    t = (pull / precision + random.standard_normal(pull.shape) / np.sqrt(precision))[:, :, None]
    T[:, i], S[:, k] = Ti + t * Tk, Sk - t * Si


def _stretch(grows: Array, shrinks: Array, power: float, random: Random) -> Array:
    """Return factors for the rows of T, by an independence Metropolis step.

    The log x of a squared factor has the log density power x - (grows e^x + shrinks e^-x) / 2,
    and is 0 at present.
    """
    balance = np.sqrt(grows * shrinks)
    mode = np.log(shrinks / balance) + np.arcsinh(power / balance)
    width = np.arcsinh(np.hypot(power, balance) ** -0.5)

    def log_ratio(x: Array | float) -> Array:
        log_proposal = -(PROPOSAL_DF + 1) / 2 * np.log1p(((x - mode) / width) ** 2 / PROPOSAL_DF)
        return power * x - (grows * np.expm1(x) + shrinks * np.expm1(-x)) / 2 - log_proposal

    x = mode + width * random.standard_t(PROPOSAL_DF, mode.shape)
    accepted = -random.standard_exponential(x.shape) < log_ratio(x) - log_ratio(0.0)
    return np.exp(np.where(accepted, x, 0.0) / 2)
