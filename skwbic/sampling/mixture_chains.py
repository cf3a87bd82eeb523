"""Independent chains on a mixture's tempered posterior, guided between its modes by scouts."""

import numpy as np

from skwbic.models.base import Array
from skwbic.models.mixture import NormalMixture
from skwbic.models.mixture_em import first_guess, partitions, posterior_step
from skwbic.sampling.ensemble import (
    GRADIENT,
    LOG_DENSITY,
    LOG_LIKELIHOOD,
    Tempered,
    Walkers,
    walk,
)
from skwbic.sampling.mixture_anchors import Anchors
from skwbic.sampling.mixture_moves import ConjugateMove, JumpMove

N_SEEDS = 32
N_SCOUTS = 64
BURN_IN = 4
"""Sweeps."""
SWEEP = 4
"""The steps of emcee in a sweep."""


class Chains:
    """Walkers at one beta, started from the modes that EM finds with some components left empty.

    The first `N_SCOUTS` walkers are scouts. Half of them at a time are the anchors from which all
    the others jump. The rest never steer anyone, so given the scouts they are independent chains,
    and their spread gives an honest error.
    """

    def __init__(
        self, model: NormalMixture, beta: float, n_walkers: int, rng: np.random.Generator
    ) -> None:
        self.model, self.density, self.rng = model, Tempered(model, beta), rng
        self._moves = [ConjugateMove(model.prior, part) for part in ("means", "precisions")]
        self._start(N_SCOUTS + n_walkers)
        self.sweep(BURN_IN)

    @property
    def walkers(self) -> Walkers:
        """The walkers that are not scouts."""
        return self._all.take(slice(N_SCOUTS, None))

    def sweep(self, n_sweeps: int = 1) -> Walkers:
        """Redraw the means, jump, redraw the precisions and jump again; return `walkers`."""
        for _ in range(n_sweeps):
            for half, move in enumerate(self._moves):
                self._all = next(walk(self.density, self._all, move, self.rng))
                resting = slice(half, N_SCOUTS, 2)
                self.anchors = self._anchors_at(self._all.take(resting))
                jump = JumpMove(self.anchors, resting)
                self._all = next(walk(self.density, self._all, jump, self.rng))
        return self.walkers

    def log_ratios(self, n_sweeps: int) -> Array:
        """Return log(target / anchors) by sweep: at the walkers, and at draws from the anchors."""
        ratios = []
        for _ in range(n_sweeps):
            walkers = self.sweep()
            outward = self.anchors.draw(len(walkers.coords), self.density, self.rng)[1]
            ratios.append([self.anchors.log_ratio(walkers, self.rng), outward])
        return np.array(ratios)

    def work(self, beta: float, n_steps: int) -> Array:
        """Anneal copies of the walkers to `beta`; return their log weights (Neal, 2001)."""
        (coords, records), work = self.walkers, np.zeros(len(self.walkers.coords))
        ladder = np.geomspace(self.density.beta, beta, n_steps + 1)
        for step, (before, after) in enumerate(zip(ladder[:-1], ladder[1:], strict=True)):
            rise, records = (after - before) * records[:, LOG_LIKELIHOOD], records.copy()
            work += rise
            records[:, LOG_DENSITY] += rise
            records[:, GRADIENT] *= after / before
            # On the way down, the moves come in the reverse order of the way up.
            move = self._moves[(step if after > before else n_steps - step) % 2]
            rung = Tempered(self.model, after)
            coords, records = next(walk(rung, Walkers(coords, records), move, self.rng))
        return work

    def _start(self, n_walkers: int) -> None:
        model, beta, most = self.model, self.density.beta, self.model.layout.n_components
        sizes = np.resize([most, *range(most, 0, -1)], max(N_SEEDS, most + 1))
        totals = beta * partitions(model.rows, model.frame.spread, sizes, self.rng)
        seeds = first_guess(model.prior, totals)
        for _ in range(15):
            totals = beta * model.rows.expect(seeds)[1]
            seeds = posterior_step(model.prior, totals, seeds.precisions)
        coords, origins = seeds.pack(), np.arange(n_walkers) % len(sizes)
        anchors = Anchors(model.prior, coords, totals)
        pilot, log_ratio = anchors.draw(n_walkers, self.density, self.rng, origins)
        # The ratios are noisy, so they only weed out the modes that are far behind.
        odds = np.exp((log_ratio - log_ratio.max()) / 3)
        self._all = pilot.take(self.rng.choice(n_walkers, n_walkers, p=odds / odds.sum()))
        best = np.array([(odds * (sizes[origins] == size)).argmax() for size in np.unique(sizes)])
        kept = origins[best[odds[best] > 1e-3]]
        self._seeds = coords[kept], totals[kept]

    def _anchors_at(self, scouts: Walkers) -> Anchors:
        """Return anchors at the scouts, and at the best seeds, whose modes are thus never lost."""
        coords = np.vstack([self._seeds[0], scouts.coords])
        totals = np.vstack([self._seeds[1], scouts.records[:, GRADIENT]])
        # Anchors that see less of the data are wider, and cover the tails.
        trust = np.minimum(self.rng.uniform(0.4, 1.6, (len(totals), 1)), 1.0)
        return Anchors(self.model.prior, coords, trust * totals)
