"""The fit behind predictions: the likeliest variances, and a normal posterior given them."""

from functools import cached_property
from itertools import islice

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from skwbic.inference.model import Gaussian
from skwbic.inference.smooth.newton import ascend, summit
from skwbic.models.additive.design import Gram, Sites
from skwbic.models.additive.elimination import Solution
from skwbic.models.additive.problem import Problem, sites_at
from skwbic.models.additive.variances import Moments, Setting
from skwbic.models.glm.families.real import Normal
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

MAX_UPDATES = 50
SETTLED = 0.02
"""The step in every variance's normal quantile below which the updates stop."""
UPDATES_PER_PASS = 3
MAX_PASSES = 100
LEAST_GAIN = 0.01
"""The nats that another pass over the rows must add."""
LEAST_STRIDE = 2.0**-12
N_NODES = 7
ROUNDING = 1e-13
"""The share of a sum of squares that its difference from another cannot resolve."""
INTERPOLATED = 1e-6
"""The share that is taken for noise at least, where the terms could pass through every row."""
MOST_INFLATION = 1e13
"""Of a coefficient's variance by the others, beyond which its pivot is mostly rounding."""
DIFFERENCE = 0.01
MANY_VARIANCES = 64
"""More are taken for independent, since their joint curvature needs a solution for each."""
LEAST_CURVATURE = 0.5
"""Of the variances' log posterior, along a ridge. The prior alone has 1."""


class Fit:
    """A normal approximation of the coefficients' posterior, at the variances `theta`.

    The likelihood is replaced by `sites`, so it is exact where the family is normal.
    """

    extra: Gaussian
    """The posterior of the family's extra parameters."""
    noise = 1.0
    """The factor by which the variances of the sites and of the prior are both too small."""

    def __init__(self, problem: Problem, sites: Sites, extra: Array) -> None:
        self.problem, self.sites, self._held = problem, sites, extra
        self.gram: Gram = problem.design.gram(sites)
        self.prior_unit = float(np.exp(extra[0])) if problem.rows.has_noise else 1.0
        """The factor on the terms' variances, as the sites see them."""

    def _noise(self, solution: Solution) -> float:
        return 1.0

    def _solve(self, theta: Array) -> tuple[Setting, Solution, Moments, Moments]:
        """Return what the data show of each variance, and what they would show if it were right."""
        problem, variances = self.problem, self.problem.variances
        setting = variances.at(theta[None])
        solution = Solution(self.gram, problem.scales(setting, self._held[None]), problem.ridge)
        found = solution.products(variances, solution.mean, solution.mean / self._noise(solution))
        return setting, solution, found, solution.freedom(variances)

    def settle(self, theta: Array, n_updates: int = MAX_UPDATES) -> None:
        """Move the variances from `theta` towards their posterior mode."""
        stride, last = np.ones(len(theta)), np.zeros(len(theta))
        for update in range(n_updates + 1):
            setting, solution, found, expected = self._solve(theta)
            # Where terms can fit y exactly, their variances grow until rounding hides the prior.
            if update and not solution.inflation[0] < MOST_INFLATION:
                break
            self.solution, self.theta, step = solution, theta, setting.step(found, expected)[0]
            if not np.abs(step).max(initial=0.0) > SETTLED:
                break
            # Steps that keep their direction lengthen, and those that reverse it shorten.
            stride = np.where(step * last > 0, np.minimum(1.3 * stride, 1.8), stride)
            stride = np.where(step * last < 0, np.clip(stride / 1.5, 0.3, 1.0), stride)
            theta, last = theta + (stride * step).clip(-1, 1), step
        self.noise, self.coefficients = self._noise(self.solution), self.solution.coefficients[0]

    @cached_property
    def doubt(self) -> tuple[Array, Array]:
        """A root of the posterior covariance of `theta`, and the coefficients' slopes along it."""
        variances = self.problem.variances
        if variances.n_dim > MANY_VARIANCES and not variances.correlated:
            setting, solution, found, expected = self._solve(self.theta)
            spreads = setting.curvatures(found, expected)[0] ** -0.5
            pulls = (
                solution.mean[0, :, None] * variances.membership() * 2 * setting.slopes * spreads
            )
            moves = solution.scales.outward(solution.colour(solution.whiten(pulls[None])))
            return np.diag(spreads), moves[0]
        gradients, coefficients = [], []
        for theta in self.theta + DIFFERENCE * np.eye(len(self.theta) + 1, len(self.theta), -1):
            setting, solution, found, expected = self._solve(theta)
            gradients.append(setting.gradient(found.less(expected))[0] - theta)
            coefficients.append(solution.coefficients[0])
        bend, slopes = ((np.array(at)[1:] - at[0]) / DIFFERENCE for at in (gradients, coefficients))
        curvatures, axes = np.linalg.eigh(-(bend + bend.T) / 2)
        root = axes / np.sqrt(np.maximum(curvatures, LEAST_CURVATURE))
        return root, slopes.T @ root

    def spread(self, *, of_variances: bool) -> tuple[Array, Array]:
        """Return `Solution.spread`, widened if asked by the doubt in the variances.

        That is to first order, as in Kass and Steffey (1989).
        """
        loadings, own = (part * np.sqrt(self.noise) for part in self.solution.spread())
        if of_variances:
            loadings = np.concatenate([loadings, self.doubt[1][None]], axis=2)
        return loadings, own


