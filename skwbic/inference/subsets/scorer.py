"""How a model scores the subsets of its terms, faster than by a fit of each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from skwbic.numerics.arrays import Array

Score: TypeAlias = Callable[[Array], Array]
"""Takes subsets, one a row, and gives nats; -inf where there are none."""


class Scores(NamedTuple):
    """A criterion of some subsets: the columns of their `Measurement`s, and their sizes."""

    values: Array
    errors: Array
    n_parameters: Array
    statuses: Array
    notes: Array

    @classmethod
    def of(cls, values: Array, n_parameters: Array, status: str) -> "Scores":
        """Return scores with no error or note."""
        statuses, notes = (np.full(len(values), text, dtype=object) for text in (status, ""))
        return cls(values, np.zeros(len(values)), n_parameters, statuses, notes)

    def fill(self, positions: Array, columns: Iterable[Any]) -> None:
        """Set the scores of some of the subsets."""
        for column, new in zip(self, columns, strict=True):
            column[positions] = new

    def take(self, positions: Array) -> "Scores":
        """Return the scores of some of the subsets."""
        return Scores(*(column[positions] for column in self))


class Guide(NamedTuple):
    """Nearly the scores, up to a constant. A search moves by it, and is corrected afterwards."""

    score: Score
    is_quick: bool = True
    """Whether it takes microseconds, so that many chains pay and no score is worth keeping."""


class SubsetScorer(ABC):
    """One criterion of a model's submodels. A row of `held` marks the terms of one."""

    max_subsets = 2**10
    """The most that are worth listing."""
    shortlist = 2**9
    """The subsets that it scores to correct a guided search."""
    method = ""
    """Ends the sentence "All 64 subsets were scored"."""

    @abstractmethod
    def score(self, held: Array, log_prior: Array, rng: np.random.Generator) -> Scores:
        """Score each as well as its weight, prior x exp(score), deserves.

        Those left with the status "short" get a fit of their own.
        """

    def guides(self, climb: Callable[[Score], Array]) -> Iterator[Guide]:
        """Yield guides to try in turn. `climb` gives the terms of a score's best subset."""
        yield from ()


@runtime_checkable
class ExactMeans(Protocol):
    """A scorer that has the posterior mean of a mixture of subsets in closed form."""

    def mean(self, held: Array, weights: Array) -> "LinearMean":
        """Return the weighted mean of the subsets' posterior means."""


class LinearMean(NamedTuple):
    """A mean of y that is linear in the terms."""

    coef: Array
    intercept: Array
    predict: Callable[[Array], Array]
    """Takes the terms, and loses no digit to their origin."""


@runtime_checkable
class HasSubsets(Protocol):
    """A model that can score its submodels."""

    def subsets(self, criterion: str) -> SubsetScorer | None:
        """Return a scorer, unless this criterion needs a fit of each subset under this prior."""
