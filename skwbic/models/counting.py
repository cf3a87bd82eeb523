"""Counting the occurrences of integer keys, in time nearly linear and with no loop in Python."""

import numpy as np

from skwbic.models.base import Array


def relabel(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys, sorted, and the position of each key among them."""
    if keys.size and keys.dtype.kind in "iu" and 0 <= keys.min() <= keys.max() < 4 * keys.size:
        present = np.bincount(keys.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(keys.dtype), (present.cumsum() - 1)[keys]
    return np.unique(keys, return_inverse=True)


def look_up(known: Array, keys: Array) -> Array:
    """Return the position of each key in the sorted `known`, or -1 if it is not there."""
    if not known.size:
        return np.full(keys.shape, -1)
    positions = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[positions] == keys, positions, -1)


def count_before(labels: Array, weights: Array | None = None) -> Array:
    """Return the number, or the total weight, of the earlier entries that share each label.

    The labels are integers from 0, as `relabel` gives them.
    """
    size, shift = len(labels), len(labels).bit_length()
    # With the position in its low bits, a plain sort is stable, and is faster than an argsort.
    order = np.sort(labels.astype(np.int64) << shift | np.arange(size)) & ((1 << shift) - 1)
    running = np.arange(size + 1.0) if weights is None else np.r_[0.0, weights[order].cumsum()]
    sizes = np.bincount(labels)
    counts = np.empty(size)
    counts[order] = running[:-1] - np.repeat(running[sizes.cumsum() - sizes], sizes)
    return counts
