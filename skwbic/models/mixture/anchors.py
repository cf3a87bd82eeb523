"""A distribution that resembles a mixture's posterior, can be drawn from, and is normalised."""

from typing import Any

import numpy as np

from skwbic.inference.ensemble import LOG_DENSITY, Walkers
from skwbic.models.mixture.families import Family
from skwbic.models.mixture.likelihood import Components
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array, Random
from skwbic.numerics.quadrature import log_sum_exp
from skwbic.numerics.rows import blocks


class Anchors:
    """An equal mixture of conjugate posteriors, each under every order of its labels.

    This is the importance density of Frühwirth-Schnatter (2004). Its sum over orders is replaced
    by an unbiased estimate from one random order, which leaves the samplers that use it exact
    (Andrieu and Roberts, 2009).

    Each anchor is a row of `coords`, with its sums of features in `totals`. Its components see only
    the share `trust` of those sums, which widens them.
    """

    def __init__(self, prior: MixturePrior, coords: Array, totals: Array, trust: Array) -> None:
        self.prior = prior
        layout = prior.layout
        components = layout.unpack(coords)
        statistics = layout.statistics(trust[..., None] * totals.reshape(*trust.shape, -1))
        weights = prior.weights_given(layout.statistics(trust.min(axis=1, keepdims=True) * totals))
        precisions = prior.precisions_given(statistics, components.means, components.typical)
        means = prior.means_given(statistics, precisions.mean())
        self.families: tuple[Family, ...] = weights, means, precisions
        # The fullest components are the narrowest, so they choose their partners first.
        self._orders = np.argsort(-statistics.counts, axis=1)
        parts = [family.coefficients() for family in self.families]
        parts[2] *= parts[2].shape[1] / layout.n_components
        self._coefficients = np.take_along_axis(_join(parts), self._orders[..., None], axis=1)

    def draw(
        self, size: int, density: Any, random: Random, origins: Array | None = None
    ) -> tuple[Walkers, Array]:
        """Return new walkers and their `log_ratio`, from the anchors `origins` or random ones."""
        if origins is None:
            origins = random.choice(len(self._orders), size)
        weights, means, precisions = (
            type(family)(*(part[origins] for part in family)).draw(random)
            for family in self.families
        )
        typical = self.prior.typical_given(precisions).draw(random)
        coords = Components(weights, means, precisions, typical).pack()
        walkers = Walkers(coords, density(coords))
        return walkers, self.log_ratio(walkers, random, origins)

    def log_ratio(self, walkers: Walkers, random: Random, origins: Array | None = None) -> Array:
        """Return the log of the target's density over this one.

        `origins` names the anchors that the walkers were drawn from, if they were.
        """
        *values, typical = self.prior.layout.unpack(walkers.coords)
        features = _join([f.features(x) for f, x in zip(self.families, values, strict=True)])
        log_pdf = self.prior.typical_given(values[2]).log_pdf(typical)
        for batch in blocks(len(features), self._orders.size, at_least=16):
            known = None if origins is None else origins[batch]
            log_pdf[batch] += log_sum_exp(self._log_pdfs(features[batch], random, known), axis=1)
        return walkers.records[:, LOG_DENSITY] - log_pdf + np.log(len(self._orders))

    def _log_pdfs(self, features: Array, random: Random, origins: Array | None) -> Array:
        """Estimate each anchor's density at each walker, averaged over the orders of labels.

        Each of an anchor's components in turn picks one of the walker's that is still free, with
        odds of its density there. A draw's own anchor keeps the partners that it was drawn with.
        """
        n_walkers, size, n_features = features.shape
        partners = features.swapaxes(0, 1).reshape(-1, n_features)
        taken = np.zeros((size, n_walkers, len(self._orders)))
        log_pdfs = np.zeros(taken.shape[1:])
        for slot in range(size):
            odds = (partners @ self._coefficients[:, slot].T).reshape(taken.shape) + taken
            top = odds.max(axis=0)
            odds = np.exp(np.maximum(odds - top, -700))
            for label in range(1, size):
                odds[label] += odds[label - 1]
            log_pdfs += top + np.log(odds[-1] / (size - slot))
            if slot < size - 1:
                picks = (odds < random.random(top.shape) * odds[-1]).sum(axis=0)
                if origins is not None:
                    picks[np.arange(n_walkers), origins] = self._orders[origins, slot]
                np.put_along_axis(taken, picks[None], -np.inf, axis=0)
        return log_pdfs


def _join(parts: list[Array]) -> Array:
    """Set the three families side by side, a tied precision beside every component."""
    shape = parts[0].shape[:2]
    return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)
