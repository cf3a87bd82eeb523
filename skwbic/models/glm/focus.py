"""Widens the default prior where a column's effect lies within a small part of its range.

No spread of X alone can tell: the rows outside that part are saturated, and say nothing of the
slope. So a first fit finds the rows that still inform, and those set the spread.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skwbic.inference.smooth.newton import Iterate
from skwbic.models.glm.families import Family
from skwbic.models.glm.likelihood import LinearLikelihood
from skwbic.models.glm.posterior import Posterior
from skwbic.models.glm.prior import FixedEffects, furthest
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

KEPT_ROWS = 40
"""So many rows, and 5 a parameter, always count as informing: small data stay regularised."""
FEWEST_ROWS = 10
"""With less information than in so many rows, and 2 a parameter, the data are all but separated.

They then set no scale, and the first prior stands.
"""
MOVED_SHARE, MOVED_FACTOR = 0.2, 2.0
"""The prior is changed only if this share of the rows become so many times as remote."""
MAX_ROUNDS = 8
LEAST_INFORMATION = 1e-250


class Data(NamedTuple):
    """Rows as a family's kernel takes them."""

    family: Family
    X: Array
    y: Array
    offset: Array
    weights: Array

    def likelihood(self, fixed: FixedEffects) -> LinearLikelihood:
        """Return their likelihood in the coordinates of `fixed`."""
        design = fixed.design(self.X)
        design[fixed.rank :] = 0.0  # what the data do not reach holds only rounding
        offset = self.offset + fixed.offset(self.X)
        return LinearLikelihood(self.family, design, offset, self.y, self.weights)


class Fit(NamedTuple):
    """A prior, the posterior under it, and the last of Newton's iterates towards its mode."""

    fixed: FixedEffects
    posterior: Posterior
    mode: Iterate

    @classmethod
    def of(cls, data: Data, fixed: FixedEffects) -> "Fit":
        """Climb from the first guess, or from the prior's centre if a far row spoils that."""
        family = data.family
        precisions = family.spread_out(fixed.precisions, family.extra_precision)
        posterior = Posterior(data.likelihood(fixed), precisions, fixed.log_flat_density)
        starts = np.outer([1, 0], family.spread_out(fixed.start))
        return cls(fixed, posterior, posterior.mode(1.0, starts, fixed.discounts.max()))


def _information(data: Data, fit: Fit) -> Array:
    """Return each row's curvature at the mode, as a share of one observation's."""
    family, likelihood = data.family, fit.posterior.likelihood
    coefficients, extra = likelihood.split(fit.mode.point[None])
    curvatures = np.empty(len(data.y))
    for rows in blocks(len(data.y), family.n_predictors**2):
        eta = likelihood.predictors(coefficients, rows)
        curvatures[rows] = np.abs(np.trace(family.curvature(eta, extra, data.y[rows])[0]))
    return np.clip(family.unit * curvatures, LEAST_INFORMATION, 1)


def focus(data: Data, fixed: FixedEffects, rebuild: Callable[..., FixedEffects]) -> Fit:
    """Fit under `fixed`, and again under `rebuild(saturation=...)` while that differs much."""
    first = fit = Fit.of(data, fixed)
    weights, n_dim = data.weights, fit.posterior.n_dim
    for _ in range(MAX_ROUNDS if fixed.has_spread else 0):
        information = _information(data, fit)
        if weights @ information < FEWEST_ROWS + 2 * n_dim:
            return first
        order = np.argsort(-information)
        last = order[np.searchsorted(np.cumsum(weights[order[:-1]]), KEPT_ROWS + 5 * n_dim)]
        saturation = np.log(np.maximum(information[last] / information, 1))
        if np.average(saturation > 1, weights=weights) < MOVED_SHARE:
            break
        growth = furthest(data.X, weights, saturation) / fit.fixed.remoteness
        if np.average(growth > MOVED_FACTOR, weights=weights) < MOVED_SHARE:
            break
        if (wider := rebuild(saturation=saturation)).rank != fixed.rank:
            break
        fit = Fit.of(data, wider)
    return fit
