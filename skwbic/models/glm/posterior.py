"""A generalised linear likelihood times independent normal priors about zero."""

import numpy as np

from skwbic.inference.model import Evaluation
from skwbic.inference.smooth.newton import Iterate, ascend, highest, log_density_of, summit
from skwbic.models.glm.likelihood import LinearLikelihood
from skwbic.numerics.arrays import Array

LEAST_GAIN = 1e-18
"""A smaller gain, in nats, may be rounding."""


class Posterior:
    """The `Target` of a likelihood, and of the prior's precision in each of its coordinates.

    Where the precision is 0 the prior is flat, with `log_flat_density` in all.
    """

    def __init__(
        self, likelihood: LinearLikelihood, precisions: Array, log_flat_density: float = 0.0
    ) -> None:
        self.likelihood, self.precisions, self.n_dim = likelihood, precisions, len(precisions)
        self._log_peak = log_flat_density + np.log(precisions[precisions > 0] / 2 / np.pi).sum() / 2

    def log_prior(self, theta: Array) -> Array:
        """Return the log prior density of each row of `theta`."""
        return self._log_peak - np.square(theta) @ self.precisions / 2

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

    def mode(self, beta: float, starts: Array, discount: float) -> Iterate:
        """Climb prior x L**beta from the best of `starts`, to within a step of its mode.

        The curvature of a far row hides what the others have to gain, by up to its `discount`.
        """

        def curvature(point: Array) -> Array:
            corner = beta * self.likelihood.curvature(point)
            return corner + np.diag(self.precisions[: len(corner)])

        objective = log_density_of(self, beta)
        iterates = ascend(objective, curvature, highest(objective, starts))
        return summit(iterates, max(0.01 / discount**2, LEAST_GAIN))