class NormalFit(Fit):
    """The fit under normal noise, whose variance is integrated out. It takes one pass."""

    def __init__(self, problem: Problem, theta: Array) -> None:
        rows, extra = problem.rows, np.zeros((1, 1))
        origin = np.zeros((1, 1, len(rows.X)))
        at_origin = rows.expand(origin, extra)
        sites = Sites(at_origin.slope, rows.curvature(origin, extra))
        super().__init__(problem, sites, extra[0])
        self.squares = float(np.sum(sites.pull * (sites.pull / sites.weight[0])))
        self.log_constant = float(at_origin.by_row.sum()) + self.squares / 2
        self.freedom = max(rows.n - rows.flat.width, 1.0)
        can_interpolate = not rows.has_more_than(problem.design.n_coefficients)
        self._floor = (INTERPOLATED if can_interpolate else ROUNDING) * max(self.squares, rows.n)
        self.settle(theta)
        self.extra = Gaussian(np.log([self.noise]), np.sqrt([[2 / self.freedom]]))

    def unexplained(self, solution: Solution) -> Array:
        """Return the penalised sum of squares at each walker's mode."""
        left = self.squares - np.square(solution.white).sum(axis=1)
        return np.abs(left) + self._floor

    def _noise(self, solution: Solution) -> float:
        return float(self.unexplained(solution)[0]) / self.freedom


def symmetric_root(covariances: Array) -> Array:
    """Take the root of each row's matrix, in shape (predictors, predictors, rows)."""
    if len(covariances) == 1:
        return np.sqrt(covariances)
    values, axes = np.linalg.eigh(covariances.T)
    return ((axes * np.sqrt(values.clip(0))[:, None]) @ axes.swapaxes(1, 2)).T


