"""The orders in which a switch meets the rows of a table."""

import numpy as np

from skwbic.estimators.inputs.validation import Table
from skwbic.inference.sequential import Steps
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import lean

MAX_TERMS = 100_000_000


def in_order(weights: Array, n_candidates: int) -> Steps:
    """Return the rows as they came, each in as many steps as it counts."""
    repeats = np.ceil(weights)
    if repeats.sum() * n_candidates > MAX_TERMS:
        raise ValueError(
            f"{repeats.sum():,.0f} rows (a sample_weight counts as that many) x {n_candidates} "
            f"candidates pass the limit of {MAX_TERMS:,}. Use fewer of either, or WBICSelector."
        )
    rows = np.repeat(np.arange(len(weights)), repeats.astype(int))[None]
    return Steps(rows, (weights / repeats)[rows])


def by_value(steps: Steps, table: Table) -> Steps:
    """Sort one order by its rows' values, so that shuffles forget their order and their signs."""
    (rows,), (weights,) = steps

    def key(column: Array) -> Array:
        return column[rows] * lean(column[rows], weights)

    leading = key(table.X[:, 0] if table.y is None else table.y)
    order = np.argsort(leading)
    if np.any(np.diff(leading[order]) == 0):
        others = [values[rows] for values in table.row_data.values()]
        order = np.lexsort([weights, *others, *map(key, table.X.T), leading])
    return Steps(rows[None, order], weights[None, order])


def shuffled(
    steps: Steps, y: Array | None, n_orders: int, n_distinct: int, rng: np.random.Generator
) -> Steps:
    """Return random orders of the steps, which open with `n_distinct` values of y if there are.

    A repeat among the first rows would persuade a model that still interpolates that there is no
    noise, and the switch would collect its winnings and leave before the loss.
    """
    (rows,), (weights,) = steps
    orders = rng.permuted(np.tile(np.arange(len(rows)), (n_orders, 1)), axis=1)
    if y is not None and len(np.unique(y)) < len(rows):
        for order in orders:
            opening = np.sort(np.unique(y[rows[order]], return_index=True)[1])[:n_distinct]
            order[:] = np.r_[order[opening], np.delete(order, opening)]
    return Steps(rows[orders], weights[orders])
