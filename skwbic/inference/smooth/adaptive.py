"""Independent chains on a smooth target, which choose and tune their own move."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import islice

import numpy as np

from skwbic.inference.ensemble import (
    GRADIENT,
    LOG_DENSITY,
    ArrayMove,
    Tempered,
    Walkers,
    stack,
    thinned,
    walk,
)
from skwbic.inference.estimates import stein_controls, stein_residuals
from skwbic.inference.model import Gaussian
from skwbic.inference.smooth.moves import (
    MAX_KICK,
    HamiltonianMove,
    IndependenceMove,
    InTurn,
    ModeJump,
)
from skwbic.inference.student import StudentT
from skwbic.numerics.arrays import Array

TRIES = 3
"""The draws from which each walker picks its start."""
GOOD_EFFICIENCY = 0.5
"""The share of effective draws, or of accepted ones, above which independent proposals serve."""
ACCEPTANCE = 0.8
"""What trajectories are tuned to."""
TRAJECTORY = 1.6
"""A quarter of a period, after which a normal target has forgotten the start."""
MAX_LEAPS = 32
MAX_STAGES = 12
MAX_DOUBLINGS = 100
PLAIN = 4.0
"""The deviations over which a fall of under 2 nats, not a normal's 8, marks a plain."""
SHEER = 20.0
"""The whitened gradient of a wall so thin that walkers are hardly ever seen to touch it."""
DRAWS_PER_TOUCH = 50
"""A long run does see such a wall, once it has this many draws for each unit of the gradient."""
MAX_STEEPNESS = 1e5
PROBES = 256
DRAWS_PER_CONTROL = 8
DRAWS_PER_LINEAR_CONTROL = 400
STRAGGLING = 50.0
"""The nats, besides one a dimension, by which no draw's density trails the mode's."""
WALL = 1.5
"""The departure of a whitened gradient from a normal's that betrays a wall, as separation makes."""
STEPS_TO_SETTLE = 8
"""For each standard deviation by which the walkers have left the normal approximation."""
MAX_STEPS_TO_SETTLE = 48
MAX_HELD = 2**22
"""The coordinates of a chain that are held at once."""
PATIENCE = 32
"""The longest run of independent proposals. If more are needed, walkers stick in some tail."""


def _over_plains(density: Tempered, laplace: Gaussian) -> Gaussian | None:
    """Widen the axes along which the density hardly falls on one side, if there are any.

    A mode at the foot of a wall has the wall's curvature, which says nothing of the plain.
    """
    steps = np.vstack([laplace.scale.T, -laplace.scale.T])
    least = density(laplace.mean[None])[0, LOG_DENSITY] - 2
    reach, going = np.zeros(len(steps)), np.arange(len(steps))
    for distance in PLAIN * 2.0 ** np.arange(MAX_DOUBLINGS):
        going = going[density(laplace.mean + distance * steps[going])[:, LOG_DENSITY] > least]
        if not going.size:
            break
        reach[going] = distance
    # Half a normal that falls 2 nats between this reach and its double has about these moments.
    ahead, behind = reach.reshape(2, -1)
    mean = laplace.mean + laplace.scale @ (0.55 * (ahead - behind))
    return (
        Gaussian(mean, laplace.scale * np.maximum(0.4 * (ahead + behind), 1))
        if reach.any()
        else None
    )


