"""Measures a normal mixture: moments by controlled averages, and the evidence by bridges."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import count

import numpy as np

from skwbic.inference.ensemble import LOG_LIKELIHOOD, thinned
from skwbic.inference.estimates import Trace, bridge, summarise
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import TO_TOL, Goal, Run, Settings, Source
from skwbic.inference.sampler import ChainSampler
from skwbic.models.mixture.chains import N_SCOUTS, SWEEP, Chains
from skwbic.models.mixture.controls import mixture_controls
from skwbic.models.mixture.model import NormalMixture
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp

MAX_STEPS = 4096
MAX_WORK = 4e7
"""The default cap on steps x walkers x `_cost`."""
FIRST_SWEEPS = 5
WIDE_GAP = 50.0
"""The nats between the typical ratios at a bridge's two ends, above which they hardly overlap."""
SPARSE = 0.08
"""A concentration under which the components that are not needed fall empty."""
UNMIXED = (
    "The sampler has not mixed: its walkers still drift, or keep apart, so the error may be too "
    "small. Raise max_steps, or use fewer components."
)


class MixtureMomentRun(Run):
    """Measures the mean of log L, and beta² times its variance."""

    quantities = Quantity.MEAN, Quantity.LEARNING_COEFFICIENT
    first_steps = FIRST_SWEEPS * SWEEP
    remedy = "Raise max_steps, or use fewer components."

    def __init__(self, chains: Chains, max_steps: int) -> None:
        self.chains, self.max_steps = chains, max_steps
        self._history: list[Array] = []
        # The walkers start at modes, where log L is high, and more components leave them slower.
        chains.sweep(2 * (chains.model.layout.n_components - 2))

    def advance(self, n_steps: int) -> None:
        chains = self.chains
        for _ in range(0, n_steps, SWEEP):
            walkers = chains.sweep()
            controls = mixture_controls(chains.model, walkers, chains.density.beta, chains.rng)
            self._history.append(np.column_stack([walkers.records[:, LOG_LIKELIHOOD], controls]))

    def estimate(self, quantity: Quantity) -> Measurement:
        kept = np.array(self._history[len(self._history) // 5 :])
        trace = Trace(kept[..., 0], np.zeros(1), kept[..., 1:])
        return summarise(trace.estimates(quantity, self.chains.density.beta))

    def source(self) -> Source:
        model = self.chains.model
        return partial(_draw, deepcopy(self.chains, {id(model): model}))


def _draw(start: Chains, size: int, rng: np.random.Generator) -> Array:
    chains = deepcopy(start, {id(start.model): start.model, id(start.rng): rng})
    return thinned((chains.sweep() for _ in count()), size, gap=2)


class MixtureSampler(ChainSampler):
    """The sampler for a `NormalMixture`."""

    def __init__(self, model: NormalMixture, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def start(self, quantity: Quantity, beta: float) -> Run:
        chains = Chains(self.model, beta, self._n_walkers(448), self.settings.rng(0))
        return MixtureMomentRun(chains, self._max_steps(chains))

    def measure(self, quantity: Quantity, beta: float, goal: Goal = TO_TOL) -> Measurement:
        if quantity is not Quantity.LOG_EVIDENCE:
            return super().measure(quantity, beta, goal)
        # A bridge needs few draws, but from chains that have long forgotten their start.
        chains = Chains(self.model, beta, self._n_walkers(128), self.settings.rng(0))
        for found in self._evidence(chains):
            if found.error <= self.settings.tol and not found.notes:
                return found._replace(status="converged")
            if found.is_below(goal.floor):
                return Measurement(found.value, found.error, "short")
        note = f"Sampling stopped at an error of {found.error:.2g}, above tol. Raise max_steps."
        return found._replace(status="short", notes=found.notes or (note,))

    def _n_walkers(self, most: int) -> int:
        return self.settings.n_walkers or int(min(max(8000 / _cost(self.model), 96), most))

    def _max_steps(self, chains: Chains) -> int:
        work = _cost(self.model) * (N_SCOUTS + chains.log_ratios.shape[-1])
        return self.settings.max_steps or int(np.clip(MAX_WORK / work, 160, MAX_STEPS))

    def _more_sweeps(self, chains: Chains, n_taken: int, found: Measurement) -> int:
        """Return the sweeps to add before the next estimate; 0 once the cap is reached."""
        growth = 0.5 if found.notes else 1.05 * (found.error / self.settings.tol) ** 2 - 1
        wanted = int(np.ceil(n_taken * np.clip(growth, 0.2, 1.0))) if n_taken else FIRST_SWEEPS
        return min(wanted, max(self._max_steps(chains) // SWEEP, 2) - n_taken)

    def _evidence(self, chains: Chains) -> Iterator[Measurement]:
        """Bridge to the anchors; if they do not cover the posterior, go by a sparser prior."""
        can_thin = self.model.prior.concentration > 2 * SPARSE
        for stage, (found, gap) in enumerate(self._bridges(chains)):
            yield found
            is_hopeless = stage >= 1 and gap > WIDE_GAP
            is_slow = stage >= 4 and gap > WIDE_GAP / 2 and found.error > 0.6
            if can_thin and (is_hopeless or is_slow):
                yield from self._by_ladder(chains, found)
                return

    def _bridges(self, chains: Chains) -> Iterator[tuple[Measurement, float]]:
        """Yield ever better bridges between the walkers and the anchors, with their gaps."""
        ratios: list[Array] = []
        evenness: list[Array] = []
        found = Measurement(0.0)
        while n_sweeps := self._more_sweeps(chains, len(evenness), found):
            for _ in range(n_sweeps):
                log_weights = self.model.layout.unpack(chains.sweep().coords).log_weights
                evenness.append(np.exp(2 * log_weights).sum(axis=1))
                ratios.extend(chains.log_ratios.copy())
            kept = np.array(ratios[len(ratios) // 3 :])
            found, gap = _span(kept)
            early, late = (_span(half)[0] for half in np.array_split(kept, 2))
            # Walkers that are still spreading out hide a part of the integral, the more so the
            # more the posterior is wider than the anchors.
            is_long = len(evenness) >= min(4 * gap, 20)
            is_steady = abs(late.value - early.value) < 2.5 * np.hypot(early.error, late.error)
            if not (is_long and is_steady and _is_mixed(np.array(evenness[len(evenness) // 3 :]))):
                found = _unmixed(found, gap / 16)
            # What is left of the start is common to the walkers, so their spread does not show it.
            found = found._replace(error=float(np.hypot(found.error, gap / 6 / len(evenness))))
            chains.memory = int(np.clip(gap / 2, chains.memory, None))
            yield found, gap

    def _by_ladder(self, top: Chains, best: Measurement) -> Iterator[Measurement]:
        """Bridge under a prior that empties spare components, and anneal between the two priors.

        The importance weights of the two directions are the ends of a bridge (Crooks, 2000).
        """
        sparse = self.model.with_concentration(SPARSE)
        foot = Chains(sparse, top.density.beta, top.log_ratios.shape[-1], top.rng)
        bases = (found for found, _ in self._bridges(foot))
        base, steps_left = next(bases), self._max_steps(top)
        n_rungs, ends = 24, []
        while (steps_left := steps_left - 2 * n_rungs) > 0:
            top.sweep(n_rungs // 8)
            up = foot.anneal(self.model.prior.concentration, n_rungs)
            ends.append([-top.anneal(SPARSE, n_rungs), up])
            climb, gap = _span(np.array(ends))
            for _ in range(3):
                if base.notes or base.error > climb.error / 2:
                    base = next(bases, base)
            error = float(np.hypot(base.error, climb.error))
            if error < best.error or best.notes:
                yield (best := Measurement(base.value + climb.value, error, "short", base.notes))
            if gap > 4:
                n_rungs, ends = 2 * n_rungs, []


def _cost(model: NormalMixture) -> float:
    """Return the work of moving one walker, in units of about 20,000 multiplications."""
    size, n_features = model.layout.n_components, model.layout.n_blocks * model.layout.size**2
    per_row = len(model.rows.x) * (100 + n_features / 2) / 2e4
    return size * (per_row + 1 + n_features / 4 + size / 8)


def _span(ratios: Array) -> tuple[Measurement, float]:
    """Return a bridge's estimate and the gap between its ends; `ratios` is (steps, 2, walkers)."""
    inward, outward = ratios.swapaxes(0, 1)
    gap = float(np.median(inward) - np.median(outward))
    if inward.min() > outward.max():
        # Importance sampling errs low, so a model that is out of reach does not win by chance.
        low = log_sum_exp(outward.ravel()) - np.log(outward.size)
        return Measurement(float(low), gap / 4), gap
    return bridge(inward, outward)._replace(status="short"), gap


def _is_mixed(values: Array) -> bool:
    return not summarise(values).is_pending


def _unmixed(found: Measurement, least_error: float) -> Measurement:
    return Measurement(found.value, max(found.error, least_error), "short", (UNMIXED,))
