"""Passes over rows: blocks that bound memory, and a form that forgets order and repeats."""

from collections.abc import Iterator

import numpy as np

from skwbic.numerics.arrays import Array

BLOCK_SIZE = 2**16
"""Numbers in a block: small enough to stay in the cache."""


def blocks(n_rows: int, width: int, *, at_least: int = 1) -> Iterator[slice]:
    """Split `n_rows` rows into slices of about `BLOCK_SIZE` numbers, at `width` numbers a row."""
    step = max(at_least, BLOCK_SIZE // max(width, 1), 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def merge_repeats(table: Array, weights: Array) -> tuple[Array, Array]:
    """Return the distinct rows of `table`, sorted, with their total weights.

    A sampler that sees only these gives one answer for weights and for repeated rows.
    """
    order = np.argsort(table[:, 0])
    if np.any(np.diff(table[order, 0]) == 0):
        order = np.lexsort(table.T[::-1])
    ordered = table[order]
    starts = np.flatnonzero(np.r_[True, np.any(ordered[1:] != ordered[:-1], axis=1)])
    return ordered[starts] if len(starts) < len(table) else ordered, np.add.reduceat(
        weights[order], starts
    )


def lean(values: Array, weights: Array) -> float:
    """Return 1 or -1, which changes sign with `values` unless they are symmetric.

    Their product with it points one way, whichever way the user's axis runs.
    """
    low, high = values.min(), values.max()
    return float(np.copysign(1, weights @ np.sinh((2 * values - low - high) / (high - low or 1))))


def share_out(weights: Array, size: int, offset: Array | float = 0.3**0.5) -> Array:
    """Return whole counts that sum to `size`, whose running total follows that of `weights`.

    A uniform `offset` makes this systematic resampling. The default is irrational, so that equal
    weights do not leave the result to rounding.
    """
    totals = np.cumsum(weights, axis=-1)
    reached = np.minimum(np.floor(totals / totals[..., -1:] * size + offset), size)
    return np.diff(reached, prepend=0).astype(int)