class AdaptiveChains:
    """Walkers that are burnt in from normal approximations at the `modes`, the chief one first.

    They take independent proposals if there is one nearly normal mode, and else trajectories.
    `least_steps` asks for trajectories, and for that many before the chains count as settled.
    The move changes only between calls of `advance`.
    """

    def __init__(
        self,
        density: Tempered,
        modes: Sequence[Gaussian],
        n_walkers: int,
        rng: np.random.Generator,
        *,
        least_steps: int = 0,
    ) -> None:
        self.density, self.rng, laplace = density, rng, modes[0]
        self._jump = ModeJump(modes) if len(modes) > 1 else None
        self.laplace = self.proposal = StudentT(laplace)
        self.step_size = len(laplace.mean) ** -0.25
        pilot = density.at(self.proposal.draw(TRIES * n_walkers, rng))
        log_ratio = self.proposal.log_ratio(pilot)
        keys = log_ratio + rng.gumbel(size=len(log_ratio))
        weights = np.exp(log_ratio - log_ratio.max())
        efficiency = weights.mean() ** 2 / np.square(weights).mean()
        # Opposite a wall may lie a plain that a few draws in several dimensions do not find.
        departures = np.square(np.add(*self.whitened(pilot, self.laplace))).mean(axis=0)
        self.has_wall = departures.max() > WALL**2
        is_uneven = len(modes) > 1 or (self.has_wall and len(departures) > 1)
        self.is_hard = least_steps > 0 or is_uneven or efficiency < GOOD_EFFICIENCY
        self.n_steps, self.least_steps, self._lead_in = 0, least_steps, 0
        self._start = self.laplace
        if self.is_hard:
            if not self._jump and (wider := _over_plains(density, laplace)):
                start, self.has_wall = StudentT(wider), True
                other = density.at(start.draw(len(keys), rng))
                # Plains that add up can lead out of the posterior, which then has less weight.
                if (ratios := start.log_ratio(other)).max() > log_ratio.max():
                    self._start = self.proposal = start
                    pilot, keys = other, ratios + rng.gumbel(size=len(keys))
            self.walkers = pilot.take(np.sort(np.argsort(keys)[-n_walkers:]))
            if self._jump:
                self.walkers = next(islice(walk(density, self.walkers, self._jump, rng), 20, None))
            else:
                self._recall_stragglers()
            self._burn_in()
        else:
            picks = keys.reshape(TRIES, -1).argmax(axis=0)
            self.walkers = pilot.take(picks * n_walkers + np.arange(n_walkers))
            # The mean of a skewed target lies off its mode, and proposals do better from there.
            shift = stein_residuals(*self.whitened(self.walkers, self.laplace)).mean(axis=0)
            self.proposal = StudentT(laplace._replace(mean=laplace.mean + laplace.scale @ shift))
            self._lead_in = 1 if efficiency > (1 + GOOD_EFFICIENCY) / 2 else 2

    def _burn_in(self) -> None:
        for _ in range(MAX_STAGES):
            chain = self.advance(2)
            # The mean of u . grad log p + n_dim is 0 once the walkers have spread as they should.
            white, gradient = self.whitened(chain, self.proposal)
            balance = (white * gradient + 1).sum(axis=-1).mean(axis=0)
            is_spread = balance.mean() ** 2 * len(balance) < 4 * balance.var()
            if is_spread and self.acceptance > ACCEPTANCE - 0.15:
                return

    def _recall_stragglers(self) -> None:
        """Pull towards the mode any walker beyond a wall, where no step is short enough."""
        mode = self.laplace.fit.mean
        least = self.density(mode[None])[0, LOG_DENSITY] - STRAGGLING - len(mode)
        coords, records = self.walkers
        for _ in range(MAX_DOUBLINGS):
            if not (outside := records[:, LOG_DENSITY] < least).any():
                break
            coords[outside] = (coords[outside] + mode) / 2
            records[outside] = self.density(coords[outside])

    @property
    def displacement(self) -> float:
        """How far the walkers' mean lies from the first fit's, in its deviations."""
        return float(np.linalg.norm(self._start.whiten(self.proposal.fit.mean)))

    @property
    def is_settled(self) -> bool:
        """Whether the walkers have had time to find a posterior so far from its mode."""
        needed = min(STEPS_TO_SETTLE * self.displacement, MAX_STEPS_TO_SETTLE)
        return not self.is_hard or self.n_steps >= max(needed, self.least_steps)

    def settle(self, max_steps: int) -> None:
        """Walk until the chains are settled, or have taken `max_steps`."""
        while not self.is_settled and self.n_steps < max_steps:
            self.advance(min(4, max_steps - self.n_steps))

    def batches(self, n_steps: int) -> list[int]:
        """Split the next steps into even batches that fit in memory, and choose their move."""
        self.is_hard |= self.n_steps + n_steps > PATIENCE
        count = min(-(-n_steps * self.walkers.coords.size // MAX_HELD), n_steps)
        return [(n_steps + i) // count for i in range(count)]

    def __call__(self, size: int, rng: np.random.Generator) -> Array:
        """Return nearly independent draws, leaving the chains where they are."""
        return thinned(walk(self.density, self.walkers, self._moves()[1], rng), size, gap=2)

    def controls(self, draws: Array) -> Array:
        """Return functions of `draws` whose mean is zero."""
        white, gradient = self.smooth_gradients(self.density.at(draws))
        limit = len(draws) // DRAWS_PER_CONTROL
        # Linear ones would bias a variance about the sample's mean, by n_dim / draws in all.
        if len(draws) < DRAWS_PER_LINEAR_CONTROL * white.shape[1]:
            limit = min(limit, white.shape[1])
        return stein_controls(white, gradient, limit)

    def frozen(self) -> "AdaptiveChains":
        """Return a copy that later steps do not change."""
        return copy(self)

    def _moves(self, n_steps: int = 1) -> tuple[ArrayMove, ArrayMove]:
        """Return the move within a mode, and the whole step."""
        move = self.trajectories() if self.is_hard else IndependenceMove(self.proposal, n_steps)
        return move, InTurn(self._jump, move) if self._jump else move

    def trajectories(self) -> HamiltonianMove:
        """Return the Hamiltonian move as it is now tuned."""
        n_leaps = min(int(np.ceil(TRAJECTORY / self.step_size)), MAX_LEAPS)
        forces = np.square(self.whitened(self.walkers, self.proposal)[1]).sum(axis=1)
        return HamiltonianMove(self.proposal.fit.scale, self.step_size, n_leaps, np.median(forces))

    def advance(self, n_steps: int) -> Walkers:
        """Return the chain of the next steps of emcee, and learn from it."""
        lead_in, self._lead_in = self._lead_in, 0
        move, moves = self._moves(lead_in + n_steps)
        steps = walk(self.density, self.walkers, moves, self.rng)
        chain = stack(list(islice(steps, lead_in, lead_in + n_steps)))
        self.walkers, self.n_steps = chain.take(-1), self.n_steps + n_steps
        self.acceptance = move.n_accepted / move.n_proposed
        if self.is_hard:
            self.step_size = min(self.step_size * np.exp(1.5 * (self.acceptance - ACCEPTANCE)), 1.2)
            self.proposal = StudentT(self._refit(chain))
        self.is_hard |= self.acceptance < GOOD_EFFICIENCY
        return chain

    @staticmethod
    def whitened(chain: Walkers, frame: StudentT) -> tuple[Array, Array]:
        """Return the positions and gradients in the coordinates in which `frame` is standard."""
        return frame.whiten(chain.coords), chain.records[..., GRADIENT] @ frame.fit.scale

    def smooth_gradients(self, chain: Walkers) -> tuple[Array, Array]:
        """Return whitened positions and gradients along the axes that meet no sheer wall.

        Across one, Stein's identity rests on huge gradients that are too rare to be seen.
        """
        if not self.has_wall:
            return self.whitened(chain, self.laplace)
        frame, axes, steepness = self._walls
        is_smooth = steepness < max(SHEER, chain.records[..., 0].size / DRAWS_PER_TOUCH)
        if is_smooth.all():
            return self.whitened(chain, self.laplace)
        if not is_smooth.any():
            return chain.coords[..., :1], np.zeros(chain.coords[..., :1].shape)
        # Turn them as near as they go to the Laplace fit's own, along which log L is simplest.
        to_laplace = np.linalg.solve(self.laplace.fit.scale, frame.fit.scale)
        smooth = np.linalg.qr(to_laplace @ axes[:, is_smooth])[0]
        smooth = smooth @ np.linalg.eigh(smooth.T * np.arange(len(smooth)) @ smooth)[1]
        smooth = np.linalg.solve(to_laplace, smooth)
        white, gradient = self.whitened(chain, frame)
        return white @ np.linalg.pinv(smooth).T, gradient @ smooth

    @property
    def draws_to_see_walls(self) -> float:
        """The length of a run that touches every wall often."""
        return DRAWS_PER_TOUCH * self._walls[2].max()

    @cached_property
    def _walls(self) -> tuple[StudentT, Array, Array]:
        """A fit, axes in its frame, and the steepest gradient that probes meet along each."""
        probes = self.density.at(self.proposal.draw(PROBES, np.random.default_rng(0)))
        departures = np.add(*self.whitened(probes, self.proposal))
        departures /= np.maximum(np.abs(departures).max(axis=1, keepdims=True) / MAX_STEEPNESS, 1)
        axes = np.linalg.eigh(departures.T @ departures)[1]
        return self.proposal, axes, np.abs(departures @ axes).max(axis=0)

    def _refit(self, chain: Walkers) -> Gaussian:
        """Move the normal fit towards the one that best matches the draws and their gradients.

        That is the geometric mean of the draws' covariance and the inverse of the gradients',
        which has no sampling error if the target is normal.
        """
        fit, n_dim = self.proposal.fit, self.proposal.n_dim
        white, gradient = (part.reshape(-1, n_dim) for part in self.whitened(chain, self.proposal))
        centre = stein_residuals(white, gradient).mean(axis=0)
        # One touch of a sheer wall would collapse the fit.
        sizes = np.linalg.norm(gradient, axis=1, keepdims=True)
        gradient = gradient / np.maximum(sizes / (MAX_KICK * max(np.median(sizes), n_dim**0.5)), 1)
        white = white - white.mean(axis=0)
        prior = (10 + n_dim) * np.eye(n_dim)
        root = np.linalg.cholesky(white.T @ white + prior)
        values, vectors = np.linalg.eigh(root.T @ (gradient.T @ gradient + prior) @ root)
        scale = root @ vectors / values**0.25
        return Gaussian(fit.mean + fit.scale @ centre, fit.scale @ scale)
