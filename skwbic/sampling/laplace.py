"""Samples a regular model from its Laplace fit, and cancels most of the noise by controls."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from skwbic.models.base import Array, Gaussian, RegularTarget
from skwbic.sampling.base import Measurement, Quantity, Sampler, Settings
from skwbic.sampling.ensemble import (
    CONDITIONAL_VARIANCE,
    GRADIENT,
    LOG_LIKELIHOOD,
    ArrayMove,
    Tempered,
    Walkers,
    stack,
    walk,
)
from skwbic.sampling.errors import bridge, controlled, mean_of_groups, stein_controls
from skwbic.sampling.moves import HamiltonianMove, IndependenceMove, StudentT

MAX_STEPS = 4096
FIRST_STEPS = 4
TRIES = 3
"""The draws from which each walker picks its start."""
GOOD_EFFICIENCY = 0.5
"""The share of effective draws above which independent proposals beat trajectories."""


class LaplaceSampler(Sampler):
    """The sampler for a smooth posterior of one mode."""

    def __init__(self, target: RegularTarget, settings: Settings) -> None:
        super().__init__(settings)
        self.target = target
        self.n_walkers = settings.n_walkers or max(128, 4 * target.n_dim)

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        rng = self.settings.rng(0)
        density = Tempered(self.target, beta)
        proposal, steps = self._start(density, self.n_walkers, rng)
        max_steps = self.settings.max_steps or MAX_STEPS
        taken: list[Walkers] = []
        n_steps = FIRST_STEPS
        while len(taken) < max_steps:
            taken += islice(steps, min(n_steps, max_steps) - len(taken))
            chain = stack(taken[len(taken) // 8 :])
            if quantity is Quantity.LOG_EVIDENCE:
                rivals = [density.at(proposal.draw(self.n_walkers, rng)) for _ in chain.coords]
                found = bridge(proposal.log_ratio(chain), proposal.log_ratio(stack(rivals)))
            else:
                found = _moment(quantity, chain, proposal, beta)
            yield found
            growth = 1.2 * (found.error / self.settings.tol) ** 2
            n_steps = int(np.ceil(n_steps * np.clip(growth, 1.5, 4)))

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        _, steps = self._start(Tempered(self.target, beta), self.n_walkers, rng)
        thinned = islice(steps, 1, 2 * -(-size // self.n_walkers), 2)
        return np.concatenate([step.coords for step in thinned])[:size]

    @cached_property
    def sketch(self) -> Array:
        """A few draws from the posterior, moved to have its mean and covariance."""
        return self.draw(256, 1.0, self.settings.rng(1))

    def _start(
        self, density: Tempered, n_walkers: int, rng: np.random.Generator
    ) -> tuple[StudentT, Iterator[Walkers]]:
        """Return a distribution close to the target, and emcee's steps after the burn-in."""
        proposal = StudentT(self.target.laplace(density.beta))
        pilot = density.at(proposal.draw(TRIES * n_walkers, rng))
        log_ratio = proposal.log_ratio(pilot)
        picks = (log_ratio + rng.gumbel(size=len(log_ratio))).reshape(TRIES, -1).argmax(axis=0)
        walkers = pilot.take(picks * n_walkers + np.arange(n_walkers))
        weights = np.exp(log_ratio - log_ratio.max())
        move: ArrayMove = IndependenceMove(proposal)
        if weights.mean() ** 2 < GOOD_EFFICIENCY * np.square(weights).mean():
            proposal, move, walkers = _tune_trajectories(density, proposal.fit, walkers, rng)
        return proposal, islice(walk(density, walkers, move, rng), 2, None)


def _tune_trajectories(
    density: Tempered, fit: Gaussian, walkers: Walkers, rng: np.random.Generator
) -> tuple[StudentT, ArrayMove, Walkers]:
    """Burn in with Hamiltonian moves, while learning the covariance and the step size."""
    n_dim = len(fit.mean)
    step_size = n_dim**-0.25
    for stage in range(7):
        move = HamiltonianMove(fit.scale, step_size, min(int(np.ceil(1.6 / step_size)), 32))
        if stage == 6:
            break
        chain = stack(list(islice(walk(density, walkers, move, rng), 4)))
        walkers = chain.take(-1)
        step_size *= np.exp(1.5 * (move.n_accepted / move.n_proposed - 0.8))
        white = StudentT(fit).whiten(chain.coords.reshape(-1, n_dim))
        trust = len(white) / (len(white) + 10 * n_dim)
        covariance = trust * np.cov(white.T) + (1 - trust) * np.eye(n_dim)
        fit = Gaussian(chain.coords.mean(axis=(0, 1)), fit.scale @ np.linalg.cholesky(covariance))
    return StudentT(fit), move, walkers


def _moment(quantity: Quantity, chain: Walkers, proposal: StudentT, beta: float) -> Measurement:
    """Estimate the mean of log L, or beta² times its variance."""
    gradient = chain.records[..., GRADIENT] @ proposal.fit.scale
    controls = stein_controls(proposal.whiten(chain.coords), gradient)
    log_likelihood = chain.records[..., LOG_LIKELIHOOD]
    mean = mean_of_groups(controlled(log_likelihood, controls).mean(axis=0))
    if quantity is Quantity.MEAN:
        return mean
    squares = np.square(log_likelihood - mean.value) + chain.records[..., CONDITIONAL_VARIANCE]
    return mean_of_groups(beta**2 * controlled(squares, controls).mean(axis=0))
