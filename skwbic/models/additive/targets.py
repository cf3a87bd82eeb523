"""L with the penalised coefficients integrated out, as a target for emcee and for the maximum."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import digamma, gammaln, zeta

from skwbic.inference.model import Evaluation, Gaussian
from skwbic.inference.smooth.newton import Objective, inverse_root, log_density_of
from skwbic.models.additive.elimination import Solution
from skwbic.models.additive.fitting import Fit, NormalFit
from skwbic.models.additive.variances import LOG_ROOT_TAU, Moments, Setting
from skwbic.numerics.arrays import Array

BATCH = 2**19
"""The numbers in the arrays of the walkers that are evaluated together."""
LEVEL = 1e-4
"""The slope, in nats a standard deviation, at which a climb has arrived."""
DIFFERENCE = 0.1
"""In standard deviations."""
WIDEST = 1.5
"""No normal approximation is wider than this many of the prior's deviations, in the variances."""


LeftOut = Callable[[slice], Array]


def climb(objective: Objective, start: Gaussian, level: float) -> tuple[Gaussian, float, float]:
    """Return the summit with a rough covariance, its height, and the slope that is left there."""

    def downhill(white: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, gradient = objective((start.mean + start.scale @ white)[None])
        if not np.isfinite(value[0] + gradient.sum()):
            return np.inf, np.zeros(len(white))
        return -value[0], -gradient[0] @ start.scale

    origin = np.zeros(len(start.mean))
    if not len(origin):
        return start, -downhill(origin)[0], 0.0
    found = minimize(downhill, origin, jac=True, method="BFGS", options={"gtol": level})
    point = start.mean + start.scale @ found.x
    return Gaussian(point, start.scale), -found.fun, float(np.abs(found.jac).max())


class Integrated(ABC):
    """A smooth target whose first coordinates are the variances' standard normal parameters."""

    n_dim: int
    width: int
    """The numbers that one walker's evaluation holds."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.problem, self.variances = fit, fit.problem, fit.problem.variances

    @abstractmethod
    def _evaluate(self, theta: Array, beta: float) -> Evaluation: ...

    @abstractmethod
    def log_likelihood(self, theta: Array) -> tuple[Array, Array]:
        """Return log L, at its best over the parameters that `theta` lacks, and its gradient."""

    @abstractmethod
    def complete(
        self, theta: Array, beta: float, n_copies: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw the family's extras and the coefficients, in shape (copies, walkers, those).

        Also return each draw's log importance weight, whose mean is the exact L over this one.
        """

    @abstractmethod
    def left_out(self, theta: Array, extra: Array, coefficients: Array) -> LeftOut | None:
        """Return `Model.left_out` at draws, given as their three parts, if anything integrates."""

    def batches(self, theta: Array) -> Iterator[Array]:
        """Split walkers so that their arrays stay small."""
        step = max(BATCH // self.width, 1)
        return (theta[start : start + step] for start in range(0, len(theta), step))

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate prior x L**beta."""
        parts = [self._evaluate(batch, beta) for batch in self.batches(theta)]
        return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))

    def guess(self, beta: float) -> Gaussian:
        """Return what the fit suggests of prior x L**beta."""
        root = self.fit.doubt[0]
        spreads = np.square(root).sum(axis=0).clip(max=1)
        return Gaussian(self.fit.theta, root / np.sqrt(beta + (1 - beta) * spreads))

    def modes(self, beta: float) -> list[Gaussian]:
        """Return the one mode. Terms that can stand in for each other give the posterior arms.

        The engine then walks along gradients, where independent proposals would miss them.
        """
        return [self.laplace(beta)]

    def laplace(self, beta: float) -> Gaussian:
        """Return the normal approximation at the mode of prior x L**beta."""
        objective = log_density_of(self, beta)
        (mode, scale), _, _ = climb(objective, self.guess(beta), 300 * LEVEL)
        steps = DIFFERENCE * np.vstack([-scale.T, scale.T])
        with np.errstate(all="ignore"):
            behind, ahead = np.split(objective(mode + steps)[1] @ scale, 2)
        bend = np.nan_to_num(behind - ahead) / (2 * DIFFERENCE)
        root = scale @ inverse_root((bend + bend.T) / 2)
        # Along a ridge the curvature at the mode can vanish, but the prior still holds.
        _, spreads, axes = np.linalg.svd(root[: self.variances.n_dim])
        shrinkage = np.ones(self.n_dim)
        shrinkage[: len(spreads)] = WIDEST / np.maximum(spreads, WIDEST)
        return Gaussian(mode, root @ axes.T * shrinkage)


def standard_log_density(values: Array) -> Array:
    """Return the log density of rows of independent standard normals."""
    return -np.square(values).sum(axis=-1) / 2 - values.shape[-1] * LOG_ROOT_TAU


class Collapsed(Integrated):
    """Under normal noise the fixed effects and the noise variance integrate out too, exactly.

    Tempering L tempers them, and not the penalised coefficients inside it. That is the same
    system of equations with the fixed effects' prior variance multiplied by beta.
    """

    fit: NormalFit

    def __init__(self, fit: NormalFit) -> None:
        super().__init__(fit)
        self.n_dim, self.width = self.variances.n_dim, fit.gram.panel.size + 1
        self._is_fixed = self.problem.is_fixed[self.problem.design.n_blocked :]

    def _solve(self, theta: Array, beta: float) -> tuple[Setting, Solution, float, Array]:
        """Also return the shape and the rate of the posterior of 1 / s²."""
        problem, setting = self.problem, self.variances.at(theta)
        scales = setting.scales.times(np.where(problem.is_fixed, np.sqrt(beta), 1.0))
        solution = Solution(self.fit.gram, scales, problem.ridge)
        shape = (beta * problem.rows.n - problem.rows.flat.width) / 2
        return setting, solution, shape, beta * self.fit.unexplained(solution) / 2

    def _of_fixed(self, solution: Solution, value: float) -> Moments:
        each = np.tile(value * self.problem.is_fixed, (len(solution.white), 1))
        return self.variances.gather(solution.scales, each)

    def _evaluate(self, theta: Array, beta: float) -> Evaluation:
        problem, variances, rows = self.problem, self.variances, self.problem.rows
        setting, solution, shape, rate = self._solve(theta, beta)
        first, n, precision = problem.n_penalised, rows.n, shape / rate
        pivots, ridge = solution.log_pivots, problem.ridge[first:]
        level = self.fit.log_constant + pivots[:, :first].sum(axis=1)
        log_density = beta * level + pivots[:, first:].sum(axis=1) + standard_log_density(theta)
        log_density += gammaln(shape) - shape * np.log(rate)
        log_density += rows.flat.width * LOG_ROOT_TAU + rows.effects.log_flat_density

        fixed = solution.mean[:, first:] * ridge
        root = solution.loadings[:, first:][..., self._is_fixed]
        trust = np.eye(problem.n_fixed) - (root.swapaxes(1, 2) * ridge) @ root
        misfit = rate / beta - np.square(fixed).sum(axis=1) / 2
        mean = level - n / 2 * (np.log(rate) - digamma(shape)) - misfit * precision
        mean -= trust.trace(0, 1, 2) / (2 * beta)
        variance = n**2 / 4 * zeta(2, shape) + misfit * precision * (misfit * precision - n) / shape
        variance += precision * np.square(fixed[:, None] @ root).sum(axis=(1, 2)) / beta
        variance += np.square(trust).sum(axis=(1, 2)) / (2 * beta**2)

        found = solution.products(variances, solution.mean, solution.mean * precision[:, None])
        excess = found.less(solution.freedom(variances, np.where(self._is_fixed, 1 / beta, 1.0)))
        # The fixed effects' own prior is not tempered.
        excess = excess.less(self._of_fixed(solution, 1 / beta - 1))
        return Evaluation(log_density, mean, beta * setting.gradient(excess) - theta, variance)

    def log_likelihood(self, theta: Array) -> tuple[Array, Array]:
        problem, variances, n = self.problem, self.variances, self.problem.rows.n
        setting = variances.at(theta)
        solution = Solution(self.fit.gram, setting.scales, 1.0 * ~problem.is_fixed)
        noise = self.fit.unexplained(solution) / n
        value = self.fit.log_constant + solution.log_pivots[:, : problem.n_penalised].sum(axis=1)
        penalised = solution.mean * ~problem.is_fixed
        found = solution.products(variances, penalised, penalised / noise[:, None])
        excess = found.less(solution.freedom(variances, 1.0 * ~self._is_fixed))
        excess = excess.less(self._of_fixed(solution, -1.0))
        return value - n / 2 * (np.log(noise) + 1), setting.gradient(excess)

    def complete(
        self, theta: Array, beta: float, n_copies: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        _, solution, shape, rate = self._solve(theta, beta)
        noise = rate[:, None, None] / rng.gamma(shape, size=(len(theta), 1, n_copies))
        white = rng.standard_normal((*solution.white.shape, n_copies)) * np.sqrt(noise)
        white[:, self.problem.is_fixed] /= np.sqrt(beta)
        coefficients = solution.scales.outward(solution.colour(solution.white[..., None] + white))
        draws = np.concatenate([np.log(noise), coefficients], axis=1).transpose(2, 0, 1)
        return draws, np.zeros(draws.shape[:2])

    def left_out(self, theta: Array, extra: Array, coefficients: Array) -> LeftOut:
        """Given the variances, a row that is left out follows Student's t."""
        design, (pull, weight) = self.problem.design, self.fit.sites
        precision = weight[0, 0, 0] / self.problem.rows.weights
        distinct, index = np.unique(theta, axis=0, return_inverse=True)
        parts = []
        for batch in self.batches(distinct):
            _, solution, shape, rate = self._solve(batch, 1.0)
            kept = (1 - precision * design.covariances(*solution.spread())[:, 0, 0]).clip(1e-12)
            missed = (
                pull[0] / weight[0, 0] - design.predictors(solution.coefficients)[:, 0]
            ) / kept
            left = 2 * rate[:, None] - precision * kept * np.square(missed)
            variance = np.maximum(left, 1e-12 * rate[:, None]) / (
                (2 * shape - 1) * precision * kept
            )
            parts.append(stats.t.logpdf(missed, 2 * shape - 1, scale=np.sqrt(variance)))
        found = np.concatenate(parts)
        return lambda rows: found[index.ravel(), rows]
