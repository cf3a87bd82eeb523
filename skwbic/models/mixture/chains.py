"""Independent chains on a mixture's tempered posterior, guided between its modes by scouts."""

from collections import deque
from typing import NamedTuple

import numpy as np

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Tempered, Walkers, walk
from skwbic.models.mixture.anchors import Anchors
from skwbic.models.mixture.em import first_guess, partitions, posterior_step
from skwbic.models.mixture.likelihood import NEGLIGIBLE, Rows
from skwbic.models.mixture.model import NormalMixture
from skwbic.models.mixture.moves import ConjugateMove, GibbsMove, JumpMove
from skwbic.numerics.arrays import Array

N_SEEDS = 48
N_SCOUTS = 64
MAX_MEMORY = 8
BURN_IN = 3
"""Sweeps."""
SWEEP = 4
"""The steps of emcee in a sweep."""


class Sites(NamedTuple):
    """Where anchors are set: coordinates, sums of features and `Rows.overlap`, a row each."""

    coords: Array
    totals: Array
    overlap: Array


class Chains:
    """Walkers at one beta, started from the modes that EM finds with some components left empty.

    The first `N_SCOUTS` walkers are scouts. Half of them at a time give the anchors from which all
    the others jump. The rest never steer anyone, so given the scouts they are independent chains,
    and their spread gives an honest error.

    Attributes
    ----------
    log_ratios : ndarray of shape (2, 2, walkers)
        The `JumpMove.log_ratios` of the two jumps of the last sweep.
    memory : int
        How many of the scouts' latest positions are anchors, up to `MAX_MEMORY`.
    """

    def __init__(
        self, model: NormalMixture, beta: float, n_walkers: int, rng: np.random.Generator
    ) -> None:
        self.model, self.density, self.rng = model, Tempered(model, beta), rng
        self._moves = _local_moves(model, beta)
        self._all: Walkers
        self._all, self._seeds = self._start(N_SCOUTS + n_walkers)
        self._trails = [deque[Sites](maxlen=MAX_MEMORY) for _ in self._moves]
        self.log_ratios, self.memory = np.empty((2, 2, n_walkers)), 1
        self.sweep(BURN_IN)

    def sweep(self, n_sweeps: int = 1) -> Walkers:
        """Make a local move and a jump, twice a sweep; return the walkers that are not scouts."""
        for _ in range(n_sweeps):
            for half, (move, trail) in enumerate(zip(self._moves, self._trails, strict=True)):
                self._all = next(walk(self.density, self._all, move, self.rng))
                resting = slice(half, N_SCOUTS, 2)
                scouts = self._all.take(resting)
                trail.appendleft(self._sites(scouts.coords, scouts.records[:, GRADIENT]))
                jump = JumpMove(self._anchors([self._seeds, *trail][: 1 + self.memory]), resting)
                self._all = next(walk(self.density, self._all, jump, self.rng))
                self.log_ratios[half] = jump.log_ratios[:, N_SCOUTS:]
        return self._all.take(slice(N_SCOUTS, None))

    def anneal(self, concentration: float, n_steps: int) -> Array:
        """Carry copies of the walkers to another prior on the weights (Neal, 2001).

        Return their log importance weights.
        """
        model, beta, walkers = self.model, self.density.beta, self.sweep()
        total = np.zeros(len(walkers.coords))
        for rung in np.geomspace(model.prior.concentration, concentration, n_steps + 1)[1:]:
            log_weights, records = model.layout.unpack(walkers.coords)[0], walkers.records.copy()
            before, model = model.prior, model.with_concentration(rung)
            rise = model.prior.log_pdf_of_weights(log_weights)
            rise -= before.log_pdf_of_weights(log_weights)
            total += rise
            records[:, LOG_DENSITY] += rise
            moves = [(move, 1.0) for move in _local_moves(model, beta)]
            start = walkers._replace(records=records)
            walkers = next(walk(Tempered(model, beta), start, moves, self.rng))
        return total

    def _start(self, n_walkers: int) -> tuple[Walkers, Sites]:
        """Return walkers about the modes that EM finds, and the best mode of each size."""
        model, beta, most = self.model, self.density.beta, self.model.layout.n_components
        counts = [max(most - 1, 1), most, most, *range(most, 0, -1)]
        sizes = np.resize(counts, min(N_SEEDS, 8 * most))
        totals = beta * partitions(model.rows, model.frame.spread, sizes, self.rng)
        seeds = first_guess(model.prior, totals)
        for _ in range(15):
            seeds.log_weights[np.arange(most) >= sizes[:, None]] = NEGLIGIBLE
            totals = beta * model.rows.expect(seeds)[1]
            seeds = posterior_step(model.prior, totals, seeds.precisions)
        coords, origins = seeds.pack(), np.arange(n_walkers) % len(sizes)
        anchors = Anchors(model.prior, coords, totals, np.ones(seeds.log_weights.shape))
        pilot, log_ratio = anchors.draw(n_walkers, self.density, self.rng, origins)
        # The ratios are noisy, so they only weed out the modes that are far behind.
        odds = np.exp((log_ratio - log_ratio.max()) / 3)
        walkers = pilot.take(self.rng.choice(n_walkers, n_walkers, p=odds / odds.sum()))
        best = np.array([(odds * (sizes[origins] == size)).argmax() for size in np.unique(sizes)])
        kept = origins[best[odds[best] > 1e-3]]
        return walkers, self._sites(coords[kept], totals[kept])

    def _sites(self, coords: Array, totals: Array) -> Sites:
        overlap = self.model.rows.overlap(self.model.layout.unpack(coords))
        return Sites(coords.copy(), totals.copy(), overlap)

    def _anchors(self, sites: list[Sites]) -> Anchors:
        """Return anchors of random widths, so that some of them cover the posterior's tails."""
        coords, totals, overlap = map(np.vstack, zip(*sites, strict=True))
        counts = totals.reshape(*overlap.shape, -1)[..., 0]
        # Assignments overstate what is known of a component that overlaps others, or is small.
        doubt = 4 * overlap + counts / (1 + counts) ** 1.5
        trust = np.exp(-doubt * self.rng.uniform(0.2, 1, (len(totals), 1)))
        return Anchors(self.model.prior, coords, totals, trust)


def _local_moves(model: NormalMixture, beta: float) -> list[ArrayMove]:
    """Return two moves: Gibbs sampling, where it is exact and repeated rows can be counted out."""
    x, weights, rounding = model.rows
    if beta == 1 and np.all(weights % 1 == 0) and model.n < 4 * max(len(x), 2500):
        each = np.repeat(x, weights.astype(int), axis=0)
        return [GibbsMove(model.prior, Rows(each, np.ones(len(each)), rounding), n_sweeps=4)] * 2
    return [ConjugateMove(model.prior, part) for part in ("means", "precisions")]
