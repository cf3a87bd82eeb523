"""Measures a normal mixture: moments by controlled averages, and the evidence by bridges."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import pairwise

import numpy as np

from skwbic.inference.ensemble import LOG_DENSITY, LOG_LIKELIHOOD, Walkers, stack, thinned
from skwbic.inference.estimates import LEAST_OVERLAP, Trace, span, summarise, unless
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import Run, Settings, Source
from skwbic.inference.sampler import ChainSampler
from skwbic.models.mixture.chains import LONG_TABLE, Chains
from skwbic.models.mixture.controls import mixture_controls
from skwbic.models.mixture.model import NormalMixture
from skwbic.numerics.arrays import Array

MAX_WORK = 4e6
"""The default cap on steps x walkers x `_cost`."""
BURN_IN = 0.3
"""The share of a run that is discarded."""
TRIAL, PATIENCE = 24, 96
"""After the first of these steps, a ladder is added unless the ends would meet by the second."""
RUNG, MORE_RUNGS, MAX_RUNGS = 2.5, 3, 7
"""The ratio of neighbouring concentrations, how many are added at once, and the most."""
REMEDY = "Raise max_steps, or use fewer components."


class MomentRun(Run):
    """Measures the mean of log L, and beta² times its variance."""

    quantities = Quantity.MEAN, Quantity.LEARNING_COEFFICIENT
    first_steps, remedy = 12, REMEDY

    def __init__(self, chains: Chains, max_steps: int) -> None:
        self.chains, self.max_steps = chains, max_steps
        self._history: list[Array] = []
        # So many walkers would soon have an error that is smaller than what is left of their start.
        for _ in range(min(4 * (chains.model.layout.n_components - 1), 12)):
            chains.step()

    def advance(self, n_steps: int) -> None:
        chains = self.chains
        for _ in range(n_steps):
            chains.step()
            walkers, beta = chains.walkers, chains.density.beta
            controls = mixture_controls(chains.model, walkers, beta, chains.rng)
            self._history.append(np.column_stack([walkers.records[:, LOG_LIKELIHOOD], controls]))

    def estimate(self, quantity: Quantity) -> Measurement:
        kept = _settled(self._history)
        trace = Trace(kept[..., 0], np.zeros(1), kept[..., 1:])
        return summarise(trace.estimates(quantity, self.chains.density.beta))

    def source(self) -> Source:
        model = self.chains.model
        return partial(_draw, deepcopy(self.chains, {id(model): model}))


def _draw(start: Chains, size: int, rng: np.random.Generator) -> Array:
    def steps(chains: Chains) -> Iterator[Walkers]:
        while True:
            chains.step()
            yield chains.walkers

    copied = deepcopy(start, {id(start.model): start.model, id(start.rng): rng})
    return thinned(steps(copied), size, gap=2)


class EvidenceRun(Run):
    """Measures the marginal likelihood, by a bridge between the walkers and their anchors.

    Many spare components can share the rows in more ways than anchors cover. The bridge is then
    built under a sparser prior on the weights, which empties them, and a ladder of priors leads
    back. Walker i of each rung trades places only with walker i of the next.
    """

    quantities = (Quantity.LOG_EVIDENCE,)
    first_steps, remedy = 12, REMEDY

    def __init__(self, chains: Chains, max_steps: int) -> None:
        self.rungs, self.max_steps = [chains], max_steps
        self._ratios: list[Array] = []
        self._evenness: list[Array] = []

    def advance(self, n_steps: int) -> None:
        taken = len(self._ratios)
        is_stuck = taken >= TRIAL and self._spans()[0][1] / taken < LEAST_OVERLAP / PATIENCE
        # The last few steps that a cap allows are better spent on the bridge as it is.
        if is_stuck and len(self.rungs) < MAX_RUNGS and n_steps >= TRIAL / 2:
            self.add_rungs()
        # A step of each rung counts.
        for _ in range(0, n_steps, len(self.rungs)):
            for rung in self.rungs[1:]:
                rung.wander()
            ratios = [self.rungs[0].step(), *(_trade(*pair) for pair in pairwise(self.rungs))]
            self._ratios.append(np.array(ratios))
            self._evenness.append(self.rungs[-1].log_weights.sum(axis=1))

    def estimate(self, quantity: Quantity) -> Measurement:
        terms, overlaps = zip(*self._spans(), strict=True)
        # A bridge to anchors that follow the walkers looks steady while both are still spreading.
        is_moving = summarise(_settled(self._evenness)).status == "unmixed"
        return unless(
            summarise(np.sum(terms, axis=0)), vetoed=is_moving or min(overlaps) < LEAST_OVERLAP
        )

    def add_rungs(self) -> None:
        """Lengthen the ladder towards sparser priors, and forget the steps so far."""
        self._ratios, self._evenness = [], []
        for _ in range(MORE_RUNGS):
            foot = self.rungs[0]
            model = foot.model.with_concentration(foot.model.prior.concentration / RUNG)
            size = len(foot.walkers.coords)
            self.rungs.insert(0, Chains(model, foot.density.beta, size, foot.memory, foot.rng))

    def _spans(self) -> list[tuple[Array, float]]:
        return [span(*ends) for ends in _settled(self._ratios).transpose(1, 2, 0, 3)]


def _trade(lower: Chains, upper: Chains) -> Array:
    """Offer each pair of walkers an exchange. Return log(upper / lower) at the upper and lower."""
    log_weights = np.array([upper.log_weights, lower.log_weights])
    rise = upper.model.prior.log_pdf_of_weights(log_weights)
    rise -= lower.model.prior.log_pdf_of_weights(log_weights)
    accepted = -lower.rng.standard_exponential(rise.shape[1]) < rise[1] - rise[0]
    both = stack([upper.walkers, lower.walkers])
    both.records[..., LOG_DENSITY] += accepted * rise * [[-1], [1]]
    for part in both:
        part[:, accepted] = part[::-1, accepted]
    upper.walkers, lower.walkers = both.take(0), both.take(1)
    return rise


class MixtureSampler(ChainSampler):
    """The sampler for a `NormalMixture`."""

    def __init__(self, model: NormalMixture, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def start(self, quantity: Quantity, beta: float) -> Run:
        cost, size = _cost(self.model), self.model.layout.n_components
        run: type[EvidenceRun | MomentRun] = MomentRun
        n_walkers, memory = int(np.clip(6000 / cost, 48, 256)), 2
        if quantity is Quantity.LOG_EVIDENCE:
            # A bridge needs long chains, and many anchors, each of which costs size² a walker.
            run, n_walkers = EvidenceRun, 32 if len(self.model.rows.x) < LONG_TABLE else 16
            memory = int(np.clip(1200 / size**2, 1, n_walkers / 4))
        n_walkers = self.settings.n_walkers or n_walkers
        chains = Chains(self.model, beta, n_walkers, memory, self.settings.rng(0))
        return run(chains, int(np.clip(MAX_WORK / (cost * n_walkers), 128, 2048)))


def _settled(history: list[Array]) -> Array:
    return np.array(history[int(BURN_IN * len(history)) :])


def _cost(model: NormalMixture) -> float:
    """Return the work of moving one walker, in units of about 20,000 multiplications."""
    size, n_features = model.layout.n_components, model.layout.n_blocks * model.layout.size**2
    per_row = len(model.rows.x) * (100 + n_features / 2) / 2e4
    return size * (per_row + 1 + n_features / 4 + size / 8)
