"""Looks for a trend in the residuals along any column, the fitted values, or a pair of columns."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from skwbic.numerics.arrays import Array

N_LONE_TERMS, N_TERMS, N_WIDE_TERMS = 16, 6, 3
"""The most terms of a trend along a lone column, one of several, and one of too many to pair."""
MAX_PAIRED = 12
"""The most columns whose products are tried."""
REDUNDANT = 1e-7
"""A term of which the model and the earlier terms leave less than this share adds nothing."""


class Trend(NamedTuple):
    """The trend that chance explains least."""

    columns: tuple[int, ...]
    """Those that it follows."""
    statistic: float
    """Twice the nats that it gains."""
    n_terms: int
    n_tried: float
    """The factor on its p-value for having been chosen among many."""
    shifts: Array
    """Its value at each row."""


def shares_below(columns: Array) -> Array:
    """Return the mid-rank of each value in its column, as a share of the rows."""
    shares = np.empty(columns.shape[::-1])
    for share, column in zip(shares, columns.T, strict=True):
        order = np.argsort(column)
        ordered = column[order]
        share[order] = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")
    return shares.T / (2 * len(columns))


def best_trend(
    columns: Array, shares: Array, scores: Array, slopes: Array, basis: Array, *, n_raw: int
) -> Trend | None:
    """Regress `scores` on `slopes` times polynomials, in each column and in its ranks, `shares`.

    What lies in the span of the orthonormal `basis` has been fitted already. The first `n_raw`
    columns are also multiplied in pairs. Terms are added in turn, and fewer are favoured.
    """
    (n_rows, width), low = columns.shape, columns.min(axis=0)
    size = N_LONE_TERMS if n_raw == 1 else N_TERMS if n_raw <= MAX_PAIRED else N_WIDE_TERMS
    places = np.hstack([(columns - low) / np.maximum(np.ptp(columns, axis=0), 1e-300), shares])
    curves = np.polynomial.chebyshev.chebvander(
        2 * places.T.copy() - 1, min(size, n_rows // 4 + 2)
    )[..., 1:]
    groups: list[tuple[Sequence[tuple[int, ...]], Array]]
    groups = [([(i % width,) for i in range(2 * width)], curves.swapaxes(1, 2))]
    if pairs := list(combinations(range(n_raw if n_raw <= MAX_PAIRED else 0), 2)):
        centred = (places - places.mean(axis=0)).T
        groups.append((pairs, centred[np.array(pairs)].prod(axis=1)[:, None]))
    trends = []
    for names, terms in groups:
        terms = np.multiply(terms, slopes, order="C")
        sizes = np.einsum("gtr,gtr->gt", terms, terms)
        flat = terms.reshape(-1, n_rows)
        flat -= flat @ basis @ basis.T
        # Gauss's elimination, on the Gram matrix beside the identity, makes the terms orthogonal.
        count = terms.shape[1]
        gram = np.dstack([terms @ terms.swapaxes(1, 2), np.tile(np.eye(count), (len(terms), 1, 1))])
        is_new = np.empty(sizes.shape, dtype=bool)
        for k in range(count):
            is_new[:, k] = gram[:, k, k] > REDUNDANT * sizes[:, k]
            gram[:, k] *= (is_new[:, k] / np.sqrt(np.abs(gram[:, k, k]) + 1e-300))[:, None]
            gram[:, k + 1 :] -= gram[:, k, k + 1 : count, None] * gram[:, None, k]
        turns = gram[..., count:]
        sums = (turns @ (terms @ scores)[..., None])[..., 0]
        statistics, n_terms = np.square(sums).cumsum(axis=1), is_new.cumsum(axis=1)
        # Of the chance of a false finding, m terms get the share 1 / (m (m + 1)).
        tried = n_terms * (n_terms + (count > 1)) * is_new.any(axis=1).sum() * len(groups)
        chances = np.log(chdtrc(n_terms, statistics) * tried + 1e-300) - 1e-9 * statistics
        group, last = np.unravel_index(np.where(is_new, chances, np.inf).argmin(), chances.shape)
        if is_new[group, last]:
            shifts = sums[group, : last + 1] @ turns[group, : last + 1] @ terms[group]
            best = statistics[group, last], n_terms[group, last], tried[group, last]
            trends.append((chances[group, last], Trend(names[int(group)], *best, shifts)))
    return min(trends, key=lambda pair: pair[0])[1] if trends else None
