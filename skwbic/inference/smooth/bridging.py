"""The evidence, by a bridge between a posterior and a distribution that is fitted to it."""

from dataclasses import dataclass

import numpy as np

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, LOG_LIKELIHOOD, Tempered, Walkers, walk
from skwbic.inference.estimates import bridge, unless
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import Evaluation
from skwbic.inference.run import Run
from skwbic.inference.smooth.adaptive import AdaptiveChains
from skwbic.inference.student import StudentT
from skwbic.numerics.arrays import Array

GOOD_GAP = 5.0
"""The nats between the typical ratios at the two ends, up to which a bridge is efficient."""
MAX_RUNGS = 1024


@dataclass
class Path:
    """The targets from `proposal` at beta = 0 to `density` at 1. L is their ratio."""

    density: Tempered
    proposal: StudentT
    n_dim: int

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        records = self.density(theta)
        log_pdf, pull = self.proposal.log_pdf(theta), self.proposal.gradient(theta)
        log_ratio = records[:, LOG_DENSITY] - log_pdf
        gradient = pull + beta * (records[:, GRADIENT] - pull)
        return Evaluation(log_pdf + beta * log_ratio, log_ratio, gradient)


class BridgeRun(Run):
    """Measures the log integral of the density of `chains`.

    Where the two ends hardly overlap, walkers are annealed from each to the other, and the
    bridge is built on their importance weights (Crooks, 2000; Neal, 2001).
    """

    quantities = (Quantity.LOG_EVIDENCE,)
    starts_afresh = True

    def __init__(self, chains: AdaptiveChains, first_steps: int, max_steps: int) -> None:
        self.chains, self.first_steps, self.max_steps = chains, first_steps, max_steps
        self.n_rungs = 1

    def estimate(self, quantity: Quantity) -> Measurement:
        return self._found

    def advance(self, n_steps: int) -> None:
        chains, batches = self.chains, self.chains.batches(n_steps)
        was_settled = chains.is_settled
        proposal, n_walkers = chains.proposal, len(chains.walkers.coords)
        if chains.is_hard:
            # The walkers must first forget the draws to which the proposal was fitted.
            chains.advance(max(batches[0] // 4, 4))
        inward, outward = [], []
        for batch in batches:
            chain = chains.advance(batch).take(slice(None, None, min(self.n_rungs, -(-batch // 2))))
            ends = Walkers(*(part.reshape(-1, part.shape[-1]) for part in chain))
            starts = chains.density.at(proposal.draw(len(ends.coords), chains.rng))
            inward.append(self._log_weights(ends, proposal, reverse=True).reshape(-1, n_walkers))
            outward.append(self._log_weights(starts, proposal).reshape(-1, n_walkers))
        ratios = np.concatenate(inward), np.concatenate(outward)
        gap = np.median(ratios[0]) - np.median(ratios[1])
        # The first fits of the proposal are poor, and mend without rungs.
        is_settled = was_settled and chains.is_settled
        if gap > GOOD_GAP and n_steps >= 16 and is_settled:
            self.n_rungs = int(min(self.n_rungs * min(gap / 2, 16), MAX_RUNGS))
        self._found = unless(bridge(*ratios), vetoed=not is_settled)

    def _log_weights(self, walkers: Walkers, proposal: StudentT, *, reverse: bool = False) -> Array:
        """Return the sum of log(density / proposal) over the rises in beta along a ladder."""
        path = Path(self.chains.density, proposal, proposal.n_dim)
        ladder = np.linspace(0, 1, self.n_rungs + 1)[:: -1 if reverse else 1] ** 1.5
        rises = np.abs(np.diff(ladder))
        total, coords = rises[0] * proposal.log_ratio(walkers), walkers.coords
        for beta, rise in zip(ladder[1:-1], rises[1:], strict=True):
            rung = Tempered(path, beta)
            coords, records = next(
                walk(rung, rung.at(coords), self.chains.trajectories(), self.chains.rng)
            )
            total += rise * records[:, LOG_LIKELIHOOD]
        return total
