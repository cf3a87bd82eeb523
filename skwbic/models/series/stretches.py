"""Sums and maxima over every way to cut a series into stretches, by recursion.

A unit is a distinct value of x, with all its rows. Stretch (s, t) holds units s to t - 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from skwbic.numerics.arrays import Array

MAX_UNITS = 20_000
MAX_CHANGES = 100
IMPOSSIBLE = -1e300
"""Stands in for log 0, so that no difference is NaN."""
NEGLIGIBLE = -60.0
"""A term this far below the largest changes no sum, and exp is slow where it underflows."""
LEAST_CHANCE = 1e-13
"""A place at which a change is less probable than this is passed over."""

Scores = Callable[["Stretches", int], Array]
"""Gives the log weights of the stretches that end at t, with shape (nodes, starts)."""


def _log_sum(terms: Array) -> Array:
    """Return log(sum(exp(terms))) along the last axis, using up `terms`."""
    peak = terms.max(axis=-1, keepdims=True)
    terms -= peak
    np.exp(np.maximum(terms, NEGLIGIBLE, out=terms), out=terms)
    return peak[..., 0] + np.log(terms.sum(axis=-1))


def _largest(terms: Array) -> Array:
    return terms.max(axis=-1)


class Stretches(ABC):
    """A series whose stretches have at least `min_size` rows and `degree` + 1 units.

    It keeps what it has computed, so that models of different numbers of changes share it.
    """

    def __init__(self, x: Array, y: Array, weights: Array, degree: int, min_size: int) -> None:
        self.rows = x, y, weights
        self.x, self.units = np.unique(x, return_inverse=True)
        self.size, self.degree, self.min_size = len(self.x), degree, min_size
        if self.size > MAX_UNITS:
            raise ValueError(
                f"X has {self.size:,} distinct values, and the limit is {MAX_UNITS:,}, since the "
                "work grows as their square. Round X: rows of one value then stay together."
            )
        self.weights = np.bincount(self.units, weights)
        self.y = np.bincount(self.units, weights * y) / self.weights
        self.n = float(weights.sum())
        self.mean = float(self.weights @ self.y / self.n)
        self._count_starts()
        self._best = np.empty((0, self.size + 1))
        self._totals: dict[tuple[float, ...], Array] = {}

    def _count_starts(self) -> None:
        """Find, for each end t, how many starts from 0 on leave a stretch that is long enough."""
        before = np.r_[0.0, self.weights.cumsum()]
        by_rows = np.searchsorted(before, before - self.min_size + 1e-9 * self.n, side="right")
        self.n_starts = np.minimum(by_rows, np.arange(self.size + 1) - self.degree).clip(0)

    @cached_property
    def mirrored(self) -> Self:
        """The series from its end to its start, for `scores` alone."""
        other = copy(self)
        other.x, other.y, other.weights = -self.x[::-1], self.y[::-1], self.weights[::-1]
        other._count_starts()
        return other

    @abstractmethod
    def best_scores(self, end: int) -> Array:
        """Return numbers, in shape (1, starts), whose sum over stretches rises with max log L."""

    @abstractmethod
    def scores(self, end: int, nodes: Array) -> Array:
        """Return log weights, in shape (nodes, starts). A node is a row of hyperparameters."""

    def count(self, n_changes: int) -> float:
        """Return the number of placements."""
        ways = np.eye(1, self.size + 1)[0]
        for _ in range(n_changes + 1):
            ways = np.r_[0.0, ways.cumsum()][self.n_starts]
        return float(ways[-1])

    def _recur(
        self, other: Self, scores: Scores, n_changes: int, join: Callable[[Array], Array]
    ) -> Array:
        """Join the placements of k stretches over the first t units, in shape (nodes, k, t).

        `other` is the mirror image. The last layer, of `n_changes` + 1, has only the whole series.
        """
        first = scores(other, self.size)
        table = np.full((len(first), n_changes + 2, self.size + 1), IMPOSSIBLE)
        table[:, 0, 0] = 0.0
        table[:, 1, ::-1][:, : first.shape[1]] = first
        for end in np.flatnonzero(self.n_starts).tolist():
            if (top := n_changes + (end == self.size)) > 1:
                terms = table[:, 1:top, : self.n_starts[end]] + scores(self, end)[:, None]
                table[:, 2 : top + 1, end] = join(terms)
        return table

    def _sums(self, other: Self, nodes: Array, n_changes: int) -> Array:
        return self._recur(other, lambda each, end: each.scores(end, nodes), n_changes, _log_sum)

    def best(self, n_changes: int) -> tuple[float, Array]:
        """Return the largest sum of `best_scores`, and the units that then start a new stretch."""
        if len(self._best) < n_changes + 2:
            self._best = self._recur(self.mirrored, type(self).best_scores, n_changes, _largest)[0]
        ends = [self.size]
        for layer in self._best[n_changes:0:-1]:
            scores = self.best_scores(ends[-1])[0]
            ends.append(int(np.argmax(layer[: len(scores)] + scores)))
        return float(self._best[n_changes + 1, -1]), np.array(ends[:0:-1], int)

    def log_means(self, nodes: Array, n_changes: int) -> Array:
        """Return the log of the mean, over placements, of the product of the weights."""
        keys = list(map(tuple, nodes.tolist()))
        if new := [key for key in keys if len(self._totals.get(key, ())) <= n_changes]:
            totals = self._sums(self.mirrored, np.array(new), n_changes)[:, 1:, -1].copy()
            self._totals.update(zip(new, totals, strict=True))
        sums = np.array([self._totals[key][n_changes] for key in keys])
        return sums - np.log(self.count(n_changes))

    def chances(self, nodes: Array, n_changes: int) -> Iterator[tuple[int, Array]]:
        """Yield each end, and the probabilities of its stretches, in shape (nodes, starts)."""
        before = self._sums(self.mirrored, nodes, n_changes)
        after = self.mirrored._sums(self, nodes, n_changes)[:, -2::-1, ::-1] - before[:, -1:, -1:]
        at_ends = np.exp((before[:, 1:] + after).max(axis=(0, 1)))
        for end in np.flatnonzero(at_ends > LEAST_CHANCE).tolist():
            terms = before[:, :-1, : self.n_starts[end]] + after[:, :, end, None]
            terms += self.scores(end, nodes)[:, None]
            yield end, np.exp(np.maximum(terms, NEGLIGIBLE)).sum(axis=1)

    def draw_ends(
        self, nodes: Array, picks: Array, n_changes: int, rng: np.random.Generator
    ) -> Array:
        """Return a placement for each of the `picks` among `nodes`: 0, then its stretches' ends."""
        table = self._sums(self.mirrored, nodes, n_changes)
        ends = np.zeros((len(picks), n_changes + 2), int)
        ends[:, -1] = self.size
        for layer in range(n_changes, 0, -1):
            for end in np.unique(ends[:, layer + 1]).tolist():
                here = np.flatnonzero(ends[:, layer + 1] == end)
                used, which = np.unique(picks[here], return_inverse=True)
                terms = table[used, layer, : self.n_starts[end]] + self.scores(end, nodes[used])
                below = np.exp(terms - terms.max(axis=1, keepdims=True)).cumsum(axis=1)
                # Each node's cumulative probabilities follow on from the last one's.
                ladder = (below / below[:, -1:] + np.arange(len(used))[:, None]).ravel()
                found = np.searchsorted(ladder, which + rng.random(len(here)), side="right")
                ends[here, layer] = found % terms.shape[1]
        return ends
