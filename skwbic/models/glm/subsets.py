"""Scores of many subsets of a generalised linear model's columns, with no chain for any."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from skwbic.inference.criteria.analysis import log_n
from skwbic.inference.model import Gaussian
from skwbic.inference.smooth.newton import bordered
from skwbic.inference.subsets.gram import Gram
from skwbic.inference.subsets.scorer import Guide, Score, Scores, SubsetScorer
from skwbic.models.glm.prior import inflation, remoteness
from skwbic.models.glm.subset_fits import Batch, products
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import share_out

if TYPE_CHECKING:
    from skwbic.models.glm.model import GeneralisedLinear

BATCH = 64
LEAST_GAIN, MOST_DISCOUNT = 0.02, 1e4
"""The nats that Newton's last step may promise, over the square of a discount up to this."""
MATTERS = 10.0
"""A subset that is this many nats behind keeps its Laplace approximation."""
PAIRS = (8, 128)
"""The pairs of importance draws for a subset that matters, and for one whose error shows."""
SHOWS = 0.001
"""An error shows if its product with the subset's weight exceeds this."""
MAX_SPREAD, FAR, MAX_FAR_SPREAD = 0.35, 30.0, 0.1
"""The relative spread of a pair beyond which draws may miss a tail; less if a row is so far."""
PROBES = 8
"""The subsets, drawn by weight, whose own priors are compared with that of a batch."""
MAX_EXPANSIONS = 4
"""How often a quadratic guide is moved to the best subset that it gives."""


class Fitted(NamedTuple):
    """A batch of subsets at their modes."""

    positions: Array
    batch: Batch
    fits: Gaussian


