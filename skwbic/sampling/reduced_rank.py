"""Samples reduced-rank regression, and finds its evidence by thermodynamic integration."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from skwbic.models.base import Array
from skwbic.models.factors import FactorTarget, Ridge, unflatten
from skwbic.models.reduced_rank import ReducedRankModel
from skwbic.sampling.base import Measurement, Quantity, Sampler, Settings
from skwbic.sampling.ensemble import Tempered, walk
from skwbic.sampling.errors import ROUNDING, controlled, mean_of_groups
from skwbic.sampling.factor_controls import subspace_controls
from skwbic.sampling.factor_moves import FactorGibbsMove

MAX_STEPS = 4096
FIRST_STEPS = 21
BURN_IN = 32
"""The sweeps before posterior draws are kept."""
PILOT_WALKERS = 32
DECISIVE = 10.0
"""The lead, in nats, beyond which a rival mode is negligible."""
RUNGS_PER_LOG_BETA = 6
RUNGS_PER_REGRESSION = 32
MAX_MEMORY = 0.1
"""The autocorrelation, at a lag of the burn-in's length, that counts as forgetting the start."""
UNMIXED = (
    "The sampler has not mixed: its chains still remember their start, so the error may be too "
    "small. Raise max_steps; or, if the prior is too narrow for the data, widen it."
)
UNRESOLVED = (
    "The noise is too small beside the prior's scale for double precision, so the estimate may "
    "be biased. Narrow the prior."
)


class Trace(NamedTuple):
    """What is kept of a sweep, one row a walker. A chain has a leading axis of steps."""

    mean: Array
    """Of the measured function, given A and the noise."""
    variance: Array
    controls: Array


