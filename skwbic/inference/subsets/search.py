"""Samples subsets in proportion to their posterior, where they are too many to list."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from skwbic.inference.estimates import mean_of_groups
from skwbic.inference.subsets.space import SubsetSpace, inclusion, thin
from skwbic.numerics.arrays import Array

AIM, ENOUGH = 0.005, 0.02
"""Standard errors of inclusion probabilities: for a cheap search, and for any."""
CHEAP = 1 / 64
"""The share of `max_scored` up to which a search is cheap, if its rounds are short too."""
SHORT_ROUND = 512
LARGEST_START = 64
"""The most effects with which a chain starts."""
FLIPS = 1.5
"""The effects that an ordinary proposal changes, on average."""
ARCHIVE = 4096
"""The earlier states that the proposals learn from."""
MAX_STEPS = 2**13
"""The length of a round after which no longer one is tried."""
MAX_HELD = 2**28
"""Subsets scored times effects."""
OFTEN, LEADERS = 50, 100
"""The best subsets, as many as were visited `OFTEN` or else `LEADERS`, get exact ratios."""
SHORTLIST = 1024
"""The subsets that stand for all that a search of approximate scores has visited."""
MAX_INFLATION = 2.0
"""The factor by which correcting those scores may raise a variance."""


class Effort(NamedTuple):
    """How hard to search."""

    n_chains: int
    max_scored: int
    boldness: float = 0.25
    """The share of blind proposals, and of differential ones. Most are new subsets, and fail."""


class Visits(NamedTuple):
    """What a search found."""

    positions: Array
    """Of these subsets, among all that were scored and in that order."""
    subsets: Array
    weights: Array
    errors: Array
    """Of each effect's inclusion probability."""
    log_posterior: Array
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
    """Metropolis chains whose proposals flip some effects, in one of three ways.

    Informed flips would leave alone independent effects of the probabilities that the last round
    found (Griffin, Łatuszyński and Steel, 2021). Blind ones free a chain from a subset that those
    probabilities make rare. Differential ones flip where two earlier states differ, and so pass
    between modes. An effect whose parents are absent is given a hidden state, drawn afresh at
    each step, with which it enters if they do.
    """

    def __init__(self, memo: Memo, effort: Effort, rng: np.random.Generator) -> None:
        self.memo, self.space, self.rng = memo, memo.space, rng
        n_chains, n_effects = effort.n_chains, len(self.space.forced)
        self._shares = 1 - 2 * effort.boldness, effort.boldness, effort.boldness
        fullness = np.linspace(0, min(LARGEST_START / n_effects, 1), n_chains)[:, None]
        starts = self.space.prune(rng.random((n_chains, n_effects)) < fullness)
        positions = memo.look_up(starts)
        is_defined = np.isfinite(memo.log_posterior[positions])
        self.subsets = np.where(is_defined[:, None], starts, self.space.forced)
        self._learn(self.subsets)

    def _learn(self, archive: Array) -> None:
        """Tune the proposals to an archive of earlier states."""
        self._archive, free = archive, self.space.free(archive)
        floor = min(0.05, 1 / archive.shape[1])
        shares = ((archive & free).sum(axis=0) + 1) / (free.sum(axis=0) + 2)
        self._chances = chances = np.clip(shares, floor, 1 - floor)
        most_flips = 2 * np.minimum(chances, 1 - chances) @ free.mean(axis=0)
        self._reach = FLIPS / max(most_flips, 2 * FLIPS) / np.maximum(chances, 1 - chances)
        self._blind_rate = FLIPS / max(free.mean(axis=0).sum(), 2 * FLIPS)

    def _log_chances(self, states: Array) -> Array:
        return np.where(states, np.log(self._chances), np.log1p(-self._chances))

    def _propose(self) -> tuple[Array, Array]:
        """Return new subsets, and the part of the log acceptance ratio beside the posterior's."""
        space, rng, chances = self.space, self.rng, self._chances
        free, (hidden, dice) = space.free(self.subsets), rng.random((2, *self.subsets.shape))
        before = np.where(free, self.subsets, hidden < chances)
        kind = rng.choice(3, (len(before), 1), p=self._shares)
        informed = dice < self._reach * np.where(before, 1 - chances, chances)
        differences = np.logical_xor(*rng.choice(self._archive, (2, len(before))))
        after = before ^ np.choose(kind, [informed, dice < self._blind_rate, differences])
        proposed = space.prune(after)
        is_informed = (kind == 0).astype(float)
        gained = self._log_chances(after) * (~space.free(proposed) - is_informed)
        lost = self._log_chances(before) * (~free - is_informed)
        return proposed, (gained - lost).sum(axis=1)

    def advance(self, steps: Iterable[int]) -> Round:
        """Take steps, and then learn from them."""
        memo, positions = self.memo, self.memo.look_up(self.subsets)
        path, held = [], np.zeros(self.subsets.shape)
        for _ in steps:
            proposed, log_ratio = self._propose()
            found = memo.look_up(proposed)
            log_ratio += memo.log_posterior[found] - memo.log_posterior[positions]
            moves = log_ratio > -self.rng.standard_exponential(len(found))
            self.subsets[moves], positions = proposed[moves], np.where(moves, found, positions)
            path.append(positions)
            held += self.subsets
        self._learn(memo.subsets(self.rng.choice(np.ravel(path[len(path) // 2 :]), ARCHIVE)))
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
    chains = Chains(memo, effort, rng)
    max_scored = min(effort.max_scored, MAX_HELD // n_effects)
    n_steps = int(np.clip(n_effects // 2, 16, 64))
    for _ in range(2):
        chains.advance(watch(range(n_steps)))
    late = chains.advance(watch(range(n_steps := 2 * n_steps)))
    while True:
        early, late = late, chains.advance(watch(range(n_steps := 3 * n_steps // 2)))
        errors = _errors(early, late)
        tol = AIM if len(memo) < CHEAP * max_scored and n_steps < SHORT_ROUND else ENOUGH
        if errors.max() <= tol or 1.5 * len(memo) > max_scored or n_steps > MAX_STEPS:
            break
    _climb(memo)
    weights = _weights(memo, np.vstack([early.positions, late.positions]))
    is_kept = weights > 0
    is_kept[memo.log_posterior.argmax()] = True
    kept = np.flatnonzero(is_kept)
    warning = None
    if errors.max() > ENOUGH:
        warning = (
            f"The search stopped after {len(memo):,} subsets, with an error of {errors.max():.2g} "
            "in an inclusion probability. Raise max_subsets, or use groups or fewer columns."
        )
    # An effect that never changed has no spread to show its error.
    errors = np.maximum(errors, AIM / 5) * ~space.forced
    return Visits(
        kept, memo.subsets(kept), weights[kept], errors, memo.log_posterior[kept], warning
    )


def correct(visits: Visits, log_posterior: Callable[[Array], Array]) -> Visits | None:
    """Reweigh a search of approximate scores by the true `log_posterior` of a sample of it.

    Positions in the result are among that sample. None means that the approximation was poor.
    """
    is_leader = rankdata(-visits.log_posterior, "ordinal") <= LEADERS
    thinned = np.where(is_leader, visits.weights, thin(visits.weights * ~is_leader, SHORTLIST))
    kept = np.flatnonzero(is_leader | (thinned > 0))
    subsets, thinned, before = visits.subsets[kept], thinned[kept], visits.weights[kept]
    true = log_posterior(subsets)
    gaps = true - visits.log_posterior[kept]
    if not np.isfinite(gaps[thinned > 0]).any():
        return None
    ratios = np.exp(gaps - gaps.max())
    ratios /= thinned @ ratios
    if (inflation := thinned @ np.square(ratios)) > MAX_INFLATION:
        return None
    weights = thinned * ratios
    # A subset that was kept with probability p has a relative variance of 1 - p.
    chances = np.divide(before, thinned, out=np.ones(len(kept)), where=thinned > before)
    errors = np.hypot(
        np.sqrt(inflation) * visits.errors, inclusion(subsets, weights, np.sqrt(1 - chances))[1]
    )
    return Visits(np.arange(len(kept)), subsets, weights, errors, true, visits.warning)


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
