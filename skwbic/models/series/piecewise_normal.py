"""Polynomial stretches under one normal noise.

About a flat overall level, each stretch's coefficients have Zellner's prior on its own rows, with
one g. A placement then enters the integral only as exp(-rate x RSS), where the rate is
beta x trust / 2s². So of the three hyperparameters, only the rate needs the recursion.
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.model import FLAT_INTERCEPT, JEFFREYS_NOISE, Maximum
from skwbic.models.linear.conjugate import InverseGamma, log_g_range, max_log_likelihood
from skwbic.models.series.piecewise import PiecewiseModel
from skwbic.models.series.stretches import Stretches
from skwbic.numerics.arrays import Array
from skwbic.numerics.least_squares import rss_floor
from skwbic.numerics.predictive import Predictive, StudentMixture
from skwbic.numerics.quadrature import STEP, log_sum_exp
from skwbic.numerics.strata import Empirical, stratify

MAX_DEGREE = 3
CANCELLATION = 1e-11
"""The share of the total sum of squares below which a slope's residuals are rounding."""
SPACING = 1.1
"""Of the log rates, in their standard deviations. The trapezoid rule is then exact to 1e-7."""
DEPTH = 18.0
"""A rate whose mass is surely this far below the largest is left out."""


class NormalStretches(Stretches):
    """The least-squares polynomial of any stretch, about its last x."""

    def __init__(self, x: Array, y: Array, weights: Array, degree: int, min_size: int) -> None:
        if degree > MAX_DEGREE:
            raise ValueError(f"degree={degree:,} passes the limit of {MAX_DEGREE} for stretches.")
        floor = rss_floor(y, weights)
        super().__init__(x, y, weights, degree, min_size)
        self.within = float(weights @ np.square(y - self.y[self.units]))
        self.total = float(weights @ np.square(y - self.mean))
        self.floor = max(floor, CANCELLATION * self.total * (degree > 0))

    def eliminated(self, end: int) -> Array:
        """Return the Gram matrices of [powers, y] after Gaussian elimination, by start.

        Only their upper triangles mean anything. The last pivot is the residual sum of squares.
        """
        size, back = self.degree + 2, slice(end - 1, None, -1)
        columns = np.ones((size, end))
        for power in range(1, size - 1):
            columns[power] = columns[power - 1] * (self.x[back] - self.x[end - 1])
        columns[-1] = self.y[back] - self.y[end - 1]
        gram = (columns[:, None] * (columns * self.weights[back])).cumsum(axis=-1)
        gram = gram[..., ::-1][..., : self.n_starts[end]]
        least = [1e-15 * gram[i, i] for i in range(size - 1)]
        for i, bound in enumerate(least):
            gram[i, i] = np.maximum(gram[i, i], bound)
            gram[i + 1 :, i + 1 :] -= gram[i, i + 1 :, None] * (gram[i, i + 1 :] / gram[i, i])
        return gram

    def solve(self, gram: Array, noise: Array | float = 0.0) -> Array:
        """Return coefficients of y less its last value; white `noise` gets covariance (X'X)⁻¹."""
        size = self.degree + 1
        found = gram[:size, -1] + noise * np.sqrt(np.einsum("iis->is", gram)[:size])
        for i in reversed(range(size)):
            found[i] /= gram[i, i]
            found[:i] -= gram[:i, i] * found[i]
        return found

    def best_scores(self, end: int) -> Array:
        return -self.eliminated(end)[-1:, -1].clip(0)

    def scores(self, end: int, nodes: Array) -> Array:
        return nodes * self.best_scores(end)


