"""Moves for smooth targets. Each walker moves alone, so walkers are independent chains."""

from collections.abc import Sequence
from typing import Any

import emcee
import numpy as np

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Walkers
from skwbic.inference.model import Gaussian
from skwbic.inference.student import StudentT
from skwbic.numerics.arrays import Array

MAX_KICK = 4.0
"""A kick that passes a normal target's by this many standard deviations is a wall's."""


class IndependenceMove(ArrayMove):
    """Proposes from a fixed distribution, wherever the walker is (Tierney, 1994).

    So the proposals of `ahead` steps can be evaluated in one call.
    """

    def __init__(self, proposal: StudentT, ahead: int = 1) -> None:
        self.proposal, self.ahead = proposal, ahead
        self._ready: list[tuple[Array, Array, Array]] = []

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        if not self._ready:
            coords = self.proposal.draw(self.ahead * len(current.coords), random)
            batch = Walkers(coords, density(coords))
            parts = (*batch, self.proposal.log_ratio(batch))
            self._ready = list(
                zip(*(x.reshape(self.ahead, -1, *x.shape[1:]) for x in parts), strict=True)
            )
        coords, records, log_ratio = self._ready.pop()
        return Walkers(coords, records), log_ratio - self.proposal.log_ratio(current)


class HamiltonianMove(ArrayMove):
    """Leapfrog trajectories in coordinates whitened by `scale` (Neal, 2011).

    At a wall too steep for the step, the momentum is reflected in place of a kick. That is
    reversible and keeps volume, as a kick does. `usual` is the squared whitened gradient that
    walkers have away from walls, which is large until they have found the posterior.
    """

    def __init__(self, scale: Array, step_size: float, n_leaps: int, usual: float = 0.0) -> None:
        self.scale = scale
        self.step_size = step_size
        self.n_leaps = n_leaps
        self.usual = max(usual, len(scale))

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        coords, records = current
        # A step of random length cannot resonate, and frees a walker where the target is stiff.
        step = self.step_size * 1.3 * np.sqrt(random.random_sample((len(coords), 1)))
        momentum = random.standard_normal(coords.shape)
        start = records[:, LOG_DENSITY] - np.square(momentum).sum(axis=1) / 2
        for leap in range(self.n_leaps + 1):
            if leap:
                coords = coords + step * momentum @ self.scale.T
                records = density(coords)
            force = records[:, GRADIENT] @ self.scale
            square = np.square(force).sum(axis=1, keepdims=True)
            is_wall = square > 2 * self.usual + np.square(MAX_KICK / step)
            if leap in (0, self.n_leaps):
                momentum += force * np.where(is_wall, 0.0, step / 2)
            else:
                bounce = -2 * (momentum * force).sum(axis=1, keepdims=True) / (square + 1e-300)
                momentum += force * np.where(is_wall, bounce, step)
        end = records[:, LOG_DENSITY] - np.square(momentum).sum(axis=1) / 2
        return Walkers(coords, records), end - start


class ModeJump(ArrayMove):
    """Carries a walker from the mode that claims it to the like place in another mode."""

    def __init__(self, modes: Sequence[Gaussian]) -> None:
        # Triangular scales give all modes like axes.
        scales = [np.linalg.qr(mode.scale.T)[1].T for mode in modes]
        self.modes = [
            StudentT(Gaussian(mode.mean, scale * np.sign(scale.diagonal())))
            for mode, scale in zip(modes, scales, strict=True)
        ]
        self._log_volumes = np.array([np.log(np.abs(scale.diagonal())).sum() for scale in scales])

    def _claims(self, coords: Array) -> Array:
        return np.argmax([mode.log_pdf(coords) for mode in self.modes], axis=0)

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        size, count = len(current.coords), len(self.modes)
        source, each = self._claims(current.coords), np.arange(size)
        # Some stay, or else walkers would flip in step between two modes of equal mass.
        goal = random.randint(count, size=size)
        white = np.array([mode.whiten(current.coords) for mode in self.modes])[source, each]
        coords = np.array([fit.mean + white @ fit.scale.T for fit in (m.fit for m in self.modes)])[
            goal, each
        ]
        records = density(coords)
        log_ratio = records[:, LOG_DENSITY] - current.records[:, LOG_DENSITY]
        log_ratio += self._log_volumes[goal] - self._log_volumes[source]
        return Walkers(coords, records), np.where(self._claims(coords) == goal, log_ratio, -np.inf)


class InTurn(ArrayMove):
    """Makes each of several moves in every step."""

    def __init__(self, *moves: ArrayMove) -> None:
        self.moves = moves

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        for move in self.moves:
            state, accepted = move.propose(model, state)
        return state, accepted
