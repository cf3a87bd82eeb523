"""Newton's method, and the normal approximation at the maximum that it finds."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from skwbic.inference.model import Gaussian, Target
from skwbic.numerics.arrays import Array

MAX_ITERATIONS = 500
DIFFERENCE = 1e-4


class Iterate(NamedTuple):
    """A point on the way to a maximum."""

    point: Array
    value: float
    scale: Array
    """`scale @ scale.T` inverts minus the Hessian."""
    step: Array
    gain: float
    """What `step` promises to add to `value`."""


Objective = Callable[[Array], tuple[Array, Array]]
"""Takes points, one a row, and returns their values and gradients."""


def log_density_of(target: Target, beta: float) -> Objective:
    """Return log(prior x L**beta) as an objective."""

    def objective(theta: Array) -> tuple[Array, Array]:
        found = target.evaluate(theta, beta)
        return found.log_density, np.asarray(found.gradient)

    return objective


def highest(objective: Objective, points: Array) -> Array:
    """Return the point of the highest value."""
    with np.errstate(all="ignore"):
        return points[np.argmax(np.fmax(objective(points)[0], -np.inf))]


def inverse_root(precision: Array) -> Array:
    """Return a root of the inverse of each `precision`, any negative curvature made positive."""
    size = np.sqrt(np.abs(precision.diagonal(axis1=-2, axis2=-1)))[..., None] + 1e-150
    scaled = precision / size / size.swapaxes(-1, -2) + 1e-14 * np.eye(size.shape[-2])
    try:
        root = np.linalg.inv(np.linalg.cholesky(scaled)).swapaxes(-1, -2)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        root = vectors / np.sqrt(np.abs(values[..., None, :]) + 1e-14)
    return root / size


def bordered(corner: Array, objective: Objective, point: Array) -> Array:
    """Extend minus the Hessian from its leading `corner` to the last few coordinates.

    These have no units, so differences of the gradient over a fixed step are accurate.
    """
    known = len(corner)
    if known == len(point):
        return corner
    steps = DIFFERENCE * np.eye(len(point) - known, len(point), known)
    behind, ahead = np.split(objective(point + np.vstack([-steps, steps]))[1], 2)
    border = (behind - ahead) / (2 * DIFFERENCE)
    return np.vstack([np.hstack([corner, border[:, :known].T]), border])


def ascend(
    objective: Objective, curvature: Callable[[Array], Array], point: Array
) -> Iterator[Iterate]:
    """Yield Newton's iterates, until rounding or the cap on iterations stops the ascent.

    `curvature` gives minus the Hessian, or its leading corner (see `bordered`).
    """

    def at(point: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, gradient = objective(point[None])
        return float(value[0]) if np.isfinite(gradient).all() else -np.inf, gradient[0]

    value, gradient = at(point)
    for _ in range(MAX_ITERATIONS):
        corner = curvature(point)
        scale = inverse_root(bordered(corner, objective, point))
        white = gradient @ scale
        step = scale @ white
        yield Iterate(point, value, scale, step, float(white @ white) / 2)
        # Far from the maximum, a coordinate that sets a scale can have no curvature.
        step = step / max(1.0, np.abs(step[len(corner) :]).max(initial=0.0) / 2)
        for shrinkage in 0.5 ** np.arange(60):
            trial = point + shrinkage * step
            trial_value, trial_gradient = at(trial)
            # Where rounding hides the rise in value, the slope still shows it.
            rises = trial_value > value - 1e-7 * abs(value) and trial_gradient @ step > 0
            if rises or trial_value > value:
                break
        else:
            return
        point, value, gradient = trial, trial_value, trial_gradient


def summit(iterates: Iterator[Iterate], tolerance: float = 0.01) -> Iterate:
    """Return the first iterate that has less than `tolerance` left to gain, or else the last."""
    for found in iterates:
        if found.gain < tolerance:
            break
    return found


def laplace_fit(found: Iterate, precisions: Array) -> Gaussian:
    """Return the normal approximation at the maximum of a log posterior.

    Its axes also diagonalise the prior, whose leading coordinates have these `precisions`, so
    that log L is nearly a sum of quadratics along them. They are sorted by the prior's share.
    """
    root = np.sqrt(precisions)[:, None] * found.scale[: len(precisions)]
    return Gaussian(found.point + found.step, found.scale @ np.linalg.eigh(root.T @ root)[1])
