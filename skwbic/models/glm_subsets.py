"""Laplace's approximation for subsets of the columns of a generalised linear model."""

from typing import NamedTuple

import numpy as np

from skwbic.models.base import Array
from skwbic.models.glm import GeneralisedLinear, inflation
from skwbic.models.glm_posterior import Posterior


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
        self.whole, self.beta = model.posterior, beta
        self.from_basis, self.basis = model.from_basis, model.basis
        self._unit_precision = self.whole.precisions[0] * inflation(model.rank)
        self._cutoff = self.basis.tolerance * np.sqrt(model.n)
        self._coefficients, self._extra = self.whole.likelihood.split(
            model.laplace(beta).mean[None]
        )

    def approximate(self, held: Array) -> Approximation:
        """Fit the columns that are `held`, starting from the fit of them all."""
        terms = np.r_[np.ones(int(self.basis.intercept), dtype=bool), held]
        axes, sizes, _ = np.linalg.svd(self.from_basis[:, terms], full_matrices=False)
        axes = axes[:, sizes > self._cutoff]
        likelihood = self.whole.likelihood.on(axes.T @ self.whole.likelihood.design)
        start = np.r_[(self._coefficients[0] @ axes).ravel(), self._extra[0]]
        precisions = np.ones(len(start))
        precisions[: likelihood.n_coefficients] = self._unit_precision / inflation(axes.shape[1])
        posterior = Posterior(likelihood, precisions)

        mode = posterior.mode(self.beta, start)
        height = mode.value + mode.gain
        log_volume = np.linalg.slogdet(np.sqrt(2 * np.pi) * mode.scale)[1]
        peak = float(height - posterior.log_prior(mode.point + mode.step)) / self.beta
        n_informed = len(start) - precisions @ np.square(mode.scale).sum(axis=1)
        return Approximation(
            height + log_volume, peak, peak - n_informed / (2 * self.beta), len(start)
        )
