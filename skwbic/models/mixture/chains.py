"""Chains on a mixture's tempered posterior, which guide each other between its modes."""

from collections import deque

import numpy as np

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Tempered, Walkers, walk
from skwbic.models.mixture.anchors import Anchors
from skwbic.models.mixture.em import first_guess, partitions, posterior_step
from skwbic.models.mixture.families import flat
from skwbic.models.mixture.likelihood import NEGLIGIBLE, Components, Rows
from skwbic.models.mixture.model import NormalMixture
from skwbic.models.mixture.moves import ConjugateMove, GibbsMove, JumpMove, ShareMove
from skwbic.numerics.arrays import Array

N_SEEDS, SEED_STEPS = 48, 15
"""The most runs of EM that walkers start from, and their length."""
N_GUIDES = 32
"""The walkers whose positions become anchors."""
SMOOTHING, LEAST_HELD = 2, 2.0
"""The steps of EM that take the noise out of a position before it becomes an anchor, and the
rows that a component needs for them. A tempered posterior is so wide that it needs the noise.
"""
RENEWAL = 2.0
"""The factor by which the chains age before their anchors are renewed."""
LONG_TABLE = 4000
"""The rows from which components are either well apart or too slow for more sweeps to help."""
ROWS_TO_SHARE, MAX_SHARES = 20, 4
"""A step has a `ShareMove` for each so many rows that a parameter has, up to a limit."""


class Chains:
    """Walkers at one beta, started from the modes that EM finds for each number of components.

    They jump to anchors, set at those modes and at the other walkers' last `memory` positions.
    The anchors are renewed ever more rarely, and between renewals the walkers are independent.
    """

    def __init__(
        self, model: NormalMixture, beta: float, size: int, memory: int, rng: np.random.Generator
    ) -> None:
        self.model, self.density, self.memory, self.rng = model, Tempered(model, beta), memory, rng
        self.walkers, self._seeds = self._start(size)
        self._moves, self._trail = local_moves(model, beta), deque[Walkers](maxlen=memory)
        self._age, self._renewal = 0, 0.0
        # Spare components take the longest to find their size.
        for _ in range(2 * (model.layout.n_components - 1)):
            self.wander()

    def wander(self) -> None:
        """Move each walker alone, and not far."""
        for move in self._moves:
            self.walkers = next(walk(self.density, self.walkers, move, self.rng))
        self._trail.append(self.walkers.take(slice(N_GUIDES)))
        self._age += 1

    def step(self) -> Array:
        """Wander, then jump. Return the `JumpMove.log_ratios`."""
        self.wander()
        if self._age >= self._renewal:
            self._jump, self._renewal = self._new_jump(), RENEWAL * self._age
        self.walkers = next(walk(self.density, self.walkers, self._jump, self.rng))
        return self._jump.log_ratios

    @property
    def log_weights(self) -> Array:
        """The walkers' weights, which are what they are slowest to forget."""
        return self.model.layout.unpack(self.walkers.coords).log_weights

    def _start(self, size: int) -> tuple[Walkers, Walkers]:
        """Return walkers about the modes, and one at the best mode of each kind."""
        seeds, totals, kinds = _modes(self.model, self.density.beta, self.rng)
        anchors = Anchors(self.model.prior, seeds, totals, np.ones(seeds.log_weights.shape))
        origins = np.arange(max(size, len(kinds))) % len(kinds)
        pilot = self.density.at(anchors.draw(origins, self.rng))
        log_ratio = pilot.records[:, LOG_DENSITY] - anchors.log_pdf(pilot.coords, origins, self.rng)
        # The ratios are noisy, so they only weed out the modes that are far behind.
        odds = np.exp((log_ratio - log_ratio.max()) / 3)
        walkers = pilot.take(self.rng.choice(len(odds), size, p=odds / odds.sum()))
        best = np.array([(odds * (kinds[origins] == kind)).argmax() for kind in np.unique(kinds)])
        return walkers, pilot.take(np.unique(best[odds[best] > 1e-3]))

    def _new_jump(self) -> JumpMove:
        """Set anchors of random widths, so that some of them cover the posterior's tails."""
        model = self.model
        coords, records = map(np.vstack, zip(*self._trail, self._seeds, strict=True))
        sites, totals = model.layout.unpack(coords), records[:, GRADIENT]
        for _ in range(SMOOTHING if self.density.beta >= 1 else 0):
            _, means, precisions, _ = posterior_step(model.prior, totals, sites.precisions)
            # A component that is all but empty would be drawn onto rows that it does not hold.
            is_held = model.layout.statistics(totals).counts[..., None, None] > LEAST_HELD
            np.copyto(sites.means, means, where=is_held)
            is_tied = model.layout.shares_components
            np.copyto(sites.precisions, precisions, where=is_tied or is_held[..., None])
            totals = self.density.beta * model.rows.expect(sites)[1]
        overlap, counts = model.rows.overlap(sites), model.layout.statistics(totals).counts
        # Assignments overstate what is known of a component that overlaps others, or is small.
        doubt = 3 * overlap + counts / (1 + counts) ** 1.5 / 2
        trust = np.exp(-doubt * self.rng.uniform(0.4, 1, (len(totals), 1)))
        owners = np.arange(len(coords)) % len(self._trail[0].coords)
        owners[-len(self._seeds.coords) :] = -1
        owns = np.arange(len(self.walkers.coords))[:, None] == owners
        return JumpMove(Anchors(model.prior, sites, totals, trust), owns)


