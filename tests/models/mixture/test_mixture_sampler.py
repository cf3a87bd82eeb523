import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from skwbic import priors
from skwbic.inference.ensemble import LOG_LIKELIHOOD
from skwbic.inference.estimates import controlled
from skwbic.inference.measurement import Quantity
from skwbic.inference.run import Settings
from skwbic.models.mixture import engine as mixture
from skwbic.models.mixture.chains import Chains
from skwbic.models.mixture.controls import mixture_controls
from skwbic.models.mixture.engine import MixtureSampler
from skwbic.models.mixture.model import NormalMixture

TYPES = ["full", "tied", "diag", "spherical"]
X = np.array([[-1.5, 0], [-1.0, -2], [0.1, 0], [1.9, 2], [2.4, 2]])
STEP = 2
"""To which the second column is rounded."""
PRIOR = priors.IndependentMixture(0.5, 1.5, 3, 3, concentration=0.8)


def log_likelihood_of_prior_draws(kind, weights, size=100_000):
    """Draw three components from PRIOR by SciPy, in the units of X."""
    rng = np.random.default_rng(0)
    if kind in ("full", "tied"):
        shape = (size, 3 if kind == "full" else 1)
        precisions = stats.wishart.rvs(7, np.eye(2) / 6, size=shape, random_state=rng)
        precisions = precisions.reshape(*shape, 2, 2)
    else:
        precisions = np.eye(2) * rng.gamma(3, 1 / 3, (size, 3, 2 if kind == "diag" else 1, 1))
    offsets = X - rng.normal(0.5, 1.5, (size, 3, 1, 2))
    densities = np.exp(-np.sum(offsets @ precisions * offsets, axis=-1) / 2)
    heights = rng.dirichlet([0.8] * 3, size) * np.sqrt(np.linalg.det(precisions)) / (2 * np.pi)
    heights *= np.exp(-np.maximum(STEP**2 * precisions[..., 1, 1] - 2, 0) / 24)
    return np.log(np.einsum("dk,dkn->dn", heights, densities) + 1e-300) @ weights


def measure(model, quantity, beta, tol):
    found = MixtureSampler(model, Settings(tol=tol)).measure(quantity, beta)
    assert found.status == "converged"
    return found


@pytest.mark.parametrize(
    ("kind", "weights"),
    [*((kind, [1.0, 1, 2, 1, 1]) for kind in TYPES), ("full", [0.5, 1.3, 2, 1, 0.7])],
)
def test_estimates_match_brute_force_over_the_prior(kind, weights):
    model = NormalMixture(X, np.array(weights), 3, kind, PRIOR)
    values = log_likelihood_of_prior_draws(kind, weights)

    evidence = measure(model, Quantity.LOG_EVIDENCE, 1.0, 0.03)
    mean = measure(model, Quantity.MEAN, 0.4, 0.04)

    expected = logsumexp(values) - np.log(len(values))
    assert evidence.value == pytest.approx(expected, abs=4 * evidence.error + 0.03)
    assert mean.value == pytest.approx(softmax(0.4 * values) @ values, abs=4 * mean.error + 0.02)


@pytest.mark.parametrize("kind", TYPES)
def test_the_default_prior_integrates_to_one(kind):
    model = NormalMixture(X, np.ones(5), 2, kind, priors.HierarchicalMixture())

    found = measure(model, Quantity.LOG_EVIDENCE, 1e-9, 0.03)

    assert abs(found.value) < 4 * found.error


def test_the_ladder_from_a_sparse_prior_gives_the_same_evidence(monkeypatch):
    model = NormalMixture(X, np.ones(5), 3, "full", PRIOR)
    direct = measure(model, Quantity.LOG_EVIDENCE, 1.0, 0.03)
    sampler = MixtureSampler(model, Settings(tol=0.05))
    top = Chains(model, 1.0, 128, np.random.default_rng(0))

    found = next(sampler._by_ladder(top, mixture.Measurement(0.0, np.inf)))

    assert found.error < 0.3
    assert abs(found.value - direct.value) < 4 * np.hypot(found.error, direct.error)


def sample_controls(distance, kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 2)) + distance * (np.arange(300) % 2)[:, None]
    points[:, 1] = 1.6 * np.round(points[:, 1] / 1.6) if distance < 5 else points[:, 1]
    model = NormalMixture(points, np.full(300, 2.0), 2, kind, priors.HierarchicalMixture())
    chains = Chains(model, 0.3, 128, rng)
    chains.sweep(4)
    steps = [chains.sweep() for _ in range(6)]
    controls = np.array([mixture_controls(model, step, 0.3, rng) for step in steps])
    return np.array([step.records[:, LOG_LIKELIHOOD] for step in steps]), controls


@pytest.mark.parametrize("kind", TYPES)
def test_controls_have_mean_zero_where_clusters_overlap(kind):
    by_walker = sample_controls(2.0, kind)[1].mean(axis=0)

    assert np.abs(stats.ttest_1samp(by_walker, 0).statistic).max() < 4


def test_controls_cancel_most_of_the_noise_where_clusters_are_apart():
    values, controls = sample_controls(9.0, "full")

    assert controlled(values, controls).var() < values.var() / 20