class ReducedRankSampler(Sampler):
    """Independent Gibbs chains, with B integrated out of every estimate and A controlled."""

    def __init__(self, model: ReducedRankModel, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model
        self.n_walkers = settings.n_walkers or int(np.clip(2**21 // (model.Z.size + 1), 32, 128))

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        if quantity is Quantity.LOG_EVIDENCE:
            return self._evidence()
        return self._moment(quantity, beta)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        betas, start = np.full(self.n_walkers, beta), self._starts(beta)
        sweeps = self._sweeps(self.model.target(beta), betas, start, rng)
        thinned = islice(sweeps, BURN_IN, BURN_IN + 2 * -(-size // self.n_walkers), 2)
        coords = np.concatenate([coords for coords, _ in thinned])[:size]
        return self.model.with_intercept(coords, beta, rng)

    def _moment(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        """Measure the mean of log L, or beta² times its variance."""
        model = self.model

        # The intercept adds a chi-squared variable of one degree of freedom to each output.
        def log_likelihood(ridge: Ridge, variance: Array) -> tuple[Array, Array]:
            misfit = (ridge.rss_mean + model.intercept) * variance / beta
            spread = (ridge.rss_variance + 2 * model.intercept).sum(axis=1) / (2 * beta) ** 2
            return model.log_likelihood(misfit, variance), spread

        betas = np.full(self.n_walkers, beta)
        traces = self._traces(model.target(beta), betas, self._starts(beta), log_likelihood)

        def estimate(chain: Trace) -> Measurement:
            values = controlled(chain.mean, chain.controls)
            warning = self._mixing_warning(values)
            if quantity is Quantity.LEARNING_COEFFICIENT:
                squares = np.square(chain.mean - values.mean()) + chain.variance
                values = beta**2 * controlled(squares, chain.controls)
            return mean_of_groups(values.mean(axis=0))._replace(warning=warning)

        return self._lengthen(traces, estimate)

    def _evidence(self) -> Iterator[Measurement]:
        """Integrate d log Z / d beta over a ladder that has one walker on each rung.

        The path takes each output's misfit from a constant, its value at the best fit, to
        itself. The noise stays near its posterior all the way, so its prior may be improper,
        and at beta = 0 the integral has a closed form (Gelman and Meng, 1998).
        """
        model = self.model
        anchor, best_variance = model.best_fit
        prior_misfit = np.square(model.Z).sum(axis=0) + model.rank * np.square(model.gains).sum()
        onset = 1 / (1 + np.sum(prior_misfit / best_variance))
        length = np.log1p(1 / onset)
        n_rungs = max(self.n_walkers, RUNGS_PER_REGRESSION, int(RUNGS_PER_LOG_BETA * length))
        betas = onset * np.expm1(length * (np.arange(n_rungs) + 0.5) / n_rungs)
        # The midpoint rule, with end corrections that make it exact for cubics.
        weights = np.full(n_rungs, length)
        weights[:3] = weights[:-4:-1] = length * np.array([26, 21, 25]) / 24
        start = model.log_constant + model.target(1.0, anchor / 2).noise.log_integral()

        def slope(ridge: Ridge, variance: Array) -> tuple[Array, Array]:
            excess = ridge.rss_mean.sum(axis=1) / betas - (anchor / variance).sum(axis=1)
            return -(betas + onset) * excess / 2, np.zeros(n_rungs)

        def estimate(chain: Trace) -> Measurement:
            values = _controlled_along_ladder(chain)
            # Third differences cancel the smooth curve and leave the walkers' own noise.
            noise = length * np.diff(values, 3) / np.sqrt(20)
            return Measurement(
                start + float(np.mean(weights * values)),
                max(mean_of_groups(noise.mean(axis=0)).error, ROUNDING * abs(start)),
                self._mixing_warning(noise),
            )

        target = model.target(1.0, np.outer(1 - betas, anchor) / 2)
        return self._lengthen(self._traces(target, betas, model.rival_variances(), slope), estimate)

    def _starts(self, beta: float) -> Array:
        """Return the rival noise variances, less one whose mode a pilot shows to be negligible."""
        rivals = self.model.rival_variances()
        if len(rivals) == 1:
            return rivals
        target = self.model.target(beta)
        sweeps = self._sweeps(target, np.full(PILOT_WALKERS, beta), rivals, self.settings.rng(1))
        coords, _ = next(islice(sweeps, BURN_IN, None))
        log_variance = np.log(unflatten(coords, target.Z.shape, target.rank).variance).mean(axis=1)
        lead, narrowing = (
            values[::2].mean() - values[1::2].mean()
            for values in (target.evaluate(coords, beta).log_density, log_variance)
        )
        # The mode that fits is the narrower, by at most the noise's sd in every direction.
        keep = [lead > -DECISIVE, lead + self.model.n_parameters * narrowing / 2 < DECISIVE]
        return rivals[keep]

    def _sweeps(
        self, target: FactorTarget, betas: Array, starts: Array, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Ridge]]:
        """Yield emcee's steps, each with the distribution of B given A.

        Walkers start from the best fit's row space, and take the noise variances `starts` in turn.
        """
        _, variance = self.model.best_fit
        B = np.linalg.svd(target.Z / np.sqrt(variance), full_matrices=False)[2][: target.rank]
        B *= np.sqrt(variance)
        B /= np.linalg.norm(B, axis=1, keepdims=True)
        move, density = FactorGibbsMove(target, betas), Tempered(target, betas)  # type: ignore[arg-type]
        start = move.redraw(B, np.resize(starts, (len(betas), len(variance))), rng)
        for step in walk(density, density.at(start), move, rng):
            yield step.coords, move.latest

    def _traces(
        self,
        target: FactorTarget,
        betas: Array,
        starts: Array,
        moments: Callable[[Ridge, Array], tuple[Array, Array]],
    ) -> Iterator[Trace]:
        """Yield, sweep by sweep, the `moments` of a function given A and the noise."""
        _, best = self.model.best_fit
        seen = target.Z[target.gains > 0]
        left, singular, _ = np.linalg.svd(seen / np.sqrt(best), full_matrices=False)
        frame = np.pad(left, [(0, len(target.Z) - len(seen)), (0, 0)])
        strengths = np.outer(betas, np.square(singular))
        history = np.zeros((len(betas), len(best)))
        sweeps = self._sweeps(target, betas, starts, self.settings.rng(0))
        for step, (coords, ridge) in enumerate(sweeps, start=1):
            variance = unflatten(coords, target.Z.shape, target.rank).variance
            extra_rate = ridge.rss_mean * variance / 2
            # A walker's controls are centred on the others, so that their mean stays zero.
            history += np.log(target.noise.typical(extra_rate))
            centre = np.exp((history.sum(axis=0) - history) / (step * (len(betas) - 1)))
            controls = [
                subspace_controls(target, ridge, betas[:, None] / variance, frame, strengths),
                target.noise.controls(variance, extra_rate, centre, best),
            ]
            yield Trace(*moments(ridge, variance), np.hstack(controls))

    def _lengthen(
        self, traces: Iterator[Trace], estimate: Callable[[Trace], Measurement]
    ) -> Iterator[Measurement]:
        """Yield estimates from ever longer chains, whose first third is burn-in."""
        max_steps = max(self.settings.max_steps or MAX_STEPS, 2)
        taken: list[Trace] = []
        n_steps = FIRST_STEPS
        while len(taken) < max_steps:
            taken += islice(traces, min(n_steps, max_steps) - len(taken))
            found = estimate(Trace(*map(np.array, zip(*taken[len(taken) // 3 :], strict=True))))
            if self.model.rank and self.model.best_fit[1].min() < self.model.least_variance:
                yield found._replace(warning=UNRESOLVED)
                return
            yield found
            growth = 1.2 * (found.error / self.settings.tol) ** 2
            n_steps = int(np.ceil(n_steps * np.clip(growth, 1.5, 4)))

    def _mixing_warning(self, values: Array) -> str | None:
        """Warn if `values` (steps, walkers) are correlated over as many steps as were burnt."""
        lag = len(values) // 2
        (variance, covariance), _ = np.cov(values[:-lag].ravel(), values[lag:].ravel())
        negligible = max(self.settings.tol / 100, ROUNDING * np.abs(values).max())
        return UNMIXED if covariance > MAX_MEMORY * variance + negligible**2 else None


def _controlled_along_ladder(chain: Trace) -> Array:
    """Apply the controls to each stretch of neighbouring rungs, about its own trend."""
    values = np.empty_like(chain.mean)
    n_rungs = values.shape[1]
    for rungs in np.array_split(np.arange(n_rungs), n_rungs // RUNGS_PER_REGRESSION):
        rungs = np.r_[rungs[::2], rungs[1::2]]  # `controlled` fits each half on the other
        trend = np.polynomial.Polynomial.fit(rungs, chain.mean[:, rungs].mean(axis=0), 2)(rungs)
        values[:, rungs] = trend + controlled(
            chain.mean[:, rungs] - trend, chain.controls[:, rungs]
        )
    return values
