import itertools
import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import gammaln, logsumexp, softmax

from skwbic import BayesNormalMixture, priors
from skwbic.inference.ensemble import GRADIENT, LOG_LIKELIHOOD, Tempered, walk
from skwbic.inference.estimates import controlled
from skwbic.inference.measurement import Quantity
from skwbic.inference.run import Settings
from skwbic.models.mixture.anchors import Anchors
from skwbic.models.mixture.chains import Chains, local_moves
from skwbic.models.mixture.controls import mixture_controls
from skwbic.models.mixture.engine import MixtureSampler
from skwbic.models.mixture.likelihood import Components
from skwbic.models.mixture.model import NormalMixture
from skwbic.models.mixture.moves import ConjugateMove, JumpMove, ShareMove

TYPES = ["full", "tied", "diag", "spherical"]
X = np.array([[-1.5, 0], [-1.0, -2], [0.1, 0], [1.9, 2], [2.4, 2]])
STEP = 2
"""To which the second column is rounded."""
WEIGHTS = np.array([1.0, 1, 2, 1, 1])
PRIOR = priors.IndependentMixture(0.5, 1.5, 3, 3, concentration=0.8)


@cache
def prior_draws(kind, size=100_000):
    """Draw three components from PRIOR by SciPy, in the units of X, with each row's log density."""
    rng = np.random.default_rng(0)
    if kind in ("full", "tied"):
        shape = (size, 3 if kind == "full" else 1)
        precisions = stats.wishart.rvs(7, np.eye(2) / 6, size=shape, random_state=rng)
        precisions = precisions.reshape(*shape, 2, 2)
    else:
        precisions = np.eye(2) * rng.gamma(3, 1 / 3, (size, 3, 2 if kind == "diag" else 1, 1))
    means, weights = rng.normal(0.5, 1.5, (size, 3, 2)), rng.dirichlet([0.8] * 3, size)
    offsets = X - means[:, :, None]
    densities = np.exp(-np.sum(offsets @ precisions * offsets, axis=-1) / 2)
    heights = weights * np.sqrt(np.linalg.det(precisions)) / (2 * np.pi)
    heights *= np.exp(-np.maximum(STEP**2 * precisions[..., 1, 1] - 2, 0) / 24)
    return (weights, means, precisions), np.log(
        np.einsum("dk,dkn->dn", heights, densities) + 1e-300
    )


def measure(model, quantity, beta, tol):
    found = MixtureSampler(model, Settings(tol=tol)).measure(quantity, beta)
    assert found.status == "converged"
    return found


@pytest.mark.parametrize(
    ("kind", "weights"), [*((kind, WEIGHTS) for kind in TYPES), ("full", [0.5, 1.3, 2, 1, 0.7])]
)
def test_estimates_match_brute_force_over_the_prior(kind, weights):
    model = NormalMixture(X, np.array(weights), 3, kind, PRIOR)
    values = prior_draws(kind)[1] @ weights

    evidence = measure(model, Quantity.LOG_EVIDENCE, 1.0, 0.03)
    mean = measure(model, Quantity.MEAN, 0.4, 0.04)

    expected = logsumexp(values) - np.log(len(values))
    assert evidence.value == pytest.approx(expected, abs=4 * evidence.error + 0.03)
    assert mean.value == pytest.approx(softmax(0.4 * values) @ values, abs=4 * mean.error + 0.02)


def exact_walkers(model, kind, beta, size, rng):
    """Resample the prior's draws by their likelihood, and put them in the model's frame."""
    parts, log_densities = prior_draws(kind)
    chosen = rng.choice(len(log_densities), size, p=softmax(beta * log_densities @ model.weights))
    weights, means, precisions = (part[chosen] for part in parts)
    back = np.linalg.inv(block_diag(*model.frame.matrix))
    precisions = back.T @ precisions @ back
    if kind in ("diag", "spherical"):
        precisions = np.einsum("...ii->...i", precisions)[..., : 2 if kind == "diag" else 1]
    means = model.frame.enter(means.reshape(-1, 2)).reshape(size, -1)
    typical = np.ones((size, *model.layout.shapes[3]))
    return Tempered(model, beta).at(Components(np.log(weights), means, precisions, typical).pack())


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("name", ["means", "precisions", "gibbs", "share", "jump"])
def test_each_move_leaves_the_posterior_as_it_is(name, kind):
    model, rng = NormalMixture(X, WEIGHTS, 3, kind, PRIOR), np.random.default_rng(0)
    beta = 1.0 if name == "gibbs" else 0.7
    start = exact_walkers(model, kind, beta, 1500, rng)
    sites = model.layout.unpack(start.coords[:4])
    anchors = Anchors(model.prior, sites, start.records[:4, GRADIENT], np.ones((4, 3)))
    move = {
        "gibbs": local_moves(model, 1.0)[0],
        "share": ShareMove(model.prior),
        "jump": JumpMove(anchors, np.eye(1500, 4, dtype=bool)),
    }.get(name, ConjugateMove(model.prior, name))

    n_steps = {"gibbs": 2, "share": 20}.get(name, 6)
    end = next(itertools.islice(walk(Tempered(model, beta), start, move, rng), n_steps - 1, None))

    def features(walkers):
        log_weights, means, precisions, _ = model.layout.unpack(walkers.coords)
        parts = (
            log_weights,
            np.exp(2 * log_weights),
            means,
            means**2,
            np.linalg.slogdet(precisions)[1],
        )
        sums = [part.reshape(len(part), -1).sum(axis=1) for part in parts]
        return np.column_stack([*sums, walkers.records[:, LOG_LIKELIHOOD]])

    change = features(end) - features(start)
    assert move.n_accepted > 0.15 * move.n_proposed
    assert np.all(np.abs(change.mean(axis=0)) <= 4 * stats.sem(change) + 1e-12)


