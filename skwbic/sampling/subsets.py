"""Samples subsets in proportion to their posterior, where they are too many to list."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skwbic.models.base import Array
from skwbic.models.subsets import SubsetSpace
from skwbic.sampling.errors import mean_of_groups

LARGEST_START = 64
"""The most effects with which a chain starts."""
FLIPS = 1.5
"""The effects that an ordinary proposal changes, on average."""
BOLD_SHARE = 0.1
"""The share of proposals that may change any number, and so pass between modes."""
MAX_STEPS = 2**16
MAX_HELD = 2**28
"""Subsets scored times effects."""
OFTEN, LEADERS = 50, 100
"""The best subsets, as many as were visited `OFTEN` or else `LEADERS`, get exact ratios."""


class Effort(NamedTuple):
    """How hard to search."""

    n_chains: int
    tol: float
    """The standard error to reach in every inclusion probability."""
    max_scored: int


class Visits(NamedTuple):
    """What a search found."""

    positions: Array
    """Of these subsets, among all that were scored and in that order."""
    subsets: Array
    weights: Array
    errors: Array
    """Of each effect's inclusion probability."""
    warning: str | None


class Memo:
    """Numbers the subsets as they are first met, and scores each one once."""

    def __init__(self, space: SubsetSpace, score: Callable[[Array], Array]) -> None:
        self.space, self.score = space, score
        self.positions: dict[bytes, int] = {}
        self.log_posterior = np.empty(0)

    def __len__(self) -> int:
        return len(self.positions)

    def look_up(self, subsets: Array) -> Array:
        """Return the subsets' positions in `log_posterior`."""
        known, positions = len(self), self.positions
        packed = np.ascontiguousarray(np.packbits(subsets, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel().tolist()
        found = np.array([positions.setdefault(key, len(positions)) for key in keys])
        if len(self) > known:
            if len(self) > len(self.log_posterior):
                self.log_posterior = np.r_[self.log_posterior, np.full(len(self), -np.inf)]
            distinct, first = np.unique(found, return_index=True)
            new = subsets[first[distinct >= known]]
            self.log_posterior[known : len(self)] = self.score(new) + self.space.log_prior(new)
        return found

    def subsets(self, positions: Array) -> Array:
        """Return the subsets at these positions."""
        keys = islice(self.positions, positions.max() + 1)
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(positions.max() + 1, -1)
        return np.unpackbits(packed[positions], axis=1, count=len(self.space.forced)).astype(bool)


class Round(NamedTuple):
    """A stretch of all the chains."""

    positions: Array
    """Shape (steps, chains)."""
    held: Array
    """The steps in which each chain held each effect."""


class Chains:
    """Metropolis chains that propose by the inclusion probabilities learnt in earlier rounds.

    This follows the adaptively scaled scheme of Griffin, Łatuszyński and Steel (2021): each effect
    flips on its own, in a way that would leave independent effects of those probabilities alone.
    """

    def __init__(self, memo: Memo, n_chains: int, rng: np.random.Generator) -> None:
        self.memo, self.space, self.rng = memo, memo.space, rng
        n_effects = len(self.space.forced)
        fullness = np.linspace(0, min(LARGEST_START / n_effects, 1), n_chains)[:, None]
        starts = self.space.prune(rng.random((n_chains, n_effects)) < fullness)
        positions = memo.look_up(starts)
        is_defined = np.isfinite(memo.log_posterior[positions])
        self.subsets = np.where(is_defined[:, None], starts, self.space.forced)
        self.chances = np.full(n_effects, fullness.mean())
        """Each effect's probability, given its parents."""

    def _log_ratio(self, positions: Array, subsets: Array, free: Array) -> Array:
        """Return the log posterior over that of independent effects."""
        held, absent = np.log(self.chances), np.log1p(-self.chances)
        return self.memo.log_posterior[positions] - (free * np.where(subsets, held, absent)).sum(1)

    def _propose(self, subsets: Array, free: Array, usual_reach: float) -> Array:
        chances, rng = self.chances, self.rng
        is_bold, bold = rng.random((2, len(subsets), 1))
        reach = np.where(is_bold < BOLD_SHARE, bold, usual_reach)
        rates = reach * np.where(subsets, 1 - chances, chances) / np.maximum(chances, 1 - chances)
        # An effect whose parents are absent is drawn afresh, in case they enter now.
        return self.space.prune(subsets ^ (rng.random(free.shape) < np.where(free, rates, chances)))

    def advance(self, steps: Iterable[int]) -> Round:
        """Take steps, and then learn from them."""
        subsets, free = self.subsets, self.space.free(self.subsets)
        positions = self.memo.look_up(subsets)
        ratios = self._log_ratio(positions, subsets, free)
        path, held, chosen_among = [], np.zeros(subsets.shape), np.zeros(subsets.shape[1])
        most_flips = 2 * np.minimum(self.chances, 1 - self.chances) @ free.mean(axis=0)
        usual_reach = FLIPS / max(most_flips, 2 * FLIPS)
        for _ in steps:
            proposed = self._propose(subsets, free, usual_reach)
            found, now_free = self.memo.look_up(proposed), self.space.free(proposed)
            new_ratios = self._log_ratio(found, proposed, now_free)
            moves = new_ratios > ratios - self.rng.standard_exponential(len(ratios))
            subsets[moves], free[moves] = proposed[moves], now_free[moves]
            ratios[moves], positions = new_ratios[moves], np.where(moves, found, positions)
            path.append(positions)
            held += subsets
            chosen_among += free.sum(axis=0)
        floor = min(0.05, 1 / subsets.shape[1])
        self.chances = np.clip((held.sum(axis=0) + 1) / (chosen_among + 2), floor, 1 - floor)
        return Round(np.array(path), held)


def search(
    space: SubsetSpace,
    score: Callable[[Array], Array],
    effort: Effort,
    rng: np.random.Generator,
    watch: Callable[[range], Iterable[int]] = iter,
) -> Visits:
    """Run rounds of growing length, and estimate from the last two. `watch` sees the steps."""
    memo, n_effects = Memo(space, score), len(space.forced)
    chains = Chains(memo, effort.n_chains, rng)
    max_scored = min(effort.max_scored, MAX_HELD // n_effects)
    n_steps = int(np.clip(n_effects // 2, 16, 64))
    for _ in range(2):
        chains.advance(watch(range(n_steps)))
    late = chains.advance(watch(range(n_steps := 2 * n_steps)))
    while True:
        early, late = late, chains.advance(watch(range(n_steps := 3 * n_steps // 2)))
        errors = _errors(early, late)
        if errors.max() <= effort.tol or 1.5 * len(memo) > max_scored or n_steps > MAX_STEPS:
            break
    _climb(memo)
    weights = _weights(memo, np.vstack([early.positions, late.positions]))
    is_kept = weights > 0
    is_kept[memo.log_posterior.argmax()] = True
    kept = np.flatnonzero(is_kept)
    warning = None
    if errors.max() > effort.tol:
        warning = (
            f"The search stopped after {len(memo):,} subsets, with an error of {errors.max():.2g} "
            "in an inclusion probability. Raise max_subsets, or use groups or fewer columns."
        )
    # An effect that never changed has no spread to show its error.
    errors = np.maximum(errors, effort.tol / 10) * ~space.forced
    return Visits(kept, memo.subsets(kept), weights[kept], errors, warning)


def _errors(early: Round, late: Round) -> Array:
    """Return the errors between chains or, where the rounds disagree by more, their drift."""
    before, after = early.held / len(early.positions), late.held / len(late.positions)
    shares = (early.held + late.held) / (len(early.positions) + len(late.positions))
    errors = np.array([mean_of_groups(share).error for share in shares.T])
    drift, noise = np.array([mean_of_groups(change)[:2] for change in (after - before).T]).T
    return np.where(np.abs(drift) > 3 * noise, np.maximum(np.abs(drift), errors), errors)


def _climb(memo: Memo) -> None:
    """Score the neighbours of the best subset, until none of them is better."""
    space, best = memo.space, -1
    while best != (best := int(memo.log_posterior.argmax())):
        flips = np.eye(len(space.forced), dtype=bool)
        memo.look_up(space.prune(memo.subsets(np.array([best])) ^ flips))


def _weights(memo: Memo, positions: Array) -> Array:
    """Return the shares of visits, those of the best subsets divided exactly among them."""
    log_posterior = memo.log_posterior[: len(memo)]
    visits = np.bincount(positions.ravel(), minlength=len(memo)).astype(float)
    n_leaders = min(max(int(np.sum(visits >= OFTEN)), LEADERS), len(memo))
    leaders = log_posterior >= np.sort(log_posterior)[-n_leaders] - 1e-6
    visits[leaders] = visits[leaders].sum() * softmax(log_posterior[leaders])
    return visits / visits.sum()
