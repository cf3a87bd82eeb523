"""Criteria that are sums over rows: leave-one-out and WAIC."""

from typing import NamedTuple

import numpy as np

from skwbic.criteria.psis import smooth
from skwbic.models.base import Array, ExactPointwise, Model
from skwbic.models.quadrature import log_sum_exp
from skwbic.models.rows import blocks
from skwbic.sampling.base import Measurement, Sampler
from skwbic.sampling.errors import mean_of_groups

N_RUNS = 8
"""The separate runs of the sampler whose spread gives the error."""
FIRST_DRAWS = 2048
MAX_DRAWS = 2**16
DRAWS_PER_STEP = 32
"""What each of `max_steps` allows, where that is set and `n_walkers` is not."""
MAX_HELD = 2**25
"""The coordinates of draws that are held at once."""
MAX_PARETO_K = 0.7
SETTLED_TAIL = 8192
"""The draws after which a large Pareto k is believed, and more draws would not help."""


class Pointwise(NamedTuple):
    """A predictive criterion, in nats."""

    total: Measurement
    scores: Array
    """Of one copy of each row."""
    pareto_k: Array | None = None
    """Of each row, where leave-one-out is sampled."""
    is_rough: bool = False
    """Whether sampling stopped early, because the total was below a floor."""


class Terms(NamedTuple):
    """The sampled scores of some rows."""

    scores: Array
    influence: Array
    """Shape (rows, draws). To first order, a score's error is the mean of its row."""
    pareto_k: Array | None = None


def leave_one_out_terms(log_likelihood: Array, counts: Array) -> Terms:
    """Return each row's log density once one copy of it, or all of a fraction, is removed.

    `log_likelihood` has shape (rows, draws), at draws from the posterior.
    """
    log_weights, pareto_k = smooth(-np.minimum(counts, 1.0)[:, None] * log_likelihood)
    weighted = log_weights + log_likelihood
    scores = log_sum_exp(weighted, axis=1)
    influence = np.exp(weighted - scores[:, None]) - np.exp(log_weights)
    return Terms(scores, log_likelihood.shape[1] * influence, pareto_k)


def waic_terms(log_likelihood: Array) -> Terms:
    """Return log E[p(row | theta)] - Var[log p(row | theta)], from shape (rows, draws)."""
    n_draws = log_likelihood.shape[1]
    log_mean = log_sum_exp(log_likelihood, axis=1) - np.log(n_draws)
    squares = np.square(log_likelihood - log_likelihood.mean(axis=1, keepdims=True))
    influence = np.exp(log_likelihood - log_mean[:, None]) - squares
    influence -= influence.mean(axis=1, keepdims=True)
    return Terms(log_mean - squares.sum(axis=1) / (n_draws - 1), influence)


def scores_from_draws(name: str, model: Model, runs: Array) -> Pointwise:
    """Return "looic" or "waic" from independent `runs`, of shape (runs, draws, coordinates)."""
    theta, weights = np.concatenate(runs), model.weights
    scores, pareto_k = np.zeros((2, len(weights)))
    influence = np.zeros(len(theta))
    for rows in blocks(len(weights), len(theta), at_least=16):
        block = np.ascontiguousarray(model.pointwise_log_likelihood(theta, rows).T)
        terms = leave_one_out_terms(block, weights[rows]) if name == "looic" else waic_terms(block)
        scores[rows] = terms.scores
        influence += weights[rows] @ terms.influence
        if terms.pareto_k is not None:
            pareto_k[rows] = terms.pareto_k
    # A few runs may agree by chance, but they are no better than independent draws.
    between_runs = mean_of_groups(influence.reshape(len(runs), -1).mean(axis=1)).error
    error = max(between_runs, mean_of_groups(influence).error)
    total = Measurement(float(scores @ weights), error)
    return Pointwise(total, scores, pareto_k if name == "looic" else None)


def sampled_scores(name: str, model: Model, sampler: Sampler, floor: float) -> Pointwise:
    """Add draws until `tol` is met, or the cap, a hopeless row or `floor` makes more useless."""
    settings = sampler.settings
    rng, tol = settings.rng(103), settings.tol

    def draw(size: int) -> Array:
        return np.stack([sampler.draw(-(-size // N_RUNS), 1.0, rng) for _ in range(N_RUNS)])

    runs = draw(FIRST_DRAWS)
    cap = min(MAX_DRAWS, MAX_HELD // max(runs.shape[2], 1))
    if settings.max_steps:
        cap = settings.max_steps * (settings.n_walkers or DRAWS_PER_STEP)
    while True:
        found, taken = scores_from_draws(name, model, runs), N_RUNS * runs.shape[1]
        warning = _tail_warning(found.pareto_k)
        if warning is None and found.total.error <= tol:
            return found
        is_capped = taken >= (min(cap, SETTLED_TAIL) if warning else cap)
        if is_capped or found.total.is_below(floor):
            break
        growth = 4.0 if warning else np.clip(1.5 * (found.total.error / tol) ** 2, 2, 8)
        runs = np.hstack([runs, draw(min(int(growth * taken), cap) - taken)])
    warning = warning or (
        f"Sampling stopped after {taken:,} draws at an error of {found.total.error:.2g}, above "
        f"tol={tol:.2g}. Set max_steps above {taken // (settings.n_walkers or DRAWS_PER_STEP):,} "
        "to shrink it."
    )
    return found._replace(total=found.total._replace(warning=warning), is_rough=not is_capped)


def _tail_warning(pareto_k: Array | None) -> str | None:
    if pareto_k is None or pareto_k.max() <= MAX_PARETO_K:
        return None
    return (
        f"Pareto k exceeds {MAX_PARETO_K} in {np.sum(pareto_k > MAX_PARETO_K)} row(s), and reaches "
        f"{pareto_k.max():.2f}. Each of them sways the fit too much to be left out by reweighting, "
        "so the score may be too high by more than its error. Look at pareto_k_, and compare by "
        "'wbic' or 'log_marginal_likelihood'."
    )


def pointwise_scores(name: str, model: Model, sampler: Sampler, floor: float) -> Pointwise:
    """Return "looic" or "waic", row by row: in closed form if there is one, else from draws."""
    if not isinstance(model, ExactPointwise):
        return sampled_scores(name, model, sampler, floor)
    scores = model.leave_one_out() if name == "looic" else model.waic_terms()
    return Pointwise(Measurement(float(scores @ model.weights)), scores)
