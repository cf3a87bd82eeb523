"""A normal linear model whose errors are a stationary autoregression."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri, softmax, stdtrit
from scipy.stats import qmc

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.model import Evaluation, Gaussian, Maximum, Model
from skwbic.inference.run import Settings, Source
from skwbic.inference.smooth.adaptive import DRAWS_PER_LINEAR_CONTROL, AdaptiveChains
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.inference.smooth.newton import Iterate, ascend, summit
from skwbic.models.linear.conjugate import Conditional, Statistics, condition, max_log_likelihood
from skwbic.models.linear.model import LinearModel
from skwbic.models.series.whitening import LaggedColumns, burg, filters, log_sech, whitening_of_head
from skwbic.numerics.arrays import Array
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import StudentMixture, quantile

MAX_ORDER = 100
MAX_LAGGED_TERMS = 2000
NOISE_FREE = 1e-8
"""Innovations below this share of the errors' variance make a peak too narrow to explore."""
LAG_STEPS = 4096
"""The cap on steps at one lag and the default `tol`. A step costs about the square of the lags."""
DIFFERENCE, FORWARD = 1e-5, 1e-6
"""For central and for forward differences; the coordinates have no units."""
PERSISTENT = 2.5
"""A second start for the maximum, near a random walk, which can stand in for a trend."""
LEAST_PRECISION = 0.1
"""Of the Laplace fit, since the density of log g can be a plateau."""
START_NODES, PREDICTION_NODES = 256, 2048
"""Nodes are doubled until a quarter of the first number are effective."""
NODE_TERMS = 2**15
"""The most nodes x terms, since a forecast holds that many numbers a row."""
QUANTILE_NODES = 256
NODE_DF = 6.0
"""Nodes are spread as Student's t, since the posterior's tails are exponential."""


class Whitened(NamedTuple):
    """Generalised least squares at each of some points."""

    factor: Array
    """Takes the linear model's coordinates to ones that are orthonormal after whitening."""
    projection: Array
    rss: Array
    log_constant: Array


class Nodes(NamedTuple):
    """Given a point and s², the coordinates are N(`means`, s² `roots` @ `roots`.T)."""

    u: Array
    means: Array
    roots: Array
    given: Conditional


class Outlook:
    """A mixture over sorted nodes, whose quantiles come from an even selection of them.

    Towards a random walk the errors' variance has no bound, and far from the rows its posterior
    mean is infinite. There, `variance` is that of a normal with the same central 68%.
    """

    is_discrete = False

    def __init__(self, whole: StudentMixture, *, has_variance: bool) -> None:
        self.whole, self.has_variance = whole, has_variance
        shares = (np.arange(QUANTILE_NODES) + 0.5) / QUANTILE_NODES
        picks = np.searchsorted(whole.weights.cumsum(), shares)
        location = whole.location[picks] + whole.mean() - whole.location[picks].mean(axis=0)
        weights = np.full(QUANTILE_NODES, 1 / QUANTILE_NODES)
        self.selection = StudentMixture(weights, location, whole.scale[picks], whole.df)

    def mean(self) -> Array:
        return self.whole.mean()

    def variance(self) -> Array:
        if self.has_variance:
            return self.whole.variance()
        return np.square(quantile(self, ndtr(1)) - quantile(self, ndtr(-1))) / 4

    def cdf(self, values: Array) -> Array:
        return self.selection.cdf(values)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        return self.selection.bracket(probability)


def _stencil(points: Array) -> Array:
    """Return the points, then each moved forwards along every axis, then backwards."""
    axes = DIFFERENCE * np.eye(points.shape[1])
    return np.vstack([points, *(points + step for step in (*axes, *-axes))])


def _with_gradient(values: Array, n_points: int) -> tuple[Array, Array]:
    """Split the values on a stencil into those at the points, and central differences."""
    ahead, behind = values[n_points:].reshape(2, -1, n_points)
    return values[:n_points], (ahead - behind).T / (2 * DIFFERENCE)


def _climb(function: Callable[[Array], Array], start: Array, tolerance: float) -> Iterate:
    def objective(points: Array) -> tuple[Array, Array]:
        return _with_gradient(function(_stencil(points)), len(points))

    return summit(ascend(objective, lambda _: np.empty((0, 0)), start), tolerance)


