"""The normal linear model, under any of the regression priors."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logit, softmax

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.criteria.table import POINTWISE
from skwbic.inference.model import FLAT_INTERCEPT, JEFFREYS_NOISE, Maximum, Model, Moments
from skwbic.inference.sequential import Steps
from skwbic.models.linear.conjugate import (
    Conditional,
    Statistics,
    condition,
    log_g_range,
    max_log_likelihood,
)
from skwbic.models.linear.pointwise import RowPosterior, leave_one_out, waic_terms
from skwbic.models.linear.priors import reduce_prior
from skwbic.models.linear.sequential import log_predictive
from skwbic.models.linear.subsets import LinearSubsets
from skwbic.numerics.arrays import Array
from skwbic.numerics.inverse_gamma import InverseGamma
from skwbic.numerics.least_squares import LeastSquares
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import StudentMixture
from skwbic.numerics.quadrature import DEPTH, gauss_rule, log_sum_exp, trapezoid_nodes
from skwbic.numerics.rows import blocks


class Posterior(NamedTuple):
    """A tempered posterior, as a mixture over nodes of its one hyperparameter."""

    nodes: Array
    log_masses: Array
    given: Conditional

    @property
    def weights(self) -> Array:
        """The nodes' probabilities."""
        return softmax(self.log_masses)


