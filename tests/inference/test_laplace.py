import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma, gammaln, polygamma

from benchmarks.errors.regular_errors import cases, estimates, reference
from skwbic.inference.measurement import Quantity
from skwbic.inference.model import Evaluation, Gaussian
from skwbic.inference.rugged.importance import QUANTITIES
from skwbic.inference.run import Settings
from skwbic.inference.smooth import adaptive
from skwbic.inference.smooth import engine as laplace
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.inference.smooth.sketch import normal_points

CASES = cases()


class LogGammas:
    """A flat prior and L = prod exp(shape x - e**x), whose every moment is known."""

    def __init__(self, n_dim, shape):
        self.n_dim, self.shape = n_dim, shape

    def evaluate(self, theta, beta):
        log_likelihood = (self.shape * theta - np.exp(theta)).sum(axis=1)
        return Evaluation(
            beta * log_likelihood, log_likelihood, beta * (self.shape - np.exp(theta))
        )

    def laplace(self, beta):
        mode = np.full(self.n_dim, np.log(self.shape))
        return Gaussian(mode, np.eye(self.n_dim) / np.sqrt(beta * self.shape))

    def exact(self, quantity, beta):
        shape = beta * self.shape
        by_quantity = {
            Quantity.LOG_EVIDENCE: gammaln(shape) - shape * np.log(beta),
            Quantity.MEAN: self.shape * (digamma(shape) - np.log(beta) - 1),
            Quantity.LEARNING_COEFFICIENT: shape**2 * polygamma(1, shape) - shape,
        }
        return self.n_dim * by_quantity[quantity]


def assert_measures(target, quantity, beta, tol=0.1):
    found = LaplaceSampler(target, Settings(tol)).measure(quantity, beta)
    assert found.status == "converged"
    assert found.error <= max(tol, 0.02 * found.value * (quantity is Quantity.LEARNING_COEFFICIENT))
    assert abs(found.value - target.exact(quantity, beta)) < 4 * found.error


@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize(("n_dim", "shape"), [(1, 3.0), (5, 100.0), (10, 3.0)])
def test_measurements_match_closed_forms(quantity, n_dim, shape):
    assert_measures(LogGammas(n_dim, shape), quantity, 0.5)


def test_evidence_is_found_where_no_normal_overlaps_the_posterior():
    assert_measures(LogGammas(60, 0.7), Quantity.LOG_EVIDENCE, 1.0)


def test_a_long_chain_is_held_in_pieces(monkeypatch):
    sizes, values = [], laplace.MomentRun._values
    monkeypatch.setattr(laplace, "MAX_HELD", 10_000)
    monkeypatch.setattr(adaptive, "MAX_HELD", 10_000)
    monkeypatch.setattr(
        laplace.MomentRun,
        "_values",
        lambda self, quantity: (
            sizes.append(sum(chain.coords.size for chain, _ in self._held))
            or values(self, quantity)
        ),
    )
    assert_measures(LogGammas(5, 3.0), Quantity.MEAN, 0.5, tol=0.01)
    assert max(sizes) < 11_000 < sum(sizes) / 5


def test_a_run_that_is_cut_short_says_so():
    sampler = LaplaceSampler(LogGammas(10, 1.0), Settings(max_steps=2))
    assert "max_steps" in sampler.measure(Quantity.MEAN, 0.5).note


@pytest.mark.parametrize(("shape", "tolerance"), [(30.0, 0.02), (1e4, 1e-4)])
def test_normal_points_have_the_posterior_mean_and_spread(shape, tolerance):
    target = LogGammas(4, shape)
    points = normal_points(target, target.laplace(1.0), 1)
    white = (points - digamma(shape)) / np.sqrt(polygamma(1, shape))
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=tolerance)
    np.testing.assert_allclose(white.std(axis=0), 1, atol=tolerance)


def test_a_skewed_posterior_has_no_normal_points():
    assert normal_points(LogGammas(4, 2.0), LogGammas(4, 2.0).laplace(1.0), 1) is None


@pytest.mark.parametrize("criterion", ["wbic", "log_marginal_likelihood"])
@pytest.mark.parametrize("name", CASES)
def test_models_match_importance_sampling_of_scipy_densities(name, criterion):
    expected, doubt = reference(CASES[name], criterion, 2**13)

    scores, errors = estimates(CASES[name], criterion, range(2))

    assert errors.max() <= 0.1
    assert np.all(np.abs(scores - expected) < 4 * np.hypot(errors, doubt))


def test_errors_hold_over_seeds_on_a_plain_beside_a_wall():
    case = CASES["logistic, a level of one row"]
    expected, _ = reference(case, "log_marginal_likelihood", 2**14)
    scores, errors = estimates(case, "log_marginal_likelihood", range(20))
    assert np.mean(np.abs(scores - expected) < 2 * errors) >= 0.85


@pytest.mark.parametrize(
    "name", ["logistic, separated classes", "logistic, five powers of a column"]
)
def test_errors_of_wbic_hold_over_seeds_far_from_a_normal(name):
    expected, doubt = reference(CASES[name], "wbic", 2**15)
    scores, errors = estimates(CASES[name], "wbic", range(20))
    assert errors.max() <= 0.1
    assert np.mean(np.abs(scores - expected) < 2 * np.hypot(errors, doubt)) >= 0.9


class Orthant:
    """Unit normals about 1, each with a sheer wall at 0 of which the mode gives no sign."""

    def __init__(self, n_dim):
        self.n_dim = n_dim

    def evaluate(self, theta, beta):
        value = (1e6 * np.minimum(theta, 0) - np.square(theta - 1) / 2).sum(axis=1)
        return Evaluation(value, value, 1e6 * (theta < 0) - (theta - 1))

    def laplace(self, beta):
        return Gaussian(np.ones(self.n_dim), np.eye(self.n_dim))


def test_walkers_begin_inside_many_sheer_walls():
    run = LaplaceSampler(Orthant(60), Settings(max_steps=1)).start(Quantity.MEAN, 1.0)
    assert run.chains.walkers.coords.min() > -1e-3


def test_a_sheer_wall_does_not_bias_the_controls():
    found = LaplaceSampler(Orthant(3), Settings(0.02)).measure(Quantity.MEAN, 1.0)
    expected = -3 * stats.truncnorm(-1, np.inf).moment(2) / 2
    assert abs(found.value - expected) < 4 * found.error <= 0.08
