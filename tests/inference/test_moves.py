"""Every move keeps a skewed, correlated target of several dimensions, and travels in it."""

from itertools import islice

import numpy as np
import pytest
from scipy import stats

from skwbic.inference.ensemble import Tempered, walk
from skwbic.inference.model import Evaluation, Gaussian
from skwbic.inference.smooth.moves import HamiltonianMove, IndependenceMove, InTurn, ModeJump
from skwbic.inference.student import StudentT

SHAPES = np.array([2.0, 3.0, 5.0, 9.0])
MIXING = np.array([[1, 0, 0, 0], [0.9, 0.5, 0, 0], [-2, 1, 3, 0], [0.1, 0.1, -0.1, 0.05]])
FIT = Gaussian(MIXING @ np.log(SHAPES), MIXING / np.sqrt(SHAPES))


class MixedLogGammas:
    n_dim = 4

    def evaluate(self, theta, beta):
        logs = np.linalg.solve(MIXING, theta.T).T
        log_density = logs @ SHAPES - np.exp(logs).sum(axis=1)
        return Evaluation(log_density, log_density, (SHAPES - np.exp(logs)) @ np.linalg.inv(MIXING))


def moves():
    beside = Gaussian(FIT.mean - FIT.scale.sum(axis=1), 0.8 * FIT.scale[:, ::-1])
    return {
        "independence": IndependenceMove(StudentT(FIT)),
        "Hamiltonian": HamiltonianMove(FIT.scale, 0.7, 3),
        "jump": ModeJump([FIT, beside]),
        "in turn": InTurn(ModeJump([FIT, beside]), HamiltonianMove(FIT.scale, 0.9, 2)),
    }


@pytest.mark.parametrize("name", moves())
def test_move_keeps_its_target(name):
    rng, density = np.random.default_rng(0), Tempered(MixedLogGammas(), 1.0)
    start = density.at(np.log(rng.gamma(SHAPES, size=(10_000, 4))) @ MIXING.T)

    end = next(islice(walk(density, start, moves()[name], rng), 10, None))

    assert np.mean(np.abs(end.coords - start.coords).max(axis=1) > 1e-6) > 0.1
    np.testing.assert_allclose(end.records, density(end.coords))
    logs = np.linalg.solve(MIXING, end.coords.T)
    for values, shape in zip(logs, SHAPES, strict=True):
        assert stats.kstest(values, stats.loggamma(shape).cdf).pvalue > 1e-3
    np.testing.assert_allclose(np.corrcoef(logs), np.eye(4), atol=0.04)


def test_student_t_is_normalised_and_knows_its_gradient():
    proposal = StudentT(FIT)
    oracle = stats.multivariate_t(FIT.mean, FIT.scale @ FIT.scale.T, df=proposal.df)
    point, steps = proposal.draw(1, np.random.default_rng(0)), 1e-6 * np.eye(4)

    slopes = (oracle.logpdf(point + steps) - oracle.logpdf(point - steps)) / 2e-6

    assert proposal.log_pdf(point) == pytest.approx(oracle.logpdf(point))
    np.testing.assert_allclose(proposal.gradient(point)[0], slopes, rtol=1e-5)
