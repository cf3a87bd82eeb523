"""The additive model: its criteria, its draws by name, and its predictions."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.criteria.table import PENALISED
from skwbic.inference.model import Maximum, Model
from skwbic.inference.smooth.sketch import standard_points
from skwbic.models.additive.design import FEW_LEVELS
from skwbic.models.additive.elimination import by_level
from skwbic.models.additive.fitting import Fit, NormalFit, fit_problem, symmetric_root
from skwbic.models.additive.laplace import Laplace
from skwbic.models.additive.problem import Problem, pick
from skwbic.models.additive.subsets import AdditiveSubsets
from skwbic.models.additive.targets import LEVEL, Collapsed, Integrated, climb
from skwbic.models.additive.terms import Curve, Group, Interaction, Line, Lines, Term
from skwbic.models.additive.variances import Scales
from skwbic.models.glm.forecast import expected, forecast
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.models.glm.residuals import family_residuals
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive, StudentMixture
from skwbic.numerics.rows import blocks

CHARGED = ("wbic", "bic", "log_marginal_likelihood")
PREDICTIVE = ("aic", "aicc", "looic", "waic")
FROM_LAPLACE = ("wbic", "learning_coefficient", "bic", "aic", "aicc")
MEAN_POINTS, INTERVAL_POINTS = 128, 1000
"""The points that stand for a row's normal posterior, in a mean and in an interval."""
ROWS_AT_ONCE = 2**15
MANY_LEVELS = 8
STALLED = 300 * LEVEL
"""The slope at which a search for the maximum has not converged."""


