"""Moves for mixtures. They treat all labels alike, and each walker moves alone."""

from typing import Any

import numpy as np

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, ArrayMove, Walkers
from skwbic.models.mixture.anchors import Anchors
from skwbic.models.mixture.families import Family, flat, log_pdf
from skwbic.models.mixture.likelihood import Components, Rows, Statistics
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array, Random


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
        for _ in range(self.n_sweeps):
            statistics = prior.layout.statistics(self.rows.assign(components, rng))
            means = prior.means_given(statistics, components.precisions).draw(rng)
            typical = prior.typical_given(components.precisions).draw(rng)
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
        proposal = prior.precisions_given(statistics, means, typical)
        added = proposal.scatter - prior.unrounded(statistics, means, typical).scatter
        new, counts = proposal.draw(rng), statistics.counts
        charges = counts * (prior.rounding.charge(new) - prior.rounding.charge(old))
        if prior.layout.shares_components:
            charges = charges.sum(axis=1, keepdims=True)
        log_ratio = flat(added * (new - old), 3).sum(axis=-1) / 2 - charges
        accepted = -rng.standard_exponential(log_ratio.shape) <= log_ratio
        return np.where(accepted[..., None, None, None], new, old)


class JumpMove(ArrayMove):
    """Proposes from `anchors`, wherever the walker is, and so crosses between modes.

    The walkers that gave the anchors are `resting`: a proposal must not depend on who makes it.
    """

    log_ratios: Array
    """log(target / anchors) at the walkers and at their proposals, with shape (2, walkers)."""

    def __init__(self, anchors: Anchors, resting: slice) -> None:
        self.anchors, self.resting = anchors, resting

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        rng = _faster(random)
        proposed, outward = self.anchors.draw(len(current.coords), density, rng)
        self.log_ratios = np.array([self.anchors.log_ratio(current, rng), outward])
        log_ratio = outward - self.log_ratios[0]
        log_ratio[self.resting] = -np.inf
        return proposed, log_ratio


def _faster(random: np.random.RandomState) -> np.random.Generator:
    """Seed one of NumPy's newer generators from emcee's."""
    return np.random.default_rng(random.randint(2**31, size=4))
