"""Keeps a component from gaining by the ties of rounded values.

A normal density, summed over a lattice and times its step, is 1 to within 1e-4 while the variance
exceeds half the squared step. So down to there, the density at a rounded value is the chance of its
cell. A narrower component would earn more than any chance, without bound. It is judged instead by
its mean log density over the cell, which is less by (step / sd)² / 24, and never earns too much.
"""

from typing import NamedTuple

import numpy as np

from skwbic.models.mixture.families import flat, inverse
from skwbic.numerics.arrays import Array

SHARPEST = 2.0
"""The (step / sd)² from which a component is charged; sd is that given the other columns."""


class Rounding(NamedTuple):
    """Each column's step, as a vector of the frame, with shape (blocks, columns, size)."""

    steps: Array

    def charge(self, precisions: Array) -> Array:
        """Return what each component loses on each of its rows, in nats."""
        return flat(np.maximum(self._sharpness(precisions) - SHARPEST, 0), 2).sum(axis=-1) / 24

    def slope(self, precisions: Array) -> Array:
        """Return twice the gradient of `charge`."""
        return self._spread((self._sharpness(precisions) > SHARPEST) / 12, precisions)

    def padding(self, covariances: Array) -> Array:
        """Return what the charge adds to the best covariances, which would otherwise be these."""
        squares = np.square(self.steps).sum(axis=-1)
        # Start from the most, under which the matrices can be inverted.
        added = np.full((*covariances.shape[:-3], *squares.shape), 1 / 12)
        for _ in range(4):
            sharpness = self._sharpness(inverse(covariances + self._spread(added, covariances)))
            added = np.clip(added + 1 / SHARPEST - 1 / (sharpness + 1e-300), 0, 1 / 12)
            if not added.any():
                break
        return self._spread(added, covariances)

    def _sharpness(self, precisions: Array) -> Array:
        return np.einsum("...ji,...ji->...j", self.steps @ precisions, self.steps)

    def _spread(self, variances: Array, like: Array) -> Array:
        """Return the covariance of noise along the columns, of `variances` in squared steps."""
        blocks = self.steps.swapaxes(1, 2) @ (variances[..., None] * self.steps)
        return blocks if like.shape[-3] > 1 else blocks.mean(axis=-3, keepdims=True)
