"""Many subsets of a normal linear model's columns at once, with no further pass over the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.analysis import log_n, penalty
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.subsets.gram import Gram
from skwbic.inference.subsets.scorer import Guide, LinearMean, Score, Scores, SubsetScorer
from skwbic.models.linear.conjugate import Conditional, condition, log_g_range, max_log_likelihood
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import MAX_BEND, STEP, log_sum_exp
from skwbic.numerics.rows import blocks

if TYPE_CHECKING:
    from skwbic.models.linear.model import LinearModel

SUSPECT = 1e-4
"""A column that keeps less than this share of its length may depend on those before it."""
TABLE_STEP = 0.25
"""The step in log(1 + signal to noise) between the scores that a guide interpolates."""


class Projections(NamedTuple):
    """The least-squares fits of some subsets."""

    n_slopes: Array
    """The numerical rank, without the intercept."""
    explained: Array
    rss: Array


class LinearSubsets(SubsetScorer):
    """The submodels of `model`, which has degree 1 and a prior of Zellner's kind or a flat one.

    Subsets are boolean, with one column for each slope.
    """

    max_subsets, shortlist, method = 2**16, 2**12, " in closed form"

    def __init__(self, model: "LinearModel", criterion: str) -> None:
        self.model, self.criterion, fit = model, criterion, model.fit
        self.first = first = int(fit.basis.intercept)
        # In the full model's coordinates: each centred column, and last y.
        self.vectors = np.vstack([fit.from_basis[first:, first:].T, fit.projection[first:]])
        self._length = np.sqrt(fit.total_precision)

    def _stacks(self, subsets: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield subsets of one size: their positions, their columns, and these with y beside."""
        sizes = subsets.sum(axis=1)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            for rows in blocks(len(alike), (size + 1) * self.vectors.shape[1]):
                some = alike[rows]
                columns = np.nonzero(subsets[some])[1].reshape(len(some), size)
                with_y = np.column_stack([columns, np.full(len(some), -1)])
                yield some, columns, self.vectors[with_y].swapaxes(1, 2)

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

    def score(self, held: Array, log_prior: Array, rng: np.random.Generator) -> Scores:
        return self.score_fits(self.project(held))

    def score_fits(self, fits: Projections) -> Scores:
        """Return the criterion of each fit."""
        n_parameters = fits.n_slopes + self.first + (self.model.noise_variance is None)
        scores = Scores.of(self._values(fits), n_parameters, "exact")
        for count in np.unique(n_parameters).tolist():
            alike = n_parameters == count
            try:
                scores.values[alike] -= self._penalty(count)
            except UndefinedCriterionError as error:
                scores.fill(alike, (-np.inf, np.nan, count, "undefined", str(error)))
        return scores

    def _values(self, fits: Projections) -> Array:
        model = self.model
        if self.criterion == "log_marginal_likelihood":
            model.check_evidence()
            return np.concatenate([log_sum_exp(x, 1) for x, _ in self._posteriors(fits, 1.0)])
        if self.criterion == "cp":
            variance, full = model.residual_variance(), model.fit
            cp = model.mallows_cp(variance) + (fits.rss - full.rss) / variance
            return full.rank - self.first - fits.n_slopes - cp / 2
        beta = 1 / log_n(model.n)
        if self.criterion == "wbic":
            model.check_posterior(beta)
            posteriors = self._posteriors(fits, beta)
            return np.concatenate(
                [_expect(given.log_likelihood_moments()[0], x) for x, given in posteriors]
            )
        constant = model.fit.log_constant
        return np.array(
            max_log_likelihood(fits.rss, model.noise_variance, n=model.n, log_constant=constant)
        )

    def _penalty(self, n_parameters: int) -> float:
        if self.criterion not in PENALISED:
            return 0.0
        if self.model.noise_variance is None and self.model.n <= n_parameters - 1 + 1e-9:
            raise UndefinedCriterionError("It interpolates, so the likelihood has no maximum.")
        return penalty(self.criterion, n_parameters, self.model.n)

    def guides(self, climb: Callable[[Score], Array]) -> Iterator[Guide]:
        yield Guide(Interpolated(self))
        yield Guide(lambda held: self.score_fits(self.project(held)).values)

    def mean(self, held: Array, weights: Array) -> LinearMean:
        """Return the weighted mean of the subsets' posterior means."""
        basis, mean = self.model.basis, self._mean_in_basis(held, weights)
        raw, predict = basis.to_monomials @ mean, partial(basis.combine, coefficients=mean)
        return LinearMean(raw[self.first :], raw[: self.first].sum(), predict)

    def _mean_in_basis(self, subsets: Array, weights: Array) -> Array:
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


class Interpolated:
    """Nearly the scores of `subsets`, some ten times as fast.

    Fits come from the Gram matrix. A score is the maximum of log L plus a smooth function of the
    rank and the signal to noise, which is interpolated.
    """

    def __init__(self, subsets: LinearSubsets) -> None:
        self._model, self._subsets = subsets.model, subsets
        self._known = self._model.noise_variance
        if subsets.criterion == "cp":
            self._known = self._model.residual_variance()
        fit = subsets.model.fit
        self._gram = Gram(subsets.vectors, fit.total_precision, fit.rss)
        self._total, self._least = self._gram.total, max(fit.rss, Gram.LEAST * self._gram.total)
        largest = np.log1p(self._total / self._variance(np.array(Gram.LEAST * self._total)))
        self._grid = np.arange(0, float(largest) + 2 * TABLE_STEP, TABLE_STEP)
        self._table = np.full((len(subsets.vectors), len(self._grid)), np.nan)

    def _variance(self, rss: Array) -> Array | float:
        return self._known or rss / self._model.n

    def _peak(self, rss: Array) -> Array | float:
        return max_log_likelihood(rss, self._known, n=self._model.n, log_constant=0.0)

    def _tabulate(self, rank: int) -> None:
        ratio, known = np.expm1(self._grid), self._known
        rss = self._total - known * ratio if known else self._total / (1 + ratio / self._model.n)
        fits = Projections(np.full(len(rss), rank), ratio * self._variance(rss), rss)
        self._table[rank] = self._subsets.score_fits(fits).values - self._peak(rss)

    def __call__(self, subsets: Array) -> Array:
        """Return a score for each subset."""
        ranks, rss = self._gram.fit(subsets)
        # All that span the whole design fit alike, whatever rounding says.
        rss[ranks == self._subsets.vectors.shape[1]] = self._least
        for rank in set(ranks[np.isnan(self._table[ranks, 0])].tolist()):
            self._tabulate(rank)
        place = np.log1p(np.maximum(self._total - rss, 0) / self._variance(rss)) / TABLE_STEP
        share, cell = np.modf(place)
        below, above = (self._table[ranks, cell.astype(int) + side] for side in (0, 1))
        with np.errstate(invalid="ignore"):
            return np.fmax(self._peak(rss) + below + share * (above - below), -np.inf)


def _expect(values: Array, log_masses: Array) -> Array:
    return (values * np.exp(log_masses - log_sum_exp(log_masses, 1)[:, None])).sum(axis=1)
