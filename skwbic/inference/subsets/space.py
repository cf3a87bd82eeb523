"""The subsets of some effects, with their prior. A batch of subsets is a boolean matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks, share_out


class SubsetSpace:
    """The subsets that hold the `forced` effects, and no effect without its parents.

    An effect is a sorted tuple of variables: (0,) is a main effect, and (0, 1) and (0, 0) are of
    order 2. Lower orders come first. Its parents are what is left when one variable is removed.
    """

    def __init__(self, effects: Sequence[tuple[int, ...]], forced: Array, *, uniform: bool) -> None:
        self.uniform = uniform
        orders = np.array([len(effect) for effect in effects])
        self._n_main = int(np.sum(orders == 1))
        self.max_terms, self.toll, self.toll_free, self.room = np.inf, 0.0, 0, len(effects)
        self._n_terms = np.ones(len(effects), dtype=np.float32)
        self._log_factorials = gammaln(np.arange(1, len(effects) + 3))
        position = {effect: i for i, effect in reversed(list(enumerate(effects)))}
        self._parents = np.zeros((len(effects) - self._n_main, orders.max()), dtype=int)
        self.lineages = np.eye(len(effects), dtype=bool)
        """Row i is effect i with all its ancestors."""
        for i, effect in enumerate(effects[self._n_main :], self._n_main):
            found = [position[effect[:k] + effect[k + 1 :]] for k in range(len(effect))]
            self._parents[i - self._n_main] = np.resize(found, orders.max())
            self.lineages[i] |= self.lineages[found].any(axis=0)
        self.forced: Array = np.asarray(self.lineages[forced].any(axis=0))
        self._by_order = (orders[:, None] == np.unique(orders)).astype(np.float32)
        self.bar(np.zeros(len(effects), dtype=bool))

    def bar(self, effects: Array) -> None:
        """Leave these effects, and their descendants, out of every subset and out of the prior."""
        self.barred: Array = self.lineages @ (effects & ~self.forced)
        self.is_free = ~self.forced & ~self.barred
        self._by_order *= self.is_free[:, None]

    def limit(self, n_terms: Array, n_distinct: int, n: float) -> None:
        """Keep a search from subsets that fit by their size alone. An effect has `n_terms`.

        A subset has at most `max_terms`, fewer than the distinct rows; if that binds, there is easy
        `room` for half as many. Where p effects could fit all n rows, every size beyond some
        n / ln p holds enough subsets that fit noise to have the evidence of the empty one, and
        together they would outweigh it. So each effect beyond `toll_free` pays a `toll`.
        """
        self._n_terms = n_terms.astype(np.float32)
        if (most := max(n_distinct - 1, int(n_terms @ self.forced) + 1)) < n_terms.sum():
            self.max_terms, self.room = most, int(most / 2 / n_terms.mean())
        if (n_free := self.is_free.sum()) >= max(n - 1, 2) and not self.uniform:
            self.toll, self.toll_free = np.log1p(n_free / n), int(n / np.log(n_free))

    def _has_parents(self, subsets: Array) -> Array:
        has_parents = np.repeat([~self.barred], len(subsets), axis=0)
        for parents in self._parents.T:
            has_parents[:, self._n_main :] &= subsets[:, parents]
        return has_parents

    def prune(self, subsets: Array) -> Array:
        """Add the forced effects, and remove those that are barred or lack a parent."""
        subsets = subsets & ~self.barred | self.forced
        for _ in range(self._parents.shape[1] - 1):
            subsets = subsets & self._has_parents(subsets)
        return subsets

    def log_prior(self, subsets: Array) -> Array:
        """Return the log prior: constant, or else beta-binomial(1, 1) order by order.

        Every number of main effects is then equally likely; given those, so is every number of
        the effects of order 2 that they allow; and so on. Outside the space it is -inf.
        """
        has_parents, log_factorial = self._has_parents(subsets), self._log_factorials
        is_outside = ((subsets > has_parents) | (self.forced > subsets)).any(axis=1)
        if self.max_terms < np.inf:
            is_outside |= subsets @ self._n_terms > self.max_terms
        if self.uniform:
            return np.where(is_outside, -np.inf, 0.0)
        taken, choices = ((x @ self._by_order).astype(int) for x in (subsets, has_parents))
        by_order = (
            log_factorial[taken] + log_factorial[choices - taken] - log_factorial[choices + 1]
        )
        tolls = self.toll * np.maximum(taken.sum(axis=1) - self.toll_free, 0)
        return np.where(is_outside, -np.inf, by_order.sum(axis=1) - tolls)

    def enumerate(self, limit: int) -> Array | None:
        """Return every subset, or None if they number more than `limit`."""
        subsets = self.forced[None]
        if 2 ** int(self.is_free[: self._n_main].sum()) > limit:
            return None
        n_ancestors = self.lineages.sum(axis=1) - 1
        for effect in np.flatnonzero(self.is_free).tolist():
            larger = subsets[subsets[:, self.lineages[effect]].sum(axis=1) == n_ancestors[effect]]
            if len(subsets) + len(larger) > limit:
                return None
            larger[:, effect] = True
            subsets = np.vstack([subsets, larger])
        return subsets


def sides(subsets: Array, weights: Array) -> Array:
    """Return the weight of the subsets with each effect and without, for each row of weights."""
    parts = blocks(*subsets.shape)
    return np.sum(
        [weights[:, x] @ np.array([subsets[x], ~subsets[x]], float) for x in parts], axis=0
    )


def inclusion(subsets: Array, weights: Array) -> Array:
    """Return each effect's probability."""
    held, absent = sides(subsets, weights[None])[:, 0]
    return held / (held + absent)


def inclusion_errors(subsets: Array, probabilities: Array, errors: Array) -> Array:
    """Return what independent `errors` of the weights give to the effects' `probabilities`."""
    within, without = sides(subsets, np.square(np.nan_to_num(errors))[None])[:, 0]
    return np.sqrt(within * np.square(1 - probabilities) + without * np.square(probabilities))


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
