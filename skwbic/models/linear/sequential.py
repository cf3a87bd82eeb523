"""One-step-ahead predictive densities of a normal linear model.

The prior is the one of the whole fit, so it has seen all of X and none of y. A step's term is the
gain in log marginal likelihood from one prefix of the rows to the next.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.model import JEFFREYS_NOISE
from skwbic.inference.sequential import Steps
from skwbic.models.linear.conjugate import Statistics, condition
from skwbic.models.linear.running_ridge import RunningRidge
from skwbic.numerics.arrays import Array
from skwbic.numerics.inverse_gamma import InverseGamma
from skwbic.numerics.quadrature import log_sum_exp

if TYPE_CHECKING:
    from skwbic.models.linear.model import LinearModel

STEP, MAX_BEND = 0.45, 1.1
"""The trapezoid rule errs by exp(-pi² / STEP), or at a narrow peak by exp(-2 pi² / MAX_BEND)."""
DEPTH = 18.0
"""Nodes this far below a prefix's peak add nothing to its integral."""
FLAT = 1e-60
"""The penalty that stands in for none."""
ROUNDING = 1e-9
"""A bend below this share of the log density may be rounding, which no grid would resolve."""
MAX_VALUES = 2**24
"""Of nodes x prefixes, held at once."""


class Grid(NamedTuple):
    """Quadrature nodes at `step` times some increasing integers."""

    points: Array
    step: float = STEP

    def around(self, kept: Array, margin: int, *, split: int = 1) -> "Grid":
        """Return the nodes within `margin` steps of the `kept` ones, `split` times as dense."""
        offsets = np.arange(-margin * split, margin * split + 1)
        return Grid(np.unique(split * self.points[kept, None] + offsets), self.step / split)

    def edges(self) -> Array:
        """Mark the nodes that lack a neighbour."""
        gaps = np.r_[True, np.diff(self.points) > 1, True]
        return gaps[:-1] | gaps[1:]


def _integrate(
    log_density: Callable[[Array], Array], guess: Grid, whole: Grid
) -> tuple[Array, Grid]:
    """Integrate densities of shape (nodes, orders, prefixes) by the trapezoid rule.

    It starts on the nodes of `guess`, or on the `whole` range if those miss some mass. Also
    returned is a guess for the prefixes that follow.
    """
    grid = guess
    while True:
        values = log_density(grid.points * grid.step)
        peaks = values.argmax(axis=0)[None].clip(1, len(values) - 2)
        before, peak, after = (np.take_along_axis(values, peaks + k, 0) for k in (-1, 0, 1))
        matters = values >= np.maximum(peak, np.maximum(before, after)) - DEPTH
        needed = matters.any(axis=(1, 2))
        bend = np.max(2 * peak - before - after - ROUNDING * np.abs(peak))
        if grid is guess and np.any(needed & grid.edges()):
            grid = whole
        elif bend > MAX_BEND:
            grid = grid.around(needed, 1, split=min(int(np.sqrt(bend / MAX_BEND)) + 1, 8))
            if len(grid.points) * peak.size > MAX_VALUES:
                raise UndefinedCriterionError(
                    "Its posterior jumps too far from row to row to be followed. Look for gross "
                    "outliers, or use NormalInverseGamma or GPrior, which need no quadrature."
                )
        else:
            following = grid.around(matters[..., -1].any(axis=1), 3)
            return log_sum_exp(values) + np.log(grid.step), following


def _stretches(n_steps: int, width: int, longest: int) -> Iterator[slice]:
    """Yield runs of steps that grow as the posterior settles."""
    start = 0
    while start < n_steps:
        stop = min(start + min(max(3 * start, width + 8), longest), n_steps)
        yield slice(start, stop)
        start = stop


