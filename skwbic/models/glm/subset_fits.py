"""Newton's method and importance sampling for a batch of subsets, sharing each pass over rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skwbic.inference.model import Gaussian
from skwbic.inference.smooth.newton import DIFFERENCE, inverse_root
from skwbic.inference.student import StudentT
from skwbic.models.glm.likelihood import LinearLikelihood
from skwbic.models.glm.posterior import Posterior
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

MAX_ITERATIONS = 60
MAX_SHIFT = 0.6
"""The standard deviations, along each axis, by which draws may be moved off the mode."""
DRAWS_DF = 5.0
"""The degrees of freedom of the importance draws, whose tails must cover a skewed posterior."""


def products(design: Array, columns: Array, by_row: Callable[[slice], Array], depth: int) -> Array:
    """Return weighted inner products of each subset's `columns`, in shape (subsets, depth, k, k).

    `by_row` gives the weights of some rows. A product that several subsets share is formed once.
    """
    sides = columns[:, :, None], columns[:, None]
    pairs = np.minimum(*sides) * len(design) + np.maximum(*sides)
    distinct, place = np.unique(pairs, return_inverse=True)
    ones, others = np.divmod(distinct, len(design))
    total = np.zeros((len(columns) * depth, len(distinct)))
    for rows in blocks(design.shape[1], max(total.shape), at_least=128):
        total += (
            by_row(rows).reshape(len(total), -1) @ (design[ones, rows] * design[others, rows]).T
        )
    by_subset, place = total.reshape(len(columns), depth, -1), place.reshape(len(columns), 1, -1)
    return np.take_along_axis(by_subset, place, axis=2).reshape(-1, depth, *pairs.shape[1:])


@dataclass(frozen=True)
class Batch:
    """Prior x L**beta of some subsets, each in coordinates that are independent under its prior.

    The arrays have a leading axis of subsets. Points have shape (subsets, any, coordinates).
    """

    whole: LinearLikelihood
    beta: float
    columns: Array
    """Of the whole design."""
    to_columns: Array
    """Takes one predictor's coordinates to the coefficients of those columns."""
    precisions: Array
    log_peaks: Array

    @classmethod
    def of(cls, posterior: Posterior) -> "Batch":
        """Return a batch of one."""
        width, origin = len(posterior.likelihood.design), np.zeros((1, posterior.n_dim))
        own = np.arange(width)[None], np.eye(width)[None], posterior.precisions[None]
        return cls(posterior.likelihood, 1.0, *own, posterior.log_prior(origin))

    def take(self, positions: Array) -> "Batch":
        """Return some of the subsets."""
        names = "columns", "to_columns", "precisions", "log_peaks"
        return replace(self, **{name: getattr(self, name)[positions] for name in names})

    @cached_property
    def _used(self) -> Array:
        return np.unique(self.columns)

    @cached_property
    def _likelihood(self) -> LinearLikelihood:
        return self.whole.on(self.whole.design[self._used])

    @cached_property
    def _maps(self) -> Array:
        return self.maps(self._used)

    def maps(self, used: Array) -> Array:
        """Return matrices that take points to those of the likelihood of the `used` columns."""
        family = self.whole.family
        one = (used[:, None] == self.columns[:, None]) @ self.to_columns
        maps = np.kron(np.eye(family.n_predictors), one)
        _, height, width = maps.shape
        maps = np.pad(maps, [(0, 0), (0, family.n_extra), (0, family.n_extra)])
        maps[:, height:, width:] = np.eye(family.n_extra)
        return maps

    def log_prior(self, theta: Array) -> Array:
        """Return the log prior density of the points."""
        return self.log_peaks[:, None] - (np.square(theta) @ self.precisions[..., None])[..., 0] / 2

    def density(self, theta: Array) -> tuple[Array, Array]:
        """Return the log density of the points, and its gradient."""
        points = theta @ self._maps.swapaxes(1, 2)
        with np.errstate(all="ignore"):
            value, slope = self._likelihood(points.reshape(-1, points.shape[2]))
            value = self.beta * value.reshape(theta.shape[:2]) + self.log_prior(theta)
            slope = self.beta * slope.reshape(points.shape) @ self._maps
            slope -= self.precisions[:, None] * theta
            return np.where(np.isfinite(value + slope.sum(axis=2)), value, -np.inf), slope

    def curvature(self, theta: Array) -> Array:
        """Return minus the Hessian of the log density, at one point of each subset."""
        likelihood, family, (size, n_dim) = self._likelihood, self.whole.family, theta.shape
        coefficients, extra = likelihood.split(np.einsum("sij,sj->si", self._maps, theta))

        def by_row(rows: slice) -> Array:
            eta = likelihood.predictors(coefficients, rows)
            return family.curvature(eta, extra, likelihood.y[rows]) * likelihood.weights[rows]

        root, known = self.to_columns[:, None], n_dim - family.n_extra
        corner = products(self.whole.design, self.columns, by_row, family.n_predictors**2)
        corner = root.swapaxes(2, 3) @ corner @ root
        corner = corner.reshape(size, family.n_predictors, -1, *root.shape[2:]).swapaxes(2, 3)
        curvature = self.precisions[:, None] * np.eye(n_dim)
        curvature[:, :known, :known] += self.beta * corner.reshape(size, known, known)
        if family.n_extra:
            steps = DIFFERENCE * np.eye(family.n_extra, n_dim, known)
            behind, ahead = np.split(self.density(theta[:, None] + np.r_[-steps, steps])[1], 2, 1)
            curvature[:, known:] = (behind - ahead) / (2 * DIFFERENCE)
            curvature[:, :, known:] = curvature[:, known:].swapaxes(1, 2)
        return curvature

    def ascend(self, starts: Array, least_gains: Array) -> tuple[Gaussian, Array, Array]:
        """Climb from the best of `starts`; return the fits, their heights, and which are peaks."""
        values, slopes = self.density(starts)
        best = (moved := np.arange(len(starts))), values.argmax(axis=1)
        point, value, slope = starts[best], values[best], slopes[best]
        scale, step = np.zeros((*point.shape, point.shape[1])), np.zeros(point.shape)
        gain, reach = np.zeros((2, len(point)))
        for _ in range(MAX_ITERATIONS):
            if len(moved):
                scale[moved] = inverse_root(self.take(moved).curvature(point[moved]))
                white = np.einsum("si,sij->sj", slope[moved], scale[moved])
                step[moved] = np.einsum("sij,sj->si", scale[moved], white)
                gain[moved], reach[moved] = np.square(white).sum(axis=1) / 2, 1.0
            if not len(active := np.flatnonzero(gain > least_gains)):
                break
            trial = point[active] + reach[active, None] * step[active]
            new, new_slope = (part[:, 0] for part in self.take(active).density(trial[:, None]))
            rises = new > value[active]
            moved, reach[active] = active[rises], reach[active] / 4
            point[moved], value[moved], slope[moved] = trial[rises], new[rises], new_slope[rises]
        is_peak = gain <= least_gains
        step[~is_peak], gain[~is_peak] = 0.0, 0.0
        return Gaussian(point + step, scale), value + gain, is_peak

    def centre(self, fits: Gaussian, n_pairs: int, rng: np.random.Generator) -> Gaussian:
        """Move `fits` from the modes towards the means, by the mean gradient over their draws."""
        white = rng.standard_normal((len(fits.mean), n_pairs, fits.mean.shape[1]))
        offsets = white @ fits.scale.swapaxes(1, 2)
        values, slopes = self.density(fits.mean[:, None] + np.hstack([offsets, -offsets]))
        pull = np.where(values[..., None] > -np.inf, slopes, 0.0).mean(axis=1, keepdims=True)
        pull = np.clip(pull @ fits.scale, -MAX_SHIFT, MAX_SHIFT)
        return fits._replace(mean=fits.mean + (pull @ fits.scale.swapaxes(1, 2))[:, 0])

    def integrate(self, fits: Gaussian, n_pairs: int, rng: np.random.Generator) -> Array:
        """Return the log integrals by mirrored pairs of draws, and the relative spread of a pair.

        The same draws integrate the normal `fits`, whose error cancels much of theirs.
        """
        size, n_dim = fits.mean.shape
        proposal = StudentT(Gaussian(np.zeros(n_dim), np.eye(n_dim)), DRAWS_DF)
        white = proposal.draw(size * n_pairs, rng).reshape(size, n_pairs, n_dim)
        offsets, log_pdf = white @ fits.scale.swapaxes(1, 2), proposal.log_pdf(white)
        found = self.density(fits.mean[:, None] + np.hstack([offsets, -offsets]))[0]
        true = np.fmax(np.logaddexp(*np.split(found, 2, axis=1)) - np.log(2) - log_pdf, -1e300)
        normal = np.exp(-(np.square(white).sum(axis=2) + n_dim * np.log(2 * np.pi)) / 2 - log_pdf)
        top = true.max(axis=1) + np.linalg.slogdet(fits.scale)[1]
        true = np.exp(true - true.max(axis=1, keepdims=True))
        means = true.mean(axis=1, keepdims=True), normal.mean(axis=1, keepdims=True)
        spreads = np.std(true / means[0] - normal / means[1], axis=1, ddof=1)
        return np.array([top + np.log(np.divide(*means))[:, 0], spreads])
