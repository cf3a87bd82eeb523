"""Any family's L, by Laplace's method over the penalised coefficients, and its exact correction."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logit

from skwbic.inference.model import Evaluation, Gaussian
from skwbic.models.additive.elimination import Solution, by_level
from skwbic.models.additive.fitting import Fit
from skwbic.models.additive.problem import Expansion, clipped, members, sites_at, weigh
from skwbic.models.additive.targets import Integrated, LeftOut, standard_log_density
from skwbic.models.additive.terms import Group
from skwbic.models.additive.variances import Moments, Scales, Setting
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

MAX_ITERATIONS = 60
MAX_HALVINGS = 30
ARRIVED = 1e-7
"""The nats left to gain at which Newton's method stops; its last step is taken to first order."""
DIFFERENCE = 1e-4
N_REFINEMENTS = 4
"""The sweeps that restore clipped curvature to a solution."""
LINE_NODES, LATTICE_NODES, LATTICE_STEP = 25, 101, 40
"""The nodes for a level of one coefficient, and Korobov's lattice for a level of more."""
NODE_SCALE = 0.9
"""Of the logistic distribution that spreads the nodes, in a level's standard deviations."""


STEPS = np.linspace(-7, 7, 41)
SHIFTS, LOG_WIDTHS = 2 * np.sinh(STEPS / 2), np.log(np.cosh(STEPS / 2))
"""A rule, in standard deviations, that also covers the wider posterior of a level less a row."""
MAX_LEFT_OUT = 2**25
"""The draws times rows up to which leave-one-out integrates over the levels."""


class Mode(NamedTuple):
    """The penalised coefficients' posterior, given all that L depends on."""

    setting: Setting
    scales: Scales
    """Those of the fixed effects too, which in `solution` are held by scales of 0."""
    solution: Solution
    eta: Array
    drift: Array
    """From the mode to the mean, to first order, in standard coefficients."""
    log_likelihood: Array
    excess: Moments
    by_extra: Array
    by_fixed: Array


