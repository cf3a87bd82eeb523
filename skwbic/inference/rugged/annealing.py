"""Finds where a posterior's mass lies, by annealing groups of walkers from the prior."""

from itertools import islice

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.ensemble import LOG_DENSITY, LOG_LIKELIHOOD, Tempered, Walkers, walk
from skwbic.inference.rugged.differential import DifferentialMove
from skwbic.inference.rugged.model import BlackBoxModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import share_out

EFFICIENCY = 0.5
"""The share of effective walkers that a stage's reweighting leaves."""
ACCEPTANCE = 0.3
MAX_STAGES = 1000
MAX_STAGE_STEPS = 12
MAX_REDRAWS = 200


def anneal(
    model: BlackBoxModel, beta: float, n_groups: int, group_size: int, rng: np.random.Generator
) -> Walkers:
    """Carry walkers from the prior to prior x L**beta, in consecutive groups of one even size.

    Each stage raises beta, resamples and moves (Del Moral, Doucet and Jasra, 2006). The groups
    never meet, so a mode that is ahead early cannot take all the walkers.
    """
    density, step = Tempered(model, 0.0), 1.0
    walkers = _from_prior(model, n_groups * group_size, rng)
    for stages_left in range(MAX_STAGES, -1, -1):
        log_likelihood = walkers.records[:, LOG_LIKELIHOOD].reshape(n_groups, -1)
        rise = _rise(log_likelihood, beta - density.beta) if stages_left else np.inf
        density = Tempered(model, min(density.beta + rise, beta))
        raised = density.at(walkers.coords)
        log_weights = raised.records[:, LOG_DENSITY] - walkers.records[:, LOG_DENSITY]
        move = DifferentialMove(n_groups, step)
        walkers = raised.take(_resample(log_weights.reshape(n_groups, -1), rng))
        walkers = _settle(density, walkers, move, rng)
        step = np.clip(step * np.exp(move.n_accepted / move.n_proposed - ACCEPTANCE), 1e-4, 4)
        if density.beta == beta:
            break
    return walkers


def _from_prior(model: BlackBoxModel, size: int, rng: np.random.Generator) -> Walkers:
    """Return draws from the part of the prior where L is positive, repeated if it is tiny."""
    density, possible = Tempered(model, 0.0), np.empty((0, model.n_dim))
    for _ in range(MAX_REDRAWS):
        coords = model.sample_prior(size, rng)
        possible = np.vstack([possible, coords[np.isfinite(density(coords)[:, LOG_DENSITY])]])
        if len(possible) >= size:
            break
    if not len(possible):
        raise UndefinedCriterionError(
            f"The likelihood is zero or NaN at all of {MAX_REDRAWS * size:,} draws from the prior. "
            "Move the prior to where the model is defined for all the rows."
        )
    return density.at(np.resize(possible, (size, model.n_dim)))


def _rise(log_likelihood: Array, limit: float) -> float:
    """Return the rise in beta that leaves `EFFICIENCY`, or infinity if `limit` leaves more."""
    gaps = log_likelihood - log_likelihood.max(axis=1, keepdims=True)

    def slack(log_rise: float) -> float:
        with np.errstate(over="ignore"):
            weights = np.exp(np.exp(log_rise) * gaps)
        return np.mean(weights.mean(axis=1) ** 2 / np.square(weights).mean(axis=1)) - EFFICIENCY

    high = float(np.log(limit))
    if slack(high) > 0:
        return np.inf
    return float(np.exp(brentq(slack, np.log(0.1 / -gaps.min()), high, xtol=0.05)))


def _resample(log_weights: Array, rng: np.random.Generator) -> Array:
    """Return the indices of a systematic resample within each group, one group a row."""
    n_groups, size = log_weights.shape
    counts = share_out(softmax(log_weights, axis=1), size, rng.random((n_groups, 1)))
    return np.repeat(np.arange(counts.size), counts.ravel())


def _settle(
    density: Tempered, walkers: Walkers, move: DifferentialMove, rng: np.random.Generator
) -> Walkers:
    """Walk until, in most groups, the mean squared jumps of log L add up to its variance."""

    def scaled(walkers: Walkers) -> Array:
        return density.beta * walkers.records[:, LOG_LIKELIHOOD].reshape(move.n_groups, -1)

    left = scaled(walkers).var(axis=1)
    for step in islice(walk(density, walkers, move, rng), MAX_STAGE_STEPS):
        left -= np.square(scaled(step) - scaled(walkers)).mean(axis=1)
        walkers = step
        if np.mean(left <= 0) >= 0.5:
            break
    return walkers
