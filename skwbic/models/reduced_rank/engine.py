"""Samples reduced-rank regression, and finds its evidence by thermodynamic integration."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from skwbic.inference.ensemble import LOG_DENSITY, Tempered, Walkers, thinned, walk
from skwbic.inference.estimates import ROUNDING, Trace, controlled, summarise
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import Run, Settings, Source
from skwbic.inference.sampler import ChainSampler
from skwbic.models.reduced_rank.controls import subspace_controls
from skwbic.models.reduced_rank.factors import FactorTarget, Ridge, unflatten
from skwbic.models.reduced_rank.model import ReducedRankModel
from skwbic.models.reduced_rank.moves import FactorGibbsMove
from skwbic.numerics.arrays import Array

MAX_STEPS = 4096
FIRST_STEPS = 21
BURN_IN = 1 / 3
PILOT_STEPS = 32
PILOT_WALKERS = 32
DECISIVE = 10.0
"""The lead, in nats, beyond which a rival mode is negligible."""
RUNGS_PER_LOG_BETA = 6
RUNGS_PER_REGRESSION = 32
UNRESOLVED = (
    "The noise is too small beside the prior's scale for double precision, so the estimate may "
    "be biased. Narrow the prior."
)


class ReducedRankSampler(ChainSampler):
    """The sampler for a `ReducedRankModel`."""

    def __init__(self, model: ReducedRankModel, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def start(self, quantity: Quantity, beta: float) -> Run:
        if quantity is Quantity.LOG_EVIDENCE:
            return LadderRun(self.model, self.settings)
        return FactorMomentRun(self.model, beta, self.settings)


class Gibbs:
    """Independent chains, one for each of `betas`.

    They start from the best fit's row space, and take the noise variances `starts` in turn.
    """

    def __init__(
        self,
        target: FactorTarget,
        betas: Array,
        best: Array,
        starts: Array,
        rng: np.random.Generator,
    ) -> None:
        self.target, self.betas, self.rng = target, betas, rng
        self.density = Tempered(target._replace(powers=betas), 1.0)
        B = np.linalg.svd(target.Z / np.sqrt(best), full_matrices=False)[2][: target.rank]
        B *= np.sqrt(best)
        B /= np.linalg.norm(B, axis=1, keepdims=True)
        variances = np.resize(starts, (len(betas), len(best)))
        self.walkers = self.density.at(FactorGibbsMove(target, betas).redraw(B, variances, rng))

    def sweeps(self, n_steps: int) -> Iterator[tuple[Array, Ridge]]:
        """Yield emcee's next steps: the noise variances, and the distribution of B given A."""
        move, target = FactorGibbsMove(self.target, self.betas), self.target
        for step in islice(walk(self.density, self.walkers, move, self.rng), n_steps):
            self.walkers = step
            yield unflatten(step.coords, target.Z.shape, target.rank).variance, move.latest