class Laplace(Integrated):
    """A point holds the variances' parameters, the family's extras, and the fixed effects."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        problem, design = self.problem, self.problem.design
        self.rows, self.design = problem.rows, design
        self._edges = np.cumsum([self.variances.n_dim, problem.family.n_extra])
        self.n_dim = int(self._edges[1]) + problem.n_fixed
        self.width = fit.gram.panel.size + len(design.X) * fit.gram.panel.shape[2]

    def guess(self, beta: float) -> Gaussian:
        variances, fit, n_fixed = super().guess(beta), self.fit, self.problem.n_fixed
        first = self.problem.n_penalised
        loadings = fit.solution.spread()[0][0, first:]
        others = block_diag(fit.extra.scale, loadings[:, loadings.shape[1] - n_fixed :])
        mean = np.r_[variances.mean, fit.extra.mean, fit.coefficients[first:]]
        return Gaussian(mean, block_diag(variances.scale, others / np.sqrt(beta)))

    def _mode(self, points: Array) -> Mode:
        problem, design, rows = self.problem, self.design, self.rows
        theta, extra, fixed = np.split(points, self._edges, axis=1)
        setting = self.variances.at(theta)
        whole = problem.scales(setting, extra)
        scales, ridge = whole.times(~problem.is_fixed), np.ones(design.n_coefficients)
        held = np.hstack([np.zeros((len(points), problem.n_penalised)), fixed])
        base = design.predictors(held)

        def moved(standard: Array) -> Array:
            return design.predictors(scales.outward(standard[..., None])[..., 0])

        def solve(by_row: Array) -> Array:
            gradient = scales.inward(design.collect(by_row)[..., None])
            return solution.colour(solution.whiten(gradient))[..., 0]

        def at(standard: Array) -> tuple[Array, Expansion, Array]:
            eta = base + moved(standard)
            found = rows.expand(eta, extra)
            height = found.by_row.sum(axis=1) - np.square(standard).sum(axis=1) / 2
            return eta, found, np.where(np.isnan(height), -np.inf, height)

        # The fit's own sites give the first step, at no pass over the rows.
        gram = self.fit.gram
        pull = gram.pull - fixed @ gram.panel[0, :, gram.panel.shape[2] - problem.n_fixed :].T
        point = Solution(gram._replace(pull=pull), scales, ridge).mean
        eta, found, height = at(point)
        for _ in range(MAX_ITERATIONS):
            bend = rows.curvature(eta, extra)
            sites = sites_at(eta - base, found.slope, bend)
            solution = Solution(design.gram(sites), scales, ridge)
            step, lost = solution.mean - point, sites.weight - bend
            for _ in range(N_REFINEMENTS * bool(lost.any())):
                step = solution.mean - point + solve(weigh(lost, moved(step)))
            shift = moved(step)
            gain = ((found.slope * shift).sum(axis=(1, 2)) - (point * step).sum(axis=1)) / 2
            is_climbing = gain > ARRIVED
            if not is_climbing.any():
                break
            for _ in range(MAX_HALVINGS):
                eta, found, reached = at(point + step)
                if not (falls := is_climbing & (reached < height - 1e-12 * np.abs(height))).any():
                    break
                step[falls] /= 2
            point, height = point + step, reached

        # The determinant depends on eta, and so pulls on everything that moves the mode.
        covariance = design.covariances(*solution.spread())

        def slope_of_volume(along_eta: Array | float, along_extra: Array | float) -> Array:
            ahead, behind = (
                clipped(rows.curvature(eta + sign * along_eta, extra + sign * along_extra))
                for sign in (DIFFERENCE, -DIFFERENCE)
            )
            return np.einsum("wabr,wabr->wr", covariance, behind - ahead) / (4 * DIFFERENCE)

        size = np.sqrt(problem.family.unit * np.exp(self.fit.extra.mean.sum() * rows.has_noise))
        axes = size * np.eye(design.n_predictors)[..., None]
        tug = np.stack([slope_of_volume(axis, 0.0) for axis in axes], axis=1) / size
        drift = solve(tug)
        for _ in range(N_REFINEMENTS * bool(lost.any())):
            drift = solve(tug + weigh(lost, moved(drift)))
        value = height + gain + solution.log_pivots.sum(axis=1) + (tug * shift).sum(axis=(1, 2))
        point, further = point + step, shift + moved(drift)
        by_extra = found.by_extra
        for i, axis in enumerate(np.eye(extra.shape[1])):
            ahead, behind = (
                rows.expand(eta, extra + s * axis).slope for s in (DIFFERENCE, -DIFFERENCE)
            )
            by_extra[:, i] += ((ahead - behind) * further).sum(axis=(1, 2)) / (2 * DIFFERENCE)
            by_extra[:, i] += slope_of_volume(0.0, axis).sum(axis=1)
        by_fixed = design.collect(found.slope + tug - weigh(bend, further))[:, problem.is_fixed]
        excess = solution.products(self.variances, point, point + 2 * drift)
        excess = excess.less(solution.freedom(self.variances))
        if rows.has_noise:
            by_extra += excess.total()[:, None] / 2
        eta = base + moved(solution.mean)
        return Mode(setting, whole, solution, eta, drift, value, excess, by_extra, by_fixed)

    def log_likelihood(self, theta: Array) -> tuple[Array, Array]:
        return self._log_likelihood(self._mode(theta))

    def _log_likelihood(self, mode: Mode) -> tuple[Array, Array]:
        by_theta = mode.setting.gradient(mode.excess)
        return mode.log_likelihood, np.hstack([by_theta, mode.by_extra, mode.by_fixed])

    def _evaluate(self, points: Array, beta: float) -> Evaluation:
        problem, rows, mode = self.problem, self.rows, self._mode(points)
        value, gradient = self._log_likelihood(mode)
        theta, extra, fixed = np.split(points, self._edges, axis=1)
        sizes, ridge = mode.scales.sizes[:, problem.is_fixed], problem.ridge[problem.is_fixed]
        standard, precision = fixed / sizes * ridge, problem.family.extra_precision
        log_prior = standard_log_density(theta) + precision * standard_log_density(extra)
        log_prior += standard_log_density(standard[:, ridge > 0]) - np.log(sizes).sum(axis=1)
        surplus = np.square(standard).sum(axis=1, keepdims=True) - ridge.sum()
        by_theta, by_extra = -theta, surplus / 2 * rows.has_noise - precision * extra
        by_size = np.pad(np.square(standard) - ridge, [(0, 0), (problem.n_penalised, 0)])
        by_theta += mode.setting.gradient(self.variances.gather(mode.scales, by_size))
        return Evaluation(
            log_prior + rows.effects.log_flat_density + beta * value,
            value,
            np.hstack([by_theta, by_extra, -standard / sizes]) + beta * gradient,
            np.zeros(len(points)),
        )

    def complete(
        self, theta: Array, beta: float, n_copies: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        mode, (_, extra, fixed) = self._mode(theta), np.split(theta, self._edges, axis=1)
        draws, log_weights = [], []
        for _ in range(n_copies):
            standard, log_weight = self._propose(mode, extra, rng)
            coefficients = mode.solution.scales.outward(standard[..., None])[..., 0]
            coefficients[:, self.problem.is_fixed] = fixed
            draws.append(np.hstack([extra, coefficients]))
            log_weights.append(log_weight - mode.log_likelihood)
        return np.array(draws), np.array(log_weights)

    def _propose(self, mode: Mode, extra: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw standard coefficients, with the log of an unbiased estimate of the exact L.

        Given the others, the levels of the largest grouping factor are independent. Each is
        integrated on its own lattice, so their number does not spread the weights.
        """
        solution, design = mode.solution, self.design
        first, last = design.n_blocked * design.n_predictors, self.problem.n_penalised
        white = np.zeros(solution.white.shape)
        white[:, first:last] = rng.standard_normal((len(white), last - first))
        step = mode.drift + solution.colour(white[..., None])[..., 0]
        standard = solution.mean + step
        eta = mode.eta + design.predictors(solution.scales.outward(step[..., None])[..., 0])
        log_weight = solution.log_pivots.sum(axis=1)
        log_weight += (np.square(white) - np.square(standard))[:, first:].sum(axis=1) / 2
        if not first:
            return standard, log_weight + self.rows.expand(eta, extra).by_row.sum(axis=1)
        standard[:, :first], by_levels = self._by_level(
            solution, standard[:, :first], eta, extra, rng
        )
        return standard, log_weight + by_levels

    def _by_level(
        self, solution: Solution, centre: Array, eta: Array, extra: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Integrate each level about `centre` on a randomly shifted lattice, and pick a node."""
        group, X, shape = self.design.terms[0], self.design.X, solution.own.shape[:3]
        codes, values, size = group.codes(X), group.values(X), shape[2]
        by_levels = members(codes)
        n_nodes = LINE_NODES if size == 1 else LATTICE_NODES
        generator = np.array([pow(LATTICE_STEP, i, n_nodes) for i in range(size)]) / n_nodes
        shifts, root = rng.random(shape), solution.scales.root(0, size).swapaxes(1, 2)
        centre = centre.reshape(shape)
        total, picked = np.full(shape[:2], -np.inf), centre.copy()
        for node in range(n_nodes):
            uniform = ((shifts + node * generator) % 1).clip(1e-12, 1 - 1e-12)
            white = (NODE_SCALE * logit(uniform)).reshape(len(eta), -1, 1)
            step = by_level(solution.own, white).reshape(shape)
            at_rows = (step @ root)[:, codes].reshape(len(eta), *values.shape, -1)
            found = self.rows.expand(eta + np.einsum("rs,wrsa->war", values, at_rows), extra)
            log_mass = (by_levels @ found.by_row.T).T + standard_log_density(centre + step)
            log_mass += np.log(NODE_SCALE / (uniform * (1 - uniform))).sum(axis=2)
            total = np.logaddexp(total, np.where(np.isnan(log_mass), -np.inf, log_mass))
            is_picked = -rng.standard_exponential(shape[:2]) < log_mass - total
            picked[is_picked] = (centre + step)[is_picked]
        return picked.reshape(len(eta), -1), (total - np.log(n_nodes)).sum(axis=1)

    def left_out(self, theta: Array, extra: Array, coefficients: Array) -> LeftOut | None:
        """Integrate over the first effect of each row's level, in the factor of most levels."""
        problem, design, rows = self.problem, self.design, self.rows
        groups = [term for term in problem.laws if isinstance(term, Group)]
        if not groups or design.n_predictors > 1 or len(theta) * len(rows.X) > MAX_LEFT_OUT:
            return None
        group = max(groups, key=lambda term: term.n_levels)
        codes, values, place = group.codes(rows.X), group.values(rows.X)[:, 0], design.place(group)
        by_levels, found = members(codes), np.empty((len(theta), len(codes)))
        information = by_levels @ (self.fit.sites.weight[0, 0, 0] * np.square(values))
        for some in blocks(len(theta), len(codes)):
            scales = problem.scales(self.variances.at(theta[some]), extra[some])
            inverse = np.linalg.inv(scales.root(place.start, group.width))
            precision = (inverse.swapaxes(1, 2) @ inverse)[:, :, :1]
            effects = coefficients[some, place].reshape(len(inverse), -1, group.width)
            pull, bend = (effects @ precision)[..., 0], precision[:, 0]
            eta = design.predictors(coefficients[some])
            with_row, without = np.full(pull.shape, -np.inf), np.full(eta[:, 0].shape, -np.inf)
            for node, log_width in zip(SHIFTS, LOG_WIDTHS, strict=True):
                shift = node / np.sqrt(information + bend)
                with np.errstate(all="ignore"):
                    by_row = rows.expand(eta + (shift[:, codes] * values)[:, None], extra[some])[0]
                by_row = np.fmax(by_row, -1e12)
                mass = (by_levels @ by_row.T).T - shift * (pull + bend * shift / 2) + log_width
                with_row = np.logaddexp(with_row, mass)
                without = np.logaddexp(without, mass[:, codes] - by_row / rows.weights)
            found[some] = with_row[:, codes] - without
        return lambda block: found[:, block]
