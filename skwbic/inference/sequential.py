"""The capability of predicting each row from the rows before it."""

from typing import NamedTuple, Protocol, runtime_checkable

from skwbic.numerics.arrays import Array


class Steps(NamedTuple):
    """Orders in which to meet a model's rows. Both arrays have shape (orders, steps)."""

    rows: Array
    """The row of each step. A row that counts several times has as many steps."""
    weights: Array
    """The power of each step's likelihood: 1, unless its row's weight is not a whole number."""


@runtime_checkable
class Sequential(Protocol):
    """A model that has one-step-ahead predictive densities, from running statistics."""

    def log_predictive(self, steps: Steps) -> Array:
        """Return log p(step | the steps before it), one row an order.

        Each of the prior's improper factors uses up one of the first steps, which gets no term.
        The terms sum to the log marginal likelihood, less a constant that depends only on those
        steps and factors.
        """
