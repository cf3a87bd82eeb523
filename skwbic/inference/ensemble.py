"""Runs `emcee.EnsembleSampler` on a target, with every step an operation on whole arrays."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import emcee
import numpy as np

from skwbic.inference.model import Target
from skwbic.numerics.arrays import Array

LOG_DENSITY, LOG_LIKELIHOOD, CONDITIONAL_VARIANCE, GRADIENT = 0, 1, 2, slice(3, None)
"""The columns of a record, which is what emcee gets for a walker: its log_prob, then its blobs."""
N_CHAINS = 8
"""Draws are dealt from so many independent sets of walkers in turn."""


class Walkers(NamedTuple):
    """Positions with their records. A chain has a leading axis of steps."""

    coords: Array
    records: Array

    def take(self, index: Any) -> "Walkers":
        """Index the leading axis."""
        return Walkers(self.coords[index], self.records[index])


class Tempered(NamedTuple):
    """A target at one beta, as emcee's vectorised `log_prob_fn`."""

    target: Target
    beta: float

    def __call__(self, coords: Array) -> Array:
        # Proposals stray where the arithmetic overflows; they are given zero density.
        with np.errstate(all="ignore"):
            found = self.target.evaluate(coords, self.beta)
        records = np.empty(
            (len(coords), 3 if found.gradient is None else 3 + found.gradient.shape[1])
        )
        records[:, LOG_DENSITY] = found.log_density
        records[:, LOG_LIKELIHOOD] = found.log_likelihood
        records[:, CONDITIONAL_VARIANCE] = found.conditional_variance
        if found.gradient is not None:
            records[:, GRADIENT] = found.gradient
        impossible = ~np.isfinite(records).all(axis=1)
        if impossible.any():
            records[impossible] = 0.0
            records[impossible, :CONDITIONAL_VARIANCE] = -np.inf
        return records

    def at(self, coords: Array) -> Walkers:
        """Return walkers at `coords`."""
        return Walkers(coords, self(coords))


class ArrayMove(emcee.moves.Move):
    """A Metropolis-Hastings move of all walkers at once. Subclasses give `suggest`."""

    n_accepted = 0
    n_proposed = 0

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        """Return the proposals and the log of their acceptance ratios.

        `density(coords)` gives records.
        """
        raise NotImplementedError

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        current = Walkers(state.coords, state.blobs)
        with np.errstate(invalid="ignore", over="ignore"):
            proposed, log_ratio = self.suggest(current, model.log_prob_fn, model.random)
            accepted = -model.random.standard_exponential(len(log_ratio)) < log_ratio
        state.coords = np.where(accepted[:, None], proposed.coords, current.coords)
        state.blobs = np.where(accepted[:, None], proposed.records, current.records)
        state.log_prob = state.blobs[:, LOG_DENSITY]
        self.n_accepted += int(accepted.sum())
        self.n_proposed += len(accepted)
        return state, accepted


def walk(
    density: Tempered,
    start: Walkers,
    moves: ArrayMove | Sequence[tuple[ArrayMove, float]],
    rng: np.random.Generator,
) -> Iterator[Walkers]:
    """Yield the walkers after each step of emcee, without end."""
    sampler = emcee.EnsembleSampler(*start.coords.shape, density, moves=moves, vectorize=True)
    # emcee's own wrapper prints every walker on any exception, Ctrl-C included.
    sampler.log_prob_fn = density
    # emcee draws from a legacy generator, and takes it only as a state: 624 random words.
    words = rng.integers(2**32, size=624, dtype=np.uint32)
    state = emcee.State(
        start.coords,
        log_prob=start.records[:, LOG_DENSITY],
        blobs=start.records,
        random_state=("MT19937", words, 624, 0, 0.0),
    )
    for step in sampler.sample(state, iterations=None, store=False, skip_initial_state_check=True):
        yield Walkers(step.coords, step.blobs)


def stack(steps: Sequence[Walkers]) -> Walkers:
    """Join steps into a chain."""
    return Walkers(*map(np.array, zip(*steps, strict=True)))


def thinned(steps: Iterator[Walkers], size: int, gap: int) -> Array:
    """Return `size` positions, taken every `gap` steps once the start has been left behind."""
    taken: list[Array] = []
    for step in islice(steps, 2 * gap - 1, None, gap):
        taken.append(step.coords[: len(step.coords) // N_CHAINS * N_CHAINS])
        if len(taken) * len(taken[0]) >= size:
            break
    return np.concatenate(taken)[:size]