class NormalPiecewise(PiecewiseModel[NormalStretches]):
    """A node is a rate. With no change, this is the polynomial under `ZellnerSiow`."""

    improper_factors = frozenset([FLAT_INTERCEPT, JEFFREYS_NOISE])

    def __init__(self, series: NormalStretches, n_changes: int) -> None:
        super().__init__(series, n_changes)
        self.n_parameters += 1

    @cached_property
    def _least(self) -> tuple[float, float]:
        """The best placement's residual sum of squares: between units, and in all."""
        between = -self.series.best(self.n_changes)[0]
        return between, max(between + self.series.within, self.series.floor)

    def maximum(self) -> Maximum:
        if self.n <= self.n_coefficients + 1e-9:
            raise UndefinedCriterionError(
                f"The stretches interpolate all {self.n:g} rows, so the likelihood has no "
                "maximum. Lower n_changes or degree."
            )
        constant = -self.n / 2 * np.log(2 * np.pi)
        best = max_log_likelihood(self._least[1], None, n=self.n, log_constant=constant)
        return Maximum(float(best), self.n_parameters)

    def check_posterior(self, beta: float) -> None:
        if beta * self.n < 2:
            raise UndefinedCriterionError(
                f"The noise of a piecewise model needs beta x n of at least 2; got "
                f"{beta * self.n:.3g}, where n is the sum of sample_weight."
            )

    @cached_property
    def _g_nodes(self) -> tuple[Array, Array]:
        """Values of g, and the log of their prior masses."""
        prior, total = InverseGamma(0.5, self.n / 2), self.series.total
        bounds = log_g_range(prior, self.n_coefficients, self.n * total / self._least[1])
        step = min(STEP, self.n_coefficients**-0.5)
        log_g = np.arange(*bounds, step)
        return np.exp(log_g), prior.log_density(log_g) + np.log(step)

    def _joint(self, rates: Array, beta: float) -> Array:
        """Return the log density of log rate, by node of g, were all placements the best."""
        (g, log_prior), n, rss = self._g_nodes, self.n, self._least[1]
        # 2 pi s² = pi x beta x trust / rate, and beta x shrinkage / 2s² = rate / (beta g).
        by_g = log_prior - (self.n_coefficients - 1) / 2 * np.log1p(beta * g)
        by_g += (beta * n - 1) / 2 * np.log1p(1 / (beta * g)) - np.log(beta * n) / 2
        by_rate = (beta * n - 1) / 2 * np.log(rates / (np.pi * beta)) - rates * rss
        return by_g + by_rate - rates * max(self.series.total, rss) / (beta * g)

    def _log_masses(self, betas: Array) -> tuple[Array, Array]:
        beta, (between, rss) = betas[len(betas) // 2], self._least
        shape = (beta * self.n - 1) / 2
        step, reach = min(SPACING / np.sqrt(shape), STEP), np.sqrt(2 * DEPTH / shape)
        # The lattice depends on beta and n alone, so every number of changes meets the same rates.
        least_trust = 1 / (1 + 1 / (beta * self._g_nodes[0][0]))
        lowest = np.log(least_trust * shape / max(self.series.total, rss)) - reach - reach**2 / 2
        highest = np.log(shape / rss) + reach
        rates = np.exp(step * np.arange(lowest // step, highest // step + 2))[:, None]
        ceiling = log_sum_exp(self._joint(rates, beta), axis=1)
        # What the other placements lose against the best is convex and falls with the rate, so
        # chords between the rates that are known bound it from above at the rest.
        known, losses = np.zeros(len(rates), bool), np.zeros(len(rates))
        while True:
            chords = np.interp(rates[:, 0], np.r_[0, rates[known, 0]], np.r_[0, losses[known]])
            if not (new := ~known & (ceiling + chords > np.max(ceiling + chords) - DEPTH)).any():
                break
            losses[new] = self.series.log_means(rates[new], self.n_changes)
            losses[new] += rates[new, 0] * between
            known |= new
        ceilings = [log_sum_exp(self._joint(rates[known], each), axis=1) for each in betas]
        return rates[known], np.array(ceilings) + losses[known] + np.log(step)

    @cached_property
    def _mean_trust(self) -> Array:
        """How far the stretches are believed over the overall level, at each posterior node."""
        g = self._g_nodes[0]
        return softmax(self._joint(self._posterior(1.0)[0], 1.0), axis=1) @ (g / (1 + g))

    def _expected(self, end: int, chances: Array, nodes: Array) -> Array:
        series, trusted = self.series, self._mean_trust @ chances
        found = series.solve(series.eliminated(end)) * trusted
        found[0] += trusted * (series.y[end - 1] - series.mean) + chances.sum(axis=0) * series.mean
        return found

    def _complete(self, ends: Array, nodes: Array, beta: float, rng: np.random.Generator) -> Array:
        series, size = self.series, len(ends)
        g = np.empty(size)
        for rate in np.unique(nodes):
            here, shares = nodes[:, 0] == rate, softmax(self._joint(rate, beta))
            g[here] = rng.choice(self._g_nodes[0], here.sum(), p=shares)
        trust = beta * g / (1 + beta * g)
        variance = beta * trust / (2 * nodes[:, 0])
        level = rng.normal(series.mean, np.sqrt(variance * (1 + beta * g) / (beta * self.n)))
        found = np.empty((series.degree + 1, size, self.n_changes + 1))
        for end in np.unique(ends[:, 1:]).tolist():
            draws, stretches = np.nonzero(ends[:, 1:] == end)
            noise = rng.standard_normal((len(found), len(draws)))
            noise *= np.sqrt(variance / (beta * trust))[draws]
            fits = series.solve(series.eliminated(end)[..., ends[draws, stretches]], noise)
            fits[0] += series.y[end - 1]
            found[:, draws, stretches] = trust[draws] * fits
        found[0] += (level / (1 + beta * g))[:, None]
        return np.c_[found.swapaxes(0, 1).reshape(size, -1), variance]

    def parameters(self, theta: Array) -> dict[str, Array]:
        return super().parameters(theta) | {"noise_variance": theta[:, -1]}

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        (x, y, _), variance = self.series.rows, theta[:, -1:]
        squares = np.square(y[rows] - self.curves(theta, x[rows]))
        return -(np.log(2 * np.pi * variance) + squares / variance) / 2

    def predictive(self, theta: Array, x: Array, scales: Array | None) -> Predictive:
        curves = self.curves(theta, x)
        curves += self.mean(x) - curves.mean(axis=0)
        if scales is None:
            return Empirical(curves)
        weights, locations, variances = stratify(curves, theta[:, -1])
        return StudentMixture(weights, locations, np.sqrt(variances) * scales, np.inf)
