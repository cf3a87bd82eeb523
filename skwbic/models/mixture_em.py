"""EM from many starts at once, for the maximum of the likelihood and the mode of the posterior."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skwbic.models.base import Array
from skwbic.models.mixture_families import Normal, flat, inverse, log_det
from skwbic.models.mixture_likelihood import Components, Layout, Rows
from skwbic.models.mixture_prior import MixturePrior
from skwbic.models.rows import blocks

COLLAPSED = 1e-12
"""A variance below this share of the total is that of tied rows."""
LIKELIHOOD_GAIN, MODE_GAIN = 1e-8, 1e-7
"""The rise in a step, in nats a row, at which EM has converged."""
MAX_STEPS = 1000
HORIZON = 100
"""A start is given up once this many more steps like its last would not catch up with the best."""


def partitions(rows: Rows, spread: Array, sizes: Array, rng: np.random.Generator) -> Array:
    """Split the rows about k-means++ seeds, into each number of clusters in `sizes`.

    Return the clusters' sums of features, one row for each split, padded with empty clusters.
    Half of the splits stretch the axes by `spread`, and some seed at random, ignoring distance.
    """
    points = flat(rows.x, 2)
    squares = np.square(points)
    labels = np.zeros((len(sizes), len(points)), dtype=np.int16)
    for start, size in enumerate(sizes):
        metric = np.square(spread).ravel() ** (start % 4 < 3)
        lengths, nearest, odds = squares @ metric, np.full(len(points), np.inf), rows.weights
        for cluster in range(size):
            # The best of a few tries is seldom an outlier, or a second seed in one cluster.
            tries = np.searchsorted(
                odds.cumsum(), odds.sum() * rng.uniform(0, 0.999999, 1 + start % 3)
            )
            distances = lengths + lengths[tries, None] - 2 * (points[tries] * metric) @ points.T
            best = distances[(np.minimum(distances, nearest) @ rows.weights).argmin()]
            labels[start, best < nearest - 1e-9] = cluster
            nearest = np.minimum(nearest, best)
            odds = rows.weights * (np.maximum(nearest, 0) + 1e-12)
    clusters, totals = np.arange(sizes.max())[:, None], np.zeros(())
    for block in blocks(len(points), len(sizes) * len(clusters), at_least=128):
        features = Normal.features(rows.x[block]) * rows.weights[block, None]
        totals = totals + (labels[:, None, block] == clusters).astype(float) @ features
    return flat(totals, 2)


def first_guess(prior: MixturePrior, totals: Array) -> Components:
    """Return mixtures that fit these sums of features, starting from a small typical variance."""
    statistics = prior.layout.statistics(totals)
    typical = np.tile(np.sqrt(prior.grid[..., -1]), (len(totals), 1, 1))
    precisions = prior.precisions_given(statistics, statistics.centres(), typical).mean()
    return posterior_step(prior, totals, precisions)


def posterior_step(prior: MixturePrior, totals: Array, precisions: Array) -> Components:
    """Set each parameter in turn to its posterior mean: an M-step under the prior."""
    statistics = prior.layout.statistics(totals)
    typical = prior.typical_given(precisions).mean()
    means = prior.means_given(statistics, precisions).mean
    precisions = prior.precisions_given(statistics, means, typical).mean()
    return Components(np.log(prior.weights_given(statistics).mean()), means, precisions, typical)


def posterior_mode(rows: Rows, prior: MixturePrior, starts: Array) -> tuple[Components, Array]:
    """Return the mode in log weights and log variances, and the sums of features at it."""

    def step(totals: Array, current: Components) -> tuple[Components, Array]:
        new = posterior_step(prior, totals, current.precisions)
        volume = (prior.layout.size + 1) / 2 * flat(log_det(new.precisions), 2).sum(axis=1)
        marginal = prior.log_pdf(new) - prior.typical_given(new.precisions).log_pdf(new.typical)
        return new, marginal + new.log_weights.sum(axis=1) + volume

    _, mode, totals = _climb(rows, starts, first_guess(prior, starts), step, MODE_GAIN)
    return mode, totals


def maximum_log_likelihood(rows: Rows, prior: MixturePrior, starts: Array) -> float:
    """Return log L at the best maximum that has not collapsed, or -inf if there is none.

    The prior serves only to steer half of the starts clear of collapse in their first steps.
    """
    guesses = first_guess(prior, starts)
    for _ in range(5):
        steered = rows.expect(guesses)[1]
        guesses = posterior_step(prior, steered, guesses.precisions)
    starts = np.where(np.arange(len(starts))[:, None] % 2, starts, steered)
    step = partial(_likelihood_step, prior.layout)
    return _climb(rows, starts, guesses, step, LIKELIHOOD_GAIN)[0]


def _likelihood_step(layout: Layout, totals: Array, last: Components) -> tuple[Components, Array]:
    """Return the M-step without a prior, and -inf for the mixtures that collapse in it."""
    statistics = layout.statistics(totals)
    means, counts = statistics.centres(), layout.pooled_counts(statistics.counts)
    covariances = layout.pool(statistics.scatter(means)) / (counts[..., None, None] + 1e-300)
    is_proper = flat(np.linalg.eigvalsh(covariances), 3).min(axis=1) > COLLAPSED
    if layout.n_components > 1:
        # The fewest rows that span a block can lie as near to a plane as chance has it.
        is_proper &= flat(counts, 2).min(axis=1) > layout.size + 1.5
    covariances[~is_proper] = np.eye(layout.size)
    weights = statistics.counts / statistics.counts.sum(axis=1, keepdims=True)
    new = Components(np.log(weights + 1e-300), means, inverse(covariances), last.typical)
    return new, np.where(is_proper, 0.0, -np.inf)


def _climb(
    rows: Rows,
    totals: Array,
    current: Components,
    step: Callable[[Array, Components], tuple[Components, Array]],
    least_gain: float,
) -> tuple[float, Components, Array]:
    """Run EM from each row of `totals`; return the best height, its mixture and its sums.

    `step` is the M-step, and also gives what the objective adds to log L.
    """
    best = -np.inf, current.take([0]), totals[:1]
    heights = np.full(len(totals), -np.inf)
    for steps_left in range(MAX_STEPS, -1, -1):
        current, bonus = step(totals, current)
        log_likelihood, totals = rows.expect(current)
        with np.errstate(invalid="ignore"):
            gains, heights = np.abs(log_likelihood + bonus - heights), log_likelihood + bonus
        is_done = (gains < least_gain * (1000 + rows.weights.sum())) | (steps_left == 0)
        leader = np.where(is_done, heights, -np.inf).argmax()
        if is_done[leader] and heights[leader] > best[0]:
            best = float(heights[leader]), current.take([leader]), totals[[leader]]
        goes_on = np.isfinite(heights) & ~is_done
        # A start that is still rising fast may be on its way to collapse, so it sets no bar.
        bar = heights[goes_on & (gains < 1e-2)].max(initial=best[0])
        goes_on[goes_on] = heights[goes_on] + HORIZON * gains[goes_on] >= bar
        if not goes_on.any():
            break
        current, totals, heights = current.take(goes_on), totals[goes_on], heights[goes_on]
    return best