class Marginals:
    """The normal posterior of each row's predictors, over which the likelihood is averaged."""

    def __init__(self, fit: Fit) -> None:
        design, self.rows = fit.problem.design, fit.problem.rows
        self.mean = design.predictors(fit.coefficients[None])
        self._root = symmetric_root(design.covariances(*fit.solution.spread())[0])
        k = design.n_predictors
        nodes, weights = hermegauss(N_NODES if k == 1 else 2)
        self._nodes = np.sqrt(k) * np.kron(np.eye(k), nodes[:, None])
        self._weights = np.tile(weights, k) / (k * weights.sum())
        self._blocks = list(blocks(len(design.X), len(self._nodes) * k * k, at_least=64))

    def _points(self, rows: slice, extra: Array) -> tuple[Array, Array, slice]:
        eta = self.mean[..., rows] + np.tensordot(self._nodes, self._root[..., rows], 1)
        return eta, np.tile(extra, (len(eta), 1)), rows

    def __call__(self, extras: Array) -> tuple[Array, Array]:
        """Return the mean of log L plus the extras' log prior, and its gradient in them."""
        precision = self.rows.family.extra_precision
        value, gradient = -precision * np.square(extras).sum(axis=1) / 2, -precision * extras
        for i, extra in enumerate(extras):
            for rows in self._blocks:
                found = self.rows.expand(*self._points(rows, extra))
                value[i] += self._weights @ found.by_row.sum(axis=1)
                gradient[i] += self._weights @ found.by_extra
        return value, gradient

    def sites(self, extra: Array) -> Sites:
        """Return the sites that have the likelihood's mean slope and curvature."""
        slopes, bends = [], []
        for rows in self._blocks:
            points = self._points(rows, extra)
            slopes.append(np.tensordot(self._weights, self.rows.expand(*points).slope, 1))
            bends.append(np.tensordot(self._weights, self.rows.curvature(*points), 1))
        return sites_at(self.mean, *(np.concatenate(x, axis=-1)[None] for x in (slopes, bends)))


def variational_fit(problem: Problem, theta: Array, previous: Fit | None = None) -> Fit:
    """Return the normal posterior that is nearest the true one (Opper and Archambeau, 2009).

    Unlike a mode with its curvature, it stays clear of the wall that a level without events makes.
    """
    rows, family = problem.rows, problem.family
    if previous:
        sites, extra = previous.sites, previous.extra.mean
    else:
        guess = family.first_guess(rows.y) - rows.offset
        extra, eta = np.zeros(family.n_extra), np.tile(guess, (1, family.n_predictors, 1))
        slope = rows.expand(eta, extra[None]).slope
        sites = sites_at(eta, slope, rows.curvature(eta, extra[None]))
    best: Fit | None = None
    height, stride, goal = -np.inf, 1.0, sites
    for _ in range(MAX_PASSES):
        fit = Fit(problem, sites, extra)
        with np.errstate(all="ignore"):
            fit.settle(theta, UPDATES_PER_PASS if stride > 0.2 else 0)
            marginals = Marginals(fit)
            value = _fit_extras(fit, marginals, extra)
        value -= fit.solution.divergence()[0] + fit.theta @ fit.theta / 2
        gain = value - height
        if best is None or gain > 0:
            best, height, theta, extra = fit, value, fit.theta, fit.extra.mean
            goal, stride = marginals.sites(extra), min(2 * stride, 1.0)
        else:
            stride /= 3
        if abs(gain) < LEAST_GAIN * min(1, 3 * stride) or stride < LEAST_STRIDE:
            break
        sites = Sites(*(a + stride * (b - a) for a, b in zip(best.sites, goal, strict=True)))
    assert best is not None
    return best


def _fit_extras(fit: Fit, marginals: Marginals, start: Array) -> float:
    """Improve the family's extra parameters, and return the mean log L that results."""
    value = float(marginals(start[None])[0][0])
    fit.extra = Gaussian(start, np.eye(len(start)))
    if not len(start) or not np.isfinite(value):
        return value
    iterates = ascend(marginals, lambda _: np.empty((0, 0)), start)
    found = summit(islice(iterates, UPDATES_PER_PASS), LEAST_GAIN / 10)
    fit.extra = Gaussian(found.point, found.scale)
    return found.value


def fit_problem(problem: Problem, previous: Fit | None = None) -> Fit:
    """Fit from the prior's median, or from a `previous` fit of some of the same terms."""
    variances = problem.variances
    theta = np.zeros(variances.n_dim)
    if previous:
        known = previous.problem.variances
        for term in known.laws.keys() & variances.laws.keys():
            theta[variances.index(term)] = previous.theta[known.index(term)]
    if type(problem.family) is Normal:
        return NormalFit(problem, theta)
    return variational_fit(problem, theta, previous)