class LinearModel(Model):
    """y ~ N(design @ coefficients, s² sigma²).

    Whatever the prior, at most one hyperparameter stands between the model and a closed form:
    log g, or else log s². A draw is the coordinates of `reduced`, followed by s².
    """

    def __init__(
        self, fit: LeastSquares, prior: priors.Prior, noise_variance: float | None
    ) -> None:
        self.fit, self.prior, self.noise_variance = fit, prior, noise_variance
        self.basis, self.weights = fit.basis, fit.weights
        self.reduced = reduced = reduce_prior(prior, fit)
        self.n_parameters = fit.rank + (noise_variance is None)
        self.improper_factors = frozenset(
            [FLAT_INTERCEPT] * bool(reduced.n_flat)
            + [JEFFREYS_NOISE] * (noise_variance is None and not reduced.noise_prior.shape)
        )
        squares = np.square(reduced.projection[reduced.n_flat :])
        counts = np.ones(len(squares))
        if len(reduced.variances) == 1:
            counts, squares = counts.sum(keepdims=True), squares.sum(keepdims=True)
        self.statistics = Statistics(
            fit.n,
            fit.rss,
            fit.log_constant,
            counts,
            squares,
            reduced.n_flat,
            reduced.log_flat_density,
        )
        self.has_g = reduced.g_prior is not None and fit.rank > reduced.n_flat

    @property
    def n(self) -> float:
        return self.fit.n

    @property
    def sums_over_integers(self) -> bool:
        # A normal density of standard deviation 1 or more sums to 1 over them.
        return (self.noise_variance or self.fit.rss / self.n) * self.fit.sigma.min() ** 2 >= 1

    def maximum(self) -> Maximum:
        fit = self.fit
        if self.noise_variance is None:
            self._check_residual_freedom("the likelihood has no maximum")
        best = max_log_likelihood(
            fit.rss, self.noise_variance, n=fit.n, log_constant=fit.log_constant
        )
        return Maximum(float(best), self.n_parameters)

    def residual_variance(self) -> float:
        """Return the known noise variance, or else its unbiased estimate."""
        if self.noise_variance is not None:
            return self.noise_variance
        self._check_residual_freedom("the noise variance has no estimate")
        return self.fit.rss / (self.n - self.fit.rank)

    def mallows_cp(self, variance: float | None = None) -> float:
        """Return Cp at the known noise variance, or else at the given one."""
        variance = self.noise_variance or variance
        if variance is None:
            raise UndefinedCriterionError(
                "Cp needs a noise variance from outside the model. Set noise_variance, or use a "
                "selector, which takes it from the largest candidate."
            )
        return self.fit.rss / variance - self.n + 2 * self.fit.rank

    def subsets(self, criterion: str) -> LinearSubsets | None:
        """Return closed forms for the subsets of the columns, if the prior allows them."""
        is_zellner = isinstance(self.prior, priors.ZellnerSiow | priors.GPrior)
        is_served = is_zellner or (isinstance(self.prior, priors.Flat) and criterion != "wbic")
        return LinearSubsets(self, criterion) if is_served and criterion not in POINTWISE else None

    def check_posterior(self, beta: float) -> None:
        if self.noise_variance is not None:
            return
        if isinstance(self.prior, priors.UnitInformation):
            self._check_residual_freedom("the unit-information prior has no noise variance")
        if not self.reduced.scales_with_noise and beta * self.n >= self.fit.rank:
            self._check_residual_freedom("the posterior of the noise variance is improper")
        if JEFFREYS_NOISE in self.improper_factors and beta * self.n <= self.reduced.n_flat + 1e-9:
            worth = (
                "n"
                if beta == 1
                else "n / ln n"
                if np.isclose(beta * np.log(self.n), 1)
                else "beta x n"
            )
            raise UndefinedCriterionError(
                f"The posterior is improper: {self.reduced.n_flat} coefficients have a flat prior, "
                f"and they must number fewer than {worth} = {beta * self.n:.1f} (n is the sum of "
                "sample_weight). Use the default prior, a smaller model or a known noise_variance."
            )

    def check_evidence(self) -> None:
        if isinstance(self.prior, priors.Flat):
            raise UndefinedCriterionError(
                "The marginal likelihood is undefined under the improper prior Flat(). Use a "
                "proper prior, such as the default ZellnerSiow(), or compare by 'wbic'."
            )
        self.check_posterior(1.0)

    def _check_residual_freedom(self, consequence: str) -> None:
        if self.n <= self.fit.rank + 1e-9:
            raise UndefinedCriterionError(
                f"The model interpolates: its rank is {self.fit.rank} and n, the sum of "
                f"sample_weight, is {self.n:.6g}, so {consequence}. Use a smaller model, or set "
                "noise_variance."
            )

    def given(self, nodes: Array, beta: float, *, on_noise: bool) -> tuple[Array, Conditional]:
        """Return the log density at `nodes` of the hyperparameter, and the posterior at each.

        The nodes are log s² if `on_noise`, else log g, and are idle if there is no g either.
        """
        reduced = self.reduced
        ratio = np.broadcast_to(reduced.variances, (len(nodes), len(reduced.variances)))
        noise: InverseGamma | Array | float = reduced.noise_prior
        log_prior: Array | float = 0.0
        if on_noise:
            noise, log_prior = nodes, reduced.noise_prior.log_density(nodes)
        elif self.noise_variance is not None:
            noise = np.log(self.noise_variance)
        if reduced.g_prior is not None and self.has_g:
            ratio, log_prior = np.exp(nodes)[:, None], reduced.g_prior.log_density(nodes)
        if not reduced.scales_with_noise and not isinstance(noise, InverseGamma):
            ratio = ratio * np.exp(-np.reshape(noise, (-1, 1)))
        found = condition(self.statistics, ratio, noise, beta)
        return log_prior + found.log_integral, found

    def hyperparameter_nodes(self, beta: float, *, on_noise: bool) -> tuple[Array, Array]:
        """Return quadrature nodes that cover the hyperparameter, and the log of their masses."""
        fit, reduced, explained = self.fit, self.reduced, self.statistics.squares.sum()
        if on_noise:
            shape = reduced.noise_prior.shape + beta * fit.n / 2
            least, most = reduced.noise_prior.rate + beta / 2 * (fit.rss + np.array([0, explained]))
            tail = max(shape - reduced.n_flat / 2, 0.1)
            bounds = np.log(least / max(shape, 1)) - 4.5, np.log(most / tail) + 2 + DEPTH / tail
        else:
            assert reduced.g_prior is not None
            variance = self.noise_variance or fit.rss / fit.n
            bounds = log_g_range(reduced.g_prior, fit.rank, explained / variance)
        return trapezoid_nodes(lambda nodes: self.given(nodes, beta, on_noise=on_noise)[0], *bounds)

    @property
    def has_noise_nodes(self) -> bool:
        """Whether s² is unknown and does not integrate out."""
        return self.noise_variance is None and not self.reduced.scales_with_noise

    def tempered(self, beta: float) -> Posterior:
        """Return prior x L**beta."""
        if self.has_g or self.has_noise_nodes:
            nodes, log_masses = self.hyperparameter_nodes(beta, on_noise=self.has_noise_nodes)
            return Posterior(
                nodes, log_masses, self.given(nodes, beta, on_noise=self.has_noise_nodes)[1]
            )
        return Posterior(np.zeros(1), *self.given(np.zeros(1), beta, on_noise=False))

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at beta = 1."""
        return self.tempered(1.0)

    def tempered_moments(self, beta: float) -> Moments:
        posterior = self.tempered(beta)
        weights, (means, variances) = posterior.weights, posterior.given.log_likelihood_moments()
        mean = weights @ means
        return Moments(float(mean), float(weights @ (variances + np.square(means - mean))))

    def log_evidence(self) -> float:
        return float(log_sum_exp(self.posterior.log_masses))

    def coordinates(self, given: Conditional) -> tuple[Array, Array]:
        """Return the coordinates' means, and their variances over s², one row a node."""
        reduced, rank = self.reduced, self.fit.rank
        means, ratios = np.zeros((2, len(given.trust), reduced.to_basis.shape[1]))
        ratios[:, : reduced.n_flat] = 1.0
        ratios[:, reduced.n_flat : rank] = given.trust
        means[:, :rank] = ratios[:, :rank] * reduced.projection
        ratios /= given.beta
        ratios[:, rank:] = (
            1.0 if reduced.scales_with_noise else np.exp(-given.log_variance)[:, None]
        )
        return means, ratios

    @cached_property
    def mean_coordinates(self) -> Array:
        """The posterior mean of the coordinates."""
        return self.posterior.weights @ self.coordinates(self.posterior.given)[0]

    def basis_coefficients(self, coordinates: Array) -> Array:
        """Convert coordinates, on the last axis, to coefficients of the basis."""
        return self.reduced.offset + coordinates @ self.reduced.to_basis.T

    def raw_coefficients(self, coordinates: Array) -> Array:
        """Convert coordinates to an intercept, which may be 0, and the monomials' coefficients."""
        if self.reduced.raw is None:
            raw = self.basis_coefficients(coordinates) @ self.basis.to_monomials.T
        else:
            raw = self.reduced.raw[0] + coordinates @ self.reduced.raw[1].T
        return raw if self.basis.intercept else np.insert(raw, 0, 0.0, axis=-1)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        posterior = self.tempered(beta)
        given, picks = posterior.given, rng.choice(len(posterior.nodes), size, p=posterior.weights)
        if self.has_noise_nodes:
            given, picks = self._draw_noise(posterior, picks, rng), np.arange(size)
        means, ratios = self.coordinates(given)
        variance = np.exp(given.log_variance[picks])[:, None]
        if given.shape is not None:
            variance = InverseGamma(given.shape, given.shape * variance).draw(rng)
        deviations = np.sqrt(ratios[picks] * variance) * rng.standard_normal((size, means.shape[1]))
        return np.hstack([means[picks] + deviations, variance])

    def _draw_noise(
        self, posterior: Posterior, picks: Array, rng: np.random.Generator
    ) -> Conditional:
        """Move draws of log s² off the quadrature's nodes, by Metropolis steps between them."""
        beta, nodes = posterior.given.beta, posterior.nodes[picks]
        log_density = self.given(nodes, beta, on_noise=True)[0]
        step = np.gradient(posterior.nodes)[picks]
        for _ in range(10):
            moved = nodes + step * rng.standard_normal(len(nodes))
            moved_density = self.given(moved, beta, on_noise=True)[0]
            accepted = -rng.standard_exponential(len(nodes)) < moved_density - log_density
            nodes = np.where(accepted, moved, nodes)
            log_density = np.where(accepted, moved_density, log_density)
        return self.given(nodes, beta, on_noise=True)[1]

    def parameters(self, theta: Array) -> dict[str, Array]:
        raw = self.raw_coefficients(theta[:, :-1])
        return {"coef": raw[:, 1:], "intercept": raw[:, 0], "noise_variance": theta[:, -1]}

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        fit = self.fit
        residuals = fit.y[rows] - self.basis_coefficients(theta[:, :-1]) @ self.basis(fit.X[rows]).T
        variance = theta[:, -1:] * np.square(fit.sigma[rows])
        return -(np.log(2 * np.pi * variance) + np.square(residuals) / variance) / 2

    def residuals(self) -> list[QuantileResiduals]:
        fit, known = self.fit, self.noise_variance
        if known is None and self.n <= fit.rank + 1e-9:
            return []
        design = self.basis(fit.X) @ fit.to_basis
        scale, fitted = np.sqrt(self.residual_variance()) * fit.sigma, design @ fit.projection
        return QuantileResiduals.of_noise(
            Noise(), fit.y, fitted, scale, design, is_known=bool(known)
        )

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        fitted = self.basis_coefficients(theta[:, :-1]) @ self.basis(self.fit.X[rows]).T
        return Noise().add_to(fitted, np.sqrt(theta[:, -1:]) * self.fit.sigma[rows], rng)

    def coefficients(self) -> tuple[StudentMixture, float]:
        """Return the posterior of the raw coefficients, as `raw_coefficients` has them, and s²."""
        self.check_posterior(1.0)
        weights, given = self._compact_posterior
        (means, ratios), variances = self.coordinates(given), np.exp(given.log_variance)
        # Steps of the size of the noise keep their digits beside the prior's offset.
        variance = float(weights @ variances)
        steps = np.sqrt(variance) * np.eye(means.shape[1] + 1, means.shape[1], -1)
        origin, *moved = self.raw_coefficients(steps)
        squares = np.square(np.reshape(moved, (-1, len(origin))) - origin)
        scale = np.sqrt(ratios @ squares * variances[:, None] / variance)
        df = np.inf if given.shape is None else 2 * given.shape
        return StudentMixture(weights, self.raw_coefficients(means), scale, df), variance

    def predictive(self, X: Array, sigma: Array | None) -> StudentMixture:
        """Return the distribution of y at X, or of its mean if `sigma` is None."""
        weights, given = self._compact_posterior
        location, ratio = self.fitted(X, given)
        if sigma is not None:
            ratio += np.square(sigma)
        scale = np.sqrt(ratio * np.exp(given.log_variance)[:, None])
        return StudentMixture(
            weights, location, scale, np.inf if given.shape is None else 2 * given.shape
        )

    def fitted(self, X: Array, given: Conditional) -> tuple[Array, Array]:
        """Return the curve's mean at X, and its variance over s², with shape (nodes, rows)."""
        means, ratios = self.coordinates(given)
        design = self.basis(X).T
        return self.basis_coefficients(means) @ design, ratios @ np.square(
            self.reduced.to_basis.T @ design
        )

    @cached_property
    def _compact_posterior(self) -> tuple[Array, Conditional]:
        """The posterior on few nodes: predictions are smooth in the shrinkage 1 / (1 + g)."""
        posterior = self.posterior
        if not self.has_g:
            return posterior.weights, posterior.given
        size = 8 if self.n < 1000 else 3
        shrinkage, weights = gauss_rule(posterior.given.shrinkage[:, 0], posterior.weights, size)
        return weights, self.given(-logit(shrinkage), 1.0, on_noise=False)[1]

    def log_predictive(self, steps: Steps) -> Array:
        return log_predictive(self, steps)

    def leave_one_out(self) -> Array:
        return self._by_rows(leave_one_out)

    def waic_terms(self) -> Array:
        return self._by_rows(waic_terms)

    def _by_rows(self, score: Callable[[RowPosterior], Array]) -> Array:
        fit, posterior = self.fit, self.posterior
        log_weights = log_softmax(posterior.log_masses)
        parts = []
        for rows in blocks(len(fit.y), len(log_weights) + len(self.basis.terms), at_least=64):
            mean, ratio = self.fitted(fit.X[rows], posterior.given)
            sigma = fit.sigma[rows]
            residual, leverage = (fit.y[rows] - mean) / sigma, ratio / np.square(sigma)
            found = RowPosterior(
                log_weights, posterior.given, residual, leverage, fit.weights[rows]
            )
            parts.append(score(found) - np.log(sigma))
        return np.concatenate(parts)
