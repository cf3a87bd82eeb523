"""Samples a regular model from its Laplace fit, and cancels most of the noise by controls."""

from typing import Protocol, runtime_checkable

import numpy as np

from skwbic.inference.ensemble import (
    CONDITIONAL_VARIANCE,
    GRADIENT,
    LOG_LIKELIHOOD,
    Tempered,
    Walkers,
)
from skwbic.inference.estimates import Trace, stein_controls, summarise, unless
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import Gaussian, RegularTarget
from skwbic.inference.run import Run, Settings, Source
from skwbic.inference.sampler import ChainSampler
from skwbic.inference.smooth.adaptive import DRAWS_PER_CONTROL, MAX_HELD, AdaptiveChains
from skwbic.inference.smooth.bridging import BridgeRun
from skwbic.numerics.arrays import Array

MAX_STEPS = 8192
FIRST_STEPS = 4
LONG_TABLE = 2048
"""With more rows, or with trajectories, steps are dear, and the first stage is half as long."""
ARM_STEPS = 8
BURN_IN = 1 / 8
VARIANCE_STAGES = 7
"""Squares have a longer tail than log L, so their error needs this many times the first stage."""


@runtime_checkable
class Multimodal(Protocol):
    """A smooth target that may have several modes."""

    def modes(self, beta: float) -> list[Gaussian]:
        """Return normal approximations at the modes of prior x L**beta, the heaviest first."""


@runtime_checkable
class Skewed(Protocol):
    """A smooth target that can follow the cubic part of its own log density."""

    def skew_control(self, theta: Array, gradient: Array, beta: float, scale: Array) -> Array:
        """Return a function of mean zero at `theta`, in coordinates whitened by `scale`."""


class LaplaceSampler(ChainSampler):
    """The sampler for a smooth posterior of one mode, or of a few that the target's `modes` lists.

    `n_rows` is the number of rows that the target visits for each walker. With few, a step costs
    the same for any ensemble; with many, the smallest one that gives an error is best.
    """

    def __init__(self, target: RegularTarget, settings: Settings, n_rows: int = 1) -> None:
        super().__init__(settings)
        self.target, self.n_rows = target, n_rows
        pairs = min(max(2**13 // n_rows, target.n_dim // 32, 8), 64)
        self.n_walkers = settings.n_walkers or 2 * pairs
        self._modes: dict[float, list[Gaussian]] = {}

    def start(self, quantity: Quantity, beta: float) -> Run:
        chains = self._start(beta, self.settings.rng(0))
        chains.settle(self.settings.max_steps or MAX_STEPS)
        kind = BridgeRun if quantity is Quantity.LOG_EVIDENCE else MomentRun
        is_dear = chains.is_hard or self.n_rows > LONG_TABLE
        return kind(chains, FIRST_STEPS // 2 if is_dear else FIRST_STEPS, MAX_STEPS)

    def _start(self, beta: float, rng: np.random.Generator) -> AdaptiveChains:
        target = self.target
        if beta not in self._modes:
            found = target.modes(beta) if isinstance(target, Multimodal) else [target.laplace(beta)]
            self._modes[beta] = found
        # What can have several modes can also have an arm, of which its mode gives no sign.
        least_steps = ARM_STEPS * (isinstance(target, Multimodal) and self.n_rows <= LONG_TABLE)
        return AdaptiveChains(
            Tempered(target, beta), self._modes[beta], self.n_walkers, rng, least_steps=least_steps
        )


class MomentRun(Run):
    """Measures the mean of log L, and beta² times its variance, along growing chains."""

    quantities = Quantity.MEAN, Quantity.LEARNING_COEFFICIENT

    def __init__(self, chains: AdaptiveChains, first_steps: int, max_steps: int) -> None:
        self.chains, self.first_steps, self.max_steps = chains, first_steps, max_steps
        self._is_settled = False

    def advance(self, n_steps: int) -> None:
        chains, batches = self.chains, self.chains.batches(n_steps)
        if not self._is_settled:
            self._shift = chains.laplace.whiten(chains.proposal.fit.mean)
            self._held: list[tuple[Walkers, Array]] = []
            self._released: dict[Quantity, list[Array]] = {each: [] for each in self.quantities}
        was_settled = chains.is_settled
        for batch in batches:
            chain = chains.advance(batch)
            sizes = [held.coords.size for held, _ in self._held]
            if sizes and sum(sizes) + chain.coords.size > MAX_HELD:
                for quantity, released in self._released.items():
                    released.append(self._values(quantity))
                self._held = []
            self._held.append((chain, self._skew_controls(chain)))
        self._is_settled = was_settled and chains.is_settled

    def estimate(self, quantity: Quantity) -> Measurement:
        values = np.concatenate([*self._released[quantity], self._values(quantity)])
        found = summarise(values[int(BURN_IN * len(values)) :])
        is_early = len(values) < VARIANCE_STAGES * self.first_steps
        if quantity is Quantity.LEARNING_COEFFICIENT and is_early and not found.is_pending:
            found = found._replace(status="short")
        return unless(found, vetoed=not self._is_settled)

    def source(self) -> Source:
        return self.chains.frozen()

    def _skew_controls(self, chain: Walkers) -> Array:
        """Return the target's own control, if it has one, with the linear one that completes it."""
        (target, beta), scale = self.chains.density, self.chains.laplace.fit.scale
        if not isinstance(target, Skewed):
            return chain.coords[..., :0]
        gradient = chain.records[..., GRADIENT]
        own = target.skew_control(
            np.concatenate(chain.coords), np.concatenate(gradient), beta, scale
        )
        return np.dstack([own.reshape(gradient.shape[:2]), gradient @ (scale @ self._shift)])

    def _values(self, quantity: Quantity) -> Array:
        """Return an estimate from each step and walker that is held."""
        parts = zip(*((*chain, skews) for chain, skews in self._held), strict=True)
        coords, records, skews = map(np.concatenate, parts)
        white, gradient = self.chains.smooth_gradients(Walkers(coords, records))
        if self.chains.has_wall and white[..., 0].size < self.chains.draws_to_see_walls:
            skews = skews[..., :0]  # the curvature has rare, huge values, which hide from the error
        limit = white[..., 0].size // DRAWS_PER_CONTROL - skews.shape[-1]
        controls = np.dstack([stein_controls(white, gradient, limit), skews])
        trace = Trace(records[..., LOG_LIKELIHOOD], records[..., CONDITIONAL_VARIANCE], controls)
        return trace.estimates(quantity, self.chains.density.beta)
