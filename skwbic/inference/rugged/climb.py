"""Climbs a function from many starts at once, with no derivatives from the user."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize

from skwbic.inference.rugged.coordinates import Coordinates
from skwbic.numerics.arrays import Array

MAX_ITERATIONS = 3000
FIRST_CULL = 32
"""The lower half of the climbers still on their way stops here, and at each doubling."""
DAMPINGS = np.array([8.0, 0.5, 0.03])
"""The factors on a climber's damping that are tried side by side."""
LEAST_GAIN = 1e-9
STALL_ITERATIONS, STALL_GAIN = 32, 0.01
"""A heavily damped climber that gains fewer nats than this in so many iterations has stalled."""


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

    @property
    def n_rows(self) -> int:
        """The rows that each point's height visits."""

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

        def distances(peak: int, others: Array) -> Array:
            offsets = self.coords[others] - self.coords[peak]
            return (offsets @ self.curvatures[peak] * offsets).sum(axis=1)

        kept = distinct(self.heights, distances, limit)
        return Peaks(*(column[kept] for column in self))


def distinct(heights: Array, distances: Callable[[int, Array], Array], limit: int) -> list[int]:
    """Return the indices of up to `limit` peaks, highest first, none within 1 of a higher one.

    `distances(peak, others)` measures in the units of `peak`.
    """
    kept: list[int] = []
    left = np.argsort(-heights, kind="stable")
    left = left[np.isfinite(heights[left])]
    while len(left) and len(kept) < limit:
        kept.append(left[0])
        left = left[distances(left[0], left) > 1]
    return kept


def climb(
    landscape: Landscape,
    starts: Array,
    enough: Array | float = np.inf,
    max_iterations: int = MAX_ITERATIONS,
    *,
    fixed: Array | bool = False,
    steps: Array | None = None,
) -> Peaks:
    """Climb from each start by damped Newton steps (Levenberg, 1944; Marquardt, 1963).

    A climber stops at the height `enough`, by the shortest step that reaches it. The `fixed`
    coordinates stay as they are, and `steps` are the first finite differences.
    """
    space, (size, n_dim) = landscape.space, starts.shape
    coords, heights = starts.copy(), landscape.height(starts)
    steps = np.tile(1e-6 * space.width if steps is None else steps, (size, 1))
    damping = np.full(size, 0.1)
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
        held = fixed | np.where(gradient > 0, here >= space.high, here <= space.low)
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
