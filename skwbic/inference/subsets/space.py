"""The subsets of some effects, with their prior. A batch of subsets is a boolean matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaln

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import share_out


class SubsetSpace:
    """The subsets that hold the `forced` effects, and no effect without its parents.

    An effect is a sorted tuple of variables: (0,) is a main effect, and (0, 1) and (0, 0) are of
    order 2. Lower orders come first. Its parents are what is left when one variable is removed.
    """

    def __init__(self, effects: Sequence[tuple[int, ...]], forced: Array, *, uniform: bool) -> None:
        self.forced, self.uniform = forced, uniform
        self.orders = np.array([len(effect) for effect in effects])
        position = {effect: i for i, effect in enumerate(effects)}
        self._parents = np.zeros((len(effects), self.orders.max()), dtype=int)
        for parents, effect in zip(self._parents, effects, strict=True):
            if len(effect) > 1:
                found = [position[effect[:k] + effect[k + 1 :]] for k in range(len(effect))]
                parents[:] = np.resize(found, len(parents))

    def _has_parents(self, subsets: Array, effects: int | slice = slice(None)) -> Array:
        return subsets[:, self._parents[effects]].all(axis=-1) | (self.orders[effects] == 1)

    def free(self, subsets: Array) -> Array:
        """Return which effects are a matter of choice, given each subset's lower orders."""
        return self._has_parents(subsets) & ~self.forced

    def prune(self, subsets: Array) -> Array:
        """Add the forced effects, and remove those that lack a parent."""
        subsets = subsets | self.forced
        for _ in range(self.orders.max() - 1):
            subsets = subsets & self._has_parents(subsets)
        return subsets

    def log_prior(self, subsets: Array) -> Array:
        """Return the log prior: constant, or else beta-binomial(1, 1) order by order.

        Every number of main effects is then equally likely; given those, so is every number of
        the effects of order 2 that they allow; and so on.
        """
        log_prior = np.zeros(len(subsets))
        if not self.uniform:
            free = self.free(subsets)
            for order in np.unique(self.orders):
                choices = free & (self.orders == order)
                taken, left = (choices & subsets).sum(axis=1), (choices & ~subsets).sum(axis=1)
                log_prior += betaln(taken + 1, left + 1)
        return log_prior

    def enumerate(self, limit: int) -> Array | None:
        """Return every subset, or None if they number more than `limit`."""
        subsets = self.forced[None]
        if 2 ** int(self.free(subsets).sum()) > limit:
            return None
        for effect in np.flatnonzero(~self.forced).tolist():
            larger = subsets[self._has_parents(subsets, effect)]
            if len(subsets) + len(larger) > limit:
                return None
            larger[:, effect] = True
            subsets = np.vstack([subsets, larger])
        return subsets


def inclusion(subsets: Array, weights: Array, errors: Array) -> tuple[Array, Array]:
    """Return each effect's probability, and the error it gets from independent score `errors`."""
    held, absent = (np.einsum("s,se->e", weights, side) for side in (subsets, ~subsets))
    squares = np.square(weights * np.nan_to_num(errors))
    within, without = (np.einsum("s,se->e", squares, side) for side in (subsets, ~subsets))
    return held / (held + absent), np.sqrt(within * absent**2 + without * held**2)


def thin(weights: Array, size: int) -> Array:
    """Return weights for nearly the same mixture, of which at most `size` are positive.

    The large ones stay as they are, and the others are resampled (Fearnhead and Clifford, 2003).
    """
    if np.count_nonzero(weights) <= size:
        return weights
    ordered = np.sort(weights)[::-1]
    shares = np.cumsum(ordered[::-1])[::-1][:size] / np.arange(size, 0, -1)
    share = shares[np.argmax(ordered[:size] <= shares)]
    is_small = weights <= share
    counts = share_out(weights * is_small, size - int(np.sum(~is_small)))
    return np.where(is_small, share * counts, weights)
