"""The linear model with Student-t noise, under any of the regression priors."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, qr
from scipy.special import gammaln

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.model import Evaluation, Gaussian, Maximum, SampledModel
from skwbic.inference.rugged.climb import distinct
from skwbic.inference.smooth.newton import Iterate, ascend, laplace_fit, log_density_of, summit
from skwbic.models.glm.families import Residuals
from skwbic.models.glm.likelihood import LinearLikelihood, check_size, design_of
from skwbic.models.linear.model import LinearModel
from skwbic.models.linear.priors import ReducedPrior
from skwbic.models.robust.starts import local_fits
from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import LeastSquares
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import Predictive, StudentMixture
from skwbic.numerics.rows import merge_repeats
from skwbic.numerics.strata import Empirical, stratify

NEGLIGIBLE = 9.0
"""The nats by which a mode may trail the chief one and still be visited."""
FAR_BELOW = 3.0
"""The median residual, in units of a known noise, beyond which maxima are countless."""
MANY_MAXIMA = (
    "The search may have missed the maximum: with a noise_variance so far below the scatter, "
    "nearly every choice of rows to pass through is a local one. Use noise_variance=None."
)
PIVOTAL = 0.9
"""The share of the information along a direction above which far rows make a spike there."""


class Pivots(NamedTuple):
    """Orthonormal `axes`, one a row, and the places along them where the fit meets far rows."""

    axes: Array
    places: Array


class Frame(NamedTuple):
    """The coordinates that are sampled, and the likelihood of the shifts from their centre.

    The coordinates of the reduced prior are `centre + s**powers * u`, and u is sampled, followed
    by log s² if that is unknown. The spread of u then hardly depends on s, which spares the
    sampler a funnel.
    """

    centre: Array
    powers: Array
    likelihood: LinearLikelihood
    starts: Array
    """Points near the local maxima of L, one a row."""
    pivots: Pivots


def _pivots(design: Array, residuals: Array, weights: Array) -> Pivots:
    """Find the directions that these far rows all but settle."""
    root = np.sqrt(weights)
    axes = qr(design * root, mode="economic", pivoting=True)[0].T if design.size else design.T
    axes = axes[np.square(axes @ design) @ weights > PIVOTAL]
    places = np.linalg.lstsq((axes @ design * root).T, -residuals * root, rcond=None)[0]
    return Pivots(axes, places)


def _drawn_in(fit: LeastSquares, reach: float) -> Array:
    """Return X with no value beyond its column's outer deciles by `reach` times their distance."""
    order = np.argsort(fit.X, axis=0)
    ordered, shares = np.take_along_axis(fit.X, order, axis=0), fit.weights[order] / fit.n
    low, high = (
        np.take_along_axis(values, (side.cumsum(axis=0) < 0.1 + 1e-9).sum(axis=0)[None], axis=0)
        for values, side in [(ordered, shares), (ordered[::-1], shares[::-1])]
    )
    margin = np.where(high > low, reach * (high - low), np.inf)
    return fit.X.clip(low - margin, high + margin)


def _on_the_bulk(reduced: ReducedPrior, fit: LeastSquares, near: Array) -> ReducedPrior:
    """Rebuild Zellner's prior on the rows `near`, so that far values of X cannot narrow it."""
    first = reduced.n_flat
    precisions = fit.weights / np.square(fit.sigma)
    design = design_of(fit.basis, near, reduced.to_basis[:, first:])
    design -= first * np.average(design, axis=1, weights=precisions)[:, None]
    axes, singular, _ = np.linalg.svd(design * np.sqrt(precisions), full_matrices=False)
    turn = block_diag(np.eye(first), axes)
    return replace(
        reduced,
        projection=reduced.projection @ turn,
        to_basis=reduced.to_basis @ turn,
        variances=np.maximum(singular, fit.basis.tolerance) ** -2.0,
    )


