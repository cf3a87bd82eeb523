"""Finds the peaks of a function from many starts at once, with no derivatives from the user."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize

from skwbic.models.base import Array
from skwbic.models.coordinates import Coordinates

MAX_ITERATIONS = 3000
FIRST_CULL = 32
"""The lower half of the climbers still on their way stops here, and at each doubling."""
DAMPINGS = np.array([8.0, 0.5, 0.03])
"""The factors on a climber's damping that are tried side by side."""
LEAST_GAIN = 1e-9
STALL_ITERATIONS, STALL_GAIN = 32, 0.01
"""A heavily damped climber that gains fewer nats than this in so many iterations has stalled."""
SAME_HEIGHT = 1e-3
"""Peaks whose heights differ by fewer nats than this are equally good."""
MAX_ROUNDS = 16
QUIET_ROUNDS = 5
"""The rounds without a higher peak that end a search."""
ENOUGH_ARRIVALS = 12
"""The arrivals of fresh starts at the highest peak that end a search after one quiet round."""


class Quadratic(NamedTuple):
    """The shape of a function near each of some points."""

    gradient: Array
    curvature: Array
    """Minus the Hessian, or a stand-in for it; positive semidefinite."""
    steps: Array
    """The finite differences to use next time."""


class Landscape(Protocol):
    """A log density to climb. Both methods take points of shape (climbers, n_dim)."""

    @property
    def space(self) -> Coordinates:
        """Its coordinates."""

    def height(self, coords: Array) -> Array:
        """Return the log density, or -inf."""

    def quadratic(self, coords: Array, steps: Array) -> Quadratic:
        """Return its shape, from finite differences of length `steps`."""


class Peaks(NamedTuple):
    """Where climbers stopped."""

    coords: Array
    heights: Array
    curvatures: Array
    arrived: Array
    """Whether each stopped because it could rise no further."""

    def join(self, other: "Peaks") -> "Peaks":
        """Return both sets of peaks."""
        return Peaks(*map(np.concatenate, zip(self, other, strict=True)))

    def distinct(self, limit: int) -> "Peaks":
        """Return up to `limit` peaks, highest first, each a standard deviation from the others."""
        kept: list[int] = []
        left = np.argsort(-self.heights, kind="stable")
        left = left[np.isfinite(self.heights[left])]
        while len(left) and len(kept) < limit:
            kept.append(left[0])
            offsets = self.coords[left] - self.coords[left[0]]
            left = left[(offsets @ self.curvatures[left[0]] * offsets).sum(axis=1) > 1]
        return Peaks(*(column[kept] for column in self))