class FactorRun(Run):
    """Gibbs chains, with B integrated out of every estimate and A controlled."""

    first_steps, max_steps = FIRST_STEPS, MAX_STEPS
    remedy = "Raise max_steps; or, if the prior is too narrow for the data, widen it."

    def __init__(self, model: ReducedRankModel, chains: Gibbs) -> None:
        self.model, self.chains, target = model, chains, chains.target
        seen = target.Z[target.gains > 0]
        left, singular, _ = np.linalg.svd(seen / np.sqrt(model.best_fit[1]), full_matrices=False)
        self._frame = np.pad(left, [(0, len(target.Z) - len(seen)), (0, 0)])
        self._strengths = np.outer(chains.betas, np.square(singular))
        self._log_variances = np.zeros((len(chains.betas), target.Z.shape[1]))
        self._steps: list[Trace] = []

    @abstractmethod
    def _moments(self, ridge: Ridge, variance: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the measured function, given A and the noise."""

    @abstractmethod
    def _summary(self, trace: Trace, quantity: Quantity) -> Measurement:
        """Estimate from the steps after the burn-in."""

    def advance(self, n_steps: int) -> None:
        target, betas, logs = self.chains.target, self.chains.betas, self._log_variances
        for variance, ridge in self.chains.sweeps(n_steps):
            extra_rate, precision = ridge.rss_mean * variance / 2, betas[:, None] / variance
            # A walker's controls are centred on the others, so that their mean stays zero.
            logs += np.log(target.noise.typical(extra_rate))
            centre = np.exp((logs.sum(axis=0) - logs) / ((len(self._steps) + 1) * (len(logs) - 1)))
            controls = [
                subspace_controls(target, ridge, precision, self._frame, self._strengths),
                target.noise.controls(variance, extra_rate, centre, self.model.best_fit[1]),
            ]
            self._steps.append(Trace(*self._moments(ridge, variance), np.hstack(controls)))

    def estimate(self, quantity: Quantity) -> Measurement:
        kept, model = self._steps[int(BURN_IN * len(self._steps)) :], self.model
        found = self._summary(Trace(*map(np.array, zip(*kept, strict=True))), quantity)
        if model.rank and model.best_fit[1].min() < model.least_variance:
            return found.noted(UNRESOLVED, "approximate")
        return found


class FactorMomentRun(FactorRun):
    """Measures the mean of log L, and beta² times its variance."""

    quantities = Quantity.MEAN, Quantity.LEARNING_COEFFICIENT

    def __init__(self, model: ReducedRankModel, beta: float, settings: Settings) -> None:
        self.beta, betas = beta, np.full(_n_walkers(model, settings), beta)
        starts = _rivals(model, beta, settings.rng(1))
        chains = Gibbs(model.target(beta), betas, model.best_fit[1], starts, settings.rng(0))
        super().__init__(model, chains)

    def _moments(self, ridge: Ridge, variance: Array) -> tuple[Array, Array]:
        # The intercept adds a chi-squared variable of one degree of freedom to each output.
        model = self.model
        misfit = (ridge.rss_mean + model.intercept) * variance / self.beta
        spread = (ridge.rss_variance + 2 * model.intercept).sum(axis=1) / (2 * self.beta) ** 2
        return model.log_likelihood(misfit, variance), spread

    def _summary(self, trace: Trace, quantity: Quantity) -> Measurement:
        return summarise(trace.estimates(quantity, self.beta))

    def source(self) -> Source:
        return partial(self._draw, self.chains.walkers)

    def _draw(self, start: Walkers, size: int, rng: np.random.Generator) -> Array:
        move = FactorGibbsMove(self.chains.target, self.chains.betas)
        coords = thinned(walk(self.chains.density, start, move, rng), size, gap=2)
        return self.model.with_intercept(coords, self.beta, rng)


class LadderRun(FactorRun):
    """Integrates d log Z / d beta over a ladder that has one walker on each rung.

    The path takes each output's misfit from a constant, its value at the best fit, to itself.
    The noise stays near its posterior all the way, so its prior may be improper, and at beta = 0
    the integral has a closed form (Gelman and Meng, 1998).
    """

    quantities = (Quantity.LOG_EVIDENCE,)

    def __init__(self, model: ReducedRankModel, settings: Settings) -> None:
        anchor, best = model.best_fit
        prior_misfit = np.square(model.Z).sum(axis=0) + model.rank * np.square(model.gains).sum()
        self._onset = 1 / (1 + np.sum(prior_misfit / best))
        self._length = length = np.log1p(1 / self._onset)
        n_rungs = max(
            _n_walkers(model, settings), RUNGS_PER_REGRESSION, int(RUNGS_PER_LOG_BETA * length)
        )
        betas = self._onset * np.expm1(length * (np.arange(n_rungs) + 0.5) / n_rungs)
        target = model.target(1.0, np.outer(1 - betas, anchor) / 2)
        chains = Gibbs(target, betas, best, model.rival_variances(), settings.rng(0))
        super().__init__(model, chains)

    def _moments(self, ridge: Ridge, variance: Array) -> tuple[Array, Array]:
        betas, anchor = self.chains.betas, self.model.best_fit[0]
        excess = ridge.rss_mean.sum(axis=1) / betas - (anchor / variance).sum(axis=1)
        return -(betas + self._onset) * excess / 2, np.zeros(len(betas))

    def _summary(self, trace: Trace, quantity: Quantity) -> Measurement:
        model, values = self.model, self._length * _controlled_along_ladder(trace)
        start = model.log_constant + model.target(1.0, model.best_fit[0] / 2).noise.log_integral()
        # The midpoint rule, with end corrections that make it exact for cubics.
        weights = np.ones(values.shape[1])
        weights[:3] = weights[:-4:-1] = np.array([26, 21, 25]) / 24
        # Third differences cancel the smooth curve and leave the walkers' own noise.
        noise = summarise(np.diff(values, 3) / np.sqrt(20))
        error = max(noise.error, ROUNDING * abs(start))
        return Measurement(start + float(np.mean(weights * values)), error, noise.status)


def _n_walkers(model: ReducedRankModel, settings: Settings) -> int:
    return settings.n_walkers or int(np.clip(2**21 // (model.Z.size + 1), 32, 128))


def _rivals(model: ReducedRankModel, beta: float, rng: np.random.Generator) -> Array:
    """Return the rival noise variances, less one whose mode a pilot shows to be negligible."""
    rivals = model.rival_variances()
    if len(rivals) == 1:
        return rivals
    pilot = Gibbs(model.target(beta), np.full(PILOT_WALKERS, beta), model.best_fit[1], rivals, rng)
    *_, (variance, _) = pilot.sweeps(PILOT_STEPS)
    lead, narrowing = (
        values[::2].mean() - values[1::2].mean()
        for values in (pilot.walkers.records[:, LOG_DENSITY], np.log(variance).mean(axis=1))
    )
    # The mode that fits is the narrower, by at most the noise's sd in every direction.
    return rivals[[lead > -DECISIVE, lead + model.n_parameters * narrowing / 2 < DECISIVE]]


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
