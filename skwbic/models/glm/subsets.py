"""Laplace's approximation for subsets of the columns of a generalised linear model."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from skwbic.inference.smooth.newton import inverse_root
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.models.glm.posterior import Posterior
from skwbic.models.glm.prior import inflation, remoteness
from skwbic.numerics.arrays import Array


class Approximation(NamedTuple):
    """Of prior x L**beta, in nats."""

    log_integral: float
    peak_log_likelihood: float
    """log L at the mode."""
    mean_log_likelihood: float
    n_parameters: int


class LaplaceSubsets:
    """The subsets of a model of degree 1 under `UnitNormal`, whose coordinates they share."""

    def __init__(self, model: GeneralisedLinear, beta: float) -> None:
        self.model, self.beta, self._first = model, beta, int(model.basis.intercept)
        self._cutoff = model.basis.tolerance * np.linalg.norm(model.fixed.from_basis[:, 0])
        self._remoteness = np.array([remoteness(column, model.counts) for column in model.X.T])
        self._coefficients, self._extra = model.posterior.likelihood.split(
            model.laplace(beta).mean[None]
        )

    def _axes(self, held: Array) -> Array:
        """Return orthonormal axes that span the columns that are `held`, after any intercept."""
        first = self._first
        slopes = self.model.fixed.from_basis[first:, first:][:, held]
        axes, sizes, _ = np.linalg.svd(slopes, full_matrices=False)
        return block_diag(np.eye(first), axes[:, sizes > self._cutoff])

    def approximate(self, held: Array) -> Approximation:
        """Fit the columns that are `held`, starting from the fit of them all."""
        model, whole, axes = self.model, self.model.posterior, self._axes(held)
        # A row counts as far only in the columns that are held, so the prior has axes of its own.
        discounts = self._remoteness[held].max(axis=0, initial=1.0)
        shares, design = model.counts / np.square(discounts), axes.T @ whole.likelihood.design
        root = inverse_root(design * shares @ design.T)
        start = np.linalg.solve(root, (self._coefficients[0] @ axes).T).T
        precisions = model.fixed.precisions[: len(root)] * inflation(model.rank)
        precisions = model.spread_out(
            precisions / inflation(len(root)), model.family.extra_precision
        )
        log_flat_density = -len(model.fixed.improper_factors) * np.log(shares.sum()) / 2
        posterior = Posterior(whole.likelihood.on(root.T @ design), precisions, log_flat_density)

        starts = np.outer([1, 0], np.r_[start.ravel(), self._extra[0]])
        mode = posterior.mode(self.beta, starts, discounts.max())
        height = mode.value + mode.gain
        log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * mode.scale)[1]
        peak = float(height - posterior.log_prior(mode.point + mode.step)) / self.beta
        n_informed = posterior.n_dim - precisions @ np.square(mode.scale).sum(axis=1)
        return Approximation(
            height + log_volume, peak, peak - n_informed / (2 * self.beta), posterior.n_dim
        )
