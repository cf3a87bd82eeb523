"""A generalised linear likelihood times independent normal priors about zero."""

import numpy as np

from skwbic.models.base import Array, Evaluation
from skwbic.models.likelihood import LinearLikelihood
from skwbic.models.newton import Iterate, ascend, log_density_of, summit


class Posterior:
    """The `Target` of a likelihood, and of the prior's precision in each of its coordinates."""

    def __init__(self, likelihood: LinearLikelihood, precisions: Array) -> None:
        self.likelihood, self.precisions, self.n_dim = likelihood, precisions, len(precisions)

    def log_prior(self, theta: Array) -> Array:
        """Return the log prior density of each row of `theta`."""
        precisions = self.precisions
        return (np.log(precisions / (2 * np.pi)).sum() - np.square(theta) @ precisions) / 2

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate prior x L**beta."""
        log_likelihood, gradient = self.likelihood(theta)
        log_density = self.log_prior(theta) + beta * log_likelihood
        return Evaluation(log_density, log_likelihood, beta * gradient - self.precisions * theta)

    def skew_control(self, theta: Array, gradient: Array, beta: float, scale: Array) -> Array:
        """Return the Laplacian of p = prior x L**beta over p, in coefficients whitened by `scale`.

        Its mean is zero, and it follows the cubic part of log p, whose `gradient` is given.
        """
        size = self.likelihood.n_coefficients
        root = scale[:size]
        by_prior = self.precisions[:size] @ np.square(root).sum(axis=1)
        bend = beta * self.likelihood.curvature_trace(theta, root) + by_prior
        return np.square(gradient[:, :size] @ root).sum(axis=1) - bend

    def mode(self, beta: float, start: Array) -> Iterate:
        """Climb prior x L**beta until one more step would reach its mode."""

        def curvature(point: Array) -> Array:
            corner = beta * self.likelihood.curvature(point)
            return corner + np.diag(self.precisions[: len(corner)])

        return summit(ascend(log_density_of(self, beta), curvature, start))
