"""Reduced-rank regression: Y = intercept + X A B + normal noise."""

from functools import cached_property

import numpy as np

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.criteria.analysis import penalty
from skwbic.inference.criteria.table import POINTWISE
from skwbic.inference.model import FLAT_INTERCEPT, JEFFREYS_NOISE, Maximum, Model
from skwbic.models.reduced_rank.factors import (
    FactorTarget,
    KnownNoise,
    UnknownNoise,
    transposed,
    unflatten,
)
from skwbic.models.reduced_rank.projection import Projection
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import StudentMixture
from skwbic.numerics.rows import blocks

MAX_COLUMNS = 3000
MAX_COEFFICIENTS = 100_000
MAX_FACTOR_ENTRIES = 20_000
MAX_ITERATIONS = 5000
RESOLUTION = 2e-15
"""The rounding error of a product of factors that are of the prior's size."""
START_BUDGET = 2**16
"""The coefficients that all the starts of the search for the maximum may hold."""


class ReducedRankModel(Model):
    """Keeps the problem in the standard form of `skwbic.models.reduced_rank.factors`.

    The intercept is flat and is integrated out. A draw holds the flattened factors and then
    the intercept's deviation from the mean of Y, along the axes of `data` in units of `y_scale`.
    """

    is_regular = False

    def __init__(
        self,
        X: Array,
        Y: Array,
        weights: Array,
        rank: int,
        *,
        intercept: bool,
        prior: priors.FactorNormal | priors.Normal,
        noise_variance: Array | None,
    ) -> None:
        _check_size(X.shape[1], Y.shape[1], rank)
        self.X, self.Y, self.weights, self.intercept = X, Y, weights, intercept
        self.data = data = Projection(X, Y, weights, intercept)
        n_inputs, n_outputs = data.Z.shape
        self.shares_noise = isinstance(prior, priors.Normal) or n_outputs == 1
        if noise_variance is None and not self.shares_noise:
            data.decorrelate()
        spread = (data.rss + np.square(data.Z).sum(axis=0)) / self.n
        if isinstance(prior, priors.Normal):
            self._set_raw_prior(prior)
        else:
            self.y_scale = np.sqrt(
                np.maximum(spread, 0 if noise_variance is None else noise_variance)
            )
            gain = positive(prior.scale, "The prior's scale") * np.sqrt(self.n / max(n_inputs, 1))
            self.gains, self.to_raw = np.full(n_inputs, gain), gain * data.to_raw
            self.Z = data.Z / self.y_scale
        self.rank = min(rank, len(self.Z))
        self.rss = data.rss / self.y_scale**2
        self.least_variance = float(RESOLUTION * self.gains.max(initial=0.0)) ** 2
        """The noise below which rounding in A B would show."""
        if noise_variance is None:
            exact = data.is_exact.all() if self.shares_noise else data.is_exact
            self.rss = np.maximum(self.rss, exact * 100 * self.n * self.least_variance)
        self.known = None if noise_variance is None else noise_variance / self.y_scale**2

        # Without a residual, p(s²) ~ 1/s² would put infinite mass at s² = 0.
        self._prior_shape = data.interpolates / 2 / (n_outputs if self.shares_noise else 1)
        self._prior_rate = self._prior_shape * spread / self.y_scale**2
        improper = self.known is None and not data.interpolates
        factors = {
            FLAT_INTERCEPT: intercept,
            JEFFREYS_NOISE: improper,
            "a separate s² for each output": improper and not self.shares_noise,
        }
        self.improper_factors = frozenset(name for name, applies in factors.items() if applies)
        free = min(rank, n_inputs)
        n_variances = (self.known is None) * (1 if self.shares_noise else n_outputs)
        self.n_parameters = free * (n_inputs + n_outputs - free) + intercept * n_outputs
        self.n_parameters += n_variances + data.n_correlations

    def _set_raw_prior(self, prior: priors.Normal) -> None:
        """Rotate the inputs so that their columns are orthogonal; the prior does not notice."""
        if np.ndim(prior.scale) or np.any(prior.mean):
            raise ValueError(
                "The factors are defined only up to a rotation, so priors.Normal must have one "
                f"scale and mean=0 here; got {prior!r}."
            )
        scale = positive(prior.scale, "The prior's scale")
        left, singular, right = np.linalg.svd(self.data.from_raw)
        unseen = len(right) - len(singular)
        self.y_scale = np.full(self.Y.shape[1], scale)
        self.gains, self.to_raw = np.pad(scale * singular, (0, unseen)), scale * right.T
        self.Z = np.pad(left.T @ self.data.Z / scale, [(0, unseen), (0, 0)])

    def charge(self, criterion: str) -> float:
        # The correlations are fitted, and not sampled.
        if not self.is_approximate(criterion) or criterion == "learning_coefficient":
            return 0.0
        return penalty("aic" if criterion in POINTWISE else "bic", self.data.n_correlations, self.n)

    def is_approximate(self, criterion: str) -> bool:
        return bool(self.data.n_correlations) and criterion not in ("bic", "aic", "aicc")

    def check_posterior(self, beta: float) -> None:
        if self.known is None and self._shape(beta) <= 0:
            raise UndefinedCriterionError(
                f"At beta={beta:.3g} the data count as {beta * self.n:.3g} observations, too few "
                "to estimate an intercept and the noise. Give noise_variance, or more rows."
            )

    def preferred_criterion(self) -> str:
        """Avoid WBIC where an output's tempered data are too few to tell signal from noise."""
        per_output = self.n_parameters / self.Y.shape[1]
        if self.known is None and self.n < (per_output + 2) * np.log(self.n):
            return "log_marginal_likelihood"
        return "wbic"

    def _shape(self, beta: float) -> float:
        return self._prior_shape + (beta * self.n - self.intercept) / 2

    def target(self, beta: float, extra_rate: Array | float = 0.0) -> FactorTarget:
        """Return prior x L**beta, times exp(-extra_rate / v), without its constant."""
        rate = beta * self.rss / 2 + extra_rate
        noise: KnownNoise | UnknownNoise
        if self.known is None:
            noise = UnknownNoise(self._shape(beta), self._prior_rate + rate, self.shares_noise)
        else:
            noise = KnownNoise(self.known, rate)
        return FactorTarget(self.Z, self.gains, self.rank, noise)

    @property
    def log_constant(self) -> float:
        """What `target(1.0)` leaves out of log(prior x L)."""
        n, log_variances = self.n, np.log(2 * np.pi * self.y_scale**2)
        if self.known is not None:
            log_variances = log_variances + np.log(self.known)
        constant = -((n - self.intercept) * log_variances + self.intercept * np.log(n)).sum() / 2
        if self.known is None and self.data.interpolates:
            prior = UnknownNoise(self._prior_shape, self._prior_rate, self.shares_noise)
            constant -= prior.log_integral()
        return float(constant)

    def log_likelihood(self, misfit: Array, variance: Array) -> Array:
        """Return log L, from each output's misfit and noise variance along the last axis."""
        log_variances = np.log(2 * np.pi * self.y_scale**2 * variance)
        return -(self.n * log_variances + (self.rss + misfit) / variance).sum(axis=-1) / 2

    def _best_variance(self, misfit: Array) -> Array:
        if self.known is not None:
            return np.broadcast_to(self.known, misfit.shape)
        variance = (self.rss + misfit + 2 * self._prior_rate) / (self.n + 2 * self._prior_shape)
        if self.shares_noise:
            variance[:] = variance.mean(axis=-1, keepdims=True)
        return variance

    def _truncation_misfit(self, variance: Array) -> Array:
        """Return the misfit of the best fit at each row of variances (Eckart and Young, 1936)."""
        white = self.Z / np.sqrt(variance)[:, None]
        _, singular, right = np.linalg.svd(white, full_matrices=False)
        dropped = singular[:, self.rank :, None] * right[:, self.rank :]
        return np.square(dropped).sum(axis=1) * variance

    @cached_property
    def best_fit(self) -> tuple[Array, Array]:
        """Each output's misfit and noise variance where the likelihood is greatest.

        With a variance each, a rank that is too low has a local maximum for each choice of
        outputs to fit well. The search starts from a fixed sample of such choices, and then
        from the best with one output favoured or given up, for as long as that helps.
        """
        total = np.square(self.Z).sum(axis=0)
        misfit, score = self._climb(np.array([total, 0 * total]))
        if self.known is None and not self.shares_noise:
            n_starts = int(np.clip(START_BUDGET // (self.Z.size + 1), 2, 16 * len(total)))
            rng = np.random.default_rng(0)
            starts = total * (rng.random((n_starts, len(total))) > self.rank / len(total))
            while True:
                found, reached = self._climb(
                    np.vstack([starts, _neighbours(misfit, total, n_starts)])
                )
                if reached <= score + 1e-6:
                    break
                misfit, score, starts = found, reached, starts[:0]
        return misfit, self._best_variance(misfit)

    def _climb(self, misfit: Array) -> tuple[Array, float]:
        """Fit variances and coefficients in turn from each start; return the best misfit, log L."""
        scores, active = np.full(len(misfit), -np.inf), np.arange(len(misfit))
        for remaining in range(MAX_ITERATIONS, 0, -1):
            found = misfit[active] = self._truncation_misfit(self._best_variance(misfit[active]))
            reached = self.log_likelihood(found, self._best_variance(found))
            gain, scores[active] = reached - scores[active], reached
            can_win = reached + remaining * gain >= scores.max()
            active = active[can_win & (gain > 1e-13 * self.n * misfit.shape[1])]
            if not len(active):
                break
        return misfit[scores.argmax()], float(scores.max())

    def rival_variances(self) -> Array:
        """Return the noise variances of the modes that the posterior may have, one a row.

        A prior far too narrow for the best fit makes a second mode, in which all is noise.
        """
        seen = self.gains > 0
        needed = np.linalg.svd(self.Z[seen] / self.gains[seen, None], compute_uv=False)
        variances = [self.best_fit[1]]
        if needed[: self.rank].sum() > self.rank * sum(self.Z.shape):
            variances.append(self._best_variance(np.square(self.Z).sum(axis=0)))
        return np.array(variances)

    def maximum(self) -> Maximum:
        if self.known is None and self.data.interpolates:
            raise UndefinedCriterionError(
                "X has as many independent columns as there are rows, so the likelihood has no "
                "maximum. Give noise_variance, or use 'log_marginal_likelihood'."
            )
        return Maximum(float(self.log_likelihood(*self.best_fit)), self.n_parameters)

    def with_intercept(self, coords: Array, beta: float, rng: np.random.Generator) -> Array:
        """Complete draws of the factors with draws of the intercept."""
        variance = unflatten(coords, self.Z.shape, self.rank).variance
        deviation = rng.normal(0, np.sqrt(self.intercept * variance / (beta * self.n)))
        return np.hstack([coords, deviation])

    def _to_outputs(self, deviations: Array) -> Array:
        return self.data.to_outputs(deviations * self.y_scale)

    def _fitted(self, theta: Array, X: Array) -> tuple[Array, Array]:
        """Return the fit's deviations at X, in shape (draws, axes, rows), and the noise's scale."""
        A, B, variance = unflatten(theta, self.Z.shape, self.rank)
        fitted = transposed(B * self.y_scale) @ (transposed(A) @ self._inputs(X).T)
        fitted += (theta[:, -len(self.y_scale) :] * self.y_scale)[..., None]
        return fitted, (np.sqrt(variance) * self.y_scale)[..., None]

    def parameters(self, theta: Array) -> dict[str, Array]:
        A, B, variance = unflatten(theta, self.Z.shape, self.rank)
        coef = transposed(self.to_raw @ A @ self._to_outputs(B))
        level = self.data.y_centre + self._to_outputs(theta[:, -len(self.y_scale) :])
        draws = {"coef": coef, "intercept": level - coef @ self.data.x_centre}
        return (
            draws if self.known is not None else {**draws, "noise_variance": self._in_y(variance)}
        )

    def _in_y(self, variance: Array) -> Array:
        return self.data.variances_of_outputs(variance * self.y_scale**2)

    def mean_coef(self, theta: Array) -> Array:
        """Return the mean coefficients of the draws, with shape (outputs, features)."""
        A, _, variance = unflatten(theta, self.Z.shape, self.rank)
        B = self.target(1.0).given_A(A, 1 / variance).mean()  # less noisy than its draws
        return self._to_outputs(self.to_raw @ np.tensordot(A, B, ([0, 2], [0, 1]))).T / len(theta)

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        Y = self.data.to_axes(self.Y[rows] - self.data.y_centre)
        result = np.empty((len(theta), len(Y)))
        for draws in blocks(len(theta), Y.size):
            fitted, scale = self._fitted(theta[draws], self.X[rows])
            result[draws] = Noise().log_density(Y.T - fitted, scale).sum(axis=1)
        return result

    def residuals(self) -> list[QuantileResiduals]:
        """Return those of least squares at this rank, with outputs weighted by their noise."""
        data, is_known = self.data, self.known is not None
        if data.interpolates and not is_known:
            return []
        design, known = (self.X - data.x_centre) @ data.to_raw, self.known
        unit = np.sqrt(data.rss) if known is None else self.y_scale * np.sqrt(known)
        left = np.linalg.svd(data.Z / (1.0 if self.shares_noise else unit), full_matrices=False)[0]
        design = design @ left[:, : self.rank]
        fitted = data.y_centre + design @ data.to_outputs(left[:, : self.rank].T @ data.Z)
        design = np.column_stack([design, np.ones((len(design), int(self.intercept)))])
        if not is_known:
            unit = np.sqrt(self.weights @ np.square(self.Y - fitted) / (self.n - design.shape[1]))
        return [
            each._replace(part=k if len(unit) > 1 else None)
            for k, (y, mean, scale) in enumerate(zip(self.Y.T, fitted.T, unit, strict=True))
            for each in QuantileResiduals.of_noise(
                Noise(), y, mean, scale, design, is_known=is_known
            )
        ]

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        deviations = Noise().add_to(*self._fitted(theta, self.X[rows]), rng)
        return self.data.y_centre + self.data.to_outputs(transposed(deviations))

    def predictive(self, theta: Array, X: Array, *, noisy: bool) -> StudentMixture:
        """Return the distribution of Y at X, or of its mean, flattened row by row."""
        A, B, variance = unflatten(theta, self.Z.shape, self.rank)
        location = self.data.y_centre + self._inputs(X) @ A @ self._to_outputs(B)
        scale = np.sqrt(self._in_y(variance) * (noisy + self.intercept / self.n))
        shares = np.full(len(theta), 1 / len(theta))
        flat = location.reshape(len(theta), -1)
        return StudentMixture(shares, flat, np.tile(scale, len(X)), np.inf)

    def predictive_std(self, theta: Array, X: Array) -> Array:
        """Return the standard deviation of Y at X, at a cost a row that is free of the draws."""
        A, B, variance = unflatten(theta, self.Z.shape, self.rank)
        inputs, B, variance = self._inputs(X), self._to_outputs(B), self._in_y(variance)
        total = np.tile(variance.mean(axis=0) * (1 + self.intercept / self.n), (len(X), 1))
        for output in range(total.shape[1]):
            slopes = np.einsum("dih,dh->di", A, B[:, :, output])
            root = (slopes - slopes.mean(axis=0)) / np.sqrt(len(theta))
            if len(X) > root.shape[1]:
                root = np.linalg.qr(root, mode="r")
            for rows in blocks(len(X), len(root)):
                total[rows, output] += np.square(inputs[rows] @ root.T).sum(axis=1)
        return np.sqrt(total)

    def _inputs(self, X: Array) -> Array:
        """Return X in the coordinates that A multiplies."""
        return (X - self.data.x_centre) @ self.to_raw


def _neighbours(misfit: Array, total: Array, limit: int) -> Array:
    """Return copies of `misfit` with one of the first `limit` outputs exact, or unfitted."""
    chosen = np.eye(min(limit, len(total)), len(total), dtype=bool)
    return np.vstack([np.where(chosen, 0, misfit), np.where(chosen, total, misfit)])


def _check_size(n_features: int, n_outputs: int, rank: int) -> None:
    if rank > min(n_features, n_outputs):
        raise ValueError(
            f"rank={rank} is more than {n_features} feature(s) and {n_outputs} output(s) allow; "
            f"use a rank of at most {min(n_features, n_outputs)}."
        )
    for what, size, limit in [
        ("features + outputs", n_features + n_outputs, MAX_COLUMNS),
        ("features x outputs", n_features * n_outputs, MAX_COEFFICIENTS),
        ("rank x (features + outputs)", rank * (n_features + n_outputs), MAX_FACTOR_ENTRIES),
    ]:
        if size > limit:
            raise ValueError(f"{what} is {size:,}, above the limit of {limit:,}. Use fewer.")
