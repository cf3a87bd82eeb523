"""Pareto-smoothed importance sampling, for many sets of ratios at once.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto smoothed importance sampling".
"""

import numpy as np
from scipy.special import exprel, softmax

from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp

FLAT_TAIL = 1e-12
"""A tail whose ratios differ by a smaller share than this is rounding, and is given k = 0."""


def fit_pareto(excesses: Array) -> tuple[Array, Array]:
    """Return the shape k and the scale of a generalised Pareto fit to each sorted row.

    This is the posterior mean of Zhang and Stephens (2009). The shape is then drawn towards
    0.5 with the weight of 10 draws.
    """
    size = excesses.shape[1]
    n_nodes = 30 + int(np.sqrt(size))
    largest = excesses[:, -1:]
    quartile = np.maximum(excesses[:, [int(size / 4 + 0.5) - 1]], 1e-100 * largest)
    # The nodes are values of k / scale.
    nodes = (np.sqrt(n_nodes / (np.arange(n_nodes) + 0.5)) - 1) / (3 * quartile) - 1 / largest
    nodes = np.where(nodes == 0, 1e-12 / largest, nodes)
    shapes = np.log1p(nodes[:, :, None] * excesses[:, None]).mean(axis=2)
    profile = size * (np.log(nodes / shapes) - shapes - 1)
    rate = (softmax(profile, axis=1) * nodes).sum(axis=1)
    shape = np.log1p(rate[:, None] * excesses).mean(axis=1)
    return (size * shape + 5) / (size + 10), shape / rate


def smooth(log_ratios: Array) -> tuple[Array, Array]:
    """Return normalised log weights, and Pareto k, for ratios of shape (rows, draws).

    Each row's largest ratios are replaced by the quantiles of a Pareto tail fitted to them.
    """
    n_rows, n_draws = log_ratios.shape
    size = int(np.ceil(min(n_draws / 5, 3 * np.sqrt(n_draws))))
    log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    top = np.argpartition(log_weights, -size - 1, axis=1)[:, -size - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(log_weights, top, 1).argsort(axis=1), 1)
    ratios = np.exp(np.take_along_axis(log_weights, top, 1))

    rows = np.flatnonzero(ratios[:, 0] < 1 - FLAT_TAIL)
    cutoff, pareto_k = ratios[rows, :1], np.zeros(n_rows)
    pareto_k[rows], scale = fit_pareto(ratios[rows, 1:] - cutoff)
    depth = -np.log1p(-(np.arange(size) + 0.5) / size)
    quantiles = scale[:, None] * depth * exprel(np.minimum(pareto_k[rows, None] * depth, 600))
    log_weights[rows[:, None], top[rows, 1:]] = np.log(np.minimum(cutoff + quantiles, 1.0))
    return log_weights - log_sum_exp(log_weights, axis=1)[:, None], pareto_k
