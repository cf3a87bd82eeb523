"""Samples a posterior of any shape, by annealing independent groups of walkers from the prior."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.annealable import Annealable
from skwbic.models.base import Array
from skwbic.sampling.base import SURE, Measurement, Quantity, Sampler, Settings
from skwbic.sampling.differential import DifferentialMove
from skwbic.sampling.ensemble import (
    CONDITIONAL_VARIANCE,
    LOG_DENSITY,
    LOG_LIKELIHOOD,
    ArrayMove,
    Tempered,
    Walkers,
    stack,
    walk,
)
from skwbic.sampling.errors import controlled
from skwbic.sampling.population import Population

MAX_STAGES = 2000
MIN_EFFECTIVE_SHARE = 1 / 3
"""The share of effective groups below which their spread no longer gives the error."""
NUMBERS_AT_ONCE = 2**21
"""The size of the longest piece of a chain that is held whole."""
UNMIXED = (
    "The sampler has not mixed: independent groups of walkers disagree, so a mode may be missed "
    "and the error too small. Raise n_walkers or max_steps, or narrow the prior."
)


class AnnealedSampler(Sampler):
    """Sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006) with emcee's steps.

    A run raises beta in stages; each reweights, resamples within groups, and moves. It pauses
    at WBIC's beta on the way to 1 and is kept, so that one run serves every criterion. A run
    that is not precise enough is replaced by one of a higher level, each level costing double.

    Subclasses may override the class attributes and `group_size`, `start`, `moves`, `controls`.
    """

    n_groups = 16
    default_max_steps = 30_000
    """Steps of twice the walkers count double. The first run is always finished."""
    efficiency = 0.7
    """The share of effective walkers that a stage's reweighting leaves."""
    travel = 1.0
    """A stage moves until the mean squared jumps of log L add up to this many of its variances."""
    max_stage_steps = 24
    acceptance = 0.3
    """The rate at which the first of `moves` should be accepted; it tunes `Population.step`."""

    def __init__(self, target: Annealable, settings: Settings) -> None:
        super().__init__(settings)
        self.target = target
        self._runs: dict[tuple[int, float], Population] = {}

    def group_size(self) -> int:
        """Return the walkers in a group of the first run."""
        n_dim, asked = self.target.n_dim, self.settings.n_walkers
        # Differences of fewer walkers would not span the space.
        return max(asked // self.n_groups, 2 * n_dim + 6) if asked else max(32, 6 * n_dim)

    def start(self, size: int, rng: np.random.Generator) -> tuple[float, Walkers, Array]:
        """Return the first beta, and walkers with their log importance weights at it."""
        walkers = self.density(0.0).at(self.target.sample_prior(size, rng))
        return 0.0, walkers, np.where(np.isfinite(walkers.records[:, LOG_DENSITY]), 0.0, -np.inf)

    def moves(self, population: Population) -> Sequence[tuple[ArrayMove, float]]:
        """Return the moves to make at `population.beta`, and how often each is picked."""
        return [(DifferentialMove(population.n_groups, population.step), 1.0)]

    def controls(self, chain: Walkers, population: Population) -> Array | None:
        """Return functions of mean zero, with shape (steps, walkers, functions), if any."""
        return None

    def density(self, beta: float) -> Tempered:
        """Return what emcee samples at `beta`."""
        return Tempered(self.target, beta)

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        budget = float(self.settings.max_steps or self.default_max_steps)
        level, highest = 0, -np.inf
        while True:
            population = self.run(beta, level)
            width, integral = _width(level), population.log_integral()
            cost = population.n_steps * width
            budget -= cost
            # An unbiased estimate of an integral is seldom many times too large.
            lost_a_mode = integral.value + SURE * integral.error + 3 < highest
            highest = max(highest, _log_mean(population.log_integrals))
            agree = population.effective_groups >= MIN_EFFECTIVE_SHARE * self.n_groups
            warning = None if agree and not lost_a_mode else UNMIXED
            if quantity is Quantity.LOG_EVIDENCE:
                found = integral
                yield found._replace(warning=warning)
            else:
                for found, n_steps, is_stuck in self._stay(quantity, population, level):
                    yield found._replace(warning=warning)
                    budget -= n_steps * width
                    if warning or is_stuck or budget < n_steps * width:
                        break
            affordable = np.floor(np.log2(max(budget, 1.0) / max(cost, 1)))
            if affordable < 1:
                return
            wanted = np.ceil(np.log2(1.2 * (found.error / self.settings.tol) ** 2))
            level += int(min(np.clip(wanted, 1, 2), affordable))

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        population = self.agreed_run(beta)
        groups = rng.choice(population.n_groups, size, p=population.shares)
        n_walkers = population.log_likelihood.shape[1]
        rounds = []
        for _ in range(-(-np.bincount(groups).max() // n_walkers)):
            population = self.settle(population, 4 * self.travel, rng)
            rounds.append(population.walkers.coords.reshape(population.n_groups, n_walkers, -1))
        pool = np.concatenate(rounds, axis=1)
        draws = np.empty((size, self.target.n_dim))
        for group in np.unique(groups):
            wanted = groups == group
            draws[wanted] = rng.permutation(pool[group])[: wanted.sum()]
        return draws

    def agreed_run(self, beta: float) -> Population:
        """Return the cheapest run whose groups agree, trying at most four times the first."""
        for level in range(3):
            population = self.run(beta, level)
            if population.effective_groups >= MIN_EFFECTIVE_SHARE * self.n_groups:
                break
        return population

    def run(self, beta: float, level: int = 0) -> Population:
        """Return the walkers of the run of this `level`, annealed to `beta`."""
        if (level, beta) not in self._runs:
            pause = 1 / float(np.log(max(self.target.n, np.e)))
            resumes = beta > pause * (1 + 1e-12)
            rng = self.settings.rng(1, level, int(resumes))
            population = self.run(pause, level) if resumes else self._populate(level, rng)
            self._runs[level, beta] = self.anneal(population, beta, level, rng)
        return self._runs[level, beta]

    def anneal(
        self, population: Population, beta: float, level: int, rng: np.random.Generator
    ) -> Population:
        """Carry `population` to `beta`."""
        for stages_left in range(MAX_STAGES, -1, -1):
            if population.beta >= beta:
                break
            rise = _rise(population.log_likelihood, beta - population.beta, self.efficiency)
            next_beta = min(population.beta + rise, beta) if stages_left else beta
            before = population.walkers
            after = self.density(next_beta).at(before.coords)
            log_weights = after.records[:, LOG_DENSITY] - before.records[:, LOG_DENSITY]
            population = population._replace(beta=next_beta, walkers=after)
            population = population.resample(log_weights, rng)
            population = self.settle(population, self.travel * 2 ** (level // 2), rng)
        return population

    def settle(self, population: Population, travel: float, rng: np.random.Generator) -> Population:
        """Move the walkers until log L has travelled this many variances, and tune the step."""
        moves = self.moves(population)
        walkers, taken = population.walkers, 0
        left = travel * population.log_likelihood.var(axis=1)
        steps = walk(self.density(population.beta), walkers, moves, rng)
        for step in islice(steps, int(np.ceil(self.max_stage_steps * travel / self.travel))):
            jumps = step.records[:, LOG_LIKELIHOOD] - walkers.records[:, LOG_LIKELIHOOD]
            left -= population.grouped(np.square(jumps)).mean(axis=1)
            walkers, taken = step, taken + 1
            if np.mean(left <= 0) >= 0.5:
                break
        tuned = moves[0][0]
        excess = tuned.n_accepted / tuned.n_proposed - self.acceptance if tuned.n_proposed else 0.0
        return population._replace(
            walkers=walkers,
            step=float(np.clip(population.step * np.exp(1.5 * excess), 1e-4, 4.0)),
            n_steps=population.n_steps + taken,
        )

    def _populate(self, level: int, rng: np.random.Generator) -> Population:
        size = 2 * -(-self.group_size() // 2) * _width(level)
        beta, walkers, log_weights = self.start(self.n_groups * size, rng)
        if not np.isfinite(log_weights).any():
            raise UndefinedCriterionError(
                f"The likelihood is zero or NaN at all of {len(log_weights)} draws from the "
                "prior. Move the prior to where the model is defined."
            )
        population = Population(beta, walkers, np.zeros(self.n_groups)).resample(log_weights, rng)
        return self.settle(population, self.travel, rng) if np.ptp(log_weights) else population

    def _stay(
        self, quantity: Quantity, population: Population, level: int
    ) -> Iterator[tuple[Measurement, int, bool]]:
        """Walk on at one beta, half as long again each time.

        Yield the estimate, the new steps, and whether only a new run can reach `tol`, because
        the groups differ in ways that walking does not erase.
        """
        rng, beta = self.settings.rng(2, level), population.beta
        steps = walk(self.density(beta), population.walkers, self.moves(population), rng)
        centre = float(population.shares @ population.log_likelihood.mean(axis=1))
        longest = max(1, NUMBERS_AT_ONCE // (8 * population.walkers.coords.size))
        history = np.empty((0, 2, population.n_groups))
        while True:
            n_steps = max(16, len(history) // 2)
            for done in range(0, n_steps, longest):
                chain = stack(list(islice(steps, min(longest, n_steps - done))))
                history = np.concatenate([history, self._moments(chain, population, centre)])
            kept = history[len(history) // 8 :]
            values = kept[:, 0]
            if quantity is Quantity.LEARNING_COEFFICIENT:
                shift = population.average(values.mean(axis=0)).value
                values = beta**2 * (kept[:, 1] - 2 * shift * values + shift**2)
            found = population.average(values.mean(axis=0))
            if quantity is Quantity.MEAN:
                found = found._replace(value=centre + found.value)
            early, late = (half.mean(axis=0) for half in np.array_split(values, 2))
            passing = population.average((early - late) / 2).error
            is_stuck = len(history) > population.n_steps and found.error > 2 * passing
            yield found, n_steps, is_stuck

    def _moments(self, chain: Walkers, population: Population, centre: float) -> Array:
        """Return the first two moments of log L about `centre`, by step, moment and group."""
        first = chain.records[..., LOG_LIKELIHOOD] - centre
        moments = [first, np.square(first) + chain.records[..., CONDITIONAL_VARIANCE]]
        controls = self.controls(chain, population)
        if controls is not None:
            moments = [controlled(moment, controls) for moment in moments]
        return np.stack(moments, axis=1).reshape(len(first), 2, population.n_groups, -1).mean(-1)


def _width(level: int) -> int:
    """Return the factor on the walkers. Levels double them and the travel in turn."""
    return int(2 ** ((level + 1) // 2))


def _log_mean(log_values: Array) -> float:
    return float(np.logaddexp.reduce(log_values) - np.log(len(log_values)))


def _rise(log_likelihood: Array, limit: float, efficiency: float) -> float:
    """Return the rise in beta that leaves this share of effective walkers, or infinity.

    Infinity means that even a rise of `limit` leaves more.
    """
    gaps = log_likelihood - log_likelihood.max(axis=1, keepdims=True)

    def is_gentle(log_rise: float) -> bool:
        weights = np.exp(np.exp(log_rise) * gaps)
        return np.mean(weights.sum(1) ** 2 / np.square(weights).sum(1)) > efficiency * gaps.shape[1]

    high = float(np.log(limit))
    if is_gentle(high):
        return np.inf
    low = float(np.log(0.1 / -gaps.min()))
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (middle, high) if is_gentle(middle) else (low, middle)
    return float(np.exp(low))
