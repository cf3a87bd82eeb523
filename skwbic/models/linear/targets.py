"""What emcee samples of a normal linear model, once the conjugate part is integrated out."""

import numpy as np
from scipy.special import softmax

from skwbic.inference.model import Evaluation, Gaussian, RegularTarget
from skwbic.models.linear.model import LinearModel
from skwbic.numerics.arrays import Array

OFFSETS = np.array([[0.0], [-1e-5], [1e-5]])
"""For a central difference of the log density."""


def linear_target(model: LinearModel) -> RegularTarget:
    """Return the model's hyperparameter as a target or, if it has none, its coefficients."""
    if model.has_g or model.noise_variance is None:
        return HyperparameterTarget(model)
    return CoefficientTarget(model)


class HyperparameterTarget:
    """log g if the prior has one, else log s²."""

    n_dim = 1

    def __init__(self, model: LinearModel) -> None:
        self.model = model

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        nodes = (theta.T + OFFSETS).ravel()
        log_density, given = self.model.given(nodes, beta, on_noise=not self.model.has_g)
        at, below, above = log_density.reshape(3, -1)
        mean, variance = given.take(slice(len(at))).log_likelihood_moments()
        gradient = (above - below)[:, None] / (OFFSETS[2] - OFFSETS[1])
        return Evaluation(at, mean, gradient, variance)

    def laplace(self, beta: float) -> Gaussian:
        # Moments on a grid, since with precise data the density can be a plateau with no peak.
        nodes, log_masses = self.model.hyperparameter_nodes(beta, on_noise=not self.model.has_g)
        weights = softmax(log_masses)
        mean = weights @ nodes
        return Gaussian(np.array([mean]), np.sqrt([[weights @ np.square(nodes - mean)]]))


class CoefficientTarget:
    """The coordinates under a known noise variance, less their posterior means, in units of s.

    A model of no terms gets one idle, standard normal coordinate.
    """

    def __init__(self, model: LinearModel) -> None:
        assert model.noise_variance is not None
        self.model, variance = model, model.noise_variance
        reduced = model.reduced
        self.n_dim = max(model.fit.rank, 1)
        n_flat = reduced.n_flat
        self.estimates = reduced.projection / np.sqrt(variance)
        self.precisions = np.zeros(model.fit.rank)
        self.precisions[n_flat:] = (
            1.0 if reduced.scales_with_noise else variance
        ) / reduced.variances
        self._best = model.maximum().log_likelihood
        self._log_prior_constant = (
            reduced.log_flat_density
            + n_flat / 2 * np.log(variance)
            + np.log(self.precisions[n_flat:] / (2 * np.pi)).sum() / 2
        )

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        fit, precisions = self.model.fit, self.precisions
        shrinkage = precisions / (precisions + beta)
        seen, idle = theta[:, : fit.rank], theta[:, fit.rank :]
        errors = seen - shrinkage * self.estimates
        coordinates = seen + beta / (precisions + beta) * self.estimates
        log_likelihood = self._best - np.square(errors).sum(axis=1) / 2
        log_prior = self._log_prior_constant - np.square(coordinates) @ precisions / 2
        log_prior -= (np.square(idle) + np.log(2 * np.pi)).sum(axis=1) / 2
        gradient = np.hstack([-beta * errors - precisions * coordinates, -idle])
        return Evaluation(log_prior + beta * log_likelihood, log_likelihood, gradient)

    def laplace(self, beta: float) -> Gaussian:
        scales = np.ones(self.n_dim)
        scales[: len(self.precisions)] = (self.precisions + beta) ** -0.5
        return Gaussian(np.zeros(self.n_dim), np.diag(scales))
