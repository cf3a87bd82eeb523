"""Criteria that are sums over rows: leave-one-out and WAIC."""

from functools import partial
from typing import NamedTuple

import numpy as np

from skwbic.inference.criteria.psis import smooth
from skwbic.inference.ensemble import N_CHAINS
from skwbic.inference.estimates import controlled, mean_of_groups
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import Model
from skwbic.inference.run import ControlledSource, Run, Settings, Source
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp
from skwbic.numerics.rows import blocks

STEADY = 1.5
"""A row whose log density stays within this of its mean has no tail to fit: its Pareto k is 0."""
FEW_DRAWS, TAIL_DRAWS = 128, 2048
"""The least draws if every row is steady, and if not."""
ROWS_PER_PARAMETER = 100
"""With fewer, some row is seldom steady, so a run starts with `TAIL_DRAWS`."""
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


class RowScores(NamedTuple):
    """The sampled scores of some rows."""

    scores: Array
    influence: Array
    """Shape (rows, draws). To first order, and but for a constant, a score is its row's mean."""
    pareto_k: Array | None = None


def leave_one_out_terms(log_likelihood: Array, counts: Array) -> RowScores:
    """Return each row's log density once one copy of it, or all of a fraction, is removed.

    `log_likelihood` has shape (rows, draws), at draws from the posterior.
    """
    log_weights, pareto_k = smooth(-np.minimum(counts, 1.0)[:, None] * log_likelihood)
    weighted = log_weights + log_likelihood
    scores = log_sum_exp(weighted, axis=1)
    influence = np.exp(weighted - scores[:, None]) - np.exp(log_weights)
    return RowScores(scores, log_likelihood.shape[1] * influence, pareto_k)


def waic_terms(log_likelihood: Array) -> RowScores:
    """Return log E[p(row | theta)] - Var[log p(row | theta)], from shape (rows, draws)."""
    n_draws = log_likelihood.shape[1]
    log_mean = log_sum_exp(log_likelihood, axis=1) - np.log(n_draws)
    squares = np.square(log_likelihood - log_likelihood.mean(axis=1, keepdims=True))
    influence = np.exp(log_likelihood - log_mean[:, None]) - squares
    influence -= influence.mean(axis=1, keepdims=True)
    return RowScores(log_mean - squares.sum(axis=1) / (n_draws - 1), influence)


def steady_terms(mean: Array, deviations: Array, removed: Array) -> RowScores:
    """Return either score from three cumulants of log p, for rows in which it hardly varies.

    `removed` is the share of a copy that is left out. With 1 the score is also WAIC's.
    """
    n_draws, squares = deviations.shape[1], np.square(deviations)
    variance = squares.sum(axis=1) / (n_draws - 1)
    third = np.einsum("rd,rd->r", squares, deviations) / n_draws
    scores = mean + (0.5 - removed) * variance + ((1 - removed) ** 3 + removed**3) * third / 6
    squares *= (0.5 - removed)[:, None]
    squares += deviations
    return RowScores(scores, squares)


def scores_from_draws(name: str, model: Model, theta: Array, controls: Array) -> Pointwise:
    """Return "looic" or "waic" from draws that a `Source` has dealt, and their `controls`."""
    weights, is_loo = model.weights, name == "looic"
    scores, pareto_k = np.zeros((2, len(weights)))
    by_row = model.left_out(theta) if is_loo else partial(model.pointwise_log_likelihood, theta)
    influence, is_steady = np.zeros(len(theta)), np.zeros(len(weights), bool)
    for rows in blocks(len(weights), len(theta), at_least=64):
        block, counts = by_row(rows).T, weights[rows]
        mean = block.mean(axis=1)
        deviations = block - mean[:, None]
        terms = steady_terms(mean, deviations, np.minimum(counts, 1.0) ** is_loo)
        is_steady[rows] = np.abs(deviations, out=deviations).max(axis=1) <= STEADY
        if (sway := np.flatnonzero(~is_steady[rows])).size:
            some = np.ascontiguousarray(block[sway])
            whole = leave_one_out_terms(some, counts[sway]) if is_loo else waic_terms(some)
            terms.scores[sway], terms.influence[sway] = whole.scores, whole.influence
            pareto_k[rows.start + sway] = whole.pareto_k if is_loo else 0.0
        scores[rows] = terms.scores
        influence += counts @ terms.influence
    noise = (influence - influence.mean()).reshape(-1, N_CHAINS)
    noise = controlled(noise, controls.reshape(*noise.shape, -1))
    # A few chains may agree by chance, but they are no better than independent draws.
    error = max(mean_of_groups(noise.mean(axis=0)).error, mean_of_groups(noise.ravel()).error)
    scores += noise.mean() / weights.sum()
    is_sure = is_steady.all() or len(theta) >= TAIL_DRAWS
    total = Measurement(float(scores @ weights), error, "converged" if is_sure else "short")
    return Pointwise(total, scores, pareto_k if is_loo else None)


class PointwiseRun(Run):
    """Gathers posterior draws for "looic" or "waic". A step is a draw for each walker."""

    quantities = (Quantity.PREDICTIVE,)
    latest: Pointwise

    def __init__(self, name: str, model: Model, source: Source, settings: Settings) -> None:
        self.name, self.model, self.draw, self.rng = name, model, source, settings.rng(103)
        self.width = -(-(settings.n_walkers or DRAWS_PER_STEP) // N_CHAINS) * N_CHAINS
        is_long = model.n >= ROWS_PER_PARAMETER * model.n_parameters
        self.first_steps = -(-(FEW_DRAWS if is_long else TAIL_DRAWS) // self.width)
        self.max_steps = max(min(MAX_DRAWS, MAX_HELD // (model.draw_width + 1)) // self.width, 1)
        self._draws: list[Array] = []

    def advance(self, n_steps: int) -> None:
        self._draws.append(self.draw(n_steps * self.width, self.rng))
        theta = np.concatenate(self._draws)
        controls = np.zeros((len(theta), 1))
        if isinstance(self.draw, ControlledSource):
            controls = self.draw.controls(theta)
        self.latest = scores_from_draws(self.name, self.model, theta, controls)

    def estimate(self, quantity: Quantity) -> Measurement:
        is_sure = sum(map(len, self._draws)) >= SETTLED_TAIL
        note = _tail_warning(self.latest.pareto_k)
        return self.latest.total.noted(note, "approximate" if is_sure else "short")


def _tail_warning(pareto_k: Array | None) -> str | None:
    if pareto_k is None or pareto_k.max() <= MAX_PARETO_K:
        return None
    return (
        f"Pareto k exceeds {MAX_PARETO_K} in {np.sum(pareto_k > MAX_PARETO_K)} row(s), and reaches "
        f"{pareto_k.max():.2f}. Each of them sways the fit too much to be left out by reweighting, "
        "so the score may be too high by more than its error. Look at pareto_k_, and compare by "
        "'wbic' or 'log_marginal_likelihood'."
    )
