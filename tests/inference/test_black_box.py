from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skwbic.inference.ensemble import Tempered, stack, walk
from skwbic.inference.model import Evaluation
from skwbic.inference.rugged.annealing import anneal
from skwbic.inference.rugged.differential import DifferentialMove
from skwbic.inference.rugged.engine import BlendMove
from skwbic.inference.rugged.proposal import Blend, Mixture, fit_mixture

PRECISION = np.linalg.inv([[1.0, 0.9, 0.0], [0.9, 1.0, 0.2], [0.0, 0.2, 0.5]]) * 50


class Correlated:
    """A standard normal prior and a correlated normal likelihood."""

    n_dim = 3

    def sample_prior(self, size, rng):
        return rng.standard_normal((size, 3))

    def evaluate(self, theta, beta):
        log_likelihood = -np.sum(theta @ PRECISION * theta, axis=1) / 2
        return Evaluation(beta * log_likelihood - np.square(theta).sum(axis=1) / 2, log_likelihood)


def whitened(coords, beta):
    return coords.reshape(-1, 3) @ np.linalg.cholesky(beta * PRECISION + np.eye(3))


def lopsided_blend():
    scales = np.array([0.1 * np.eye(3), np.tril(np.full((3, 3), 0.15))])
    first = Mixture(np.array([1.0, 3.0]), np.array([[0.1, 0, 0], [0, -0.05, 0]]), scales, 4.0)
    second = Mixture(np.ones(1), np.zeros((1, 3)), 0.3 * np.eye(3)[None], 9.0)
    return Blend(np.array([0.8, 0.2]), [first, second])


@pytest.mark.parametrize("move", [DifferentialMove(16), BlendMove(lopsided_blend())])
def test_moves_keep_a_correlated_normal(move):
    rng, density = np.random.default_rng(0), Tempered(Correlated(), 1.0)
    start = rng.multivariate_normal(np.zeros(3), np.linalg.inv(PRECISION + np.eye(3)), 1024)
    chain = stack(list(islice(walk(density, density.at(start), move, rng), 50, 150)))

    assert move.n_accepted > 0.1 * move.n_proposed
    assert_allclose(np.cov(whitened(chain.coords, 1.0).T), np.eye(3), atol=0.05)


def test_annealing_arrives_at_the_asked_beta():
    walkers = anneal(Correlated(), 0.3, 16, 256, np.random.default_rng(0))
    assert_allclose(np.cov(whitened(walkers.coords, 0.3).T), np.eye(3), atol=0.15)


def test_a_blend_has_scipys_density_and_controls_of_mean_zero():
    blend = lopsided_blend()
    coords, controls = blend.draw(40_000, np.random.RandomState(0))
    expected = sum(
        share * weight * stats.multivariate_t(mean, scale @ scale.T, part.df).pdf(coords[:20])
        for share, part in zip(*blend, strict=True)
        for weight, mean, scale in zip(part.weights, part.means, part.scales, strict=True)
    )

    assert_allclose(blend.log_density(coords[:20]), np.log(expected))
    assert np.all(np.abs(controls.mean(axis=0)) < 4 * stats.sem(controls))


def test_a_fitted_mixture_resolves_modes_of_very_different_widths():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 1, (700, 2)), rng.normal(20, 1e-9, (300, 2))])
    blend = Blend(np.ones(1), [fit_mixture(points, np.ones(2), 30.0)])
    expected = np.log([0.7, 0.3e18]) - np.log(2 * np.pi)
    assert_allclose(blend.log_density(np.array([[0.0, 0], [20, 20]])), expected, atol=0.4)