def climb(
    landscape: Landscape,
    starts: Array,
    enough: Array | float = np.inf,
    max_iterations: int = MAX_ITERATIONS,
) -> Peaks:
    """Climb from each start by damped Newton steps (Levenberg, 1944; Marquardt, 1963).

    A climber stops at the height `enough`, by the shortest step that reaches it.
    """
    space, (size, n_dim) = landscape.space, starts.shape
    coords, heights = starts.copy(), landscape.height(starts)
    steps, damping = np.tile(1e-6 * space.width, (size, 1)), np.full(size, 0.1)
    curvatures, arrived = np.zeros((size, n_dim, n_dim)), np.zeros(size, dtype=bool)
    active, cull = np.flatnonzero(np.isfinite(heights)), FIRST_CULL
    enough, earlier = np.broadcast_to(enough, size), np.full(size, -np.inf)
    for iteration in range(max_iterations):
        active = active[heights[active] < enough[active]]
        if iteration % STALL_ITERATIONS == 0:
            # At a jump in the landscape, heavily damped steps creep along its edge for ever.
            arrived[active] = (heights[active] < earlier[active] + STALL_GAIN) & (
                damping[active] > 1
            )
            active, earlier = active[~arrived[active]], heights.copy()
        if iteration == cull:
            active, cull = active[np.argsort(-heights[active])[: len(active) // 2 + 2]], 2 * cull
        if not len(active):
            break
        here, each = coords[active], np.arange(len(active))
        steps[active] = np.maximum(steps[active], 1e-12 * np.abs(here))
        gradient, curvatures[active], steps[active] = landscape.quadratic(here, steps[active])
        held = np.where(gradient > 0, here >= space.high, here <= space.low)
        dampings = damping[active, None] * DAMPINGS
        moves = _newton_steps(gradient, curvatures[active], held, dampings, space.width)
        stride = 3 * (space.width + ~space.is_log * np.abs(here - space.centre))[:, None]
        moves = np.clip(moves, -stride, stride)
        trials = np.clip(here[:, None] + moves, space.low, space.high)
        reached = landscape.height(trials.reshape(-1, n_dim)).reshape(dampings.shape)
        best = np.minimum(reached, enough[active, None]).argmax(axis=1)
        gain = reached[each, best] - heights[active]
        rose = gain > 0
        coords[active[rose]] = trials[each, best][rose]
        heights[active[rose]] = reached[each, best][rose]
        damping[active] = np.where(rose, dampings[each, best], 30 * dampings[:, 0]).clip(1e-15)
        promised = (gradient * moves[:, -1]).sum(axis=1)
        done = np.maximum(promised, gain) < LEAST_GAIN
        arrived[active] = (done & (iteration > 0)) | (damping[active] > 1e12)
        active = active[~arrived[active]]
    return Peaks(coords, heights, curvatures, arrived)


def _newton_steps(
    gradient: Array, curvature: Array, held: Array, dampings: Array, width: Array
) -> Array:
    """Return a step for each climber and damping, which leaves the `held` coordinates alone."""
    scale = ~held / np.sqrt(np.diagonal(curvature, axis1=1, axis2=2) + 1e-8 / width**2)
    scaled = scale[:, :, None] * curvature * scale[:, None]
    systems = scaled[:, None] + (dampings[..., None, None] + 1e-15) * np.eye(len(width))
    return np.linalg.solve(systems, (scale * gradient)[:, None, :, None])[..., 0] * scale[:, None]


def polish(landscape: Landscape, start: Array, curvature: Array) -> Array:
    """Go on by the simplex method, which needs no smoothness, from where Newton's steps stopped."""
    space = landscape.space
    scale = 1 / np.sqrt(curvature.diagonal() + 100 / space.width**2)

    def point(offset: Array) -> Array:
        return np.clip(start + scale * offset, space.low, space.high)

    simplex = np.vstack([np.zeros(len(start)), np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 1e-6, "adaptive": True}
    found = minimize(
        lambda offset: -landscape.height(point(offset)[None])[0],
        simplex[0],
        method="Nelder-Mead",
        options=options,
    )
    return point(found.x)


def search(
    landscape: Landscape,
    sample_prior: Callable[[int, np.random.Generator], Array],
    rng: np.random.Generator,
) -> tuple[Peaks, bool]:
    """Return the peaks reached from many starts, and whether the highest is to be trusted.

    Each round climbs from fresh draws of the prior, and from the highest peaks so far with
    some coordinates drawn anew, which repairs a fit that is right in part.
    """
    space = landscape.space
    size = 16 + 8 * len(space.width)

    def draw(size: int) -> Array:
        return _shrink(sample_prior(size, rng), space, rng)

    peaks = climb(landscape, _promising(landscape, draw(16 * size), size))
    fresh, quiet = peaks.heights, 0
    for _ in range(MAX_ROUNDS):
        top, starts = peaks.heights.max(), _promising(landscape, draw(8 * size), size // 2)
        if np.isfinite(top):
            parents = peaks.distinct(8).coords
            variants = _vary(parents, draw(8 * size), rng)
            starts = np.vstack([starts, _promising(landscape, variants, size // 2)])
        found = climb(landscape, starts)
        peaks, fresh = peaks.join(found), np.r_[fresh, found.heights[: size // 2]]
        quiet = quiet + 1 if found.heights.max() < top + SAME_HEIGHT else 0
        if quiet and np.sum(fresh > top - SAME_HEIGHT) >= ENOUGH_ARRIVALS:
            return peaks, True
        if quiet >= QUIET_ROUNDS and np.sum(peaks.heights > top - SAME_HEIGHT) >= 3:
            return peaks, True
    return peaks, False


def _shrink(draws: Array, space: Coordinates, rng: np.random.Generator) -> Array:
    """Make some parameters of some draws up to a million times smaller, within the support.

    A prior that is too wide by orders of magnitude puts nearly all its draws on a plateau.
    """
    is_shrunk = rng.random(draws.shape) < rng.uniform(-0.7, 1, (len(draws), 1))
    log_factors = is_shrunk * np.log(1e-6) * rng.random(draws.shape)
    shrunk = np.where(space.is_log, draws + log_factors, draws * np.exp(log_factors))
    return np.where((shrunk > space.low) & (shrunk < space.high), shrunk, draws)


def _promising(landscape: Landscape, points: Array, size: int) -> Array:
    """Return `size` of the `points`: half are the highest, and half the first that are possible."""
    heights = landscape.height(points)
    order = np.argsort(-heights, kind="stable")
    rest = np.sort(order[size // 2 : max(size, np.isfinite(heights).sum())])
    return points[np.r_[order[: size // 2], rest][:size]]


def _vary(parents: Array, draws: Array, rng: np.random.Generator) -> Array:
    """Move a few coordinates of a parent to those of each draw, or a part of the way."""
    size, n_dim = draws.shape
    chosen = parents[rng.integers(len(parents), size=(2, size)).min(axis=0)]
    changed = rng.random(draws.shape) < rng.uniform(0, 0.6, (size, 1))
    changed[np.arange(size), rng.integers(n_dim, size=size)] = True
    share = np.minimum(10 ** rng.uniform(-2, 4, (size, 1)), 1)
    return chosen + changed * share * (draws - chosen)
