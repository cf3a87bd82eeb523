"""Estimates from chains, with errors taken from independent groups of walkers."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from skwbic.inference.measurement import Measurement, Quantity
from skwbic.numerics.arrays import Array

ROUNDING = 1e-11
"""The relative error of a sum of many log densities; no estimate claims to beat it."""
LEAST_OVERLAP = 5.0
"""The draws that the ends of a bridge must share for its error to be estimated."""
FEW_DRAWS = 48
"""A run of about this many draws is apt to miss the tail of log L, so its error is widened."""
MAX_DRIFT = 3.0
"""The standard errors by which two stretches of a mixed run may differ."""
MAX_MEMORY = 0.3
"""The rank correlation, over groups, that two such stretches may have beyond chance."""
NEGLIGIBLE = 1e-3
"""Groups that differ by fewer nats than this agree, however long they remember."""


def mean_of_groups(estimates: Array) -> Measurement:
    """Average independent, unbiased `estimates`.

    The error is widened by Student's t, so that two errors cover the truth at least 96 times
    in 100 although the spread is itself estimated and a run stops when it looks small. It is
    widened again for skewness, since a sample that misses a long tail also looks precise.
    """
    size, mean = len(estimates), float(estimates.mean())
    deviations = estimates - mean
    spread = float(np.sqrt(deviations @ deviations / (size - 1)))
    white = deviations / (spread or 1.0)
    skewness = abs(float((white * white) @ white)) / size
    widening = stdtrit(size - 1, 0.985) / 2 * (1 + 1.5 * skewness / np.sqrt(size))
    error = widening * spread / np.sqrt(size)
    return Measurement(mean, float(max(error, ROUNDING * max(abs(mean), 1.0))), "converged")


def has_mixed(early: Array, late: Array) -> bool:
    """Whether the estimates of independent groups, from two stretches of a run, are exchangeable.

    They must not drift, and a group that was high must not stay high. Ranks judge the second,
    since a single walker that lingers in a tail shows in the error already.
    """
    drift = mean_of_groups(late - early)
    if abs(drift.value) > MAX_DRIFT * max(drift.error, ROUNDING * np.abs(late).max()):
        return False
    size = len(late)
    gaps = early.argsort().argsort() - late.argsort().argsort()
    memory = 1 - 6 * float(gaps @ gaps) / (size * (size**2 - 1))
    return memory <= MAX_MEMORY + 1.5 / np.sqrt(size) or np.std(early + late) < 2 * NEGLIGIBLE


def summarise(values: Array) -> Measurement:
    """Average `values` of shape (steps, independent groups), and test whether they have mixed."""
    found, half = mean_of_groups(values.mean(axis=0)), len(values) // 2
    is_mixed = half and has_mixed(values[:half].mean(axis=0), values[half:].mean(axis=0))
    error = found.error * (1 + FEW_DRAWS / values.size) ** 0.5
    return Measurement(found.value, error, "converged" if is_mixed else "unmixed")


def unless(found: Measurement, *, vetoed: bool) -> Measurement:
    """Return `found`, as a mere guess if an engine knows that it has not mixed."""
    return found._replace(status="unmixed") if vetoed else found


class Trace(NamedTuple):
    """What a chain keeps of log L, or of a like function. The first axes are steps and walkers."""

    mean: Array
    """Over any parameters that are integrated out, as is `variance`."""
    variance: Array
    controls: Array
    """Functions whose mean is zero, on the last axis."""

    def estimates(self, quantity: Quantity, beta: float) -> Array:
        """Return an estimate of the mean, or the learning coefficient, by step and walker."""
        values = controlled(self.mean, self.controls)
        if quantity is Quantity.MEAN:
            return values
        squares = np.square(self.mean - values.mean()) + self.variance
        return beta**2 * controlled(squares, self.controls)


def stein_controls(coords: Array, gradient: Array, limit: int | None = None) -> Array:
    """Return functions whose mean is zero under the density whose log has this `gradient`.

    They cancel any function that is a sum of quadratics in single coordinates, if the
    density is normal and `coords` are whitened (Mira, Solgi and Imparato, 2013). To number no
    more than `limit`, the quadratic ones of neighbouring coordinates are pooled, and at last
    the linear ones are left out.
    """
    n_dim, quadratic = coords.shape[-1], coords * gradient + 1
    if limit is None or limit >= 2 * n_dim:
        return np.concatenate([gradient, quadratic], axis=-1)
    linear = gradient if limit > 1.25 * n_dim else gradient[..., :0]
    n_pools = min(max(limit - linear.shape[-1], 1), n_dim)
    pooled = np.add.reduceat(quadratic, np.arange(n_pools) * n_dim // n_pools, axis=-1)
    return np.concatenate([linear, pooled], axis=-1)


def stein_residuals(white: Array, gradient: Array) -> Array:
    """Return the draws `white`, each coordinate less what its zero-mean `gradient` explains."""
    centred = white - white.mean(axis=0)
    return white - gradient * (centred * gradient).sum(axis=0) / (
        np.square(gradient).sum(axis=0) + 1e-300
    )


def controlled(values: Array, controls: Array) -> Array:
    """Subtract from `values` (steps, walkers) their regression on zero-mean `controls`.

    Each half of the walkers uses the coefficients of the other, so the mean stays unbiased
    and the spread between walkers stays honest.
    """
    half = values.shape[1] // 2
    halves = slice(None, half), slice(half, None)
    result = values.copy()
    for fit, use in (halves, halves[::-1]):
        design = controls[:, fit].reshape(-1, controls.shape[-1])
        design = design - design.mean(axis=0)
        gram = design.T @ design
        gram.flat[:: len(gram) + 1] += 1e-9 * gram.diagonal() + 1e-300
        response = values[:, fit].reshape(-1, *values.shape[2:])
        slopes = np.linalg.solve(gram, design.T @ (response - response.mean(axis=0)))
        result[:, use] -= controls[:, use] @ slopes
    return result


def bridge(chain_ratios: Array, proposal_ratios: Array) -> Measurement:
    """Return a density's log integral, by the optimal bridge of Meng and Wong (1996).

    The arguments are log(density / proposal), with shape (steps, walkers), at draws from
    the density and at as many draws from the normalised proposal. If the two hardly overlap, the
    answer lies somewhere between them, and is a guess.
    """
    terms, overlap = span(chain_ratios, proposal_ratios)
    return unless(summarise(terms), vetoed=overlap < LEAST_OVERLAP)


def span(chain_ratios: Array, proposal_ratios: Array) -> tuple[Array, float]:
    """Return the terms whose mean is a `bridge`'s estimate, and the draws that its ends share."""
    estimate = float(np.median(chain_ratios))
    for _ in range(200):
        outward = expit(proposal_ratios - estimate) + 1e-300
        inward = expit(estimate - chain_ratios) + 1e-300
        change = float(np.log(outward.mean() / inward.mean()))
        estimate += change
        if abs(change) < 1e-5:
            break
    return estimate + outward / outward.mean() - inward / inward.mean(), float(outward.sum())
