"""Counting the occurrences of integer keys, in time nearly linear and with no loop in Python."""

import numpy as np
from scipy.sparse import csr_array

from skwbic.numerics.arrays import Array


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
    size, positions = len(labels), np.arange(len(labels) + 1)
    # Turning a sparse matrix from rows to columns is a stable sort, in linear time.
    shape = size, labels.max(initial=0) + 1
    by_label = csr_array((np.ones(size, np.int8), labels, positions), shape).tocsc()
    order, bounds = by_label.indices, by_label.indptr
    running = positions if weights is None else np.r_[0.0, weights[order].cumsum()]
    counts = np.empty(size, running.dtype)
    counts[order] = running[:-1] - np.repeat(running[bounds[:-1]], np.diff(bounds))
    return counts