class _Prefixes:
    """The marginal likelihoods of the prefixes of `steps`."""

    def __init__(self, model: "LinearModel", steps: Steps) -> None:
        self.model, self.steps = model, steps
        fit, reduced = model.fit, model.reduced
        self.n_proper = fit.rank - reduced.n_flat
        self.precisions = np.broadcast_to(1 / reduced.variances, self.n_proper)
        self.centred = fit.y - (fit.y.mean() if reduced.n_flat else 0.0)
        if np.any(reduced.offset):
            self.centred = self.centred - fit.basis.combine(fit.X, np.asarray(reduced.offset))
        self.n = steps.weights.cumsum(axis=1)
        log_scales = np.log(2 * np.pi) / 2 + np.log(fit.sigma)
        self.log_constant = -np.cumsum(steps.weights * log_scales[steps.rows], axis=1)

    def log_evidence(self) -> Array:
        """Return the log marginal likelihood of each prefix, in shape (orders, steps)."""
        model, (n_orders, n_steps) = self.model, self.n.shape
        width = model.fit.rank + 1
        penalty = np.r_[np.full(model.reduced.n_flat, FLAT), self.precisions]
        factor, parts = np.zeros((n_orders, width, width)), []
        grid, whole = self._grids()
        # The posterior of s² is narrow and wanders, so fewer prefixes can share its nodes.
        sharing = min(2**11 if model.has_noise_nodes else 2**14, 2**21 // width)
        for stretch in _stretches(n_steps, width, max(sharing // n_orders, width)):
            ridge = RunningRidge(factor, self._rows(stretch), penalty)
            log_density = partial(self._log_density, ridge, stretch)
            if whole is None or grid is None:
                found = log_density(np.zeros(1))[0]
            else:
                found, grid = _integrate(log_density, grid, whole)
            factor = ridge.end
            parts.append(found)
        return np.hstack(parts)

    def _rows(self, stretch: slice) -> Array:
        """Return the coordinates' design and y, scaled to unit noise."""
        fit, rows = self.model.fit, self.steps.rows[:, stretch]
        design = fit.basis(fit.X[rows.ravel()]) @ self.model.reduced.to_basis[:, : fit.rank]
        table = np.dstack([design.reshape(*rows.shape, fit.rank), self.centred[rows]])
        return table * (np.sqrt(self.steps.weights[:, stretch]) / fit.sigma[rows])[..., None]

    def _grids(self) -> tuple[Grid, Grid] | tuple[None, None]:
        """Return nodes of log g or log s² that likely cover the first prefixes, and surely all."""
        model, fit = self.model, self.model.fit
        total = fit.floor + fit.weights @ np.square(self.centred / fit.sigma)
        if model.has_noise_nodes:
            low = np.log(fit.floor / fit.n) - 5
            high = np.log(total + model.reduced.variances.max(initial=0.0))
            likely = high
        elif model.has_g and (g_prior := model.reduced.g_prior):
            low = np.log(g_prior.rate / fit.rank) - 4.5
            high = np.log(g_prior.rate + total / (model.noise_variance or fit.floor / fit.n))
            likely = np.log(g_prior.rate + total / (model.noise_variance or fit.rss / fit.n)) + 4
        else:
            return None, None
        # The upper tail falls at least as fast as exp(-node / 2).
        first, whole = (np.arange(low // STEP, (top + 2 * DEPTH) // STEP) for top in (likely, high))
        return Grid(first.astype(int)), Grid(whole.astype(int))

    def _log_density(self, ridge: RunningRidge, stretch: slice, nodes: Array) -> Array:
        """Return log p(prefix, node), in shape (nodes, orders, prefixes)."""
        model, fit, reduced = self.model, self.model.fit, self.model.reduced
        noise: InverseGamma | Array | float = reduced.noise_prior
        log_t = log_prior = np.zeros(len(nodes))
        if model.has_noise_nodes:
            log_t, noise = nodes, nodes[:, None, None]
        elif model.noise_variance is not None:
            noise = np.log(model.noise_variance)
            log_t = log_t if reduced.scales_with_noise else log_t + noise
        if model.has_g and reduced.g_prior:
            log_t, log_prior = -nodes, reduced.g_prior.log_density(nodes)
        log_det, squares = ridge(np.exp(log_t))
        log_prior = log_prior + (self.n_proper * log_t + np.log(self.precisions).sum()) / 2

        n, none = self.n[:, stretch], np.empty(0)
        floor = fit.floor * n / fit.n
        squares = squares + floor if fit.rss <= fit.floor else np.maximum(squares, floor)
        log_constant = self.log_constant[:, stretch] - log_det / 2
        statistics = Statistics(
            n, squares, log_constant, none, none, reduced.n_flat, reduced.log_flat_density
        )
        return log_prior[:, None, None] + condition(statistics, none, noise).log_integral


def log_predictive(model: "LinearModel", steps: Steps) -> Array:
    """Return the terms that `Sequential` describes."""
    if isinstance(model.prior, priors.UnitInformation):
        raise UndefinedCriterionError(
            "The unit-information prior depends on y, so it has seen the rows that it should "
            "predict. Use the default prior, or GPrior()."
        )
    model.check_evidence()
    fit, n_given = model.fit, len(model.improper_factors)
    # Under a flat intercept, 1/s² or both, the first rows have a marginal density that is the
    # same for every design: 1, 1 / |y1| or 1 / |y1 - y2| (Berger, Pericchi and Varshavsky, 1998).
    given = np.zeros((len(steps.rows), 1))
    if JEFFREYS_NOISE in model.improper_factors:
        first = fit.y[steps.rows[:, :n_given]]
        distance = np.abs(first if n_given == 1 else np.diff(first))
        given = -np.log(np.maximum(distance, np.sqrt(fit.floor / fit.total_precision)))
    return np.diff(_Prefixes(model, steps).log_evidence()[:, n_given:], prepend=given)
