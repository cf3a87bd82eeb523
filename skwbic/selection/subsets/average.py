"""Predictions and coefficients of a weighted mixture of subsets."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from skwbic.inference.subsets.scorer import ExactMeans, LinearMean, SubsetScorer
from skwbic.inference.subsets.space import thin
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import share_out
from skwbic.numerics.threads import one_blas_thread
from skwbic.selection.candidates.averaging import NEGLIGIBLE, Committee
from skwbic.selection.subsets.submodels import Submodels

MEMBERS = range(16, 257)
"""The subsets that are kept fitted for predictions: the most whose data fit in `MAX_HELD`."""
MAX_HELD = 2**24
MAX_DRAWN = 1024
"""The subsets that posterior draws come from."""
INTERVAL_DRAWS = 10_000


class SubsetAverage:
    """A mixture of the subsets of terms that are `held`, which are fitted when first needed.

    Its means are exact where the `scorer` has them in closed form.
    """

    def __init__(
        self, submodels: Submodels, held: Array, weights: Array, scorer: SubsetScorer
    ) -> None:
        matters = weights > min(NEGLIGIBLE, 1e-6 / len(weights))
        self.held, self.weights = held[matters], weights[matters] / weights[matters].sum()
        self.submodels = submodels
        self._means = scorer if isinstance(scorer, ExactMeans) and submodels.takes_design else None

    @cached_property
    def committee(self) -> Committee:
        """Subsets that stand for them all. They take the whole design."""
        size = np.clip(MAX_HELD // self.submodels.design.size, MEMBERS[0], MEMBERS[-1])
        weights = thin(self.weights, int(size))
        kept = np.flatnonzero(weights)
        return Committee(weights[kept], [self.submodels.member(self.held[i]) for i in kept])

    @cached_property
    def _exact(self) -> LinearMean | None:
        if self._means is None:
            return None
        with one_blas_thread():
            return self._means.mean(self.held, self.weights)

    def exact_prediction(self, design: Array) -> Array | None:
        """Return the posterior mean of y over every subset, if it has a closed form."""
        return self._exact.predict(design) if self._exact else None

    @cached_property
    def mean(self) -> tuple[Array, Array]:
        """The posterior mean of the design's coefficients, and of the intercept."""
        if self._exact:
            return self._exact.coef, self._exact.intercept
        weights, members = self.committee
        coefs = [_spread(member[-1].coef_, member[0].held) for member in members]
        intercepts = [member[-1].intercept_ for member in members]
        return np.average(coefs, 0, weights), np.average(intercepts, 0, weights)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return posterior draws of the design's coefficients, and of the intercept."""
        counts = share_out(thin(self.weights, MAX_DRAWN), size)
        coefs, intercepts = [], []
        for held, count in zip(self.held[counts > 0], counts[counts > 0], strict=True):
            draws = self.submodels.fit(held).final.sample_posterior(count, random_state=rng)
            coefs.append(_spread(draws["coef"], held))
            intercepts.append(draws["intercept"])
        order = rng.permutation(size)
        return np.concatenate(coefs)[order], np.concatenate(intercepts)[order]

    @cached_property
    def interval_draws(self) -> tuple[Array, Array]:
        """The draws behind the coefficients' intervals."""
        return self.draw(INTERVAL_DRAWS, np.random.default_rng(self.submodels.seed))


class Predictor(NamedTuple):
    """A `SubsetAverage` with the face of a `Committee`; `read` turns X into the design."""

    mixture: SubsetAverage
    read: Callable[[Any], Array]

    def average(self, method: str, X: Any, **params: Any) -> Array:
        """Return the weighted mean of a method's results."""
        design = self.read(X)
        is_taken = all(has_fit_parameter(self.mixture.submodels.estimator, key) for key in params)
        exact = self.mixture.exact_prediction(design) if is_taken else None
        return self.mixture.committee.average(method, design, **params) if exact is None else exact

    def mean_and_std(self, X: Any, **params: Any) -> tuple[Array, Array]:
        """Return the mixture's mean and spread."""
        design = self.read(X)
        mean, std = self.mixture.committee.mean_and_std(design, **params)
        exact = self.mixture.exact_prediction(design)
        return mean if exact is None else exact, std

    def interval(self, X: Any, coverage: float, kind: str, **params: Any) -> Array:
        """Return the mixture's central intervals."""
        design = self.read(X)
        return self.mixture.committee.interval(design, coverage, kind, **params)


def _spread(coef: Array, held: Array) -> Array:
    """Put a subset's coefficients among zeros for the terms that it lacks."""
    full = np.zeros((*np.shape(coef)[:-1], len(held)))
    places = np.flatnonzero(held)[: np.shape(coef)[-1]]  # a smooth term has none
    full[..., places] = coef[..., : len(places)]
    return full
