"""Samples a user's model: annealing and a search find the modes, and fitted proposals follow."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from skwbic.inference.ensemble import LOG_DENSITY, ArrayMove, Tempered, Walkers, thinned, walk
from skwbic.inference.estimates import has_mixed, unless
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import Target
from skwbic.inference.rugged.annealing import anneal
from skwbic.inference.rugged.climb import Peaks
from skwbic.inference.rugged.differential import DifferentialMove
from skwbic.inference.rugged.importance import CAP, QUANTITIES, Estimates, Trials, estimates
from skwbic.inference.rugged.model import MAX_MODES, BlackBoxModel
from skwbic.inference.rugged.proposal import MAX_COMPONENTS, Blend, Mixture, fit_mixture
from skwbic.inference.run import Run, Settings, Source
from skwbic.inference.sampler import ChainSampler
from skwbic.numerics.arrays import Array

N_GROUPS = 16
MAX_STEPS = 2000
FIRST_STEPS = 8
FIT_POINTS = 8192
"""The most points to which a proposal is fitted."""
MAX_TRIALS = 2**20
"""The most proposals in an epoch, all of which are held until it ends."""
RIDGE_POINTS = 1536
RIDGE_STRETCH = 1.5
"""Ridges are traced too far, since walkers leave an overfilled place faster than they fill one."""
STEEP_FALL = 1.5
"""A peak is narrower than its fit if it falls by more nats at one deviation on both sides."""
MAX_HALVINGS = 40
AMPLE = 30
"""The tempered rows for each parameter from which annealing may be needless."""
NEARLY, NEGLIGIBLE = 0.7, 1e-4
"""The share of effective draws that such a start needs, and of the posterior that it may miss."""
PLAIN_COMPONENTS = 4
MAX_DRIFT = 0.05
"""The change in the log integral between epochs that a run may show and be steady."""
LEAST_DF = 4.0
FIRST_SHARES, SHARES = np.array([0.35, 0.2, 0.4, 0.05]), np.array([0.86, 0.04, 0.08, 0.02])
"""Of the proposals, from the fitted mixture, the peaks, their ridges and the prior."""
MAX_UNCOVERED = 0.02
"""The share of the posterior that the proposals may fail to cover in a run that has mixed."""
TOO_MANY_MODES = (
    f"Swapping parameters or their signs gives more than {MAX_MODES} equal modes, too many to "
    "count, so the value may be too low. Give widths positive priors, and like terms separate ones."
)


class BlendMove(ArrayMove):
    """Independent proposals from a `Blend`, with the latest kept for importance sampling."""

    def __init__(self, blend: Blend) -> None:
        self.blend = blend

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        coords, controls = self.blend.draw(len(current.coords), random)
        records = np.array([current.records, density(coords)])
        log_proposal = [self.blend.log_density(side) for side in (current.coords, coords)]
        log_weights = records[..., LOG_DENSITY] - log_proposal
        self.trial = log_weights, records, controls
        return Walkers(coords, records[1]), log_weights[1] - log_weights[0]


def stiffened(density: Tempered, peaks: Array, precisions: Array) -> Array:
    """Raise the `precisions` of peaks that are narrower than their curvature says, as at a jump."""
    heights, (size, n_dim) = density(peaks)[:, LOG_DENSITY], peaks.shape
    curved = np.diagonal(precisions, axis1=1, axis2=2)
    widths, (peak, axis) = curved**-0.5, np.indices((size, n_dim)).reshape(2, -1)
    for _ in range(MAX_HALVINGS):
        offsets = widths[peak, axis, None] * np.eye(n_dim)[axis]
        sides = [density(peaks[peak] + side)[:, LOG_DENSITY] for side in (offsets, -offsets)]
        is_wide = np.maximum(*sides) < heights[peak] - STEEP_FALL
        peak, axis = peak[is_wide], axis[is_wide]
        if not len(peak):
            break
        widths[peak, axis] /= 2
    added = np.where(widths < curved**-0.5, widths**-2.0 - curved, 0.0)
    return precisions + added[:, None] * np.eye(n_dim)


class Epoch(NamedTuple):
    """What a stretch of steps under one proposal leaves."""

    walkers: Walkers
    blend: Blend
    acceptance: float
    points: Array
    """Places visited, for fitting the next proposal."""
    found: Estimates


class BlackBoxSampler(ChainSampler):
    """The sampler for a `BlackBoxModel`."""

    def __init__(self, model: BlackBoxModel, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def start(self, quantity: Quantity, beta: float) -> Run:
        return BlackBoxRun(self.model, beta, self.settings)


class RuggedTarget(Target, Protocol):
    """A target that knows how many observations it rests on."""

    @property
    def n(self) -> float:
        """The number of observations."""


class RuggedRun(Run):
    """Walks in ever longer epochs, each proposing from a mixture fitted to the one before.

    A part of the proposals comes from a normal fit at every mode that the model's search found,
    however narrow, and a part from about the prior, so the chain itself weighs the modes.
    """

    first_steps, max_steps, starts_afresh = FIRST_STEPS, MAX_STEPS, True
    remedy = "Raise max_steps, narrow the prior, or remove parameters that trade off."

    max_components = MAX_COMPONENTS
    width: Array
    """The scale of each coordinate, which `_arrive` sets."""

    def __init__(self, model: RuggedTarget, beta: float, settings: Settings) -> None:
        self.model, self.beta, self.rng = model, beta, settings.rng(3)
        self.quantities = QUANTITIES if beta == 1 else QUANTITIES[1:]
        asked = (settings.n_walkers or max(512, 96 * model.n_dim)) / N_GROUPS
        # Each half of a group moves along differences of the other, which must span the space.
        self.group_size = 2 * max(int(asked / 2), model.n_dim + 3)
        self.epoch = self._first(beta, self.rng)
        self.n_steady = 0
        """The epochs in a row whose estimates agreed with those before."""

    def advance(self, n_steps: int) -> None:
        before = self.epoch.found.groups
        self.epoch = self._next(self.beta, self.epoch, n_steps, self.rng)
        after, integral = self.epoch.found.groups, Quantity.LOG_EVIDENCE
        is_steady = abs(np.mean(after[integral] - before[integral])) < MAX_DRIFT and all(
            has_mixed(before[each], after[each]) for each in (integral, Quantity.MEAN)
        )
        self.n_steady = self.n_steady + 1 if is_steady else 0

    def estimate(self, quantity: Quantity) -> Measurement:
        epoch = self.epoch
        found = epoch.found.measure(quantity)
        # Where few proposals are accepted, a slow drift can hide in one comparison.
        is_steady = self.n_steady > (epoch.acceptance < 0.5)
        return unless(found, vetoed=not is_steady or epoch.found.uncovered > MAX_UNCOVERED)

    def source(self) -> Source:
        return partial(self._draw, self.epoch)

    def _draw(self, epoch: Epoch, size: int, rng: np.random.Generator) -> Array:
        move, gap = BlendMove(epoch.blend), int(np.ceil(2.5 / max(epoch.acceptance, 0.05)))
        steps = self._walk(self.beta, epoch.walkers, move, epoch.found.uncovered, rng)
        return thinned(steps, size, gap)

    @abstractmethod
    def _arrive(self, rng: np.random.Generator) -> tuple[Walkers, list[Mixture]]:
        """Return first walkers, and mixtures at the peaks, about them, and over everything."""

    def _first(self, beta: float, rng: np.random.Generator) -> Epoch:
        walkers, parts = self._arrive(rng)
        parts = [fit_mixture(walkers.coords, self.width, LEAST_DF, self.max_components), *parts]
        return self._epoch(beta, walkers, Blend(FIRST_SHARES, parts), FIRST_STEPS // 2, 1.0, rng)

    def _next(self, beta: float, last: Epoch, n_steps: int, rng: np.random.Generator) -> Epoch:
        uncovered = last.found.uncovered
        is_covered = uncovered < MAX_UNCOVERED / 2
        df = self._df(beta) if is_covered and last.acceptance > 0.5 else LEAST_DF
        parts = [
            fit_mixture(last.points, self.width, df, self.max_components),
            *last.blend.parts[1:],
        ]
        n_steps = min(n_steps, MAX_TRIALS // len(last.walkers.coords))
        return self._epoch(beta, last.walkers, Blend(SHARES, parts), n_steps, uncovered, rng)

    def _epoch(
        self,
        beta: float,
        walkers: Walkers,
        blend: Blend,
        n_steps: int,
        uncovered: float,
        rng: np.random.Generator,
    ) -> Epoch:
        """Walk for `n_steps` independent proposals after a burn-in, and measure."""
        move, burn_in = BlendMove(blend), max(3, n_steps // 4)
        steps = self._walk(beta, walkers, move, uncovered, rng)
        gap = -(-n_steps * len(walkers.coords) // FIT_POINTS)
        taken: list[tuple[Array, Array, Array]] = []
        visited = []
        while len(taken) < burn_in + n_steps:
            before, proposed = walkers, move.n_proposed
            walkers = next(steps)
            if move.n_proposed > proposed:
                taken.append(move.trial)
                if len(taken) > burn_in and (burn_in + n_steps - len(taken)) % gap == 0:
                    visited.append(before.coords)
        trials = Trials(*map(np.array, zip(*taken[burn_in:], strict=True)))
        found = estimates(trials, beta, N_GROUPS)
        # The next proposal leans towards the places that this one neglected.
        neglect = np.exp(trials.log_excess[(n_steps - 1) % gap :: gap, 0].clip(0, 1.7)).ravel()
        points = np.repeat(np.concatenate(visited), neglect.astype(int), axis=0)
        acceptance = move.n_accepted / move.n_proposed
        return Epoch(walkers, blend, acceptance, points, found)

    def _walk(
        self,
        beta: float,
        start: Walkers,
        move: BlendMove,
        uncovered: float,
        rng: np.random.Generator,
    ) -> Iterator[Walkers]:
        """Mix in differential evolution, the more so the less the proposals cover."""
        local = min(0.1 + 20 * uncovered, 0.5)
        moves = [(move, 1 - local), (DifferentialMove(N_GROUPS, 0.3), local)]
        return walk(Tempered(self.model, beta), start, moves, rng)

    def _df(self, beta: float) -> float:
        """Return the posterior's degrees of freedom, were this a linear regression."""
        return float(np.clip(beta * self.model.n - self.model.n_dim, LEAST_DF, 30))


