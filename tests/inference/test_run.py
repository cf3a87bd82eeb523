"""The stopping rule, and what it promises of every engine."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skwbic import (
    BayesCurveRegressor,
    BayesLogisticClassifier,
    BayesNormalMixture,
    BayesPolyRegressor,
    BayesReducedRankRegressor,
)
from skwbic.inference.estimates import summarise, unless
from skwbic.inference.measurement import Quantity
from skwbic.inference.run import Goal, Refinement, Run, Settings


class Noise(Run):
    """Independent normal draws, which count as unmixed for their first steps."""

    quantities, first_steps, max_steps = (Quantity.MEAN,), 4, 1000

    def __init__(self, burn_in=0):
        self.values, self.rng, self.burn_in = np.empty((0, 32)), np.random.default_rng(0), burn_in

    def advance(self, n_steps):
        self.values = np.vstack([self.values, self.rng.normal(size=(n_steps, 32))])

    def estimate(self, quantity):
        return unless(summarise(self.values), vetoed=len(self.values) < self.burn_in)


def test_a_run_stops_soon_after_its_error_meets_tol():
    run = Noise()
    found = Refinement(run, Settings(tol=0.02)).measure(Quantity.MEAN)
    assert (found.status, found.notes) == ("converged", ())
    assert 0.01 < found.error <= 0.02
    assert found.value == pytest.approx(run.values.mean())


def test_a_rough_pass_is_continued_and_not_repeated():
    direct, resumed = (Refinement(Noise(), Settings(tol=0.02)) for _ in range(2))
    rough = resumed.measure(Quantity.MEAN, Goal(np.inf))
    assert (rough.status, len(resumed.run.values)) == ("short", 4)

    assert resumed.measure(Quantity.MEAN) == direct.measure(Quantity.MEAN)
    assert len(resumed.run.values) == len(direct.run.values)
    assert resumed.measure(Quantity.MEAN, Goal(np.inf)) == rough


def test_a_run_is_not_beaten_before_it_has_mixed():
    run = Noise(burn_in=30)
    found = Refinement(run, Settings(tol=1e-3)).measure(Quantity.MEAN, Goal(floor=100))
    assert found.status == "short"
    assert 30 <= len(run.values) < 50


@pytest.mark.parametrize(("burn_in", "status"), [(0, "short"), (99, "unmixed")])
def test_the_cap_is_kept_and_named(burn_in, status):
    run = Noise(burn_in)
    found = Refinement(run, Settings(tol=1e-3, max_steps=50)).measure(Quantity.MEAN)
    assert (found.status, len(run.values)) == (status, 50)
    assert "max_steps" in found.note


def test_a_deadline_leaves_the_first_estimate():
    run = Noise()
    found = Refinement(run, Settings(tol=1e-3)).measure(Quantity.MEAN, Goal(deadline=0))
    assert (found.status, len(run.values)) == ("short", 4)
    assert "max_time" in found.note


def decay(x, size, rate):
    return size * np.exp(-rate * x)


RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (60, 2))
Y = np.exp(-X) + RNG.normal(0, 0.2, X.shape)
PRIOR = {"size": stats.norm(0, 3), "rate": stats.expon()}
ENGINES = {
    "collapsed": (BayesPolyRegressor(tol=0.01), X, Y[:, 0]),
    "smooth": (BayesLogisticClassifier(2), X, Y[:, 0] > 0.3),
    "rugged": (BayesCurveRegressor(decay, PRIOR), X[:, :1], Y[:, 0]),
    "factors": (BayesReducedRankRegressor(1), X, Y),
    "mixture": (BayesNormalMixture(2, tol=0.3), np.r_[Y[:30, :1], Y[30:, :1] + 5], None),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_answers_depend_neither_on_earlier_requests_nor_on_a_pickle(engine):
    estimator, X, y = ENGINES[engine]
    first, second = (clone(estimator).set_params(random_state=0).fit(X, y) for _ in range(2))
    requests = [
        lambda model: next(iter(model.sample_posterior(16, beta=1 / np.log(60)).values())),
        lambda model: model.criterion("wbic"),
        lambda model: model.criterion("learning_coefficient"),
        lambda model: next(iter(model.sample_posterior(16).values())),
        lambda model: model.criterion("log_marginal_likelihood"),
    ]
    for name in ("wbic", "log_marginal_likelihood"):
        second._analysis.measure(name, Goal(np.inf))
    second = pickle.loads(pickle.dumps(second))

    forward = [request(first) for request in requests]
    backward = [request(second) for request in requests[::-1]]

    for one, other in zip(forward, backward[::-1], strict=True):
        np.testing.assert_array_equal(one, other)


def test_wbic_and_the_learning_coefficient_share_their_chains(monkeypatch):
    model = BayesReducedRankRegressor(1, random_state=0).fit(X, Y)
    starts, start = [], Refinement.__init__
    monkeypatch.setattr(Refinement, "__init__", lambda *args: starts.append(start(*args)))
    assert model.criterion("wbic").status == model.criterion("learning_coefficient").status
    assert len(starts) == 1


def test_draws_from_unmixed_chains_warn():
    model = BayesReducedRankRegressor(1, max_steps=1, random_state=0).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="draws may mislead"):
        model.sample_posterior(10)
    with pytest.warns(ConvergenceWarning, match="draws may mislead"):
        assert model.criterion("waic").status == "unmixed"
