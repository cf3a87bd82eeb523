"""Many subsets of a normal linear model's columns at once, with no further pass over the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skwbic.models.linear.conjugate import Conditional, condition
from skwbic.models.linear.model import LinearModel, log_g_range
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import MAX_BEND, STEP, log_sum_exp
from skwbic.numerics.rows import blocks

SUSPECT = 1e-4
"""A column that keeps less than this share of its length may depend on those before it."""


class Projections(NamedTuple):
    """The least-squares fits of some subsets."""

    n_slopes: Array
    """The numerical rank, without the intercept."""
    explained: Array
    rss: Array


class LinearSubsets:
    """The submodels of `model`, which has degree 1 and a prior of Zellner's kind or a flat one.

    Subsets are boolean, with one column for each slope.
    """

    def __init__(self, model: LinearModel) -> None:
        self.model, fit = model, model.fit
        self.first = first = int(fit.basis.intercept)
        # In the full model's coordinates: each centred column, and last y.
        self._vectors = np.vstack([fit.from_basis[first:, first:].T, fit.projection[first:]])
        self._length = np.sqrt(fit.total_precision)

    def _stacks(self, subsets: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield subsets of one size: their positions, their columns, and these with y beside."""
        sizes = subsets.sum(axis=1)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            for rows in blocks(len(alike), (size + 1) * self._vectors.shape[1]):
                some = alike[rows]
                columns = np.nonzero(subsets[some])[1].reshape(len(some), size)
                with_y = np.column_stack([columns, np.full(len(some), -1)])
                yield some, columns, self._vectors[with_y].swapaxes(1, 2)

    def _triangles(self, stack: Array) -> tuple[Array, Array]:
        """Return square R factors, and which of them may have dependent columns."""
        width = stack.shape[2]
        if stack.shape[1] < width:
            stack = np.pad(stack, [(0, 0), (0, width - stack.shape[1]), (0, 0)])
        factors = np.asarray(np.linalg.qr(stack, mode="r"))
        pivots = np.abs(np.diagonal(factors, axis1=1, axis2=2)[:, :-1])
        return factors, np.any(pivots < SUSPECT * self._length, axis=1)

    def _decompose(self, factors: Array) -> tuple[Array, Array, Array]:
        """Return y along the singular vectors, 1 / singular values (or 0), and the right ones."""
        left, singular, right = np.linalg.svd(factors[:, :-1, :-1])
        largest = singular.max(axis=1, keepdims=True, initial=self._length)
        kept = singular > self.model.basis.tolerance * largest
        along = np.einsum("sij,si->sj", left, factors[:, :-1, -1])
        return along, 1 / np.where(kept, singular, np.inf), right

    def project(self, subsets: Array) -> Projections:
        """Fit each subset by least squares."""
        n_slopes = np.zeros(len(subsets), dtype=int)
        explained, missed = np.zeros((2, len(subsets)))
        for some, _, stack in self._stacks(subsets):
            factors, suspect = self._triangles(stack)
            along = factors[:, :, -1].copy()
            spanned = np.ones(along.shape, dtype=bool)
            spanned[:, -1] = False
            if suspect.any():
                along[suspect, :-1], inverse, _ = self._decompose(factors[suspect])
                spanned[suspect, :-1] = inverse > 0
            n_slopes[some] = spanned.sum(axis=1)
            explained[some] = np.square(along * spanned).sum(axis=1)
            missed[some] = np.square(along * ~spanned).sum(axis=1)
        fit = self.model.fit
        rss = np.maximum(missed + (fit.rss if fit.rss > fit.floor else 0.0), fit.floor)
        return Projections(n_slopes, explained, rss)

    def _nodes(self, fits: Projections) -> tuple[Array, Array]:
        """Return values of g that cover the posteriors of all `fits`, and log prior masses."""
        model, g_prior = self.model, self.model.reduced.g_prior
        if g_prior is None:
            return model.reduced.variances, np.zeros(1)
        most = fits.n_slopes.max()
        signal = np.max(fits.explained / (model.noise_variance or fits.rss / model.n))
        # The log posterior of log g has a curvature of up to (slopes + 1) / 2 at its peak.
        step = min(STEP, np.sqrt(2 * MAX_BEND / (most + 1)))
        log_g = np.arange(*log_g_range(g_prior, most, signal), step)
        return np.exp(log_g), g_prior.log_density(log_g) + np.log(step)

    def _posteriors(self, fits: Projections, beta: float) -> Iterator[tuple[Array, Conditional]]:
        """Yield the log masses of the nodes and the posterior at each, for blocks of subsets."""
        model, known = self.model, self.model.noise_variance
        g, log_prior = self._nodes(fits)
        noise = model.reduced.noise_prior if known is None else np.log(known)
        for rows in blocks(len(fits.rss), len(g)):
            counts, squares, rss = (values[rows, None] for values in fits)
            statistics = model.statistics._replace(
                rss=rss, counts=counts[..., None], squares=squares[..., None]
            )
            given = condition(statistics, g[:, None], noise, beta)
            # With no slope g is idle, and its prior's tail reaches past the nodes.
            idle = (counts == 0) * log_sum_exp(log_prior)
            yield log_prior - idle + given.log_integral, given

    def log_evidence(self, fits: Projections) -> Array:
        """Return each subset's log marginal likelihood."""
        return np.concatenate([log_sum_exp(masses, 1) for masses, _ in self._posteriors(fits, 1.0)])

    def mean_log_likelihood(self, fits: Projections, beta: float) -> Array:
        """Return each subset's E[log L] under prior x L**beta."""
        return np.concatenate(
            [
                _expect(given.log_likelihood_moments()[0], masses)
                for masses, given in self._posteriors(fits, beta)
            ]
        )

    def mean_coefficients(self, subsets: Array, weights: Array) -> Array:
        """Return the weighted mean of the posterior means, as coefficients of the model's basis."""
        if self.model.reduced.n_flat == self.first:
            posteriors = self._posteriors(self.project(subsets), 1.0)
            trust = [_expect(given.trust[:, 0], masses) for masses, given in posteriors]
            weights = weights * np.concatenate(trust)
        total = np.zeros(subsets.shape[1])
        for some, columns, stack in self._stacks(subsets):
            factors, suspect = self._triangles(stack)
            slopes, plain = np.empty(columns.shape), factors[~suspect, :-1]
            slopes[~suspect] = np.linalg.solve(plain[..., :-1], plain[..., -1:])[..., 0]
            if suspect.any():
                slopes[suspect] = np.einsum("sj,sj,sji->si", *self._decompose(factors[suspect]))
            np.add.at(total, columns, weights[some, None] * slopes)
        if not self.first:
            return total
        level, top = self.model.fit.projection[0], self.model.fit.from_basis[0]
        return np.r_[(level - top[1:] @ total) / top[0], total]


def _expect(values: Array, log_masses: Array) -> Array:
    return (values * np.exp(log_masses - log_sum_exp(log_masses, 1)[:, None])).sum(axis=1)
