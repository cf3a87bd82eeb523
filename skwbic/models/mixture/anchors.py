"""A distribution that resembles a mixture's posterior, can be drawn from, and is normalised."""

import numpy as np

from skwbic.models.mixture.families import Family
from skwbic.models.mixture.likelihood import Components
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp
from skwbic.numerics.rows import blocks


class Anchors:
    """An equal mixture of conjugate posteriors, each under every order of its labels.

    This is the importance density of Frühwirth-Schnatter (2004). Its sum over orders is replaced
    by an unbiased estimate from one random order, which leaves the samplers that use it exact
    (Andrieu and Roberts, 2009).

    Each anchor is one of `sites`, with its sums of features in `totals`. Its components see only
    the share `trust` of those sums, which widens them.
    """

    def __init__(self, prior: MixturePrior, sites: Components, totals: Array, trust: Array) -> None:
        self.prior, self.size = prior, len(totals)
        self.families = self._posteriors(sites, totals, trust)
        # The fullest components are the narrowest, so they choose their partners first.
        self._orders = np.argsort(-prior.layout.statistics(totals).counts, axis=1)
        # Every order has the prior in common, and it would only distort their choice.
        self._common = _coefficients(self._posteriors(sites, totals, 0 * trust))[:, 0].T
        own = np.take_along_axis(_coefficients(self.families), self._orders[..., None], axis=1)
        self._coefficients = np.ascontiguousarray(own.transpose(1, 2, 0) - self._common)

    def _posteriors(self, sites: Components, totals: Array, trust: Array) -> tuple[Family, ...]:
        prior, layout = self.prior, self.prior.layout
        statistics = layout.statistics(trust[..., None] * totals.reshape(*trust.shape, -1))
        weights = prior.weights_given(layout.statistics(trust.min(axis=1, keepdims=True) * totals))
        precisions = prior.precisions_given(statistics, sites.means, sites.typical)
        return weights, prior.means_given(statistics, precisions.mean()), precisions

    def draw(self, origins: Array, rng: np.random.Generator) -> Array:
        """Return coordinates drawn from each of the anchors `origins`."""
        weights, means, precisions = (
            type(family)(*(part[origins] for part in family)).draw(rng) for family in self.families
        )
        typical = self.prior.typical_given(precisions).draw(rng)
        return Components(weights, means, precisions, typical).pack()

    def log_pdf(
        self, coords: Array, origins: Array, rng: np.random.Generator, in_use: Array | None = None
    ) -> Array:
        """Estimate, at each row of `coords`, the log density of the anchors in its row of `in_use`.

        `origins` names the anchor that each was drawn from, or is -1.
        """
        if in_use is None:
            in_use = np.ones((len(coords), self.size), dtype=bool)
        *values, typical = self.prior.layout.unpack(coords)
        features = _join([f.features(x) for f, x in zip(self.families, values, strict=True)])
        total = self.prior.typical_given(values[2]).log_pdf(typical) - np.log(in_use.sum(axis=1))
        for batch in blocks(len(coords), self._orders.size, at_least=16):
            each = self._log_pdfs(features[batch], origins[batch], rng)
            total[batch] += log_sum_exp(np.where(in_use[batch], each, -np.inf), axis=1)
        return total

    def _log_pdfs(self, features: Array, origins: Array, rng: np.random.Generator) -> Array:
        """Estimate each anchor's density at each walker, averaged over the orders of labels.

        Each of an anchor's components in turn picks one of the walker's that is still free, with
        odds of its density there. A draw's own anchor keeps the partners that it was drawn with.
        """
        n_walkers, size, n_features = features.shape
        partners = features.swapaxes(0, 1).reshape(-1, n_features)
        taken = np.zeros((size, n_walkers, self.size))
        log_pdfs, drawn = features.sum(axis=1) @ self._common, np.flatnonzero(origins >= 0)
        places = np.arange(log_pdfs.size).reshape(log_pdfs.shape)
        for slot, coefficients in enumerate(self._coefficients):
            odds = (partners @ coefficients).reshape(taken.shape)
            odds += taken
            top = odds.max(axis=0)
            odds -= top
            odds = np.exp(odds.astype(np.float32))
            for label in range(1, size):
                odds[label] += odds[label - 1]
            log_pdfs += top + np.log(odds[-1] / (size - slot))
            if slot < size - 1:
                level = (1 - rng.random(top.shape, dtype=np.float32)) * odds[-1]
                picks = (odds < level).sum(axis=0, dtype=np.uint8).astype(np.intp)
                picks[drawn, origins[drawn]] = self._orders[origins[drawn], slot]
                taken.ravel()[picks * places.size + places] = -np.inf
        return log_pdfs


def _coefficients(families: tuple[Family, ...]) -> Array:
    weights, means, precisions = (family.coefficients() for family in families)
    return _join([weights, means, precisions * precisions.shape[1] / means.shape[1]])


def _join(parts: list[Array]) -> Array:
    """Set the three families side by side, a tied precision beside every component."""
    shape = parts[0].shape[:2]
    return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)
