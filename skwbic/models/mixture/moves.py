"""Moves for mixtures. They treat all labels alike, and each walker moves alone."""

from typing import Any

import numpy as np
from scipy.special import log_expit

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Walkers
from skwbic.models.mixture.anchors import Anchors
from skwbic.models.mixture.families import (
    Family,
    Normal,
    Wishart,
    flat,
    inverse,
    log_det,
    log_pdf,
    outer,
    times,
)
from skwbic.models.mixture.likelihood import Components, Rows, Statistics
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array, Random

STRIDES = 1, 4
"""The range of the log of the rows, for each parameter, that set the size of a `ShareMove`."""


class ConjugateMove(ArrayMove):
    """Redraws the weights, and the means or the precisions, given the rows' soft assignments.

    Where clusters are far apart this is Gibbs sampling, at any beta. An empty component is
    redrawn from the prior, and so is born wherever rows are poorly fitted.
    """

    def __init__(self, prior: MixturePrior, part: str) -> None:
        self.prior, self.part = prior, part

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        old = self.prior.layout.unpack(current.coords)
        before = getattr(old, self.part)
        # Where clusters overlap, the assignments overstate what is known; and in many dimensions,
        # few proposals that change every component at once are accepted.
        trust = np.minimum(random.uniform(0.5, 1.5, (len(before), 1)), 1.0)
        ranks = random.uniform(size=before.shape[:2])
        share = np.maximum(ranks.min(axis=1), random.uniform(0, 2, len(ranks)))
        is_redrawn = ranks <= share[:, None]

        weights, forward = self._conditionals(old, trust * current.records[:, GRADIENT])
        mask = is_redrawn.reshape(is_redrawn.shape + (1,) * (before.ndim - 2))
        after = np.where(mask, forward.draw(random), before)
        new = old._replace(log_weights=weights.draw(random), **{self.part: after})
        log_ratio = np.zeros(len(before))
        if self.part == "means":
            typical = self.prior.typical_given(old.precisions)
            new = new._replace(typical=typical.draw(random))
            log_ratio += typical.log_pdf(old.typical) - typical.log_pdf(new.typical)
        coords = new.pack()
        records = density(coords)

        weights_back, back = self._conditionals(old, trust * records[:, GRADIENT])
        log_ratio += records[:, LOG_DENSITY] - current.records[:, LOG_DENSITY]
        log_ratio += log_pdf(weights_back, old.log_weights).sum(1)
        log_ratio -= log_pdf(weights, new.log_weights).sum(1)
        log_ratio += (log_pdf(back, before) - log_pdf(forward, after)).sum(1, where=is_redrawn)
        return Walkers(coords, records), log_ratio

    def _conditionals(self, fixed: Components, totals: Array) -> tuple[Family, Family]:
        prior, statistics = self.prior, self.prior.layout.statistics(totals)
        weights = prior.weights_given(statistics)
        if self.part == "means":
            return weights, prior.means_given(statistics, fixed.precisions)
        return weights, prior.precisions_given(statistics, fixed.means, fixed.typical)


class GibbsMove(ArrayMove):
    """Sweeps of Gibbs sampling by assignments (Diebolt and Robert, 1994), exact at beta = 1.

    Every one of `rows` must count once.
    """

    def __init__(self, prior: MixturePrior, rows: Rows, n_sweeps: int) -> None:
        self.prior, self.rows, self.n_sweeps = prior, rows, n_sweeps

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        prior, rng = self.prior, _faster(random)
        components = prior.layout.unpack(current.coords)
        typical = prior.typical_given(components.precisions).draw(rng)
        for _ in range(self.n_sweeps):
            statistics = prior.layout.statistics(self.rows.assign(components, rng))
            means = prior.means_given(statistics, components.precisions).draw(rng)
            precisions = self._precisions(statistics, means, typical, components.precisions, rng)
            weights = prior.weights_given(statistics).draw(rng)
            components = Components(weights, means, precisions, typical)
        records = density(coords := components.pack())
        return Walkers(coords, records), np.where(records[:, LOG_DENSITY] > -np.inf, 0.0, -np.inf)

    def _precisions(
        self, statistics: Statistics, means: Array, typical: Array, old: Array, rng: Random
    ) -> Array:
        """Redraw each component's, with Metropolis's correction for the charge for rounding."""
        prior = self.prior
        plain = prior.unrounded(statistics, means, typical)
        added = prior.padding(plain)
        new, counts = plain._replace(scatter=plain.scatter + added).draw(rng), statistics.counts
        charges = counts * (prior.rounding.charge(new) - prior.rounding.charge(old))
        if prior.layout.shares_components:
            charges = charges.sum(axis=1, keepdims=True)
        log_ratio = flat(added * (new - old), 3).sum(axis=-1) / 2 - charges
        accepted = -rng.standard_exponential(log_ratio.shape) <= log_ratio
        return np.where(accepted[..., None, None, None], new, old)