def _modes(
    model: NormalMixture, beta: float, rng: np.random.Generator
) -> tuple[Components, Array, Array]:
    """Fit every number of components; the spare ones lie empty, or take a share of another.

    Return the mixtures, their sums of features, and a label for each number and use of the spare.
    """
    most = model.layout.n_components
    sizes = [most, most, max(most - 1, 1), *range(most, 0, -1)]
    used = np.resize(sizes, min(N_SEEDS, 8 * most - 7))
    slots = np.arange(most)
    is_spare = slots >= used[:, None]
    totals = beta * partitions(model.rows, model.frame.spread, used, rng)
    modes = first_guess(model.prior, totals)
    for _ in range(SEED_STEPS):
        modes.log_weights[is_spare] = NEGLIGIBLE
        totals = beta * model.rows.expect(modes)[1]
        modes = posterior_step(model.prior, totals, modes.precisions)
    parents = np.where(is_spare, rng.integers(used[:, None], size=is_spare.shape), slots)
    shares = (parents[..., None] == slots) * rng.gamma(2, size=(*parents.shape, 1))
    shares /= shares.sum(axis=1, keepdims=True) + 1e-300
    totals = np.vstack([totals, flat(shares @ totals.reshape(*parents.shape, -1), 2)])
    precisions = np.vstack([modes.precisions, modes.relabel(parents).precisions])
    return posterior_step(model.prior, totals, precisions), totals, np.r_[used, -used]


def local_moves(model: NormalMixture, beta: float) -> list[ArrayMove]:
    """Return the moves of one step: Gibbs's where it is exact, and repeats can be counted out."""
    x, weights, rounding = model.rows
    moves: list[ArrayMove] = [ConjugateMove(model.prior, part) for part in ("means", "precisions")]
    if beta == 1 and np.all(weights % 1 == 0) and model.n < 4 * max(len(x), 500):
        each = np.repeat(x.T, weights.astype(int), axis=-1).T
        n_sweeps = 4 if len(each) < LONG_TABLE else 1
        moves = [GibbsMove(model.prior, Rows(each, np.ones(len(each)), rounding), n_sweeps)]
    n_shares = min(int(beta * model.n / (ROWS_TO_SHARE * model.n_parameters)), MAX_SHARES)
    return moves + [ShareMove(model.prior)] * n_shares * (model.layout.n_components > 1)
