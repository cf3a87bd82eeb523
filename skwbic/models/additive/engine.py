"""emcee samples what L depends on. This adds the coefficients, and corrects Laplace's method."""

from functools import partial

import numpy as np
from scipy.special import softmax

from skwbic.inference.ensemble import N_CHAINS
from skwbic.inference.estimates import summarise
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import Run, Settings, Source
from skwbic.inference.smooth.bridging import BridgeRun
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.models.additive.targets import Collapsed, Integrated
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp

CHEAP = 2**11
"""The numbers in an evaluation, for each of which a draw of the variances is used once more."""
MAX_COPIES = 32
N_COPIES = 8
"""The importance draws of the coefficients at each draw of the variances."""
LEAST_EFFECTIVE = 30.0
"""The effective importance draws that an error needs."""
LEAST_EFFICIENCY = 0.02
PATIENCE = 2000
"""The importance draws after which a lower efficiency is believed."""
UNCORRECTED = (
    "Laplace's approximation could not be corrected by importance sampling, so its error, which "
    "is not in the standard error, may be several nats. That comes of many coefficients that each "
    "rest on a few classes or small counts; fewer terms or merged levels would help."
)


def efficiency(log_weights: Array) -> float:
    """Return the share of importance draws that are effective."""
    return float(1 / np.square(softmax(log_weights)).sum() / log_weights.size)


def complete_draws(
    target: Integrated, theta: Array, beta: float, n_copies: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Call `target.complete` on any number of points."""
    with np.errstate(all="ignore"):
        parts = [target.complete(batch, beta, n_copies, rng) for batch in target.batches(theta)]
    draws, log_weights = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
    return draws, np.where(np.isnan(log_weights), -np.inf, log_weights)


class AdditiveSampler(LaplaceSampler):
    """A draw holds the variances' parameters, the family's extras, and all the coefficients."""

    target: Integrated

    def __init__(self, target: Integrated, settings: Settings) -> None:
        super().__init__(target, settings, max(target.width // 8, 1))

    def start(self, quantity: Quantity, beta: float) -> Run:
        run = super().start(quantity, beta)
        if isinstance(run, BridgeRun) and not isinstance(self.target, Collapsed):
            return Corrected(run, self.target, self.settings.rng(2))
        return run

    def source(self, beta: float) -> tuple[Source, str | None]:
        source, doubt = super().source(beta)
        return partial(self._draw, source, beta), doubt

    def _draw(self, source: Source, beta: float, size: int, rng: np.random.Generator) -> Array:
        n_copies = min(max(self.target.width // CHEAP, 1), MAX_COPIES, -(-size // N_CHAINS))
        points = source(N_CHAINS * -(-size // (N_CHAINS * n_copies)), rng)
        rest, log_weights = complete_draws(self.target, points, beta, n_copies, rng)
        theta = np.tile(points[:, : self.target.variances.n_dim], (n_copies, 1))
        draws = np.hstack([theta, np.concatenate(rest)])
        if beta == 1 and efficiency(log_weights) > 5 * LEAST_EFFICIENCY:
            for chain in range(N_CHAINS):
                own, shares = draws[chain::N_CHAINS], softmax(log_weights.ravel()[chain::N_CHAINS])
                # Truncated as in Ionides (2008), so that no rare draw is repeated very often.
                shares = np.minimum(shares, len(shares) ** -0.5)
                points = (np.arange(len(own)) + rng.random()) / len(own) * shares.sum()
                own[:] = own[rng.permutation(np.searchsorted(shares.cumsum()[:-1], points))]
        return draws[:size]


class Corrected(Run):
    """The evidence under Laplace's L, times the posterior mean of the exact L over that one."""

    quantities = (Quantity.LOG_EVIDENCE,)
    starts_afresh = True

    def __init__(self, bridge: BridgeRun, target: Integrated, rng: np.random.Generator) -> None:
        self.bridge, self.target, self.rng = bridge, target, rng
        self.first_steps, self.max_steps = bridge.first_steps, bridge.max_steps
        # The levels of the largest grouping factor are integrated, so alone they need no copies.
        design = target.problem.design
        self.n_copies = (
            N_COPIES if target.problem.n_penalised > design.n_blocked * design.n_predictors else 1
        )
        self._log_weights = np.empty((self.n_copies, 0, len(bridge.chains.walkers.coords)))

    @property
    def _is_hopeless(self) -> bool:
        found = self._log_weights
        return found.size >= PATIENCE and efficiency(found) < LEAST_EFFICIENCY

    def advance(self, n_steps: int) -> None:
        self.bridge.advance(n_steps)
        chains = self.bridge.chains
        if not self._is_hopeless:
            was_settled, coords = chains.is_settled, chains.advance(n_steps).coords
            found = complete_draws(
                self.target, np.concatenate(coords), 1.0, self.n_copies, self.rng
            )[1]
            earlier = self._log_weights[:, : None if was_settled else 0]
            self._log_weights = np.hstack(
                [earlier, found.reshape(self.n_copies, *coords.shape[:2])]
            )

    def estimate(self, quantity: Quantity) -> Measurement:
        rough = self.bridge.estimate(quantity)
        if self._is_hopeless:
            return rough if rough.is_pending else rough.noted(UNCORRECTED, "approximate")
        log_weights = self._log_weights
        level = float(log_sum_exp(log_weights.ravel())) - np.log(log_weights.size)
        factor = summarise(np.exp(log_weights - level).mean(axis=0))
        status = rough.status if rough.is_pending else factor.status
        if status == "converged" and efficiency(log_weights) * log_weights.size < LEAST_EFFECTIVE:
            status = "short"
        return Measurement(rough.value + level, float(np.hypot(rough.error, factor.error)), status)
