"""y = func(x, parameters) + noise, for any function."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.model import JEFFREYS_NOISE, Evaluation, Maximum
from skwbic.inference.rugged.climb import Quadratic
from skwbic.inference.rugged.coordinates import Coordinates
from skwbic.inference.rugged.model import PILOT_DRAWS, BlackBoxModel, check_size
from skwbic.models.user.condensed import Condenser, Grid, Rows
from skwbic.models.user.curve_function import CurveFunction
from skwbic.models.user.independent_prior import IndependentPrior
from skwbic.numerics.arrays import Array
from skwbic.numerics.inverse_gamma import LEAST_SHAPE, InverseGamma, cost_of_doubt
from skwbic.numerics.least_squares import rss_floor
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import StudentMixture
from skwbic.numerics.rows import blocks, merge_repeats

RANK_TOLERANCE = 1e-8
"""Singular values of a Jacobian below this share of the largest are differencing error."""
MAX_DOUBT = 1e-4
"""The squared error that condensed rows may put in a curve, over the variance of the noise."""
TRIED_DRAWS = 192
"""The draws, many at the extremes of the prior, on which condensed rows must prove right."""
INTERPOLATION_ERROR = 1e-3
"""Of a prediction, in typical posterior deviations of the curve."""
COLLAPSED = 1e-12
"""A best s² below this share of the variance of y has shrunk onto tied rows."""


class CurveModel(BlackBoxModel):
    """A curve under independent priors. A row's noise has the scale s x sigma.

    Unless `variance` gives s², p(s²) ~ 1/s². Under normal noise s² is integrated out, and under
    Student's t it is the last coordinate. Draws hold the curve's parameters, then s².
    """

    def __init__(
        self,
        func: Callable[..., Any],
        prior: IndependentPrior,
        X: Array,
        y: Array,
        weights: Array,
        sigma: Array | None,
        noise: Noise,
        variance: float | None,
    ) -> None:
        self.prior, self.noise, self.variance = prior, noise, variance
        self.n_curve = len(prior.names)
        check_size(self.n_curve)
        if "noise_variance" in prior.names:
            raise ValueError("The name 'noise_variance' is taken; rename that parameter of func.")
        self.X, self.y, self.weights = X, y, weights
        self.sigma = np.ones(len(y)) if sigma is None else sigma
        table, self._counts = merge_repeats(np.column_stack([X, y, self.sigma]), weights)
        self._y, self._sigma, self.n_rows = table[:, -2].copy(), table[:, -1].copy(), len(table)
        self._precisions = self._counts / self._sigma**2
        self._log_constant = self.n * noise.log_constant - self._counts @ np.log(self._sigma)

        self._integrates = variance is None and noise.is_normal
        self._samples_noise = variance is None and not noise.is_normal
        self._floor = rss_floor(self._y, self._precisions) if variance is None else 0.0
        self.n_dim = self.n_curve + self._samples_noise
        self.n_parameters = self.n_curve + (variance is None)
        self.improper_factors = frozenset([JEFFREYS_NOISE] if variance is None else [])

        pilot = self._draw_values(PILOT_DRAWS, np.random.default_rng(0))
        bounds = np.column_stack([prior.bounds, [0, np.inf]])[:, : self.n_dim]
        self.space = Coordinates(pilot, (bounds[0] >= 0) | (bounds[1] <= 0), bounds)
        self.curve = CurveFunction(func, prior.names, table[:, :-2], pilot[:, : self.n_curve])
        self._X, self._pilot = table[:, :-2], pilot
        self._rows = Rows(self._y, self._precisions, self._floor, self._evaluate)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        return self.space.from_values(self._draw_values(size, rng))

    def _draw_values(self, size: int, rng: np.random.Generator) -> Array:
        """Draw from the prior. That of s² is improper, so s² starts near the variance of y."""
        values = self.prior.draw(size, rng)
        if not self._samples_noise:
            return values
        centred = self._y - np.average(self._y, weights=self._precisions)
        spread = (np.square(centred) @ self._precisions + self._floor) / self.n
        return np.column_stack([values, spread * rng.lognormal(0, 3, size)])

    def log_prior(self, theta: Array) -> Array:
        values = self.space.to_values(theta)
        log_density = self.prior.log_density(values) + self.space.log_jacobian(theta)
        return log_density - np.log(values[:, self.n_curve :]).sum(axis=1)

    @cached_property
    def _condensed(self) -> list[Rows]:
        """Ever finer stand-ins for the rows. One that lets a narrow feature slip by is left out."""
        rng, pilot, kept = np.random.default_rng(0), self._pilot, []
        smallest = np.take_along_axis(pilot, np.abs(pilot).argmin(axis=0)[None], axis=0)[0]
        choices = np.broadcast_arrays(pilot, pilot, pilot, smallest, pilot.min(0), pilot.max(0))
        values = np.choose(rng.integers(len(choices), size=pilot.shape), choices)[:TRIED_DRAWS]
        for grid in Grid.all_for(self._X) if self.noise.is_normal else []:
            rows = Condenser(grid, self._X[:, 0], self._rows, self.curve.at).rows
            # func may refuse an x that lies between the rows.
            with suppress(Exception), np.errstate(all="ignore"):
                squares, is_close = self._tried(rows, values)
                exact = self._tried(self._rows, values[is_close])[0]
                errors = np.abs(squares[is_close] - exact) / self._noise_level(exact)
                if is_close.any() and np.all(errors < 10 * np.sqrt(MAX_DOUBT) + 1e-6 * self.n):
                    kept.append(rows)
        return kept

    def _noise_level(self, squares: Array) -> Array:
        return np.maximum(squares / self.n, self.variance or 0.0)

    def _tried(self, rows: Rows, values: Array) -> tuple[Array, Array]:
        """Return the sum of squares of each set of `values`, and whether `rows` have it right."""
        squares, doubts = np.empty((2, len(values)))
        for some in blocks(len(values), len(rows.y)):
            fitted, doubts[some] = rows.evaluate(values[some])
            squares[some] = rows.squares(fitted)
        return squares, doubts <= MAX_DOUBT * self._noise_level(squares)

    def _by_rows(self, values: Array) -> Iterator[tuple[Rows, Array, Array | None]]:
        """Yield the shortest rows that serve some sets of `values`, their indices and squares."""
        left = np.arange(len(values))
        for rows in self._condensed:
            squares, is_close = self._tried(rows, values[left])
            yield rows, left[is_close], squares[is_close]
            left = left[~is_close]
        yield self._rows, left, None

    def _squares(self, values: Array) -> Array:
        found = np.empty(len(values))
        for rows, served, squares in self._by_rows(values):
            found[served] = self._tried(rows, values[served])[0] if squares is None else squares
        return found

    def _normal_height(self, squares: Array) -> Array:
        variance = self.variance or squares / self.n
        return self._log_constant - (self.n * np.log(variance) + squares / variance) / 2

    def log_likelihood(self, theta: Array) -> Array:
        """Return log L, at the best s² where s² is integrated out."""
        values, result = self.space.to_values(theta), np.empty(len(theta))
        if self.noise.is_normal:
            return self._normal_height(self._squares(values))
        for some in blocks(len(theta), len(self._y)):
            fitted = self._rows.fitted(values[some])
            variance = self._variance(values[some], self._rows, fitted)
            loss = self.noise.loss(self._standardised(self._y - fitted, variance)) @ self._counts
            result[some] = self._log_constant - self.n / 2 * np.log(variance) - loss
        return result

    def maximum(self) -> Maximum:
        found, values = super().maximum(), self.space.to_values(self.best_fit[0][None])
        if not self._condensed:
            return found
        height = self._normal_height(self._tried(self._rows, values)[0])[0]
        return found._replace(log_likelihood=float(height))

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        if not self._integrates:
            return super().evaluate(theta, beta)
        # s² / (best s²) is inverse-gamma. Annealing starts at beta = 0, where the integral over it
        # diverges by a factor free of the curve.
        best, shape = self.log_likelihood(theta), max(beta * self.n / 2, LEAST_SHAPE)
        log_integral = beta * best + shape + InverseGamma(shape, shape).log_integral()
        shift, variance = cost_of_doubt(shape, self.n, self.n)
        return Evaluation(self.log_prior(theta) + log_integral, best + shift, None, variance)

    def complete(self, coords: Array, beta: float, rng: np.random.Generator) -> Array:
        values = self.space.to_values(coords)
        variance = np.full(len(values), self.variance) if self.variance else values[:, -1]
        if self._integrates:
            variance = InverseGamma().updated(beta * self.n, beta * self._squares(values)).draw(rng)
        return np.column_stack([values[:, : self.n_curve], variance])

    def quadratic(self, coords: Array, steps: Array) -> Quadratic:
        """Return the Gauss-Newton shape, with rows reweighted under Student's t."""
        curve, steps = slice(self.n_curve), steps.copy()
        gradient, curvature = np.zeros_like(coords), np.zeros((*coords.shape, self.n_dim))
        groups = [
            (rows, served[some])
            for rows, served, _ in self._by_rows(self.space.to_values(coords))
            for some in blocks(len(served), len(rows.y) * (self.n_curve + 1))
        ]
        for rows, block in groups:
            here = coords[block]
            fitted = rows.fitted(self.space.to_values(here))
            inward = np.where(here + steps[block] > self.space.high, -1, 1) * steps[block]
            jacobian, residuals = self._jacobian(rows, here, fitted, inward), rows.y - fitted
            variance = self._variance(self.space.to_values(here), rows, fitted)
            trust = rows.precisions / variance[:, None]
            if not self.noise.is_normal:
                z = self._standardised(residuals, variance)
                trust = trust * (weight := self.noise.weight(z))
            weighted = jacobian * trust[:, None]
            gradient[block, curve] = (weighted @ residuals[..., None])[..., 0]
            curvature[block, curve, curve] = weighted @ jacobian.swapaxes(1, 2)
            if self._samples_noise:
                gradient[block, -1] = (weight * np.square(z) - 1) @ self._counts / 2
                curvature[block, -1, -1] = self.n * self.noise.information[1] / 4
            # A difference should move the curve in about its eighth digit.
            size = np.abs(fitted).max(axis=1, keepdims=True)
            ideal = 3e-8 * size / np.abs(jacobian).max(axis=2)
            steps[block, curve] = np.fmin(ideal + 1e-300, 1e-5 * self.space.width[curve])
        return Quadratic(gradient, curvature, steps)

    def count_parameters(self) -> int:
        """Return the rank of the curve's Jacobian, plus 1 for an estimated s²."""
        points = [self.best_fit[0], *self.sample_prior(8, np.random.default_rng(0))]
        rank = 0
        for point, other in pairwise(points):
            with np.errstate(all="ignore"):
                rank = max(rank, self._rank(point, other))
            if rank == self.n_curve:
                break
        if self.variance is None and self._has_no_residual(rank):
            raise UndefinedCriterionError(
                f"A curve of {rank} free parameters interpolates too many of the {len(self._y)} "
                "distinct rows to estimate the noise. Give noise_variance, or use fewer parameters."
            )
        self._check_ties()
        return rank + (self.variance is None)

    def check_posterior(self, beta: float) -> None:
        # At beta = 1 the floor on the residuals keeps predictions possible.
        self._check_ties()
        if beta > 1:
            self.check_evidence()

    def check_evidence(self) -> None:
        if self.variance is None and self._has_no_residual(self.n_curve):
            self.count_parameters()
        self._check_ties()

    def _check_ties(self) -> None:
        if self._samples_noise and (reason := self.noise.ties(self._y, self._counts)):
            variance = self.space.to_values(self.best_fit[0])[-1]
            if variance < COLLAPSED * np.var(self._y):
                raise UndefinedCriterionError(reason)

    def _has_no_residual(self, rank: int) -> bool:
        """Whether passing through `rank` rows lets L grow without bound as s² shrinks."""
        exact = np.sort(self._counts)[::-1][:rank].sum()
        return len(self._y) <= rank or exact >= (self.n - exact) * self.noise.df

    def _rank(self, point: Array, other: Array) -> int:
        here, steps = point[None], 1e-6 * self.space.width[None]
        for _ in range(2):
            steps = self.quadratic(here, np.maximum(steps, 1e-12 * np.abs(here))).steps
        slopes = partial(
            self._jacobian, self._rows, here, self._rows.fitted(self.space.to_values(here))
        )
        steps = np.maximum(100 * steps, 1e-12 * np.abs(here))
        jacobian = (slopes(steps) + slopes(-steps))[0]
        # A parameter such as the place of a jump has no slope, and is free all the same.
        secants = slopes(other - here)[0]
        jacobian = np.where(jacobian.any(axis=1, keepdims=True), jacobian, secants)
        jacobian = np.nan_to_num(jacobian / np.abs(jacobian).max(axis=1, keepdims=True))
        singular = np.linalg.svd(jacobian, compute_uv=False)
        return int(np.sum(singular > RANK_TOLERANCE * singular[0]))

    def _jacobian(self, rows: Rows, coords: Array, fitted: Array, steps: Array) -> Array:
        """Return the slopes of the curve, with shape (walkers, parameters, rows)."""
        steps = (coords + steps) - coords
        moved = coords[:, None] + steps[:, None] * np.eye(self.n_curve, self.n_dim)
        curves = rows.fitted(self.space.to_values(moved.reshape(-1, self.n_dim)))
        slopes = curves.reshape(len(coords), self.n_curve, -1) - fitted[:, None]
        slopes /= steps[:, : self.n_curve, None]
        slopes[~np.isfinite(slopes.sum(axis=2))] = 0.0
        return slopes

    def _evaluate(self, values: Array) -> tuple[Array, float]:
        return self.curve.fitted(values[:, : self.n_curve]), 0.0

    def _variance(self, values: Array, rows: Rows, fitted: Array) -> Array:
        if self._integrates:
            return rows.squares(fitted) / self.n
        return values[:, -1] if self._samples_noise else np.full(len(values), self.variance)

    def _standardised(self, residuals: Array, variance: Array) -> Array:
        """Return |z| for each walker and row, no residual counting as less than rounding."""
        squares = np.square(residuals / self._sigma) + self._floor / self.n
        return np.sqrt(squares / variance[:, None])

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        residuals = self.y[rows] - self.curve(self.X[rows], theta[:, :-1])
        return self.noise.log_density(residuals, np.sqrt(theta[:, -1:]) * self.sigma[rows])

    def parameters(self, theta: Array) -> dict[str, Array]:
        return dict(zip([*self.prior.names, "noise_variance"], theta.T.copy(), strict=True))

    @property
    def is_cheap(self) -> bool:
        return self.curve.broadcasts and super().is_cheap

    def residuals(self) -> list[QuantileResiduals]:
        self.check_evidence()
        best, steps = self.best_fit[0][None], 1e-6 * self.space.width[None]
        steps = self.quadratic(best, np.maximum(steps, 1e-12 * np.abs(best))).steps
        inward = 100 * np.where(best + 100 * steps > self.space.high, -steps, steps)
        moved = best + np.eye(self.n_curve + 1, self.n_dim, -1) * inward
        fitted, *others = self.curve(self.X, self.space.to_values(moved)[:, : self.n_curve])
        values = self.space.to_values(best)
        variance = self._variance(values, self._rows, self._rows.fitted(values))
        variance = variance * (self.n / max(self.n - self.n_curve, 1) if self._integrates else 1)
        design, scale = np.nan_to_num(others - fitted).T, np.sqrt(variance) * self.sigma
        is_known = self.variance is not None
        return QuantileResiduals.of_noise(
            self.noise, self.y, fitted, scale, design, is_known=is_known
        )

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        fitted = self.curve(self.X[rows], theta[:, :-1])
        return self.noise.add_to(fitted, np.sqrt(theta[:, -1:]) * self.sigma[rows], rng)

    def mean(self, X: Array, draws: Array) -> Array:
        """Return the mean of the curve at X over `draws`; at many rows, by interpolation."""
        values, x = draws[:, :-1], X[:, 0]
        for grid in Grid.all_for(X):
            with suppress(Exception):
                curves, exact = self.curve(grid.points, values), self.curve(X, values[:16])
                errors = np.abs(grid.coefficients(curves)[..., -2:]).max()
                errors += np.abs(grid.interpolate(curves[:16], x) - exact).max()
                if errors <= INTERPOLATION_ERROR * np.abs(exact - exact.mean(axis=0)).mean():
                    return grid.interpolate(curves.mean(axis=0, keepdims=True), x)[0]
        return np.concatenate(
            [self.curve(X[rows], draws[:, :-1]).mean(axis=0) for rows in blocks(len(X), len(draws))]
        )

    def predictive(self, X: Array, sigma: Array | None, draws: Array) -> StudentMixture:
        """Return the distribution of y at X, or that of the curve if there is no `sigma`."""
        weights, curves = np.full(len(draws), 1 / len(draws)), self.curve(X, draws[:, :-1])
        if sigma is None:
            return StudentMixture(weights, curves, np.zeros(1), np.inf)
        return StudentMixture(weights, curves, np.sqrt(draws[:, -1:]) * sigma, self.noise.df)
