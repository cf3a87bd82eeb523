"""Generalised linear models under a normal prior: what classes and counts share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import Array, Evaluation, Gaussian, Maximum, SampledModel
from skwbic.models.checks import positive
from skwbic.models.families import Family
from skwbic.models.glm_posterior import Posterior
from skwbic.models.least_squares import LeastSquares
from skwbic.models.likelihood import LinearLikelihood, check_size, design_of
from skwbic.models.linear_priors import ReducedPrior, reduce_prior
from skwbic.models.newton import laplace_fit
from skwbic.models.polynomial import count_slopes
from skwbic.models.rows import blocks, merge_repeats
from skwbic.models.separation import Supremum, supremum

NAMES_SHOWN = 5
SHARED_VARIANCE = 16.0
"""What the terms share of the default prior's variance, on top of one unit each.

Under one unit alone a strong effect is shrunk so hard that WBIC adds terms to make up for it.
"""


def inflation(rank: int) -> float:
    """Return the default prior's variance, in units, for a model of so many terms."""
    return 1 + SHARED_VARIANCE / max(rank, 1)


class GeneralisedLinear(SampledModel):
    """A `Family` whose predictors are polynomials in X, plus an `offset` a row.

    The coordinates are orthonormal on the data and independent normals under the prior. A
    family's extra parameters are standard normal.
    """

    def __init__(
        self,
        family: Family,
        X: Array,
        y: Array,
        weights: Array,
        offset: Array,
        prior: priors.UnitNormal | priors.Normal,
        *,
        degree: int,
        intercept: bool,
        features: Sequence[str],
    ) -> None:
        self.family, self.weights, self.features, self.prior = family, weights, features, prior
        self._given = X, y, offset
        table, counts = merge_repeats(np.column_stack([X, y, offset]), weights)
        self._X, (y, offset) = table[:, :-2], np.array(table[:, -2:].T, order="C")
        n_terms = count_slopes(X.shape[1], degree) + intercept
        if not n_terms:
            raise ValueError("degree=0 with fit_intercept=False leaves nothing to fit.")
        check_size(len(y), n_terms, family.n_predictors)

        self._rows, self.n_distinct = (y, offset, counts), len(y)
        guess = self._first_guess(y) - offset
        fit = LeastSquares(self._X, guess, counts, None, degree, intercept=intercept)
        self.basis, self.rank, self.from_basis = fit.basis, fit.rank, fit.from_basis
        if isinstance(prior, priors.UnitNormal):
            self._prior = self._unit_normal(positive(prior.scale, "The prior's scale"), fit)
        else:
            self._prior = reduce_prior(prior, fit)
        self._centre = np.broadcast_to(self._prior.offset, n_terms)
        width = self._prior.to_basis.shape[1]
        self.n_parameters = family.n_predictors * self.rank + family.n_extra
        self.n_dim = family.n_predictors * width + family.n_extra

        variances, start = np.ones(width), np.zeros(width)
        variances[: self.rank], start[: self.rank] = self._prior.variances, self._prior.projection
        self._precisions = np.r_[np.tile(1 / variances, family.n_predictors), [1] * family.n_extra]
        self._start = np.r_[np.tile(start, family.n_predictors), [0] * family.n_extra]

    @abstractmethod
    def _first_guess(self, y: Array) -> Array:
        """Return a predictor for each row, whose projection starts Newton's method."""

    @abstractmethod
    def _unit(self, fit: LeastSquares) -> tuple[float, float]:
        """Return the default prior's centre for the intercept, and its unit of variance."""

    def _unit_normal(self, scale: float, fit: LeastSquares) -> ReducedPrior:
        centre, unit = self._unit(fit)
        variance = unit * inflation(fit.rank)
        offset = np.zeros(len(fit.to_basis))
        offset[0] = centre if fit.basis.intercept else 0.0
        # A design of zeros has no coordinate, but a sampler needs one to move in.
        to_basis = fit.to_basis if fit.rank else np.zeros((len(offset), 1))
        return ReducedPrior(
            fit.projection - fit.from_basis @ offset,
            to_basis,
            variances=np.array([fit.n * variance * scale**2]),
            offset=offset,
        )

    def _likelihood_of(self, X: Array, y: Array, offset: Array, weights: Array) -> LinearLikelihood:
        if self._centre.any():
            offset = offset + self.basis.combine(X, self._centre)
        design = design_of(self.basis, X, self._prior.to_basis)
        design[self.rank :] = 0.0  # what the data do not reach holds only rounding
        return LinearLikelihood(self.family, design, offset, y, weights)

    @cached_property
    def posterior(self) -> Posterior:
        """The likelihood and the prior, in the model's coordinates."""
        return Posterior(self._likelihood_of(self._X, *self._rows), self._precisions)

    def log_prior(self, theta: Array) -> Array:
        return self.posterior.log_prior(theta)

    def log_likelihood(self, theta: Array) -> Array:
        return self.posterior.likelihood(theta)[0]

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        return self.posterior.evaluate(theta, beta)

    def skew_control(self, theta: Array, gradient: Array, beta: float, scale: Array) -> Array:
        """See `Posterior.skew_control`."""
        return self.posterior.skew_control(theta, gradient, beta, scale)

    def laplace(self, beta: float) -> Gaussian:
        """Return the normal approximation at the mode of prior x L**beta."""
        return laplace_fit(self.posterior.mode(beta, self._start), self._precisions)

    def maximum(self) -> Maximum:
        value, runaway, is_converged = self._supremum
        if runaway is not None:
            raise UndefinedCriterionError(
                "The likelihood has no maximum, because of separation by "
                f"{self._leading_terms(runaway)}: some rows are fitted ever better as coefficients "
                "grow. BIC and AIC need a maximum; use 'wbic' or 'log_marginal_likelihood', or "
                "merge rare levels."
            )
        doubt = "The search for the maximum did not converge: the data are at or near separation."
        return Maximum(value, self.n_parameters, None if is_converged else doubt)

    @cached_property
    def _supremum(self) -> Supremum:
        whole = self.posterior.likelihood
        seen = whole.on(whole.design[: self.rank])
        coefficients, extra = whole.split(self._start[None])
        return supremum(seen, np.r_[coefficients[..., : self.rank].ravel(), extra[0]])

    def _leading_terms(self, direction: Array) -> str:
        """Name the raw terms that carry most of a `direction`."""
        names = self.basis.names(self.features)
        raw = (self.basis.to_monomials @ self._prior.to_basis[:, : self.rank] @ direction.T).T
        spreads = [np.ptp(self._X[:, term].prod(axis=1)) for term in self.basis.terms if term]
        sizes = np.abs(raw[:, self.basis.intercept :]).max(axis=0) * spreads
        leading = [repr(names[i]) for i in np.argsort(-sizes) if sizes[i] > 0.05 * max(*sizes, 1)]
        more = " and others" if len(leading) > NAMES_SHOWN else ""
        return (", ".join(leading[:NAMES_SHOWN]) or "the intercept") + more

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        X, y, offset = (values[rows] for values in self._given)
        return self._likelihood_of(X, y, offset, self.weights[rows]).pointwise(theta)

    def _coefficients(self, theta: Array) -> Array:
        coefficients = theta[:, : self.n_dim - self.family.n_extra]
        return coefficients.reshape(len(theta), self.family.n_predictors, -1)

    def _in_basis(self, theta: Array) -> Array:
        return self._centre + self._coefficients(theta) @ self._prior.to_basis.T

    def _raw(self, theta: Array) -> Array:
        """Return the coefficients of the monomials, in shape (draws, predictors, terms)."""
        if self._prior.raw is not None:
            mean, to_raw = self._prior.raw
            return mean + self._coefficients(theta) @ to_raw.T
        in_basis = self._in_basis(theta)
        flat = in_basis.reshape(-1, in_basis.shape[2])
        return (self.basis.to_monomials @ flat.T).T.reshape(in_basis.shape)

    def _named(self, raw: Array) -> dict[str, Array]:
        if self.basis.intercept:
            return {"coef": raw[..., 1:], "intercept": raw[..., 0]}
        return {"coef": raw, "intercept": np.zeros(raw.shape[:-1])}

    def predictors(self, theta: Array, X: Array) -> Iterator[Array]:
        """Yield eta at blocks of rows, without any offset, in shape (draws, predictors, rows)."""
        coefficients = self._in_basis(theta)
        flat = coefficients.reshape(-1, coefficients.shape[2])
        for rows in blocks(len(X), max(flat.shape[1], X.shape[1]), at_least=64):
            design = self.basis(X[rows]).T
            for some in blocks(design.shape[1], 2 * len(flat), at_least=32):
                yield (flat @ design[:, some]).reshape(*coefficients.shape[:2], -1)
