"""Measures a normal mixture: moments by controlled averages, and the evidence by bridges."""

from collections.abc import Iterator

import numpy as np

from skwbic.models.base import Array
from skwbic.models.mixture import NormalMixture
from skwbic.sampling.base import SURE, Measurement, Quantity, Sampler, Settings
from skwbic.sampling.ensemble import LOG_LIKELIHOOD
from skwbic.sampling.errors import bridge, controlled, mean_of_groups
from skwbic.sampling.mixture_chains import N_SCOUTS, SWEEP, Chains
from skwbic.sampling.mixture_controls import mixture_controls

MAX_STEPS = 8192
MAX_WORK = 1e8
"""The default cap on steps x walkers x `cost`: a minute or two."""
FIRST_SWEEPS = 5
WIDE_GAP = 12.0
"""The nats between the typical ratios at a bridge's two ends, above which they hardly overlap."""
UNMIXED = (
    "The sampler has not mixed: its walkers still drift, or keep apart, so the error may be too "
    "small. Raise max_steps, or use fewer components."
)


class MixtureSampler(Sampler):
    """The sampler for a `NormalMixture`."""

    def __init__(self, model: NormalMixture, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model
        layout = model.layout
        n_features = layout.n_blocks * layout.size * (layout.size + 3) / 2
        per_component = len(model.rows.x) * (100 + n_features) / 2e4 + 1 + n_features / 4
        cost = layout.n_components * (per_component + layout.n_components / 8)
        self.n_walkers = settings.n_walkers or int(np.clip(8000 / cost, 96, 448))
        affordable = MAX_WORK / (cost * (N_SCOUTS + self.n_walkers))
        self.max_steps = settings.max_steps or int(np.clip(affordable, 64, MAX_STEPS))

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        chains = Chains(self.model, beta, self.n_walkers, self.settings.rng(0))
        if quantity is Quantity.LOG_EVIDENCE:
            return self._evidence(chains)
        return self._moments(chains, quantity)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        chains = Chains(self.model, beta, min(self.n_walkers, size), rng)
        chains.sweep(2 * FIRST_SWEEPS)
        rounds = [chains.sweep(3).coords for _ in range(-(-size // self.n_walkers))]
        return np.concatenate(rounds)[:size]

    def _more_sweeps(self, n_taken: int, error: float) -> int:
        """Return the sweeps to add before the next estimate; 0 once the cap is reached."""
        growth = np.clip(1.05 * (error / self.settings.tol) ** 2 - 1, 0.2, 1.0)
        wanted = int(np.ceil(n_taken * growth)) if n_taken else FIRST_SWEEPS
        return min(wanted, max(self.max_steps // SWEEP, 2) - n_taken)

    def _moments(self, chains: Chains, quantity: Quantity) -> Iterator[Measurement]:
        beta, found = chains.density.beta, Measurement(0.0, np.inf)
        history: list[Array] = []
        while n_sweeps := self._more_sweeps(len(history), found.error):
            for _ in range(n_sweeps):
                walkers = chains.sweep()
                controls = mixture_controls(self.model, walkers, beta, chains.rng)
                history.append(np.column_stack([walkers.records[:, LOG_LIKELIHOOD], controls]))
            kept = np.array(history[len(history) // 5 :])
            log_likelihood, controls = kept[..., 0], kept[..., 1:]
            values = controlled(log_likelihood, controls)
            warning = _doubt(values)
            if quantity is Quantity.LEARNING_COEFFICIENT:
                values = controlled(np.square(beta * (log_likelihood - values.mean())), controls)
            found = mean_of_groups(values.mean(axis=0))
            yield found._replace(warning=warning)

    def _evidence(self, chains: Chains) -> Iterator[Measurement]:
        """Bridge to the anchors; where they are too narrow, go by way of a lower beta."""
        ratios, found = np.empty((0, 2, self.n_walkers)), Measurement(0.0, np.inf)
        while n_sweeps := self._more_sweeps(len(ratios), found.error):
            ratios = np.concatenate([ratios, chains.log_ratios(n_sweeps)])
            yield (found := _span(ratios[len(ratios) // 5 :]))
            if _gap(ratios[len(ratios) // 2 :]) > WIDE_GAP:
                yield from self._by_ladder(chains, found, self.max_steps - SWEEP * len(ratios))
                return

    def _by_ladder(self, top: Chains, best: Measurement, steps_left: int) -> Iterator[Measurement]:
        """Find a beta that the anchors cover, and anneal both ways between it and `top`.

        The weights of the two ways are the ends of a bridge (Crooks, 2000).
        """
        foot, gap = top, np.inf
        while gap > WIDE_GAP / 2 and (foot is top or foot.density.beta * self.model.n > 1):
            foot = Chains(self.model, foot.density.beta / 5, self.n_walkers, top.rng)
            ratios = foot.log_ratios(FIRST_SWEEPS)
            gap = _gap(ratios)
        n_rungs, works = 32, []
        while (steps_left := steps_left - 3 * n_rungs) >= 0:
            ratios = np.concatenate([ratios, foot.log_ratios(n_rungs // 16)])
            top.sweep(n_rungs // 8)
            down, up = top.work(foot.density.beta, n_rungs), foot.work(top.density.beta, n_rungs)
            works.append([-down, up])
            base, climb = _span(ratios[len(ratios) // 5 :]), _span(np.array(works))
            found = Measurement(
                base.value + climb.value,
                float(np.hypot(base.error, climb.error)),
                base.warning or climb.warning,
            )
            if found.error < best.error or found.warning is None:
                yield (best := found)
            if _gap(np.array(works)) > WIDE_GAP / 3:
                n_rungs, works = 2 * n_rungs, []


def _gap(ratios: Array) -> float:
    """Return how far apart the ends of a bridge lie; `ratios` has shape (steps, 2, walkers)."""
    return float(np.median(ratios[:, 0]) - np.median(ratios[:, 1]))


def _span(ratios: Array) -> Measurement:
    """Return the bridge's estimate, or little more than its bounds if the ends hardly overlap."""
    found, gap = bridge(ratios[:, 0], ratios[:, 1]), _gap(ratios)
    if gap > WIDE_GAP:
        return Measurement(found.value, max(found.error, gap / 8), UNMIXED)
    return found


def _doubt(values: Array) -> str | None:
    """Warn if `values` (sweeps, walkers) drift, or if walkers stay where they were."""
    early, late = (half.mean(axis=0) for half in np.array_split(values, 2))
    drift = mean_of_groups(late - early)
    stays = np.var(late - early) < np.var(late + early) / 3
    return UNMIXED if stays or abs(drift.value) > SURE * drift.error else None
