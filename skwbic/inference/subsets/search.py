"""Samples subsets in proportion to their posterior, where they are too many to list."""

import time
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skwbic.inference.estimates import mean_of_groups, summarise
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import Goal, Refinement, Run, Settings
from skwbic.inference.subsets.moves import DECIMALS, Landscape, Moves
from skwbic.inference.subsets.scorer import Score
from skwbic.inference.subsets.space import inclusion, inclusion_errors, sides, thin
from skwbic.numerics.arrays import Array

TOL, FEW_EFFECTS = 0.02, 24
"""The standard error that every inclusion probability must meet; half that among so few effects."""
FIRST_STEPS = 512
JUMP_EVERY = 3
FIRST_LESSON, LESSON_GROWTH = 16, 1.6
"""The proposals learn at this step, and whenever the steps have grown by this factor."""
HOTTEST = 0.003
"""The least power of the likelihood at which a chain starts, so that some reach other modes."""
BURN_IN = 0.3
MAX_RECORDS = 256
"""The states kept of each chain, evenly spaced."""
WATCHED, GROUPS = 4, 32
"""Mixing is tested on so many effects of the largest errors, in so many groups of chains."""
LEADERS = 100
"""The best subsets, whose weights get their exact ratios."""
MAX_INFLATION = 2.0
"""The factor by which correcting a guide may raise a variance."""
RIDGE = 0.003
"""An effect that is in doubt in less than this share of the weight is hardly mended."""


