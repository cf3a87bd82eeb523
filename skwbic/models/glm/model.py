"""The generalised linear model: any family, with polynomial predictors under a normal prior."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.model import Evaluation, Gaussian, Maximum, SampledModel
from skwbic.inference.smooth.newton import Iterate, laplace_fit
from skwbic.inference.smooth.sketch import normal_points
from skwbic.models.glm.families import Family
from skwbic.models.glm.focus import Data, Fit, focus
from skwbic.models.glm.forecast import as_normal, expected, forecast
from skwbic.models.glm.likelihood import check_size
from skwbic.models.glm.posterior import Posterior
from skwbic.models.glm.prior import FixedEffects
from skwbic.models.glm.residuals import family_residuals
from skwbic.models.glm.separation import Supremum, supremum
from skwbic.models.glm.subsets import LaplaceSubsets
from skwbic.numerics.arrays import Array
from skwbic.numerics.polynomial import PolynomialBasis, count_slopes
from skwbic.numerics.predictive import Predictive
from skwbic.numerics.rows import blocks, merge_repeats

NAMES_SHOWN = 5


class GeneralisedLinear(SampledModel):
    """A `Family` whose predictors are polynomials in X. `datum` is the family's, one a row.

    A point holds the coordinates of `FixedEffects` for each predictor in turn, and then the
    family's extra parameters.
    """

    def __init__(
        self,
        family: Family,
        X: Array,
        y: Array,
        weights: Array,
        datum: Array,
        prior: priors.UnitNormal | priors.Normal,
        *,
        degree: int,
        intercept: bool,
        features: Sequence[str],
        factors: Sequence[range] = (),
    ) -> None:
        self.family, self.weights, self.features, self.prior = family, weights, features, prior
        self.likelihood_kind, self._given = family.kind, (X, y, datum)
        n_terms = count_slopes(X.shape[1], degree, factors=factors) + intercept
        if not n_terms:
            raise ValueError("degree=0 with fit_intercept=False leaves nothing to fit.")
        table, self.counts = merge_repeats(np.column_stack([X, y, datum]), weights)
        self.X, self.n_distinct = table[:, :-2], len(table)
        check_size(len(table), n_terms, family.n_predictors)
        y, offset = family.observed(*np.array(table[:, -2:].T, order="C"))
        self._data = Data(family, self.X, y, offset, self.counts)
        given = family, self.X, self.counts, family.first_guess(y) - offset, prior
        self._build = partial(
            FixedEffects, *given, degree=degree, intercept=intercept, factors=factors
        )
        self._first = first = self._build()
        self.rank = first.rank
        self.improper_factors = first.improper_factors | family.improper_extras
        self.n_parameters = family.n_predictors * self.rank + family.n_extra
        self.n_dim = family.n_predictors * first.width + family.n_extra

    @cached_property
    def _fit(self) -> Fit:
        return focus(self._data, self._first, self._build)

    @property
    def fixed(self) -> FixedEffects:
        """The prior, whose coordinates are the model's."""
        return self._fit.fixed

    @property
    def basis(self) -> PolynomialBasis:
        """The polynomials that those coordinates combine."""
        return self.fixed.basis

    @property
    def posterior(self) -> Posterior:
        """The likelihood and the prior, in those coordinates."""
        return self._fit.posterior

    def log_prior(self, theta: Array) -> Array:
        return self.posterior.log_prior(theta)

    def log_likelihood(self, theta: Array) -> Array:
        return self.posterior.likelihood(theta)[0]

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        return self.posterior.evaluate(theta, beta)

    def skew_control(self, theta: Array, gradient: Array, beta: float, scale: Array) -> Array:
        """See `Posterior.skew_control`."""
        return self.posterior.skew_control(theta, gradient, beta, scale)

    def mode(self, beta: float) -> Iterate:
        """Return the last of Newton's iterates towards the mode of prior x L**beta."""
        found, discount = self._fit.mode, self.fixed.discounts.max()
        return found if beta == 1 else self.posterior.mode(beta, found.point[None], discount)

    def laplace(self, beta: float) -> Gaussian:
        """Return the normal approximation at the mode of prior x L**beta."""
        return laplace_fit(self.mode(beta), self.posterior.precisions)

    @cached_property
    def points(self) -> Array | None:
        """A few points that stand for the posterior, if it is nearly normal."""
        return normal_points(self.posterior, self.laplace(1.0), self.n_distinct)

    def fit_of(self, held: Array) -> Fit:
        """Return the fit of the columns that are `held`, under a prior of their own."""
        data = self._data._replace(X=self.X[:, held] if held.any() else 0 * self.X[:, :1])
        guess = self.family.first_guess(data.y) - data.offset
        given = self.family, data.X, self.counts, guess, self.prior
        build = partial(FixedEffects, *given, degree=1, intercept=self.basis.intercept)
        return focus(data, build(), build)

    def subsets(self, criterion: str) -> LaplaceSubsets | None:
        """Return a scorer of the subsets of the columns, under the default prior."""
        is_served = isinstance(self.prior, priors.UnitNormal) and self.rank > self.basis.intercept
        return LaplaceSubsets(self, criterion) if is_served else None

    def check_posterior(self, beta: float) -> None:
        # A y that has no probability can still be predicted, from the posterior at beta = 1.
        if beta != 1:
            self.check_evidence()

    def check_evidence(self) -> None:
        if self.family.no_criteria:
            raise UndefinedCriterionError(self.family.no_criteria)

    def maximum(self) -> Maximum:
        self.check_evidence()
        value, runaway, is_converged = self._supremum
        if runaway is not None:
            raise UndefinedCriterionError(
                "The likelihood has no maximum, because of separation by "
                f"{self._leading_terms(runaway)}: some rows are fitted ever better as coefficients "
                "grow. BIC and AIC need a maximum; use 'wbic' or 'log_marginal_likelihood', or "
                "merge rare levels."
            )
        if not is_converged:
            raise UndefinedCriterionError(
                "The likelihood has no maximum that floats can hold: the data are within rounding "
                "of separation, or of an exact fit. BIC and AIC need a maximum; use 'wbic' or "
                "'log_marginal_likelihood', or a smaller model."
            )
        return Maximum(value, self.n_parameters)

    @cached_property
    def _supremum(self) -> Supremum:
        whole = self.posterior.likelihood
        seen = whole.on(whole.design[: self.rank])
        coefficients, extra = whole.split(self.mode(1.0).point[None])
        start = np.r_[coefficients[..., : self.rank].ravel(), extra[0]]
        return supremum(seen, start, self.fixed.discounts)

    def _leading_terms(self, direction: Array) -> str:
        """Name the raw terms that carry most of a `direction`."""
        names = self.basis.names(self.features)
        ends = np.zeros((2, len(direction), self.fixed.width))
        ends[1, :, : self.rank] = direction
        raw = np.diff(self.fixed.raw(ends)[1], axis=0)[0]
        spreads = [
            np.ptp(self.X[:, term].prod(axis=1) / self.fixed.discounts)
            for term in self.basis.terms
            if term
        ]
        sizes = np.abs(raw).max(axis=0) * spreads
        leading = [repr(names[i]) for i in np.argsort(-sizes) if sizes[i] > 0.05 * max(*sizes, 1)]
        more = " and others" if len(leading) > NAMES_SHOWN else ""
        return (", ".join(leading[:NAMES_SHOWN]) or "the intercept") + more

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        self.check_evidence()
        X, y, datum = (values[rows] for values in self._given)
        data = Data(self.family, X, *self.family.observed(y, datum), self.weights[rows])
        return data.likelihood(self.fixed).pointwise(theta)

    def _split(self, theta: Array) -> tuple[Array, Array]:
        coordinates, extra = np.split(theta, [self.n_dim - self.family.n_extra], axis=1)
        return coordinates.reshape(len(theta), self.family.n_predictors, -1), extra

    def parameters(self, theta: Array) -> dict[str, Array]:
        coordinates, extra = self._split(theta)
        return self.family.named(*self.fixed.raw(coordinates), extra)

    def predictors(self, theta: Array, X: Array) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows with their eta, of shape (draws, predictors, rows)."""
        coordinates = self._split(theta)[0]
        flat = coordinates.reshape(-1, self.fixed.width)
        for rows in blocks(len(X), max(flat.shape[1], X.shape[1]), at_least=64):
            design, offset = self.fixed.design(X[rows]), self.fixed.offset(X[rows])
            for some in blocks(len(offset), 2 * len(flat), at_least=32):
                eta = flat @ design[:, some] + offset[some]
                where = slice(rows.start + some.start, rows.start + some.stop)
                yield where, eta.reshape(*coordinates.shape[:2], -1)

    def _eta(self, theta: Array, X: Array) -> Array:
        return np.concatenate([eta for _, eta in self.predictors(theta, X)], axis=2)

    def residuals(self) -> list[QuantileResiduals]:
        if self.family.no_criteria:
            return []
        (X, y, datum), mode = self._given, self.laplace(1.0).mean[None]
        design = self.fixed.design(X)[: self.rank].T
        eta, extra = self._eta(mode, X), self._split(mode)[1]
        return family_residuals(self.family, eta, extra, y, datum, design)

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        (X, _, datum), extra = self._given, self._split(theta)[1]
        found = self.family.distribution(self._eta(theta, X[rows]), extra, datum[rows])
        return found.rvs(random_state=rng)

    def expected(self, theta: Array, X: Array, datum: Array) -> Array:
        """Return the prediction of each row, from the draws `theta`."""
        extra, parts = self._split(theta)[1], self.predictors(theta, X)
        return np.concatenate(
            [expected(self.family, eta, extra, datum[rows]) for rows, eta in parts]
        )

    def forecast(self, theta: Array, X: Array, datum: Array, kind: str) -> Predictive:
        """Return the distribution of a new "observation" at a few rows, or of its "mean"."""
        draws = self._eta(theta, X), self._split(theta)[1]
        if theta is self.points:
            draws = as_normal(*draws)
        return forecast(self.family, *draws, datum, kind)
