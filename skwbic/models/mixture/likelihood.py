"""The likelihood of a normal mixture and its sufficient statistics, as two matrix products."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from skwbic.models.mixture.families import Normal, flat, inverse, outer, triangle
from skwbic.numerics.arrays import Array, Random
from skwbic.numerics.rows import BLOCK_SIZE, blocks

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
NEGLIGIBLE = -100.0
"""A log share of a row that counts for nothing; lower ones would make slow subnormal numbers."""
SHARPEST = 2.0
"""The (step / sd)² from which a component is charged; sd is that given the other columns."""


class Rounding(NamedTuple):
    """Keeps a component from gaining by the ties of rounded values.

    A normal density, summed over a lattice and times its step, is 1 to within 1e-4 while the
    variance exceeds half the squared step. So down to there, the density at a rounded value is the
    chance of its cell. A narrower component would earn more, without bound. It is judged by its
    mean log density over the cell instead, which falls as (step / sd)² / 24 and is never too much.
    """

    steps: Array
    """Each column's step, as a vector of the frame, with shape (blocks, columns, size)."""

    def charge(self, precisions: Array) -> Array:
        """Return what each component loses on each of its rows, in nats."""
        return flat(np.maximum(self._sharpness(precisions) - SHARPEST, 0), 2).sum(axis=-1) / 24

    def slope(self, precisions: Array) -> Array:
        """Return twice the gradient of `charge`."""
        return self._spread((self._sharpness(precisions) > SHARPEST) / 12, precisions)

    def padding(self, covariances: Array) -> Array:
        """Return what the charge adds to the best covariances, which would otherwise be these."""
        padding = np.zeros_like(covariances)
        sharpness = self._sharpness(inverse(covariances))
        is_sharp = flat(sharpness, 2).max(axis=-1) > SHARPEST
        if is_sharp.any():
            sharp, sharpness, added = covariances[is_sharp], sharpness[is_sharp], np.zeros(())
            # Each column is padded to the limit, if a cell's variance suffices; that eases others.
            for _ in range(4):
                added = np.clip(added + 1 / SHARPEST - 1 / (sharpness + 1e-300), 0, 1 / 12)
                padding[is_sharp] = spread = self._spread(added, sharp)
                sharpness = self._sharpness(inverse(sharp + spread))
        return padding

    def _sharpness(self, precisions: Array) -> Array:
        return np.einsum("...ji,...ji->...j", self.steps @ precisions, self.steps)

    def _spread(self, variances: Array, like: Array) -> Array:
        """Return the covariance of noise along the columns, of `variances` in squared steps."""
        blocks = self.steps.swapaxes(1, 2) @ (variances[..., None] * self.steps)
        return blocks if like.shape[-3] > 1 else blocks.mean(axis=-3, keepdims=True)


class Components(NamedTuple):
    """The parameters of a batch of mixtures, with the shapes that `Layout.shapes` lists."""

    log_weights: Array
    means: Array
    precisions: Array
    typical: Array
    """The typical variance of a component along each axis: the prior's hyperparameter."""

    def take(self, index: Any) -> "Components":
        """Index the batch."""
        return Components(*(part[index] for part in self))

    def relabel(self, orders: Array) -> "Components":
        """Put the components of each mixture in its row of `orders`."""
        each = np.arange(len(orders))[:, None]
        log_weights, means, precisions, typical = self
        if precisions.shape[1] > 1:
            precisions = precisions[each, orders]
        return Components(log_weights[each, orders], means[each, orders], precisions, typical)

    def pack(self) -> Array:
        """Return one row of coordinates for each mixture."""
        return np.hstack([part.reshape(len(part), -1) for part in self])

    def coefficients(self, rounding: Rounding) -> Array:
        """Return what turns the features of a row into log(weight x density) of each component."""
        coefficients = Normal(self.means, self.precisions).coefficients()
        coefficients[..., 0] += self.log_weights - rounding.charge(self.precisions)
        return coefficients


class Statistics(NamedTuple):
    """Each component's share of the sums of 1, x and xx'."""

    counts: Array
    sums: Array
    squares: Array

    def scatter(self, centres: Array) -> Array:
        """Return the sums of (x - centre)(x - centre)'."""
        cross = outer(centres, self.sums - self.counts[..., None, None] * centres / 2)
        # Rounding must not leave a matrix that is not positive semidefinite.
        padded = self.squares * (1 + 1e-14 * np.eye(centres.shape[-1]))
        return padded - cross - cross.swapaxes(-1, -2)

    def centres(self) -> Array:
        """Return the average x of each component."""
        return self.sums / (self.counts[..., None, None] + 1e-300)


