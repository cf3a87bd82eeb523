"""EM from many starts at once, for the maximum of the likelihood and the mode of the posterior."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from skwbic.models.mixture.families import Normal, flat, inverse, log_det
from skwbic.models.mixture.likelihood import Components, Rows
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

COLLAPSED = 1e-12
"""A variance below this share of the total is that of tied rows."""
THIN = 0.01
"""Below this share of the components' mean variance, a few rows lie near a plane by chance."""
LIKELIHOOD_GAIN, MODE_GAIN = 1e-8, 1e-7
"""The rise in a step, in nats a row, at which EM has converged."""
MAX_STEPS = 1000
HORIZON = 100
"""A start is given up once this many more steps like its last would not catch up with the best."""
STARTS_A_ROUND = 16
"""For so many starts, a search makes one more round of rearrangements that gains nothing."""
SAME_PEAK = 0.05
"""The nats within which two heights are taken for one peak."""

Peak: TypeAlias = tuple[float, Components, Array]
"""A height, its mixture and its sums of features."""
Step: TypeAlias = Callable[[Array, Components], tuple[Components, Array]]
"""An M-step, which also gives what the objective adds to log L."""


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
            labels[start, best < nearest * (1 - 1e-7) - 1e-14] = cluster
            nearest = np.minimum(nearest, best)
            odds = rows.weights * (np.maximum(nearest, 0) + 1e-16)
    clusters, totals = np.arange(sizes.max())[:, None], np.zeros(())
    for block in blocks(len(points), len(sizes) * len(clusters), at_least=128):
        features = Normal.features(rows.x[block]) * rows.weights[block, None]
        totals = totals + (labels[:, None, block] == clusters).astype(float) @ features
    return flat(totals, 2)


def first_guess(prior: MixturePrior, totals: Array) -> Components:
    """Return mixtures that fit these sums of features, starting from their pooled variances."""
    statistics = prior.layout.statistics(totals)
    pooled = np.einsum("wkbii->wbi", statistics.scatter(statistics.centres()))
    pooled = pooled.reshape(len(totals), len(prior.grid), -1, prior.layout.size).mean(axis=2)
    typical = np.clip(pooled / statistics.counts[0].sum(), prior.grid[..., -1], 1)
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

    _, mode, totals = _search(rows, starts, first_guess(prior, starts), step, MODE_GAIN)
    return mode, totals


def best_fit(rows: Rows, prior: MixturePrior, starts: Array) -> Components | None:
    """Return the best maximum of the likelihood that has not collapsed, if there is one.

    The prior serves only to steer half of the starts clear of collapse in their first steps.
    """
    guesses = first_guess(prior, starts)
    for _ in range(5):
        steered = rows.expect(guesses)[1]
        guesses = posterior_step(prior, steered, guesses.precisions)
    starts = np.where(np.arange(len(starts))[:, None] % 2, starts, steered)
    # Components that start nearly alike do no worse than one.
    parts = starts.reshape(len(starts), prior.layout.n_components, -1)
    starts[1::8] = flat(parts + parts.mean(axis=1, keepdims=True), 2)[1::8] / 2
    step = partial(_likelihood_step, prior)
    height, fit, _ = _search(rows, starts, guesses, step, LIKELIHOOD_GAIN)
    return fit if height > -np.inf else None


def _likelihood_step(
    prior: MixturePrior, totals: Array, last: Components
) -> tuple[Components, Array]:
    """Return the M-step without a prior, and -inf for the mixtures that collapse in it."""
    layout = prior.layout
    statistics = layout.statistics(totals)
    means, counts = statistics.centres(), layout.pooled_counts(statistics.counts)
    covariances = layout.pool(statistics.scatter(means)) / (counts[..., None, None] + 1e-300)
    covariances += prior.rounding.padding(covariances + COLLAPSED / 2 * np.eye(layout.size))
    weights = statistics.counts / statistics.counts.sum(axis=1, keepdims=True)
    usual = (weights[..., None, None, None] * covariances).sum(axis=1, keepdims=True)
    is_few = statistics.counts[..., None, None, None] < 2 * layout.size + 2.5
    spare = np.linalg.eigvalsh(covariances - THIN * is_few * usual)
    is_proper = flat(spare, 3).min(axis=1) > COLLAPSED
    covariances[~is_proper] = np.eye(layout.size)
    new = Components(np.log(weights + 1e-300), means, inverse(covariances), last.typical)
    return new, np.where(is_proper, 0.0, -np.inf)


def _search(rows: Rows, totals: Array, current: Components, step: Step, least_gain: float) -> Peak:
    """Climb from each row of `totals`, then from rearrangements of the best while they gain."""
    best = _climb(rows, totals, current, step, least_gain, (-np.inf, current.take([0]), totals[:1]))
    rng, n_idle = np.random.default_rng(0), 0
    while n_idle < len(totals) // STARTS_A_ROUND:
        last, current = best[0], _rearranged(best[1], rows, len(totals) // 2, rng)
        best = _climb(rows, rows.expect(current)[1], current, step, least_gain, best)
        n_idle = 0 if best[0] > last + SAME_PEAK else n_idle + 1
    return best


def _rearranged(one: Components, rows: Rows, size: int, rng: np.random.Generator) -> Components:
    """Return copies of `one`, each with a component taken away and a part of another put there."""
    copies, each = one.take(np.zeros(size, int)), np.arange(size)
    log_weights, means, precisions, _ = copies
    places = rows.x[rng.integers(len(rows.x), size=size)]
    split = (Normal.features(places) @ one.coefficients(rows.rounding)[0].T).argmax(axis=1)
    gone = (split + rng.integers(1, means.shape[1], size)) % means.shape[1]
    if precisions.shape[1] > 1:
        precisions[each, gone] = precisions[each, split] * rng.uniform(1, 4, (size, 1, 1, 1))
    means[each, gone], log_weights[each, gone] = places, log_weights[each, split] - 1
    return copies


def _climb(
    rows: Rows, totals: Array, current: Components, step: Step, least_gain: float, best: Peak
) -> Peak:
    """Run EM from each row of `totals`, and return the highest peak, which may still be `best`."""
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
