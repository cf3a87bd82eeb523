"""Samples a regular model from its Laplace fit, and cancels most of the noise by controls."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skwbic.models.base import Array, Gaussian, RegularTarget
from skwbic.sampling.adaptive import AdaptiveChains
from skwbic.sampling.base import VARIANCE_TOLERANCE, Measurement, Quantity, Sampler, Settings
from skwbic.sampling.bridging import Bridge
from skwbic.sampling.ensemble import (
    CONDITIONAL_VARIANCE,
    GRADIENT,
    LOG_LIKELIHOOD,
    Tempered,
    Walkers,
)
from skwbic.sampling.errors import controlled, mean_of_groups, stein_controls, stein_residuals
from skwbic.sampling.sketch import condense

MAX_STEPS = 8192
FIRST_STEPS = 4
LONG_TABLE = 2048
"""With more rows, or with trajectories, steps are dear, and rounds are shorter."""
ARM_STEPS = 8
PATIENCE = 32
"""The longest run of independent proposals. If more are needed, walkers stick in some tail."""
FEW_DRAWS = 48
"""A run of about this many draws is apt to miss the tail of log L, so its error is widened."""
MAX_HELD = 2**22
"""The coordinates of a chain that are held at once."""
DRAWS_PER_CONTROL = 8
SKETCH_ERROR = 0.01
"""The error aimed at in a posterior mean, in posterior standard deviations."""
MAX_SKETCH_DRAWS = 4096
UNSETTLED = "The chains have not settled yet; raise max_steps."


class LaplaceSampler(Sampler):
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

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        chains = self._start(beta, self.settings.rng(0))
        is_evidence = quantity is Quantity.LOG_EVIDENCE
        gauge = Bridge(chains) if is_evidence else MomentGauge(chains, quantity)
        steps_left = self.settings.max_steps or MAX_STEPS
        n_steps = FIRST_STEPS // 2 if chains.is_hard or self.n_rows > LONG_TABLE else FIRST_STEPS
        if quantity is Quantity.LEARNING_COEFFICIENT:
            n_steps *= 8  # squares have a longer tail
        counted = 0
        while steps_left:
            n_steps = n_steps if 2 * n_steps <= steps_left else steps_left
            steps_left -= n_steps
            was_settled = chains.is_settled
            found = gauge.measure(self._batches(n_steps))
            if was_settled and chains.is_settled:
                yield found
                counted = n_steps if is_evidence else counted + n_steps
                wanted = np.ceil(counted * self._growth(quantity, found))
                n_steps = int(wanted if is_evidence else wanted - counted)
                chains.is_hard |= wanted > PATIENCE
            else:
                # Good enough to drop a beaten candidate, but not to be kept.
                yield Measurement(found.value, found.error + chains.displacement / 8, UNSETTLED)
                gauge.forget()
                counted, n_steps = 0, min(2 * n_steps, 16)

    def _growth(self, quantity: Quantity, found: Measurement) -> float:
        """Return the factor by which to lengthen a run."""
        tol = self.settings.tol
        if quantity is Quantity.LEARNING_COEFFICIENT:
            tol = max(tol, VARIANCE_TOLERANCE * found.value)
        return min(max(1.2 * (found.error / tol) ** 2, 1.5), 2 if self.n_rows > LONG_TABLE else 4)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        chains = self._settled(beta, rng)
        batches = self._batches(2 * -(-size // self.n_walkers))
        coords = np.concatenate([chains.advance(n_steps).coords for n_steps in batches])
        return coords[1::2].reshape(-1, self.target.n_dim)[:size]

    @cached_property
    def has_wall(self) -> bool:
        """Whether the posterior ends abruptly somewhere, so that `sketch` may lie beyond it."""
        return self._start(1.0, self.settings.rng(1)).has_wall

    @cached_property
    def sketch(self) -> Array:
        """Points, one a row, whose average of a smooth function is the posterior's.

        Much data leave little room for curvature within the posterior, so fewer points do.
        """
        n_dim = self.target.n_dim
        size = max(3 * n_dim, min(max(2**20 // self.n_rows, 32), 256))
        chains = self._settled(1.0, self.settings.rng(1))
        chain = chains.advance(-(-2 * size // self.n_walkers))
        white, gradient = (
            part.reshape(-1, n_dim) for part in chains.whitened(chain, chains.proposal)
        )
        noise = stein_residuals(white, gradient).var(axis=0).mean()
        wanted = min(noise / SKETCH_ERROR**2, MAX_SKETCH_DRAWS)
        if wanted > len(white):
            chain = _join(chain, chains.advance(int(wanted - len(white)) // self.n_walkers + 1))
        gradient = chain.records[..., GRADIENT]
        return condense(chain.coords.reshape(-1, n_dim), gradient.reshape(-1, n_dim), size)

    def _start(self, beta: float, rng: np.random.Generator) -> AdaptiveChains:
        target = self.target
        if beta not in self._modes:
            found = target.modes(beta) if hasattr(target, "modes") else [target.laplace(beta)]
            self._modes[beta] = found
        # What can have several modes can also have an arm, of which its mode gives no sign.
        least_steps = ARM_STEPS * (hasattr(target, "modes") and self.n_rows <= LONG_TABLE)
        return AdaptiveChains(
            Tempered(target, beta), self._modes[beta], self.n_walkers, rng, least_steps=least_steps
        )

    def _settled(self, beta: float, rng: np.random.Generator) -> AdaptiveChains:
        """Return chains with a longer burn-in, for draws that no error estimate watches over."""
        chains = self._start(beta, rng)
        chains.advance(2)
        while not chains.is_settled:
            chains.advance(8)
        return chains

    def _batches(self, n_steps: int) -> list[int]:
        """Split steps into even batches that fit in memory."""
        count = min(-(-n_steps * self.n_walkers * self.target.n_dim // MAX_HELD), n_steps)
        return [(n_steps + i) // count for i in range(count)]


def _join(first: Walkers, second: Walkers) -> Walkers:
    return Walkers(*map(np.concatenate, zip(first, second, strict=True)))


class MomentGauge:
    """Measures the mean of log L, or beta² times its variance, along growing chains."""

    def __init__(self, chains: AdaptiveChains, quantity: Quantity) -> None:
        self.chains, self.quantity = chains, quantity
        self._shift = chains.laplace.whiten(chains.proposal.fit.mean)
        self.forget()

    def forget(self) -> None:
        """Discard the steps so far."""
        self._held: Walkers | None = None
        self._released: list[Array] = []
        self._skews: list[Array] = []

    def measure(self, batches: list[int]) -> Measurement:
        """Run batches of steps, and estimate from all but the start of the whole run."""
        for n_steps in batches:
            chain = self.chains.advance(n_steps)
            if self._held is not None and self._held.coords.size + chain.coords.size > MAX_HELD:
                self._released.append(self._values(self._held))
                self._held, self._skews = None, []
            self._skews.append(self._skew_controls(chain))
            self._held = chain if self._held is None else _join(self._held, chain)
        assert self._held is not None
        values = np.concatenate([*self._released, self._values(self._held)])
        values = values[len(values) // 8 :]
        mean, error, _ = mean_of_groups(values.mean(axis=0))
        found = Measurement(mean, error * (1 + FEW_DRAWS / values.size) ** 0.5)
        half = len(values) // 2
        if half:
            drift = mean_of_groups(values[half:].mean(axis=0) - values[:half].mean(axis=0))
            if abs(drift.value) > 3 * max(drift.error, found.error):
                return Measurement(found.value, abs(drift.value), UNSETTLED)
        return found

    def _skew_controls(self, chain: Walkers) -> Array:
        """Return the target's own control, if it has one, with the linear one that completes it."""
        (target, beta), scale = self.chains.density, self.chains.laplace.fit.scale
        # At a wall the curvature has rare, huge values, which would hide from the error.
        if not hasattr(target, "skew_control") or self.chains.has_wall:
            return chain.coords[..., :0]
        gradient = chain.records[..., GRADIENT]
        own = target.skew_control(
            np.concatenate(chain.coords), np.concatenate(gradient), beta, scale
        )
        return np.dstack([own.reshape(gradient.shape[:2]), gradient @ (scale @ self._shift)])

    def _values(self, chain: Walkers) -> Array:
        """Return an estimate from each step and walker."""
        log_likelihood = chain.records[..., LOG_LIKELIHOOD]
        white, gradient = self.chains.whitened(chain, self.chains.laplace)
        skews = np.concatenate(self._skews)
        limit = log_likelihood.size // DRAWS_PER_CONTROL - skews.shape[-1]
        controls = np.dstack([stein_controls(white, gradient, limit), skews])
        values = controlled(log_likelihood, controls)
        if self.quantity is Quantity.MEAN:
            return values
        squares = (
            np.square(log_likelihood - values.mean()) + chain.records[..., CONDITIONAL_VARIANCE]
        )
        return self.chains.density.beta**2 * controlled(squares, controls)