class Layout(NamedTuple):
    """A covariance type, as blocks of columns and the axes over which they are shared."""

    n_components: int
    n_blocks: int
    size: int
    shares_components: bool
    shares_blocks: bool

    @classmethod
    def of(cls, covariance_type: str, n_components: int, n_columns: int) -> "Layout":
        """Return the layout that scikit-learn calls `covariance_type`."""
        shape = (1, n_columns) if covariance_type in ("full", "tied") else (n_columns, 1)
        return cls(n_components, *shape, covariance_type == "tied", covariance_type == "spherical")

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of one mixture's `Components`."""
        groups = 1 if self.shares_components else self.n_components
        distinct = 1 if self.shares_blocks else self.n_blocks
        return (
            (self.n_components,),
            (self.n_components, self.n_blocks, self.size),
            (groups, distinct, self.size, self.size),
            (distinct, self.size),
        )

    @property
    def n_dim(self) -> int:
        """The length of a row of coordinates."""
        return sum(map(prod, self.shapes))

    @property
    def n_parameters(self) -> int:
        """The free parameters of the likelihood."""
        weights, means, precisions, _ = map(prod, self.shapes)
        return weights - 1 + means + precisions // self.size * (self.size + 1) // 2

    def unpack(self, theta: Array) -> Components:
        """Undo `Components.pack`."""
        parts, start = [], 0
        for shape in self.shapes:
            parts.append(theta[:, start : start + prod(shape)].reshape(-1, *shape))
            start += prod(shape)
        return Components(*parts)

    def statistics(self, totals: Array) -> Statistics:
        """Name sums of `Normal.features`, given as one row for each mixture."""
        totals = totals.reshape(len(totals), self.n_components, -1)
        lead, end = (*totals.shape[:2], self.n_blocks, -1), 1 + self.n_blocks * self.size
        squares = totals[..., end:].reshape(lead)[..., triangle(self.size)[2]]
        return Statistics(totals[..., 0], totals[..., 1:end].reshape(lead), squares)

    def pool(self, values: Array) -> Array:
        """Add up `values` (mixtures, components, blocks, ...) wherever a precision is shared."""
        if self.shares_components:
            return values.sum(axis=1, keepdims=True)
        return values.sum(axis=2, keepdims=True) if self.shares_blocks else values

    def pooled_counts(self, counts: Array) -> Array:
        """Return the observations behind each precision, with shape (mixtures, precisions, 1)."""
        return self.pool(counts[..., None]) * (self.n_blocks if self.shares_blocks else 1)


class Rows(NamedTuple):
    """Observations of shape (rows, blocks, size), and how often each counts.

    Their features are formed fastest if `x` is in Fortran order.
    """

    x: Array
    weights: Array
    rounding: Rounding

    def expect(self, components: Components) -> tuple[Array, Array]:
        """Return log L, and the sums of features weighted by responsibilities: EM's E-step."""
        coefficients = components.coefficients(self.rounding)
        log_likelihood, totals = np.zeros(len(coefficients)), np.zeros_like(coefficients)
        for batch, weights, features, log_density, shares in self._tiles(coefficients):
            log_likelihood[batch] += log_density @ weights
            totals[batch] += _add_up(shares, features)
        return log_likelihood, totals.reshape(len(totals), -1)

    def overlap(self, components: Components) -> Array:
        """Return the chance that a component loses a row on reassignment; 0 if it has none."""
        coefficients = components.coefficients(self.rounding)
        counts, kept = np.zeros((2, *coefficients.shape[:2]))
        for batch, weights, _, _, shares in self._tiles(coefficients):
            counts[batch] += (shares @ weights).T
            kept[batch] += (np.square(shares) @ weights).T
        return (counts - kept) / (counts + 2)

    def assign(self, components: Components, random: Random) -> Array:
        """Give each row whole to a component drawn by its responsibilities; return the sums."""
        coefficients = components.coefficients(self.rounding)
        totals = np.zeros_like(coefficients)
        for batch, _, features, _, shares in self._tiles(coefficients):
            level = random.random(shares.shape[1:])
            labels = np.zeros(level.shape, dtype=np.uint8)
            for share in shares[:-1]:
                level -= share
                labels += (level >= 0).view(np.uint8)
            np.equal(labels, np.arange(len(shares), dtype=np.uint8)[:, None, None], out=shares)
            totals[batch] += _add_up(shares, features)
        return totals.reshape(len(totals), -1)

    def jitter(self, components: Components, rng: np.random.Generator) -> Array:
        """Return noise that has the covariance of the sums under random assignments of the rows."""
        coefficients = components.coefficients(self.rounding)
        totals = np.zeros_like(coefficients)
        for batch, weights, features, _, shares in self._tiles(coefficients):
            bits = np.unpackbits(rng.integers(256, size=shares.size // 8 + 1, dtype=np.uint8))
            signs = 2 * bits[: shares.size].view(np.int8).reshape(shares.shape) - 1
            noise = np.sqrt(shares) * signs
            noise -= shares * noise.sum(axis=0)
            totals[batch] += _add_up(noise, features / np.sqrt(weights)[:, None])
        return totals.reshape(len(totals), -1)

    def _tiles(self, coefficients: Array) -> Iterator[tuple[slice, Array, Array, Array, Array]]:
        """Yield a batch of mixtures with a block of rows, small enough to stay in the cache.

        With them come the rows' weights and weighted features, their log densities (mixtures,
        rows), and the responsibilities (components, mixtures, rows).
        """
        n_mixtures, n_components, n_features = coefficients.shape
        for rows in blocks(len(self.x), max(n_features, BLOCK_SIZE // 1024), at_least=128):
            weights, features = self.weights[rows], Normal.features(self.x[rows])
            weighted = features * weights[:, None]
            for batch in blocks(n_mixtures, n_components * len(features)):
                stacked = coefficients[batch].swapaxes(0, 1).reshape(-1, n_features)
                shares = (stacked @ features.T).reshape(n_components, -1, len(features))
                top = shares.max(axis=0)
                shares -= top
                np.exp(shares.clip(NEGLIGIBLE, 0, out=shares), out=shares)
                total = shares.sum(axis=0)
                shares *= 1 / total
                yield batch, weights, weighted, top + np.log(total), shares


def _add_up(shares: Array, features: Array) -> Array:
    """Return the sums over rows of shares x features, by mixture, component and feature."""
    sums = shares.reshape(-1, len(features)) @ features
    return sums.reshape(*shares.shape[:2], -1).swapaxes(0, 1)