class AdditiveModel(Model):
    """Fixed effects and penalised terms under any family. L has the latter integrated out.

    `features` names the fixed effects. `search_cost` is the nats spent on a search for terms, and
    `is_searched` says that it found some.
    """

    is_regular = False
    structure = "grouped"

    def __init__(
        self,
        fit: Fit,
        features: list[str],
        search_cost: float = 0.0,
        *,
        is_searched: bool = False,
    ) -> None:
        self.fit, self.problem, self.rows = fit, fit.problem, fit.problem.rows
        self.y, self.datum, self.features = self.rows.given, self.rows.datum, features
        self.search_cost, self.is_searched = search_cost, is_searched
        self.family, self.weights = self.rows.family, self.rows.weights
        self.target: Integrated = Collapsed(fit) if isinstance(fit, NormalFit) else Laplace(fit)
        self.likelihood_kind = self.family.kind
        self.improper_factors = self.rows.effects.improper_factors | self.family.improper_extras
        n_variances = self.problem.variances.n_dim - len(self.rows.fixed_laws)
        n_fixed = self.family.n_predictors * self.rows.effects.rank
        self.n_parameters = n_fixed + n_variances + self.family.n_extra

    @property
    def draw_width(self) -> int:
        return self.points.size

    def check(self, criterion: str) -> None:
        if self.family.no_criteria:
            raise UndefinedCriterionError(self.family.no_criteria)
        if self.is_searched and criterion in PREDICTIVE:
            raise UndefinedCriterionError(
                f"{criterion!r} is undefined: the fit chose its interactions by looking at y, "
                "which a predictive criterion cannot allow for. Use 'log_marginal_likelihood', "
                "write a formula, or cross-validate."
            )

    def charge(self, criterion: str) -> float:
        return self.search_cost * (criterion in CHARGED)

    def is_approximate(self, criterion: str) -> bool:
        return isinstance(self.target, Laplace) and criterion in FROM_LAPLACE

    def preferred_criterion(self) -> str:
        return "log_marginal_likelihood"

    def check_posterior(self, beta: float) -> None:
        if self.rows.has_noise and beta * self.n <= self.rows.flat.width + 1e-9:
            raise UndefinedCriterionError(
                f"The posterior is improper: n, the sum of sample_weight, is only {self.n:.6g}, "
                "and the intercept and the noise have flat priors. Give the model more rows."
            )

    def submodel(self, fixed: list[int], dropped: Collection[Term]) -> "AdditiveModel":
        """Fit some of the fixed effects, and the penalised terms but those `dropped`."""
        laws = {term: law for term, law in self.problem.laws.items() if term not in dropped}
        problem = Problem(self.rows.on(fixed), laws, self.problem.design)
        return AdditiveModel(fit_problem(problem, self.fit), [self.features[i] for i in fixed])

    def subsets(self, criterion: str) -> AdditiveSubsets | None:
        """Return a scorer of the subsets of terms, where it is quicker than a run for each."""
        is_quick = criterion in (*PENALISED, "log_marginal_likelihood")
        return (
            AdditiveSubsets(self, criterion) if is_quick and not self.family.no_criteria else None
        )

    def maximum(self) -> Maximum:
        return self._maximum

    @cached_property
    def _maximum(self) -> Maximum:
        rows, effects = self.rows, self.rows.effects
        if not rows.has_noise and rows.fixed:
            # Separation by the fixed effects leaves no maximum, whatever the other terms are.
            X, prior = pick(rows.X, rows.fixed), priors.UnitNormal()
            options: dict[str, Any] = {
                "intercept": effects.basis.intercept,
                "features": self.features,
            }
            GeneralisedLinear(
                self.family, X, self.y, self.weights, self.datum, prior, degree=1, **options
            ).maximum()
        if rows.has_noise and self.n <= effects.rank + 1e-9:
            raise UndefinedCriterionError(
                f"The model interpolates: its {effects.rank} fixed effects fit all {self.n:.6g} "
                "rows, so the likelihood has no maximum. Use 'log_marginal_likelihood'."
            )
        _, height, slope = climb(self.target.log_likelihood, self.target.guess(1.0), LEVEL)
        doubt = "The search for the maximum did not converge, so the score may be too low."
        return Maximum(float(height), self.n_parameters, doubt if slope > STALLED else None)

    def _split(self, draws: Array) -> list[Array]:
        """Return the variances' parameters, the family's extras and the coefficients."""
        return np.split(draws, np.cumsum([self.problem.variances.n_dim, self.family.n_extra]), 1)

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        _, extra, coefficients = self._split(theta)
        eta = self.problem.design.at(self.rows.X[rows]).predictors(coefficients)
        return self.family.log_density(eta + self.rows.offset[rows], extra, self.rows.y[rows])

    def left_out(self, theta: Array) -> Callable[[slice], Array]:
        is_whole = self.weights.min() >= 1 and self.n > 2
        found = self.target.left_out(*self._split(theta)) if is_whole else None
        return found or super().left_out(theta)

    def approximate_evidence(self) -> float:
        """Return the log marginal likelihood by Laplace's method at the fit, with no sampling."""
        mode, scale = self.target.guess(1.0)
        height = self.target.evaluate(mode[None], 1.0).log_density[0]
        volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * scale)[1]
        return float(height + volume - self.search_cost)

    def leverages(self) -> Array:
        """Return the hat matrix's diagonal, for one copy of each row, at the fitted variances."""
        covariances = self.problem.design.covariances(*self.fit.solution.spread())
        return np.einsum("wabr,wabr->r", covariances, self.fit.sites.weight) / self.weights

    def parameters(self, theta: Array) -> dict[str, Array]:
        problem, k = self.problem, self.family.n_predictors
        variances, extra, coefficients = self._split(theta)
        fixed = coefficients[:, problem.is_fixed].reshape(len(theta), -1, k).swapaxes(1, 2)
        intercept, coef = self.rows.effects.raw(fixed * self.rows.fixed_scales)
        named = self.family.named(intercept, coef[..., : len(self.features)], extra)
        scales = problem.scales(problem.variances.at(variances), extra)
        for term in problem.laws:
            place = problem.design.place(term)
            if not isinstance(term, Group):
                named[f"sd({term.name})"] = scales.sizes[:, place.start]
                continue
            root = term.to_raw @ scales.root(place.start, term.width * k)[:, ::k]
            covariance = root @ root.swapaxes(1, 2)
            deviations = np.sqrt(covariance.diagonal(0, 1, 2))
            effects = term.to_raw @ coefficients[:, place].reshape(len(theta), -1, term.width, k)
            effects = self.by_class(np.moveaxis(effects, 3, 1).reshape(len(theta), k, -1))
            shape = (term.n_levels, term.width) if term.is_correlated else (term.n_levels,)
            named[term.name] = effects.reshape(len(theta), *effects.shape[1:-1] * (k > 1), *shape)
            named[f"sd{term.name}"] = deviations if term.is_correlated else deviations[:, 0]
            if term.is_correlated:
                named[f"corr{term.name}"] = covariance / deviations[:, None] / deviations[..., None]
        return named

    def main_effects(self, theta: Array) -> dict[tuple[int, int], Array]:
        """Summarise a fit without a formula, by column and level, in shape (draws, predictors).

        A number has the least-squares slope of its line and curve, and level 0. Each of a few
        levels but the first has its difference from the first.
        """
        design, X, k = self.problem.design, self.rows.X, self.family.n_predictors
        coefficients = self._split(theta)[2].reshape(len(theta), -1, k)
        found: dict[tuple[int, int], Array] = {}
        for term in self.problem.laws:
            own = coefficients[:, design.starts[term] :][:, : term.n_levels * term.width]
            if isinstance(term, Group) and term.n_levels <= FEW_LEVELS:
                for i in np.flatnonzero(term.levels[:, 0] > 0).tolist():
                    found[term.columns[0], int(term.levels[i, 0])] = own[:, i] - own[:, 0]
            for i, column in enumerate(term.columns * isinstance(term, Line | Lines | Curve)):
                weights, x = self.weights * ~np.isnan(X[:, column]), np.nan_to_num(X[:, column])
                x -= np.average(x, weights=weights)
                pull = weights * x / (weights @ np.square(x))
                if isinstance(term, Lines):
                    slope = own[:, i] / (term.scales[i] * np.sqrt(term.width))
                else:
                    sums = (pull[rows] @ term.values(X[rows]) for rows in blocks(len(X), 8))
                    slope = np.tensordot(own, np.sum(list(sums), axis=0), (1, 0))
                found[column, 0] = found.get((column, 0), 0) + slope
        return dict(sorted(found.items()))

    def mean_penalised(self, theta: Array) -> Array:
        """Return the penalised terms' mean over the rows, in shape (draws, predictors, 1)."""
        design, k = self.problem.design, self.family.n_predictors
        means = (
            design.collect(np.eye(k)[..., None] * self.weights / self.n) * ~self.problem.is_fixed
        )
        return (self._split(theta)[2] @ means.T)[..., None]

    def smooth_sizes(self) -> dict[str, float]:
        """Return the root mean square, over the rows, of each fitted curve and interaction."""
        design, found = self.problem.design, {}
        for term in self.problem.laws:
            if isinstance(term, Curve | Interaction):
                own = self.fit.coefficients[None, design.place(term)]
                squares = np.square(design.of([term]).predictors(own)[0]).mean(axis=0)
                found[term.name] = float(np.sqrt(np.average(squares, weights=self.weights)))
        return found

    def by_class(self, values: Array) -> Array:
        """Show shape (draws, predictors, any) as the family shows its coefficients."""
        extra = np.zeros((len(values), self.family.n_extra))
        return self.family.named(np.zeros(values.shape[:2]), values, extra)["coef"]

    @property
    def points(self) -> Array:
        """The fit, as one draw."""
        return np.r_[self.fit.theta, self.fit.extra.mean, self.fit.coefficients][None]

    def normal_draws(self, size: int) -> Array:
        """Return draws from the normal posterior behind the intervals, the same at each call."""
        fit, rng, (loadings, own) = self.fit, np.random.default_rng(0), self._full_spread
        white, extra = (
            rng.normal(size=(size // 2, n)) for n in (loadings.shape[2], len(fit.extra.mean))
        )
        steps = white @ loadings[0].T
        if first := own.shape[1] * own.shape[2]:
            steps[:, :first] += by_level(own, rng.normal(size=(1, first, size // 2)))[0].T
        theta = white[:, white.shape[1] - len(fit.theta) :] @ fit.doubt[0].T
        steps = np.hstack([theta, extra @ fit.extra.scale.T, steps])
        return self.points + np.vstack([steps, -steps])

    def predictors(self, theta: Array, X: Array) -> Array:
        """Return eta without the rows' own offsets, in shape (draws, predictors, rows)."""
        offset = self.rows.centre(X)
        return self.problem.design.at(X).predictors(self._split(theta)[2]) + offset

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        return self.fit.spread(of_variances=False)

    @cached_property
    def _full_spread(self) -> tuple[Array, Array]:
        return self.fit.spread(of_variances=True)

    def _unseen(self, X: Array) -> Array:
        """Return the variance that levels which the fit did not see add to the predictors."""
        problem, k = self.problem, self.family.n_predictors
        total = np.zeros(len(X))
        for term in problem.laws:
            if term.n_levels > 1 and (is_new := term.codes(X) < 0).any():
                place = problem.design.place(term)
                roots = self._doubted_scales.root(place.start, term.width * k)[:, ::k]
                total[is_new] += np.square(term.values(X[is_new]) @ roots).sum(axis=2).mean(axis=0)
        return total * np.eye(k)[..., None]

    @cached_property
    def _doubted_scales(self) -> Scales:
        fit, root = self.fit, self.fit.doubt[0]
        theta = fit.theta + standard_points(2 * len(root) + 14, len(root)) @ root.T
        return self.problem.scales(self.problem.variances.at(theta), fit.extra.mean[None])

    def _moments(self, X: Array, spread: tuple[Array, Array]) -> tuple[Array, Array]:
        design, offset = (
            self.problem.design.at(X),
            self.rows.centre(X),
        )
        covariances = design.covariances(*spread)[0] + self._unseen(X)
        return design.predictors(self.fit.coefficients[None])[0] + offset, covariances

    def _points(self, X: Array) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of rows with points of their eta, in shape (points, predictors, rows)."""
        k = self.family.n_predictors
        points = standard_points(max(MEAN_POINTS, 4 * k), k)
        for start in range(0, len(X), ROWS_AT_ONCE):
            mean, covariances = self._moments(X[start : start + ROWS_AT_ONCE], self._spread)
            root = symmetric_root(covariances)
            for rows in blocks(mean.shape[1], points.size, at_least=32):
                eta = mean[:, rows] + np.tensordot(points, root[..., rows], 1)
                yield slice(start + rows.start, start + rows.stop), eta

    def expected(self, theta: Array, X: Array, datum: Array) -> Array:
        """Return each row's prediction of y, or its probability of each label, about `points`."""
        if self.rows.has_noise:
            return self.predictors(theta, X)[0, 0]
        parts = []
        for rows, eta in self._points(X):
            extra = np.tile(self.fit.extra.mean, (len(eta), 1))
            parts.append(expected(self.family, eta, extra, datum[rows]))
        return np.concatenate(parts)

    def forecast(self, X: Array, datum: Array, kind: str) -> Predictive:
        """Return the distribution of a new "observation" at a few rows, or of its "mean"."""
        fit, family, k = self.fit, self.family, self.family.n_predictors
        mean, covariances = self._moments(X, self._full_spread)
        if isinstance(fit, NormalFit):
            variance = covariances[0]
            if kind == "observation":
                variance = (
                    variance + family.distribution(mean[None], fit.extra.mean[None], datum).var()
                )
            return StudentMixture(np.ones(1), mean, np.sqrt(variance), fit.freedom)
        points = standard_points(INTERVAL_POINTS, k + family.n_extra)
        eta = mean + np.tensordot(points[:, :k], symmetric_root(covariances), 1)
        return forecast(
            family, eta, fit.extra.mean + points[:, k:] @ fit.extra.scale.T, datum, kind
        )

    def residuals(self) -> list[QuantileResiduals]:
        """Return those at the fit or, since shrunken levels would leave patterns, at one draw."""
        if self.family.no_criteria:
            return []
        rows, is_drawn = self.rows, any(term.n_levels > MANY_LEVELS for term in self.problem.laws)
        draw = self.normal_draws(2)[:1] if is_drawn else self.points
        design = rows.effects.design(pick(rows.X, rows.fixed)).T
        eta, extra = self.predictors(draw, rows.X), self.fit.extra.mean[None]
        found = family_residuals(self.family, eta, extra, self.y, self.datum, design)
        leverage = self.leverages() / self.family.n_predictors
        return [each._replace(leverage=leverage, is_drawn=is_drawn) for each in found]

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        eta, extra = self.predictors(theta, self.rows.X[rows]), self._split(theta)[1]
        return self.family.distribution(eta, extra, self.datum[rows]).rvs(random_state=rng)