class RobustLinearModel(SampledModel):
    """y = design @ coefficients + s sigma t, where t follows Student's distribution.

    Priors, constants and improper factors are those of `LinearModel`, which it becomes as the
    degrees of freedom grow.
    """

    def __init__(
        self,
        fit: LeastSquares,
        prior: priors.Prior,
        noise_variance: float | None,
        noise: Noise,
        *,
        degree: int,
        interaction_only: bool,
    ) -> None:
        self.fit, self.weights = fit, fit.weights
        self.noise, self.noise_variance = noise, noise_variance
        table, counts = merge_repeats(np.column_stack([fit.X, fit.y, fit.sigma]), fit.weights)
        check_size(len(table), len(fit.basis.terms))
        merged = LeastSquares(
            table[:, :-2],
            table[:, -2],
            counts,
            table[:, -1],
            degree,
            interaction_only=interaction_only,
            factors=fit.basis.factors,
            intercept=fit.basis.intercept,
        )
        self.normal = normal = LinearModel(merged, prior, noise_variance)
        self.basis, self.n_distinct = normal.basis, len(counts)
        self.n_parameters, self.improper_factors = normal.n_parameters, normal.improper_factors
        near = _drawn_in(merged, noise.df)
        self._is_far = np.any(near != merged.X, axis=1) & (
            merged.rank > self.normal.basis.intercept
        )
        if isinstance(prior, priors.ZellnerSiow) and self._is_far.any():
            normal.reduced = _on_the_bulk(normal.reduced, merged, near)
        reduced = normal.reduced
        self._width = reduced.to_basis.shape[1]
        self.n_dim = self._width + (noise_variance is None)
        if not self.n_dim:
            raise ValueError("With no term and a known noise_variance there is nothing to fit.")
        self._variances = np.ones(self._width - reduced.n_flat)
        self._variances[: merged.rank - reduced.n_flat] = reduced.variances
        self._modes: dict[float, list[Gaussian]] = {}
        self._ties = noise.ties(merged.y, counts, at_zero=not self.basis.intercept)
        self._log_constant = -float(counts @ np.log(merged.sigma))

    def _residuals(self, fit: LeastSquares, coordinates: Array, rows: slice) -> Array:
        """Return (y - fitted) / sigma at some rows of `fit`, in shape (draws, rows)."""
        fitted = self.basis.combine(fit.X[rows], self.normal.basis_coefficients(coordinates).T)
        return (fit.y[rows] - fitted.T) / fit.sigma[rows]

    @cached_property
    def _frame(self) -> Frame:
        fit, reduced, every = self.normal.fit, self.normal.reduced, slice(None)
        design = design_of(self.basis, fit.X, reduced.to_basis)
        design /= fit.sigma
        design[fit.rank :] = 0.0
        unseen = (0, self._width - fit.rank)
        floor, least_squares = fit.floor / fit.n, np.pad(reduced.projection, unseen)
        shifts, variances = local_fits(
            design[: fit.rank],
            self._residuals(fit, least_squares[None], every)[0],
            fit.weights,
            self.noise,
            variance=self.noise_variance,
            floor=floor,
        )
        shifts = np.pad(shifts, [(0, 0), unseen])
        centre, powers = least_squares + shifts[0], np.ones(self._width)
        if not reduced.scales_with_noise:
            # Where such a prior outweighs the data, a coordinate does not spread with s.
            powers[reduced.n_flat :] = self._variances > variances[0]
            powers[fit.rank :] = 0.0
        # Seen in u, a mode far from the centre would be a thin, curved ridge.
        powers[np.square(np.ptp(shifts, axis=0)) > fit.n * variances.min()] = 0.0
        offset = -self._residuals(fit, centre[None], every)[0]
        pivots = _pivots(design[:, self._is_far], offset[self._is_far], fit.weights[self._is_far])
        powers *= not len(pivots.places)
        family = Residuals(self.noise, floor)
        likelihood = LinearLikelihood(family, design, offset, np.zeros(len(offset)), fit.weights)
        spreads = np.sqrt(variances)[:, None] ** powers
        starts = np.column_stack([(shifts - shifts[0]) / spreads, np.log(variances)])
        return Frame(centre, powers, likelihood, starts[:, : self.n_dim], pivots)

    @property
    def pivots(self) -> Pivots:
        """Where the posterior has a spike. If it has any, no coordinate spreads with s."""
        return self._frame.pivots

    def _unpack(self, theta: Array) -> tuple[Array, Array, Array]:
        """Return the shifts from the centre, log s², and the factor between u and the shifts."""
        known = self.noise_variance
        log_variance = theta[:, -1:] if known is None else np.full((len(theta), 1), np.log(known))
        spreads = np.exp(log_variance / 2 * self._frame.powers)
        return spreads * theta[:, : self._width], log_variance, spreads

    def _pull_back(self, gradient: Array, shifts: Array, spreads: Array) -> Array:
        """Turn a gradient in the shifts and log s² into one in the sampled coordinates."""
        by_shift = gradient[:, :-1]
        by_noise = gradient[:, -1] + (by_shift * shifts) @ self._frame.powers / 2
        return np.column_stack([by_shift * spreads, by_noise])[:, : self.n_dim]

    def _prior(self, shifts: Array, log_variance: Array) -> tuple[Array, Array, Array]:
        """Return the log prior and its gradient, and the coordinates' precisions given g.

        The density is of u and log s², with g integrated out; the gradient is in the shifts.
        """
        reduced, frame, size = self.normal.reduced, self._frame, len(self._variances)
        proper = (frame.centre + shifts)[:, reduced.n_flat :]
        precisions = np.exp(-log_variance * reduced.scales_with_noise) / self._variances
        half_square = (np.square(proper) * precisions).sum(axis=1, keepdims=True) / 2
        # The Jacobian of u, and the normalising factor of the proper coordinates.
        noise_slope = (frame.powers.sum() - size * reduced.scales_with_noise) / 2
        value = reduced.log_flat_density - np.log(2 * np.pi * self._variances).sum() / 2
        value = value + noise_slope * log_variance
        if reduced.g_prior is None:
            value -= half_square
        else:
            shape, rate = reduced.g_prior.shape + size / 2, reduced.g_prior.rate + half_square
            value += reduced.g_prior.log_constant + gammaln(shape) - shape * np.log(rate)
            precisions, half_square = precisions * shape / rate, half_square * shape / rate
        by_noise = noise_slope + half_square * reduced.scales_with_noise
        if self.noise_variance is None:
            noise_prior = reduced.noise_prior
            value += noise_prior.log_density(log_variance)
            by_noise += noise_prior.rate * np.exp(-log_variance) - noise_prior.shape
        flat = np.zeros((len(shifts), reduced.n_flat))
        gradient = np.hstack([flat, -precisions * proper, by_noise])
        return value[:, 0], gradient, np.hstack([flat, precisions])

    def log_prior(self, theta: Array) -> Array:
        return self._prior(*self._unpack(theta)[:2])[0]

    def log_likelihood(self, theta: Array) -> Array:
        return self._likelihood(theta)[0]

    def _likelihood(self, theta: Array) -> tuple[Array, Array]:
        shifts, log_variance, spreads = self._unpack(theta)
        value, gradient = self._frame.likelihood(np.hstack([shifts, log_variance]))
        return self._log_constant + value, self._pull_back(gradient, shifts, spreads)

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        shifts, log_variance, spreads = self._unpack(theta)
        log_prior, pull, _ = self._prior(shifts, log_variance)
        log_likelihood, gradient = self._likelihood(theta)
        gradient = self._pull_back(pull, shifts, spreads) + beta * gradient
        return Evaluation(log_prior + beta * log_likelihood, log_likelihood, gradient)

    def _curvature(self, point: Array) -> Array:
        """Return minus the Hessian of log L in u."""
        shifts, log_variance, spreads = self._unpack(point[None])
        corner = self._frame.likelihood.curvature(np.r_[shifts[0], log_variance[0]])
        return spreads.T * corner * spreads

    def _prior_precisions(self, point: Array) -> Array:
        shifts, log_variance, spreads = self._unpack(point[None])
        return (self._prior(shifts, log_variance)[2] * np.square(spreads))[0]

    def modes(self, beta: float) -> list[Gaussian]:
        """Return normal approximations at the modes of prior x L**beta, the heaviest first."""
        if beta not in self._modes:
            self._modes[beta] = self._find_modes(beta)
        return self._modes[beta]

    def _find_modes(self, beta: float) -> list[Gaussian]:
        def curvature(point: Array) -> Array:
            return beta * self._curvature(point) + np.diag(self._prior_precisions(point))

        def log_mass(mode: Iterate) -> float:
            return mode.value + np.linalg.slogdet(mode.scale)[1]

        objective = log_density_of(self, beta)
        found = [summit(ascend(objective, curvature, start)) for start in self._frame.starts]

        def distances(mode: int, others: Array) -> Array:
            offsets = points[others] - points[mode]
            return np.square(np.linalg.solve(found[mode].scale, offsets.T)).sum(axis=0)

        points, masses = np.array([mode.point for mode in found]), np.array([*map(log_mass, found)])
        kept = [found[i] for i in distinct(masses, distances, len(found))]
        return [
            laplace_fit(mode, self._prior_precisions(mode.point))
            for mode in kept
            if log_mass(mode) >= log_mass(kept[0]) - NEGLIGIBLE
        ]

    def laplace(self, beta: float) -> Gaussian:
        """Return the normal approximation at the heaviest mode of prior x L**beta."""
        return self.modes(beta)[0]

    def maximum(self) -> Maximum:
        self.normal.maximum()
        self._check_ties()
        fit, df = self.normal.fit, self.noise.df
        if self.noise_variance is None and fit.rank >= fit.n * df / (df + 1):
            raise UndefinedCriterionError(
                f"The likelihood has no maximum: {fit.rank} coefficients can pass through enough "
                f"of the {fit.n:.6g} rows for Student-t noise with df={df:g} to shrink to nothing. "
                "Use a smaller model, a larger df or 'log_marginal_likelihood'."
            )
        scatter = np.median(np.square(self._frame.likelihood.offset))
        is_rugged = scatter > FAR_BELOW**2 * (self.noise_variance or np.inf)
        return Maximum(self._supremum, self.n_parameters, MANY_MAXIMA if is_rugged else None)

    @cached_property
    def _supremum(self) -> float:
        ascents = (ascend(self._likelihood, self._curvature, start) for start in self._frame.starts)
        return max(summit(iterates, 1e-8).value for iterates in ascents)

    def check_posterior(self, beta: float) -> None:
        self.normal.check_posterior(beta)
        self._check_ties()

    def check_evidence(self) -> None:
        self.normal.check_evidence()
        self._check_ties()

    def _check_ties(self) -> None:
        if self._ties and self.noise_variance is None:
            raise UndefinedCriterionError(self._ties)

    def _as_normal(self, theta: Array) -> Array:
        """Return draws as `LinearModel` holds them: the reduced coordinates, then s²."""
        shifts, log_variance, _ = self._unpack(theta)
        return np.hstack([self._frame.centre + shifts, np.exp(log_variance)])

    def coordinates(self, theta: Array) -> Array:
        """Return the reduced coordinates of the draws `theta`."""
        return self._frame.centre + self._unpack(theta)[0]

    def parameters(self, theta: Array) -> dict[str, Array]:
        return self.normal.parameters(self._as_normal(theta))

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        draws = self._as_normal(theta)
        residuals = self._residuals(self.fit, draws[:, :-1], rows)
        return self.noise.log_density(residuals, np.sqrt(draws[:, -1:])) - np.log(
            self.fit.sigma[rows]
        )

    def residuals(self) -> list[QuantileResiduals]:
        self.check_posterior(1.0)
        fit, draw = self.fit, self._as_normal(self.laplace(1.0).mean[None])[0]
        design = self.basis(fit.X) @ self.normal.fit.to_basis
        fitted = self.basis.combine(fit.X, self.normal.basis_coefficients(draw[:-1]))
        scale, is_known = np.sqrt(draw[-1]) * fit.sigma, self.noise_variance is not None
        return QuantileResiduals.of_noise(
            self.noise, fit.y, fitted, scale, design, is_known=is_known
        )

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        draws = self._as_normal(theta)
        fitted = self.normal.basis_coefficients(draws[:, :-1]) @ self.basis(self.fit.X[rows]).T
        return self.noise.add_to(fitted, np.sqrt(draws[:, -1:]) * self.fit.sigma[rows], rng)

    def predictive(self, theta: Array, mean: Array, X: Array, sigma: Array | None) -> Predictive:
        """Return the distribution of y at X, or of its mean if `sigma` is None.

        The draws `theta` are first centred on `mean`, a better estimate of the coordinates.
        """
        draws = self._as_normal(theta)
        coordinates = draws[:, :-1] + (mean - draws[:, :-1].mean(axis=0))
        curves = self.normal.basis_coefficients(coordinates) @ self.basis(X).T
        if sigma is None:
            return Empirical(curves)
        weights, locations, variances = stratify(curves, draws[:, -1])
        return StudentMixture(weights, locations, np.sqrt(variances) * sigma, self.noise.df)