class BlackBoxRun(RuggedRun):
    """Starts from annealed walkers, and from the peaks that the model's search found."""

    model: BlackBoxModel

    def estimate(self, quantity: Quantity) -> Measurement:
        if quantity is Quantity.LOG_EVIDENCE and not self._has_all_modes:
            return self.epoch.found.measure(quantity).noted(TOO_MANY_MODES, "approximate")
        return super().estimate(quantity)

    def _draw(self, epoch: Epoch, size: int, rng: np.random.Generator) -> Array:
        return self.model.complete(super()._draw(epoch, size, rng), self.beta, rng)

    def _arrive(self, rng: np.random.Generator) -> tuple[Walkers, list[Mixture]]:
        space, self.width = self.model.space, self.model.space.width
        prior = Mixture(np.ones(1), space.centre[None], np.diag(space.width)[None], LEAST_DF)
        if self.beta * self.model.n >= AMPLE * self.model.n_dim and (found := self._at_peaks(rng)):
            walkers, straight = found
            return walkers, [straight, straight, prior]
        walkers = anneal(self.model, self.beta, N_GROUPS, self.group_size, rng)
        peaks, self._has_all_modes = self.model.modes(rng.permutation(walkers.coords)[:32])
        return walkers, [*self._about(peaks, self.beta, rng), prior]

    def _at_peaks(self, rng: np.random.Generator) -> tuple[Walkers, Mixture] | None:
        """Return walkers from normal fits at the peaks, and the fits, if they are the posterior.

        They must match it nearly, and draws from the prior must find no mass beyond them.
        """
        model, density = self.model, Tempered(self.model, self.beta)
        peaks, self._has_all_modes = model.modes(np.empty((0, model.n_dim)))
        straight, size = self._straight(peaks, self.beta)[0], N_GROUPS * self.group_size
        blend = Blend(np.ones(1), [straight])
        tried = density.at(blend.draw(size, rng)[0])
        log_weights = tried.records[:, LOG_DENSITY] - blend.log_density(tried.coords)
        if not np.isfinite(log_weights).all():
            return None
        broad, shares = model.sample_prior(size, rng), softmax(log_weights)
        with np.errstate(all="ignore"):
            heights = density(broad)[:, LOG_DENSITY] - np.median(log_weights)
            is_unseen = heights - blend.log_density(broad) > np.log(CAP)
            unseen = np.exp(heights - model.log_prior(broad))[is_unseen].sum() / size
        if size * (shares @ shares) * NEARLY > 1 or unseen > NEGLIGIBLE:
            return None
        # So plain a posterior needs fewer walkers and components.
        self.max_components = PLAIN_COMPONENTS
        self.group_size = min(self.group_size, 2 * max(self.group_size // 6, model.n_dim + 3))
        return tried.take(slice(N_GROUPS * self.group_size)), straight

    def _straight(self, peaks: Peaks, beta: float) -> tuple[Mixture, Array, Array]:
        """Return a mixture at the `peaks` that matter, and the weight and scale of every one."""
        space = self.model.space
        prior = 0.5 / (space.width**2 + np.square(peaks.coords - space.centre))
        precisions = beta * peaks.curvatures + prior[:, None] * np.eye(self.model.n_dim)
        precisions = stiffened(Tempered(self.model, beta), peaks.coords, precisions)
        units = np.sqrt(np.diagonal(precisions, axis1=1, axis2=2))[..., None]
        values, axes = np.linalg.eigh(precisions / units / units.swapaxes(1, 2))
        scales = axes / units / np.sqrt(np.maximum(values, 1e-15))[:, None]
        log_masses = Tempered(self.model, beta)(peaks.coords)[:, LOG_DENSITY]
        log_masses = np.maximum(log_masses + np.linalg.slogdet(scales)[1], -1e300)
        # A normal fit may misjudge a mode's mass by far, so the weights are flattened.
        weights = softmax(log_masses / 2)
        kept = weights > 1e-3 * weights.max()
        straight = Mixture(weights[kept], peaks.coords[kept], scales[kept], self._df(beta))
        return straight, weights, scales

    def _about(self, peaks: Peaks, beta: float, rng: np.random.Generator) -> list[Mixture]:
        """Return a mixture at the `peaks` that matter, and one along the ridges through them.

        Walkers that enter a thin, curved ridge at its peak would take very long to fill it.
        """
        straight, weights, scales = self._straight(peaks, beta)
        n_dim, df = self.model.n_dim, self._df(beta)
        which = rng.choice(len(weights), RIDGE_POINTS, p=weights)
        # Far tails hold little mass, but log L is so low there that they move its mean.
        tail = max(beta * self.model.n - n_dim, 3.0) / 3
        stretch = RIDGE_STRETCH * np.sqrt(tail / rng.chisquare(tail, (RIDGE_POINTS, 1, 1)))
        white = stretch * rng.standard_normal((RIDGE_POINTS, n_dim, 1))
        points = peaks.coords[which] + (scales[which] @ white)[..., 0]
        falls = (n_dim + (df + n_dim) * np.log1p(np.square(white).sum(axis=(1, 2)) / df)) / 2 / beta
        points = self.model.onto_ridges(points, peaks.heights[which] - falls)
        if len(points) < 8 * n_dim:
            return [straight, straight]
        return [straight, fit_mixture(points, self.model.space.width, LEAST_DF)]