@pytest.mark.parametrize("kind", TYPES)
def test_the_default_prior_integrates_to_one(kind):
    model = NormalMixture(X, np.ones(5), 2, kind, priors.HierarchicalMixture())

    found = measure(model, Quantity.LOG_EVIDENCE, 1e-9, 0.03)

    assert abs(found.value) < 4 * found.error


FEW = np.array([-2.31, -2.02, -1.87, -0.43, 0.12, 0.58, 0.95, 3.06, 3.29])


@cache
def evidence_by_enumeration(size, x=FEW):
    """Sum over every assignment of the rows under the default prior, as the manual states it."""
    z = (x - x.mean()) / x.std()
    members = np.array(list(itertools.product([0, 1], repeat=len(z))))[:, ::-1]
    counts, sums, squares = (members @ z[:, None] ** power for power in range(3))
    variances, step = np.exp(np.linspace(-9, 7, 161)), 0.1
    pooled = variances + counts * 5.5**2
    exponent = (squares - sums**2 * 5.5**2 / pooled) / variances
    given = np.exp(-exponent / 2) * np.sqrt(variances / pooled / (2 * np.pi * variances) ** counts)
    typical = np.median(np.diff(np.sort(z))) ** np.linspace(0, 2, 48)
    prior = stats.invgamma.pdf(variances, 2, scale=2 * typical[:, None]) * variances * step
    blocks = np.log(given @ prior.T) + gammaln(counts + 2)
    labels = np.array(list(itertools.product(range(size), repeat=len(z))))
    terms = sum(blocks[(labels == k) @ 2 ** np.arange(len(z))] for k in range(size))
    total = logsumexp(terms, b=np.sqrt(typical) / np.sqrt(typical).sum())
    return total + gammaln(2 * size) - gammaln(2 * size + len(z)) - len(z) * np.log(x.std())


def test_the_errors_of_the_evidence_hold_over_seeds():
    fits = (BayesNormalMixture(3, random_state=seed).fit(FEW[:, None]) for seed in range(20))

    found = [fit.criterion("log_marginal_likelihood") for fit in fits]

    misses = [(each.score - evidence_by_enumeration(3)) / each.score_error for each in found]
    assert np.sum(np.abs(misses) <= 2) >= 18
    assert 0.4 < np.std(misses) < 1.3


def test_a_ladder_from_sparser_priors_has_errors_that_hold():
    model = NormalMixture(FEW[:, None], np.ones(9), 3, "full", priors.HierarchicalMixture())
    misses = []
    for seed in range(6):
        run = MixtureSampler(model, Settings(seed=seed)).start(Quantity.LOG_EVIDENCE, 1.0)
        run.add_rungs()
        run.advance(4 * 16)
        found = run.estimate(Quantity.LOG_EVIDENCE)
        assert found.error < 0.25
        misses.append((found.value - evidence_by_enumeration(3)) / found.error)

    assert np.abs(misses).max() < 3
    assert abs(np.mean(misses)) < 1


def test_spare_components_on_many_rows_reach_the_volume_of_their_ridge():
    """Every start of EM slices one normal into narrow components, where little of the mass is."""
    x = np.random.default_rng(0).normal(size=(1500, 1))

    found = (
        BayesNormalMixture(3, tol=0.2, random_state=0).fit(x).criterion("log_marginal_likelihood")
    )

    # By three runs of sequential Monte Carlo from the prior, whose spread is 0.07.
    assert abs(found.score + 2125.16) < 3 * found.score_error


def test_a_run_resumes_from_its_pickle():
    model = NormalMixture(X, WEIGHTS, 2, "full", PRIOR)
    run = MixtureSampler(model, Settings()).start(Quantity.LOG_EVIDENCE, 1.0)
    run.advance(4)
    runs = run, pickle.loads(pickle.dumps(run))

    for each in runs:
        each.advance(4)

    assert len({each.estimate(Quantity.LOG_EVIDENCE) for each in runs}) == 1


def sample_controls(distance, kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 2)) + distance * (np.arange(300) % 2)[:, None]
    points[:, 1] = 1.6 * np.round(points[:, 1] / 1.6) if distance < 5 else points[:, 1]
    model = NormalMixture(points, np.full(300, 2.0), 2, kind, priors.HierarchicalMixture())
    chains, steps = Chains(model, 0.3, 128, 1, rng), []
    for _ in range(16):
        chains.step()
        steps.append(chains.walkers)
    steps = steps[10:]
    controls = np.array([mixture_controls(model, step, 0.3, rng) for step in steps])
    return np.array([step.records[:, LOG_LIKELIHOOD] for step in steps]), controls


@pytest.mark.parametrize("kind", TYPES)
def test_controls_have_mean_zero_where_clusters_overlap(kind):
    by_walker = sample_controls(2.0, kind)[1].mean(axis=0)

    assert np.abs(stats.ttest_1samp(by_walker, 0).statistic).max() < 4


def test_controls_cancel_most_of_the_noise_where_clusters_are_apart():
    values, controls = sample_controls(9.0, "full")

    assert controlled(values, controls).var() < values.var() / 20
