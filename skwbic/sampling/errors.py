"""Estimates from chains, with errors taken from independent groups of walkers."""

import numpy as np
from scipy.special import expit, stdtrit

from skwbic.models.base import Array
from skwbic.sampling.base import Measurement

ROUNDING = 1e-11
"""The relative error of a sum of many log densities; no estimate claims to beat it."""
LEAST_OVERLAP = 5.0
"""The draws that the ends of a bridge must share for its error to be estimated."""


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
    return Measurement(mean, float(max(error, ROUNDING * max(abs(mean), 1.0))))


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
        response = values[:, fit].ravel()
        slopes = np.linalg.solve(gram, (response - response.mean()) @ design)
        result[:, use] -= controls[:, use] @ slopes
    return result


def bridge(chain_ratios: Array, proposal_ratios: Array) -> Measurement:
    """Return a density's log integral, by the optimal bridge of Meng and Wong (1996).

    The arguments are log(density / proposal), with shape (steps, walkers), at draws from
    the density and at as many draws from the normalised proposal.
    """
    estimate = float(np.median(chain_ratios))
    for _ in range(200):
        outward = expit(proposal_ratios - estimate).mean(axis=0) + 1e-300
        inward = expit(estimate - chain_ratios).mean(axis=0) + 1e-300
        change = float(np.log(outward.mean() / inward.mean()))
        estimate += change
        if abs(change) < 1e-5:
            break
    error = mean_of_groups(outward / outward.mean() - inward / inward.mean()).error
    if outward.sum() * len(chain_ratios) < LEAST_OVERLAP:
        # All that is known is that the answer lies between the two sets of ratios.
        error = max(error, float(np.median(chain_ratios) - np.median(proposal_ratios)) / 4)
    return Measurement(estimate, max(error, ROUNDING * abs(estimate)))
