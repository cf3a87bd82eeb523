"""Finds the step to which a column was rounded."""

import numpy as np

from skwbic.numerics.arrays import Array

STRAYS = 0.1
"""The share of the rows, in the rarest values, that may lie off the lattice, as imputed ones do."""
SLACK = 0.05
"""The share of a step by which a gap may miss a whole number of steps: 0.33 and 0.34 are thirds."""


def rounding_step(column: Array, weights: Array) -> float:
    """Return the spacing of the lattice on which the values lie, or 0 if they lie on none.

    The answer follows the column's units, and ignores its origin, its sign and a cast to float32.
    `weights` count repeated rows. Some two of the values must be neighbours on the lattice.
    """
    values, places = np.unique(np.asarray(column, dtype=float), return_inverse=True)
    counts = np.bincount(places, weights)
    rising = np.sort(counts)
    least_common = rising[np.searchsorted(rising.cumsum(), STRAYS * rising.sum(), side="right")]
    common = values[counts >= least_common]
    # Any two values lie on a lattice, so they cannot overrule the others.
    fine, coarse = _spacing(values), _spacing(common) if len(common) > 2 else 0.0
    if fine and coarse > 1.5 * fine and len(common) > 3:
        # One value between the others' steps, such as an imputed median, does not halve them.
        multiples = (values - common[0]) / coarse
        if np.sum(np.abs(multiples - np.round(multiples)) > SLACK) == 1:
            return coarse
    return fine or coarse


def _spacing(values: Array) -> float:
    """Return the step of which every gap between the sorted `values` is a multiple, or 0."""
    gaps = np.diff(values)
    if not len(gaps):
        return 0.0
    # Arithmetic leaves twins such as 0.3 and 0.1 + 0.2.
    twins = min(1e-6 * np.abs(values).max(), 1e-4 * np.quantile(gaps, 0.9, method="lower"))
    gaps = gaps[gaps > twins]
    multiples = gaps / gaps[gaps < 1.5 * gaps.min()].mean()
    whole = np.round(multiples)
    if np.any(np.abs(multiples - whole) > SLACK + 1e-3 * whole):
        return 0.0
    is_short = whole <= 100
    return float(gaps[is_short].sum() / whole[is_short].sum())