@cache
def _student_nodes(n_dim: int, size: int) -> tuple[Array, Array]:
    """Return evenly spread points of independent Student's t, and minus their log density."""
    white = stdtrit(NODE_DF, qmc.Sobol(n_dim, scramble=False).random(size) + 0.5 / size)
    return white, (NODE_DF + 1) / 2 * np.log1p(white**2 / NODE_DF).sum(axis=1)


class AutoregressiveModel(Model):
    """y = design @ coefficients + errors, whose innovations have variance s².

    The partial autocorrelations are uniform. Given them, the whitened rows have the prior of
    `linear`, so the coefficients and s² integrate out. A point is their normal scores, then
    log g if there is one. A draw is a point, then a draw of `linear`.
    """

    structure = "sequence"

    def __init__(self, linear: LinearModel, order: int) -> None:
        fit = linear.fit
        if not isinstance(linear.prior, priors.ZellnerSiow | priors.GPrior | priors.Flat):
            raise ValueError(
                f"ar_order needs the prior ZellnerSiow, GPrior or Flat; got {linear.prior!r}."
            )
        if order > MAX_ORDER or (order + 1) * fit.rank > MAX_LAGGED_TERMS:
            raise ValueError(
                f"ar_order={order:,} with {fit.rank:,} terms passes the limit of {MAX_ORDER} lags, "
                f"or of {MAX_LAGGED_TERMS:,} for (ar_order + 1) x terms. Lower either."
            )
        if fit.n <= order:
            raise ValueError(f"ar_order={order} needs more rows than {fit.n:g} sample(s).")
        self.linear, self.fit, self.basis, self.order = linear, fit, fit.basis, order
        self.weights, self.improper_factors = fit.weights, linear.improper_factors
        self.n_parameters, self.n_dim = linear.n_parameters + order, order + linear.has_g

    def _columns(self, X: Array, y: Array) -> Array:
        """Return the orthonormal design, and y less its ordinary least-squares fit."""
        design = self.basis(X) @ self.fit.to_basis
        return np.c_[design, y - design @ self.fit.projection]

    @cached_property
    def _lagged(self) -> tuple[LaggedColumns, Array]:
        """The whitening of the rows, and a first guess at `u`."""
        columns = self._columns(self.fit.X, self.fit.y)
        return LaggedColumns(columns, self.order), burg(columns[:, -1], self.order)

    def _whitened(self, u: Array) -> Whitened:
        fit, full = self.fit, self._lagged[0].factor(u)
        factor = full[:, :-1, :-1]
        return Whitened(
            factor,
            factor @ fit.projection + full[:, :-1, -1],
            np.square(full[:, -1, -1]) + fit.floor,
            fit.log_constant + log_sech(u) @ np.arange(1, self.order + 1),
        )

    def _profile(self, u: Array) -> Array:
        found, known = self._whitened(u), self.linear.noise_variance
        return np.asarray(
            max_log_likelihood(found.rss, known, n=self.n, log_constant=0.0) + found.log_constant
        )

    def check(self, criterion: str) -> None:
        fit, is_known = self.fit, self.linear.noise_variance is not None
        has_spare_rows = self.n > (self.order + 1) * (fit.rank + 1) + self.order
        if is_known or not has_spare_rows or fit.rss <= fit.floor:
            return
        if self._lagged[0].unpredictable < NOISE_FREE:
            raise UndefinedCriterionError(
                f"Each row follows almost without noise from the {self.order} before it, so the "
                "likelihood is too sharp to measure. Lower ar_order, or set noise_variance."
            )

    def maximum(self) -> Maximum:
        if self.linear.noise_variance is None and self.n <= self.fit.rank + 2 * self.order:
            raise UndefinedCriterionError(
                f"{self.n:g} rows are too few for {self.fit.rank} terms and ar_order={self.order}: "
                "the likelihood may have no maximum. Use a smaller model, or set noise_variance."
            )
        guess = self._lagged[1]
        starts = guess, np.r_[PERSISTENT, guess[1:]]
        best = max(_climb(self._profile, start, 1e-7).value for start in starts)
        return Maximum(best, self.n_parameters)

    def check_posterior(self, beta: float) -> None:
        self.linear.check_posterior(beta)

    def check_evidence(self) -> None:
        self.linear.check_evidence()

    def _u(self, points: Array) -> Array:
        scores = points[:, : self.order]
        return (log_ndtr(scores) - log_ndtr(-scores)) / 2

    def _given(
        self, points: Array, beta: float, found: Whitened | None = None
    ) -> tuple[Array, Conditional, Whitened]:
        """Return the log density at `points`, and the posterior at each."""
        linear, reduced = self.linear, self.linear.reduced
        found, n_flat = found or self._whitened(self._u(points)), reduced.n_flat
        stretch = np.abs(np.einsum("pii->pi", found.factor)[:, :n_flat])
        statistics = Statistics(
            self.n,
            found.rss,
            found.log_constant,
            linear.statistics.counts,
            np.square(found.projection[:, n_flat:]).sum(axis=1, keepdims=True),
            n_flat,
            reduced.log_flat_density - np.log(stretch).sum(axis=1),
        )
        log_prior = -(np.square(points[:, : self.order]) + np.log(2 * np.pi)).sum(axis=1) / 2
        ratio = np.full((len(points), 1), reduced.variances[0])
        if reduced.g_prior is not None and linear.has_g:
            ratio = np.exp(points[:, -1:])
            log_prior += reduced.g_prior.log_density(points[:, -1])
        known = linear.noise_variance
        given = condition(statistics, ratio, np.log(known) if known else reduced.noise_prior, beta)
        return log_prior + given.log_integral, given, found

    def _log_density(self, beta: float, points: Array) -> Array:
        return self._given(points, beta)[0]

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate prior x L**beta at points."""
        # Forward differences halve the work, and a step in log g needs no new whitening.
        size, steps = len(theta), FORWARD * np.eye(self.n_dim + 1, self.n_dim, -1)
        points = np.concatenate(steps[:, None] + theta)
        found = self._whitened(self._u(points[: size * (self.order + 1)]))
        found = Whitened(*(np.resize(part, (len(points), *part.shape[1:])) for part in found))
        values, given, _ = self._given(points, beta, found)
        at, *ahead = values.reshape(-1, size)
        mean, variance = given.log_likelihood_moments()
        return Evaluation(at, mean[:size], np.transpose(ahead - at) / FORWARD, variance[:size])

    def _at_mode(self, beta: float) -> Gaussian:
        log_density, start = partial(self._log_density, beta), ndtri(expit(2 * self._lagged[1]))
        if self.linear.has_g:
            log_g = self.linear.hyperparameter_nodes(beta, on_noise=False)[0][::4]
            trials = np.c_[np.tile(start, (len(log_g), 1)), log_g]
            start = trials[log_density(trials).argmax()]
        found = _climb(log_density, start, 0.1)
        axes, spreads, _ = np.linalg.svd(found.scale)
        return Gaussian(found.point + found.step, axes / np.sqrt(spreads**-2 + LEAST_PRECISION))

    def _quadrature(self, beta: float, first: int) -> tuple[Array, Array, Gaussian]:
        """Return weights and Sobol points for prior x L**beta, and a normal of their moments."""
        most = max(2 ** int(np.log2(NODE_TERMS / (self.fit.rank + 2))), START_NODES)
        (mean, scale), size = self._at_mode(beta), min(first, most)
        while True:
            white, log_ratios = _student_nodes(self.n_dim, size)
            points = mean + white @ scale.T
            weights = softmax(self._log_density(beta, points) + log_ratios)
            n_effective, mean = 1 / (weights @ weights), weights @ points
            # Few effective nodes say little of the covariance.
            kept, centred = self.n_dim / (self.n_dim + n_effective), points - mean
            found = weights * centred.T @ centred
            scale = np.linalg.cholesky((1 - kept) * found + kept * scale @ scale.T)
            if n_effective >= first / 4 or size >= most:
                return weights, points, Gaussian(mean, scale)
            size *= 2

    def laplace(self, beta: float) -> Gaussian:
        """Return a normal approximation by moments, since a random walk makes a long shoulder."""
        return self._quadrature(beta, START_NODES)[2]

    def _nodes(self, points: Array, beta: float) -> Nodes:
        _, given, found = self._given(points, beta)
        trust = np.where(np.arange(self.fit.rank) < self.linear.reduced.n_flat, 1.0, given.trust)
        inverse = np.linalg.inv(found.factor)
        means = np.einsum("pij,pj->pi", inverse, trust * found.projection)
        return Nodes(self._u(points), means, inverse * np.sqrt(trust / beta)[:, None], given)

    def complete(self, points: Array, beta: float, rng: np.random.Generator) -> Array:
        """Turn points into draws."""
        _, means, roots, given = self._nodes(points, beta)
        variance = np.exp(given.log_variance)
        if given.shape is not None:
            variance = variance * given.shape / rng.gamma(given.shape, size=len(points))
        white = np.sqrt(variance)[:, None] * rng.standard_normal(means.shape)
        return np.c_[points, means + np.einsum("pij,pj->pi", roots, white), variance]

    def controls(self, draws: Array, beta: float) -> Array:
        """Return functions of what `complete` adds, whose mean is zero at every point."""
        points, coordinates, variance = np.split(draws, [self.n_dim, -1], axis=1)
        _, means, roots, given = self._nodes(points, beta)
        white = np.linalg.solve(roots, (coordinates - means)[..., None])[..., 0] / np.sqrt(variance)
        found = np.c_[white, np.square(white).mean(axis=1) - 1]
        if given.shape is None:
            return found
        return np.c_[found, np.exp(given.log_variance) / variance[:, 0] - 1]

    @cached_property
    def _posterior(self) -> tuple[Array, Nodes]:
        """Weights and Sobol nodes, so that predictions depend on no seed."""
        weights, points, _ = self._quadrature(1.0, PREDICTION_NODES)
        order = np.argsort(points[:, 0])
        return weights[order], self._nodes(points[order], 1.0)

    @property
    def mean_coordinates(self) -> Array:
        """The posterior mean of the coordinates of `linear`."""
        weights, nodes = self._posterior
        return weights @ nodes.means

    @property
    def mean_ar_coefficients(self) -> Array:
        """The posterior mean of the weights on the errors 1, 2, ... rows before."""
        weights, nodes = self._posterior
        return -weights @ filters(nodes.u)[:, -1, 1:]

    def _mixture(
        self, design: Array, offset: Array | float, noise: Array | float
    ) -> StudentMixture:
        """Return the distribution of offset + design @ coordinates + N(0, s² noise)."""
        weights, (_, means, roots, given) = self._posterior
        ratio = noise + sum(
            np.square(design @ root[..., None])[..., 0] for root in roots.transpose(2, 0, 1)
        )
        return StudentMixture(
            weights,
            offset + (design @ means[..., None])[..., 0],
            np.sqrt(ratio * np.exp(given.log_variance)[:, None]),
            np.inf if given.shape is None else 2 * given.shape,
        )

    def predictive(self, X: Array, sigma: Array | None) -> Outlook:
        """Return the distribution of y at X, far from any row; of its mean if `sigma` is None."""
        u = self._posterior[1].u
        stationary = np.exp(-2 * log_sech(u).sum(axis=1, keepdims=True))
        noise = 0.0 if sigma is None else stationary * np.square(sigma)
        design = self.basis(X) @ self.fit.to_basis
        return Outlook(self._mixture(design, 0.0, noise), has_variance=False)

    def forecasts(self, parts: Iterable[Array]) -> Iterator[Outlook]:
        """Yield the distribution of y in consecutive blocks of the rows that follow the last."""
        fit, order = self.fit, self.order
        coefficients = -filters(self._posterior[1].u)[:, -1:, :0:-1]
        # The recursion carries on the last rows' design and y, and the echo of one innovation.
        last = np.c_[self.basis(fit.X[-order:]) @ fit.to_basis, fit.y[-order:], np.eye(order)[-1]]
        recent = np.tile(last, (len(coefficients), 1, 1))
        noise = np.zeros((len(coefficients), 1))
        for X in parts:
            path = np.pad(recent, [(0, 0), (0, len(X)), (0, 0)])
            for step in range(len(X)):
                path[:, step + order] = (coefficients @ path[:, step : step + order])[:, 0]
            noise = noise[:, -1:] + np.square(path[:, order - 1 : -1, -1]).cumsum(axis=1)
            recent, carried = path[:, -order:], path[:, order:]
            design = self.basis(X) @ fit.to_basis - carried[..., :-2]
            yield Outlook(self._mixture(design, carried[..., -2], noise), has_variance=True)

    def parameters(self, theta: Array) -> dict[str, Array]:
        coefficients = -filters(self._u(theta))[:, -1, 1:]
        return self.linear.parameters(theta[:, self.n_dim :]) | {"ar_coef": coefficients}

    def residuals(self) -> list[QuantileResiduals]:
        """Return the innovations at the posterior mean."""
        fit, order, (weights, nodes) = self.fit, self.order, self._posterior
        u, design = (weights @ nodes.u)[None], self.basis(fit.X) @ fit.to_basis
        trend, steps = design @ self.mean_coordinates, filters(u)
        columns = np.c_[fit.y - trend, design]
        later = sum(w * columns[order - k : len(columns) - k] for k, w in enumerate(steps[0, -1]))
        white = np.vstack([whitening_of_head(u, steps)[0] @ columns[:order], later])
        lagged = [np.pad(columns[:-k, 0], (k, 0)) for k in range(1, order + 1)]
        known = self.linear.noise_variance
        scale = np.sqrt([known or np.square(white[:, 0]).sum() / max(self.n - fit.rank - order, 1)])
        design = np.column_stack([white[:, 1:], *lagged])
        found = QuantileResiduals.of_noise(
            Noise(), fit.y, fit.y - white[:, 0], scale, design, is_known=bool(known)
        )
        # The first rows have no past, and so weigh more; that is no fault of their X.
        leverage = np.square(self.basis(fit.X) @ fit.to_basis).sum(axis=1)
        return [each._replace(expected=trend, leverage=leverage) for each in found]

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        """Return log p(row | all the other rows, theta)."""
        surprise, variance = self._given_the_rest(theta, rows)
        return -(np.log(2 * np.pi * variance) + np.square(surprise) / variance) / 2

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        """Draw each of some consecutive rows given all the others, as leave-one-out scores it."""
        surprise, variance = self._given_the_rest(theta, slice(rows[0], rows[-1] + 1))
        return rng.normal(self.fit.y[rows] - surprise, np.sqrt(variance))

    def _given_the_rest(self, theta: Array, rows: slice) -> tuple[Array, Array]:
        """Return each row less its mean given the others, and its variance given them.

        Both come from a row of the precision matrix W'W, where W whitens the errors.
        """
        fit, order, u = self.fit, self.order, self._u(theta)
        first, stop, _ = rows.indices(len(fit.y))
        low, high = max(first - order, 0), min(stop + order, len(fit.y))
        coefficients = self.linear.basis_coefficients(theta[:, self.n_dim : -1])
        errors, weights = fit.y[low:high] - coefficients @ self.basis(fit.X[low:high]).T, filters(u)
        # A window that starts later than the series is stationary too, and its head is cut off.
        head = whitening_of_head(u, weights)
        lags = [(weights[:, -1, [k]], slice(order - k, high - low - k)) for k in range(order + 1)]
        innovations = sum(weight * errors[:, part] for weight, part in lags)
        pull, precision = np.zeros((2, *errors.shape))
        pull[:, :order] = np.einsum("pti,ptj,pj->pi", head, head, errors[:, :order], optimize=True)
        precision[:, :order] = np.square(head).sum(axis=1)
        for weight, part in lags:
            pull[:, part] += weight * innovations
            precision[:, part] += np.square(weight)
        kept = slice(first - low, stop - low)
        return pull[:, kept] / precision[:, kept], theta[:, -1:] / precision[:, kept]


@dataclass
class Completed:
    """A `ControlledSource` of whole draws, from one of points."""

    model: AutoregressiveModel
    points: AdaptiveChains
    beta: float

    def __call__(self, size: int, rng: np.random.Generator) -> Array:
        return self.model.complete(self.points(size, rng), self.beta, rng)

    def controls(self, draws: Array) -> Array:
        own = self.model.controls(draws, self.beta)
        is_affordable = len(draws) >= DRAWS_PER_LINEAR_CONTROL * own.shape[1]
        of_points = self.points.controls(draws[:, : self.model.n_dim])
        return np.hstack([of_points, own]) if is_affordable else of_points


class AutoregressiveSampler(LaplaceSampler):
    """Samples a model's points, and completes them where whole draws are wanted."""

    target: AutoregressiveModel

    def __init__(self, model: AutoregressiveModel, settings: Settings) -> None:
        n_walkers = settings.n_walkers or (128 if model.order < 4 else 64)
        max_steps = settings.max_steps or int(
            max(LAG_STEPS / model.order**2, 32) * max(Settings().tol / settings.tol, 1) ** 2
        )
        super().__init__(model, settings._replace(n_walkers=n_walkers, max_steps=max_steps))

    def source(self, beta: float) -> tuple[Source, str | None]:
        points, doubt = super().source(beta)
        return Completed(self.target, cast(AdaptiveChains, points), beta), doubt