class Effort(NamedTuple):
    """How hard to search."""

    n_chains: int
    warm_steps: int
    max_steps: int
    tol: float = TOL

    @classmethod
    def of(cls, n_effects: int, max_tried: int, *, is_quick: bool) -> "Effort":
        """Return the effort that scores deserve. It allows `max_tried` proposals or more."""
        effort = QUICK if is_quick else COSTLY
        tol = TOL / 2 if is_quick and n_effects <= FEW_EFFECTS else TOL
        return effort._replace(
            max_steps=max(effort.max_steps, max_tried // effort.n_chains), tol=tol
        )


QUICK, COSTLY = Effort(128, 64, 2**15), Effort(16, 16, 2**14)


class Visits(NamedTuple):
    """What a search found."""

    subsets: Array
    log_posterior: Array
    log_weights: Array
    is_leader: Array
    probabilities: Array
    errors: Array
    """Of each effect's inclusion probability."""


def _keys(subsets: Array) -> Array:
    packed = np.ascontiguousarray(np.packbits(subsets, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


def remembering(score: Score) -> Score:
    """Return a `score` that is asked about each subset only once."""
    known: dict[bytes, float] = {}

    def look_up(subsets: Array) -> Array:
        keys = _keys(subsets).tolist()
        if new := {key: i for i, key in enumerate(keys) if key not in known}:
            known.update(zip(new, score(subsets[list(new.values())]), strict=True))
        return np.array([known[key] for key in keys])

    return look_up


class SubsetRun(Run):
    """Metropolis chains. It measures the log posterior, with the largest error of an inclusion."""

    quantities = (Quantity.MEAN,)
    first_steps = FIRST_STEPS

    def __init__(self, landscape: Landscape, effort: Effort, rng: np.random.Generator) -> None:
        self.landscape, self.rng = landscape, rng
        self._warm_steps, self.max_steps = effort.warm_steps, effort.max_steps
        peaks = landscape.peaks()
        starts = peaks[np.arange(effort.n_chains) // 8 % len(peaks)]
        self.subsets = landscape.scatter(starts, rng)
        self._heats = np.resize(np.geomspace(1, HOTTEST, 8), effort.n_chains)
        self.parts, self.moves = landscape.parts(self.subsets), Moves(landscape, self.subsets, rng)
        self._states, self._heights = [self.subsets.copy()], [self.parts.sum(axis=0)]
        self._step, self._gap, self._lesson = 0, 1, float(FIRST_LESSON)

    def _move(self) -> None:
        warmth = max(1 - self._step / self._warm_steps, 0)
        is_jump = not warmth and self._step % JUMP_EVERY == 0
        propose = self.moves.jump if is_jump else self.moves.flip
        proposed, log_ratio = propose(self.subsets)
        live = np.flatnonzero((log_ratio > -np.inf) & (proposed != self.subsets).any(axis=1))
        parts = self.parts.copy()
        parts[:, live] = self.landscape.parts(proposed[live])
        by_prior, by_score = parts - self.parts
        log_ratio += by_prior + self._heats**warmth * by_score
        moved = log_ratio > -self.rng.standard_exponential(len(proposed))
        self.subsets[moved], self.parts[:, moved] = proposed[moved], parts[:, moved]
        if not is_jump:
            self.moves.record(moved)

    def advance(self, n_steps: int) -> None:
        for _ in range(n_steps):
            self._step += 1
            self._move()
            if self._step % self._gap == 0:
                self._states.append(self.subsets.copy())
                self._heights.append(self.parts.sum(axis=0))
            if len(self._states) > MAX_RECORDS:
                self._states, self._heights = self._states[::2], self._heights[::2]
                self._gap *= 2
            if self._step >= self._lesson:
                self._lesson *= LESSON_GROWTH
                self.moves.learn(np.array(self._states[len(self._states) // 3 :]))
            if time.time() >= self.landscape.deadline:
                break

    def _records(self) -> tuple[Array, Array]:
        first = int(BURN_IN * len(self._states))
        return np.array(self._states[first:]), np.array(self._heights[first:])

    def estimate(self, quantity: Quantity) -> Measurement:
        states, heights = self._records()
        shares = states.mean(axis=0)
        worst = np.argsort(-shares.std(axis=0), kind="stable")
        traces = np.dstack([heights, states.sum(axis=2), states[..., worst[:WATCHED]]])
        pooled = traces.reshape(len(traces), min(GROUPS, len(shares)), -1, traces.shape[2])
        is_mixed = all(summarise(x.T).status != "unmixed" for x in pooled.mean(axis=2).T)
        error = _errors(shares, heights.size, worst[:GROUPS]).max()
        return Measurement(float(heights.mean()), error, "converged" if is_mixed else "unmixed")

    def visits(self) -> Visits:
        """Return the shares of the visits, those of the leaders divided exactly among them.

        The leaders are the best subsets, the peak above them and its neighbours.
        """
        states, heights = self._records()
        errors = _errors(states.mean(axis=0), heights.size) * self.landscape.space.is_free
        states, heights = states.reshape(heights.size, -1), heights.ravel()
        seen, seen_heights = np.vstack(self._states), np.ravel(self._heights)
        peak = self.landscape.climb(seen[seen_heights.round(DECIMALS).argmax()])[0]
        near = np.vstack([peak, self.landscape.neighbours(peak)])
        subsets, heights = np.vstack([near, states]), np.r_[self.landscape(near), heights]
        _, first, which = np.unique(_keys(subsets), return_index=True, return_inverse=True)
        counts = np.bincount(which[len(near) :], minlength=len(first))
        is_defined = heights[first] > -np.inf
        first, counts = first[is_defined], counts[is_defined]
        subsets, heights = subsets[first], heights[first]
        is_leader = (first < len(near)) | (heights >= np.sort(heights)[-LEADERS:][0] - 1e-6)
        log_weights = np.log(
            np.where(is_leader, counts[is_leader].sum() or 1, counts) / len(states)
        )
        log_weights[is_leader] += log_softmax(heights[is_leader])
        probabilities = inclusion(subsets, np.exp(log_weights))
        return Visits(subsets, heights, log_weights, is_leader, probabilities, errors)


def _errors(shares: Array, n_records: int, effects: Array | slice = slice(None)) -> Array:
    """Return the standard errors of the means of `shares`, of shape (chains, effects).

    An effect that hardly changed has no spread to show its error. So, as in Agresti and Coull's
    error of a proportion, the effective sample is given a draw each way.
    """
    means, variances = shares.mean(axis=0), shares.var(axis=0) / len(shares)
    n_effective = (means @ (1 - means) + 1 / n_records) / (variances.sum() + 1 / n_records**2)
    spreads = [mean_of_groups(share).error for share in shares.T[effects]]
    return np.hypot(spreads, np.sqrt(2) / (n_effective + 2))


def search(
    landscape: Landscape, effort: Effort, rng: np.random.Generator, label: str = ""
) -> tuple[Visits, Measurement]:
    """Run chains until their errors meet `tol`. The measurement tells whether they did."""
    run = SubsetRun(landscape, effort, rng)
    goal = Goal(deadline=landscape.deadline, label=label)
    found = Refinement(run, Settings(effort.tol)).measure(Quantity.MEAN, goal)
    return run.visits(), found


def shorten(visits: Visits, size: int) -> tuple[Visits, Array]:
    """Keep the leaders and a sample of the others; return each one's chance of being kept, too."""
    weights = np.exp(visits.log_weights)
    thinned = thin(weights * ~visits.is_leader, size)
    kept = np.flatnonzero(visits.is_leader | (thinned > 0))
    chances = np.divide(weights, thinned, out=np.ones(len(weights)), where=thinned > 0)[kept]
    subsets, log_posterior, log_weights, is_leader = (column[kept] for column in visits[:4])
    log_weights -= np.log(chances)
    return Visits(subsets, log_posterior, log_weights, is_leader, *visits[4:]), chances


def correct(visits: Visits, chances: Array, log_posterior: Array) -> tuple[Visits, bool]:
    """Reweigh a shortened search by the true `log_posterior`; say whether its guide was good.

    The odds of an effect change by the mean ratio of the subsets with it, over that of those
    without. So the shortening adds error only as far as the guide errs.
    """
    if log_posterior.max() == -np.inf:
        return visits, False
    log_weights = log_softmax(visits.log_weights + log_posterior - visits.log_posterior)
    old, new = softmax(visits.log_weights), np.exp(log_weights)
    inflation = np.exp(np.minimum(2 * log_weights - visits.log_weights, 100.0)).sum()
    before, after = sides(visits.subsets, np.array([old, new])).swapaxes(0, 1)
    shares = np.array([visits.probabilities, 1 - visits.probabilities])
    held, absent = after * np.divide(shares, before, out=np.ones(shares.shape), where=before > 0)
    probabilities = held / (held + absent)
    # A subset that was kept with probability p has a relative variance of 1 - p.
    noise = np.abs(new - old) * np.sqrt(np.maximum(1 - chances, 0))
    variances = np.square(inclusion_errors(visits.subsets, probabilities, noise))
    errors = np.sqrt(inflation * np.square(visits.errors) + variances)
    found = Visits(
        visits.subsets, log_posterior, log_weights, visits.is_leader, probabilities, errors
    )
    return found, inflation <= MAX_INFLATION


def mend(score: Score, rough: Visits, true: Visits) -> Score:
    """Return `score` plus a term for each effect, fitted to what it missed of the `true` ones."""
    is_defined = true.log_posterior > -np.inf
    roots = np.sqrt(np.exp(rough.log_weights) + np.exp(true.log_weights))[is_defined, None]
    table = np.column_stack([rough.subsets, true.log_posterior - rough.log_posterior])[is_defined]
    table = roots * (table - np.average(table, axis=0, weights=np.square(roots[:, 0])))
    matrix = table.T @ table + RIDGE * np.eye(table.shape[1])
    terms = np.linalg.solve(matrix[:-1, :-1], matrix[:-1, -1])
    return lambda subsets: score(subsets) + subsets @ terms