class ShareMove(ArrayMove):
    """Shifts one component, and makes up for it in a neighbour, so that the pair keeps its moments.

    Where two components overlap, the rows say little else about them. The other moves cross that
    ridge in about as many steps as it has rows; this one does not slow down so. The pair is
    relabelled as the first and the last, which are one precision if that is tied.
    """

    def __init__(self, prior: MixturePrior) -> None:
        self.layout, self.rounding = prior.layout, prior.rounding

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        layout, rng = self.layout, _faster(random)
        old = layout.unpack(current.coords)
        old = old.relabel(np.argsort(rng.random(old.log_weights.shape)))
        old = old.relabel(np.argsort(self._nearness(old) + rng.gumbel(size=old.log_weights.shape)))
        new = layout.unpack(coords := old.pack())
        count = np.exp(rng.uniform(*STRIDES, len(coords))) * layout.n_parameters
        count /= layout.n_components

        logit = old.log_weights[:, 0] - old.log_weights[:, -1] + rng.normal(0, 2 / np.sqrt(count))
        pair = np.logaddexp(old.log_weights[:, 0], old.log_weights[:, -1])
        new.log_weights[:, [0, -1]] = (pair + log_expit([logit, -logit])).T
        means, precisions = self._about(old, count)
        new.means[:, 0], new.precisions[:, 0] = means.draw(rng), precisions.draw(rng)
        before, after = (np.exp(at.log_weights)[..., None, None] for at in (old, new))
        new.means[:, -1] += (before * old.means - after * new.means).sum(axis=1) / after[:, -1]
        share = 1.0 if layout.shares_components else before[:, -1, ..., None]
        rest = share * inverse(old.precisions[:, -1]) + self._scatter(old) - self._scatter(new)
        is_possible = np.linalg.eigvalsh(rest).min(axis=(1, 2)) > 0
        rest[~is_possible] = np.eye(layout.size)
        share = 1.0 if layout.shares_components else after[:, -1, ..., None]
        new.precisions[:, -1] = share * inverse(rest)

        records, (means_back, precisions_back) = density(coords), self._about(new, count)
        log_ratio = records[:, LOG_DENSITY] - current.records[:, LOG_DENSITY]
        log_ratio += self._nearness(new)[:, -1] - self._nearness(old)[:, -1]
        log_ratio += log_pdf(means_back, old.means[:, 0]) - log_pdf(means, new.means[:, 0])
        # The Jacobians: of the logit, of the neighbour's moments, and of inverting its covariance.
        rise, n_moments = new.log_weights - old.log_weights, layout.n_blocks * layout.size
        if not layout.shares_components:
            n_moments = layout.n_parameters // layout.n_components
            log_ratio += log_pdf(precisions_back, old.precisions[:, 0])
            log_ratio -= log_pdf(precisions, new.precisions[:, 0])
        volume = log_det(new.precisions[:, -1]) - log_det(old.precisions[:, -1])
        log_ratio += rise[:, 0] + (1 - n_moments) * rise[:, -1] + (layout.size + 1) * volume.sum(1)
        return Walkers(coords, records), np.where(is_possible, log_ratio, -np.inf)

    def _about(self, at: Components, count: Array) -> tuple[Normal, Wishart]:
        """Return steps of the first component, like the posterior's spread after `count` rows."""
        precision, dof = at.precisions[:, 0], self.layout.size + count[:, None]
        means = Normal(at.means[:, 0], count[:, None, None, None] * precision)
        return means, Wishart(dof, dof[..., None, None] * inverse(precision))

    def _scatter(self, at: Components) -> Array:
        """Return the pair's weight times its covariance, less the neighbour's own part."""
        first, last = np.exp(at.log_weights[:, [0, -1], None, None, None]).swapaxes(0, 1)
        gap = at.means[:, 0] - at.means[:, -1]
        between = first * last / (first + last) * outer(gap, gap)
        if self.layout.shares_blocks:
            between = between.mean(axis=1, keepdims=True)
        if self.layout.shares_components:
            return between
        return between + first * inverse(at.precisions[:, 0])

    def _nearness(self, at: Components) -> Array:
        """Return the log chance of each neighbour, from its density at the first one's mean."""
        odds = times(at.coefficients(self.rounding), Normal.features(at.means[:, 0])) / 2
        odds[:, 0] = -np.inf
        return odds - np.logaddexp.reduce(odds, axis=1, keepdims=True)


class JumpMove(ArrayMove):
    """Proposes from `anchors`, wherever the walker is, and so crosses between modes.

    No walker uses the anchors that it `owns`: a proposal must not depend on who makes it.
    """

    log_ratios: Array
    """log(target / anchors) at the walkers and at their proposals, with shape (2, walkers)."""

    def __init__(self, anchors: Anchors, owns: Array) -> None:
        self.anchors, self.in_use = anchors, ~owns

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        rng = _faster(random)
        origins = (self.in_use + rng.random(self.in_use.shape)).argmax(axis=1)
        records = density(coords := self.anchors.draw(origins, rng))
        log_pdfs = self.anchors.log_pdf(
            np.vstack([current.coords, coords]),
            np.r_[np.full_like(origins, -1), origins],
            rng,
            np.tile(self.in_use, (2, 1)),
        )
        heights = np.array([current.records[:, LOG_DENSITY], records[:, LOG_DENSITY]])
        self.log_ratios = heights - log_pdfs.reshape(2, -1)
        return Walkers(coords, records), self.log_ratios[1] - self.log_ratios[0]


def _faster(random: np.random.RandomState) -> np.random.Generator:
    """Seed one of NumPy's newer generators from emcee's."""
    return np.random.default_rng(random.randint(2**31, size=4))
