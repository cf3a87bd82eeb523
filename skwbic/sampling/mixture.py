"""Measures a normal mixture: moments by controlled averages, and the evidence by bridges."""

from collections.abc import Iterator

import numpy as np

from skwbic.models.base import Array
from skwbic.models.mixture import NormalMixture
from skwbic.models.quadrature import log_sum_exp
from skwbic.sampling.base import SURE, Measurement, Quantity, Sampler, Settings
from skwbic.sampling.ensemble import LOG_LIKELIHOOD
from skwbic.sampling.errors import bridge, controlled, mean_of_groups
from skwbic.sampling.mixture_chains import N_SCOUTS, SWEEP, Chains
from skwbic.sampling.mixture_controls import mixture_controls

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


class MixtureSampler(Sampler):
    """The sampler for a `NormalMixture`."""

    def __init__(self, model: NormalMixture, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        rng = self.settings.rng(0)
        if quantity is Quantity.LOG_EVIDENCE:
            # A bridge needs few draws, but from chains that have long forgotten their start.
            return self._evidence(Chains(self.model, beta, self._n_walkers(128), rng))
        return self._moments(Chains(self.model, beta, self._n_walkers(448), rng), quantity)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        n_walkers = self._n_walkers(min(size, 256))
        chains = Chains(self.model, beta, n_walkers, rng)
        chains.sweep(2 * FIRST_SWEEPS)
        return np.vstack([chains.sweep(2).coords for _ in range(0, size, n_walkers)])[:size]

    def _n_walkers(self, most: int) -> int:
        return self.settings.n_walkers or int(min(max(8000 / _cost(self.model), 96), most))

    def _max_steps(self, chains: Chains) -> int:
        work = _cost(self.model) * (N_SCOUTS + chains.log_ratios.shape[-1])
        return self.settings.max_steps or int(np.clip(MAX_WORK / work, 160, MAX_STEPS))

    def _more_sweeps(self, chains: Chains, n_taken: int, found: Measurement) -> int:
        """Return the sweeps to add before the next estimate; 0 once the cap is reached."""
        growth = 0.5 if found.warning else 1.05 * (found.error / self.settings.tol) ** 2 - 1
        wanted = int(np.ceil(n_taken * np.clip(growth, 0.2, 1.0))) if n_taken else FIRST_SWEEPS
        return min(wanted, max(self._max_steps(chains) // SWEEP, 2) - n_taken)

    def _moments(self, chains: Chains, quantity: Quantity) -> Iterator[Measurement]:
        beta, found = chains.density.beta, Measurement(0.0)
        history: list[Array] = []
        # The walkers start at modes, where log L is high, and more components leave them slower.
        chains.sweep(2 * (self.model.layout.n_components - 2))
        while n_sweeps := self._more_sweeps(chains, len(history), found):
            for _ in range(n_sweeps):
                walkers = chains.sweep()
                controls = mixture_controls(self.model, walkers, beta, chains.rng)
                history.append(np.column_stack([walkers.records[:, LOG_LIKELIHOOD], controls]))
            kept = np.array(history[len(history) // 5 :])
            log_likelihood, controls = kept[..., 0], kept[..., 1:]
            values = controlled(log_likelihood, controls)
            is_mixed = _is_mixed(values)
            if quantity is Quantity.LEARNING_COEFFICIENT:
                values = controlled(np.square(beta * (log_likelihood - values.mean())), controls)
            found = mean_of_groups(values.mean(axis=0))
            yield (found := found if is_mixed else _unmixed(found, 3 * found.error))

    def _evidence(self, chains: Chains) -> Iterator[Measurement]:
        """Bridge to the anchors; if they do not cover the posterior, go by a sparser prior."""
        can_thin = self.model.prior.concentration > 2 * SPARSE
        for count, (found, gap) in enumerate(self._bridges(chains)):
            yield found
            is_hopeless = count >= 1 and gap > WIDE_GAP
            is_slow = count >= 4 and gap > WIDE_GAP / 2 and found.error > 0.6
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
                if base.warning or base.error > climb.error / 2:
                    base = next(bases, base)
            error = float(np.hypot(base.error, climb.error))
            if error < best.error or best.warning:
                yield (best := Measurement(base.value + climb.value, error, base.warning))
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
    return bridge(inward, outward), gap


def _is_mixed(values: Array) -> bool:
    """Whether `values` (sweeps, walkers) have stopped drifting, and walkers trade places."""
    early, late = (half.mean(axis=0) for half in np.array_split(values, 2))
    drift = mean_of_groups(late - early)
    trade_places = 3 * np.var(late - early) >= np.var(late + early)
    return bool(trade_places and abs(drift.value) <= SURE * drift.error)


def _unmixed(found: Measurement, least_error: float) -> Measurement:
    return Measurement(found.value, max(found.error, least_error), UNMIXED)