class LaplaceSubsets(SubsetScorer):
    """The submodels of `model`, which has degree 1 and the prior `UnitNormal`.

    Laplace's approximation scores them all. The marginal likelihoods that matter are corrected by
    importance draws; where those are poor, or for another criterion, a subset needs its own fit.
    """

    def __init__(self, model: "GeneralisedLinear", criterion: str) -> None:
        self.model, self.criterion, self.family = model, criterion, model.family
        self._is_evidence = criterion == "log_marginal_likelihood"
        self._beta = 1 / log_n(model.n) if criterion == "wbic" else 1.0
        # About what a parameter costs; AIC stands in for the other predictive criteria.
        self._charge = log_n(model.n) / 2 if criterion in ("bic", "wbic") else 1.0
        self._unit = model.fixed.precisions[model.rank - 1] * inflation(model.rank)
        self._first = int(model.basis.intercept)
        # A last column of zeros pads the smaller subsets of a batch.
        self._design = np.pad(model.basis(model.X).T, [(0, 1), (0, 0)])
        self._whole = model.posterior.likelihood.on(self._design)

    def _set_prior(self, saturation: Array | None) -> None:
        """Let a batch take every subset's far rows from this `saturation`."""
        model, first, self._saturation = self.model, self._first, saturation
        distances = np.ones(self._design.shape)
        distances[first:-1] = [remoteness(column, model.counts, saturation) for column in model.X.T]
        is_far = distances.max(axis=0) > 1
        self._far, self._distances = self._design[:, is_far], distances[:, is_far]
        self._far_counts = model.counts[is_far]
        self._near_products = self._design * (model.counts * ~is_far) @ self._design.T

    def _batch(self, held: Array, point: Array) -> tuple[Batch, Array, Array, Array]:
        """Return a batch with starts near `point`, its ranks, and its largest discounts.

        A row counts as far only in the columns that are held, so each prior has axes of its own.
        """
        model, first, sizes = self.model, self._first, held.sum(axis=1)
        columns = np.full((len(held), first + max(sizes.max(), 1)), len(self._design) - 1)
        columns[:, :first], slopes = 0, columns[:, first:]
        slopes[np.arange(slopes.shape[1]) < sizes[:, None]] = first + held.nonzero()[1]
        discounts = np.ones((len(held), len(self._far_counts)))
        for column in columns.T:
            np.maximum(discounts, self._distances[column], out=discounts)
        shares = self._far_counts / np.square(discounts)
        gram = self._near_products[columns[:, :, None], columns[:, None]]
        gram += products(self._far, columns, lambda rows: shares[:, rows], 1)[:, 0]

        totals = gram[:, 0, 0] if first else np.ones(len(held))
        means = gram[:, :first, first:] / totals[:, None, None]
        squares, axes = np.linalg.eigh(gram[:, first:, first:] - gram[:, first:, :first] @ means)
        is_seen = squares > Gram.LEAST * np.maximum(squares[:, -1:], model.n)
        to_columns = np.zeros(gram.shape)
        to_columns[:, first:, first:] = axes / np.sqrt(np.where(is_seen, squares, np.inf))[:, None]
        to_columns[:, :first, first:] = -means @ to_columns[:, first:, first:]
        to_columns[:, :first, 0] = totals[:, None] ** -0.5
        ranks, largest = first + is_seen.sum(axis=1), discounts.max(axis=1, initial=1.0)
        # A column that rounding hides here may still count in a fit of its own.
        cutoff = model.basis.tolerance * np.sqrt(model.n)
        for i in np.flatnonzero(ranks < first + sizes):
            spanned = model.fixed.from_basis[:, columns[i, : first + sizes[i]]]
            largest[i] = (
                largest[i] if np.linalg.matrix_rank(spanned, cutoff) <= ranks[i] else np.inf
            )

        n_flat, extra_precision = len(model.fixed.improper_factors), self.family.extra_precision
        by_column = self._unit * (np.arange(columns.shape[1]) >= n_flat)
        precisions = np.array(
            [
                model.family.spread_out(by_column / inflation(rank), extra_precision)
                for rank in ranks
            ]
        )
        log_peaks = np.log(np.where(precisions > 0, precisions / (2 * np.pi), 1)).sum(axis=1) / 2
        log_peaks -= n_flat * np.log(totals) / 2

        (coefficients,), extra = self._whole.split(point[None])
        pulls = (
            coefficients @ self._near_products
            + shares[:, None] * (coefficients @ self._far) @ self._far.T
        )
        nearest = np.take_along_axis(pulls, columns[:, None], axis=2) @ to_columns
        starts = np.zeros((len(held), 2, precisions.shape[1]))
        starts[:, 0] = np.column_stack([nearest.reshape(len(held), -1), extra.repeat(len(held), 0)])
        batch = Batch(self._whole, self._beta, columns, to_columns, precisions, log_peaks)
        return batch, starts, ranks, largest

    def _laplace(self, held: Array, point: Array) -> tuple[Scores, Array, list[Fitted]]:
        """Return approximate scores, the nats by which each may be too low, and the fits."""
        scores = Scores.of(np.empty(len(held)), np.zeros(len(held), dtype=int), "approximate")
        doubts, fitted, order = np.empty(len(held)), [], np.argsort(held.sum(axis=1), kind="stable")
        size = -(-BATCH // self.family.n_predictors)
        for some in np.split(order, range(size, len(order), size)):
            batch, starts, ranks, discounts = self._batch(held[some], point)
            # The curvature of a far row hides what the others have to gain, by up to its discount.
            least_gains = LEAST_GAIN / np.square(np.minimum(discounts, MOST_DISCOUNT))
            fits, heights, is_peak = batch.ascend(starts, least_gains)
            scores.n_parameters[some] = self.family.n_predictors * ranks + self.family.n_extra
            if self._is_evidence:
                heights += np.linalg.slogdet(np.sqrt(2 * np.pi) * fits.scale)[1]
            else:
                heights = (heights - batch.log_prior(fits.mean[:, None])[:, 0]) / self._beta
                heights -= self._charge * scores.n_parameters[some]
            scores.values[some], doubts[some] = (
                heights,
                np.where(is_peak, np.log(discounts), np.inf),
            )
            fitted.append(Fitted(some, batch, fits))
        return scores, doubts, fitted

    def _focus(self, held: Array) -> Array:
        """Take far rows as one subset does; return its mode, in the whole design's terms."""
        self._set_prior(self.model.fit_of(held).fixed.saturation)
        origin = self.model.family.spread_out(np.zeros(len(self._design)))
        ((_, batch, fits),) = self._laplace(held[None], origin)[2]
        return batch.maps(np.arange(len(self._design)))[0] @ fits.mean[0]

    def score(self, held: Array, log_prior: Array, rng: np.random.Generator) -> Scores:
        point = self._focus(held.mean(axis=0) >= 0.5)
        scores, doubts, fitted = self._laplace(held, point)
        if self.family.no_criteria or not (self._is_evidence or self.criterion == "wbic"):
            scores.statuses[:] = "short"
            return scores
        # A prior that takes a second look at the data differs from subset to subset.
        probes = np.flatnonzero(share_out(softmax(scores.values + log_prior), PROBES))
        looks = (self.model.fit_of(held[i]).fixed.saturation for i in probes)
        look = next((each for each in looks if each is not None), None)
        if (look is None) != (self._saturation is None):
            self._set_prior(look)
            scores, doubts, fitted = self._laplace(held, point)
        log_posterior = scores.values + log_prior
        is_open = log_posterior + doubts >= log_posterior.max() - MATTERS
        if self._is_evidence:
            wanted = is_open & (doubts < np.inf)
            fitted = (
                fitted if look is None else [self._alone(held, i) for i in np.flatnonzero(wanted)]
            )
            spreads = self._sample(scores, fitted, wanted, log_prior, rng)
            is_open &= ~wanted | (
                spreads > np.where(doubts > np.log(FAR), MAX_FAR_SPREAD, MAX_SPREAD)
            )
        scores.statuses[is_open] = "short"
        return scores

    def _alone(self, held: Array, position: np.intp) -> Fitted:
        _, posterior, mode = self.model.fit_of(held[position])
        fits = Gaussian((mode.point + mode.step)[None], mode.scale[None])
        return Fitted(np.array([position]), Batch.of(posterior), fits)

    def _sample(
        self,
        scores: Scores,
        fitted: list[Fitted],
        wanted: Array,
        log_prior: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Correct the `wanted` marginal likelihoods, and return the spreads of their draws."""
        spreads, is_rough = np.zeros(len(wanted)), wanted
        for n_pairs in PAIRS:
            for positions, whole, fits in fitted:
                if (chosen := is_rough[positions]).any():
                    some, batch = positions[chosen], whole.take(chosen)
                    own = Gaussian(fits.mean[chosen], fits.scale[chosen])
                    own = batch.centre(own, max(n_pairs // 4, PAIRS[0]), rng)
                    scores.values[some], spreads[some] = batch.integrate(own, n_pairs, rng)
                    scores.errors[some] = spreads[some] / np.sqrt(n_pairs)
            weights = softmax(scores.values + log_prior)
            is_rough = (weights * scores.errors > SHOWS) | (spreads > MAX_SPREAD)
        scores.statuses[wanted] = "converged"
        # A few draws that look good may have missed a tail that those of like subsets have met.
        return np.maximum(spreads, np.sqrt(weights @ np.square(spreads)))

    def guides(self, climb: Callable[[Score], Array]) -> Iterator[Guide]:
        best = np.zeros(self.model.X.shape[1], dtype=bool)
        for _ in range(MAX_EXPANSIONS):
            point = self._focus(best)
            quadratic = self._quadratic(point)
            if np.array_equal(best, best := climb(quadratic)):
                break
        yield Guide(quadratic)
        yield Guide(lambda held: self._laplace(held, point)[0].values, is_quick=False)

    def _quadratic(self, point: Array) -> Score:
        """Return the scores that subsets would have if log L were quadratic, as at `point`."""
        whole, first, n_predictors = self._whole, self._first, self.family.n_predictors
        curvature = bordered(whole.curvature(point), whole, point)
        pull = curvature @ point + whole(point[None])[1][0]
        is_slope = self.model.family.spread_out(np.arange(len(self._design)) >= first).astype(bool)
        # The intercepts and the extra parameters are in every subset, so they are solved for.
        across = curvature[np.ix_(is_slope, ~is_slope)]
        solved = across @ np.linalg.pinv(curvature[np.ix_(~is_slope, ~is_slope)])
        pull = pull[is_slope] - solved @ pull[~is_slope]
        curvature = curvature[np.ix_(is_slope, is_slope)] - solved @ across.T
        lengths = np.sqrt(np.abs(curvature.diagonal()) + Gram.LEAST * self.model.n)
        squares, axes = np.linalg.eigh(curvature / lengths / lengths[:, None])
        is_seen = squares > Gram.LEAST * len(squares)
        roots, axes = np.sqrt(squares[is_seen]), axes[:, is_seen]
        gram = Gram(np.vstack([axes * roots, pull / lengths @ axes / roots]), 1.0, 1.0)
        # How much more the data say of each coefficient than the prior does, before inflation.
        by_prior = (
            self._near_products.diagonal()
            + np.square(self._far / self._distances) @ self._far_counts
        )
        log_gains = 2 * np.log(lengths) - np.tile(
            np.log(self._unit * (by_prior[first:] + 1)), n_predictors
        )
        inflations = np.array([inflation(first + rank) for rank in range(len(self._design))])

        def score(held: Array) -> Array:
            held = np.tile(np.column_stack([held, np.zeros(len(held), bool)]), n_predictors)
            ranks, rss = gram.fit(held)
            if not self._is_evidence:
                return -rss / 2 - ranks * self._charge
            widths = inflations[ranks // n_predictors]
            gains = widths * np.exp(held @ log_gains / np.maximum(held.sum(axis=1), 1))
            log_volumes = ranks * np.log1p(gains) + first * n_predictors * np.log(widths)
            return ((gram.total - rss) * gains / (1 + gains) - log_volumes) / 2

        return score
