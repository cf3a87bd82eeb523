"""Finds the maximum of a generalised linear likelihood, or the direction in which it has none."""

from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from skwbic.models.glm.likelihood import LinearLikelihood
from skwbic.numerics.arrays import Array

CONVERGED = 1e-8
"""The gain, in nats a row of least weight, that counts as none once the steps have vanished."""
EXHAUSTED = 1e-12
"""The same while they have not. A far row can hold back the others' gain to nearly this."""
STEPS_PER_BASIS = 12
MAX_BASES = 25


class Supremum(NamedTuple):
    """The least upper bound of log L."""

    value: float
    runaway: Array | None = None
    """Where no point attains it: a direction of endless rise, shape (predictors, coordinates)."""
    is_converged: bool = True


def supremum(likelihood: LinearLikelihood, point: Array, discounts: Array) -> Supremum:
    """Climb from `point`. The design must have full rank.

    A far row can hold back the others until it looks like separation. But separation rests on
    signs alone, so it remains when each row is divided by its discount.
    """
    found = _climb(likelihood, point, EXHAUSTED)
    if (found.runaway is None and found.is_converged) or discounts.max() == 1:
        return found
    near = _climb(likelihood.on(likelihood.design / discounts), np.zeros(len(point)), EXHAUSTED)
    if near.runaway is None and near.is_converged:
        return _climb(likelihood, point, 0.0)
    return near._replace(value=found.value)


def _climb(likelihood: LinearLikelihood, point: Array, exhausted: float) -> Supremum:
    least_weight, to_first_basis = likelihood.weights.min(), np.eye(len(likelihood.design))
    for _ in range(MAX_BASES):
        for found in islice(likelihood.ascend(point), STEPS_PER_BASIS):
            if found.gain > CONVERGED * least_weight:
                continue
            # Near a maximum the steps vanish with the gain. Under separation each one moves
            # some predictor by about 1.
            step = likelihood.split(found.step[None])[0]
            eta = likelihood.predictors(likelihood.split(found.point[None])[0], slice(None))
            moves = np.abs(step[0] @ likelihood.design)
            if np.all(moves < 0.1 + 1e-4 * np.abs(eta[0])):
                return Supremum(found.value + found.gain)
            if found.gain < exhausted * least_weight:
                return Supremum(found.value, step[0] @ to_first_basis.T)
        likelihood, point, root = _rebased(likelihood, found.point)
        to_first_basis = solve_triangular(root, to_first_basis.T, trans="T").T
    return Supremum(found.value, is_converged=False)


def _rebased(likelihood: LinearLikelihood, point: Array) -> tuple[LinearLikelihood, Array, Array]:
    """Make the design orthonormal on the rows that still inform, or rounding hides their pull.

    Return the new likelihood, `point` in its coordinates, and the triangle that maps to them.
    """
    family, y, weights = likelihood.family, likelihood.y, likelihood.weights
    coefficients, extra = likelihood.split(point[None])
    eta = likelihood.predictors(coefficients, slice(None))
    information = weights * np.abs(np.trace(family.curvature(eta, extra, y)[0]))
    information += 1e-20 * information.max() + 1e-200
    root = qr((likelihood.design * np.sqrt(information)).T, overwrite_a=True, mode="raw")[1]
    design = solve_triangular(root, likelihood.design, trans="T")
    return likelihood.on(design), np.r_[(coefficients[0] @ root.T).ravel(), extra[0]], root
