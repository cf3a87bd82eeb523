"""Peaks that no slope leads to, copies of a peak, and angles, for curves and custom models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import logsumexp
from sklearn.base import clone

from benchmarks.errors import curve_calibration
from skwbic import BayesCurveRegressor, BayesCustomEstimator, UndefinedCriterionError
from tests.support import assert_close_to


class Custom(BayesCustomEstimator):
    """A curve with known normal noise, written as a model of one's own."""

    def __init__(self, func, prior, noise_variance, random_state=0):
        self.func, self.prior, self.noise_variance = func, prior, noise_variance
        self.random_state = random_state

    def sample_prior(self, size, rng):
        return {name: part.rvs(size, random_state=rng) for name, part in self.prior.items()}

    def log_prior(self, **values):
        return sum(part.logpdf(values[name]) for name, part in self.prior.items())

    def log_likelihood(self, X, y, **values):
        squares = np.square(y - self.func(X[:, 0], **values)) / self.noise_variance
        return -(squares + np.log(2 * np.pi * self.noise_variance)) / 2


both_kinds = pytest.mark.parametrize("kind", [BayesCurveRegressor, Custom])


def fitted(kind, func, prior, x, y, noise_variance=1.0, seed=0):
    return kind(func, prior, noise_variance=noise_variance, random_state=seed).fit(x[:, None], y)


def highest_draw(model, func, x, y):
    draws = model.sample_posterior(500)
    curves = func(x, **{name: draws[name][:, None] for name in model.prior})
    return stats.norm.logpdf(y, curves).sum(axis=1).max()


def step(x, a, b, t):
    return np.where(x < t, a, b)


@both_kinds
def test_a_step_near_the_end_is_found_and_weighed(kind):
    x = np.arange(500.0)
    y = np.random.default_rng(0).normal(size=620)[120:] + 0.3 * (x > 200)
    y[-2:] += 3
    prior = {"a": stats.norm(0, 3), "b": stats.norm(0, 3), "t": stats.uniform(0, 500)}

    def evidence(part):
        size = len(part)
        squares = part @ part - 9 * part.sum() ** 2 / (1 + 9 * size)
        return -(size * np.log(2 * np.pi) + np.log1p(9 * size) + squares) / 2

    exact = logsumexp([evidence(y[:k]) + evidence(y[k:]) for k in range(1, 501)], b=1 / 500)
    model = fitted(kind, step, prior, x, y)

    assert exact == pytest.approx(-733.650, abs=1e-3)
    assert_close_to(model.criterion("log_marginal_likelihood"), exact)
    assert model.bic_ == pytest.approx(1460.2, abs=0.05)


def wave(x, a, b, f):
    return a * np.sin(2 * np.pi * f * x) + b * np.cos(2 * np.pi * f * x)


@pytest.mark.parametrize(("kind", "days"), [(BayesCurveRegressor, 1000), (Custom, 365)])
def test_the_best_frequency_is_found_under_a_wide_prior(kind, days):
    rng = np.random.default_rng(0)
    x, frequency = np.sort(rng.uniform(0, days, 100)), rng.uniform(0.1, 1.9)
    y = 2 * np.sin(2 * np.pi * frequency * x + 1) + rng.normal(size=100)
    prior = {"a": stats.norm(0, 10), "b": stats.norm(0, 10), "f": stats.uniform(0.01, 1.98)}
    least = min(
        np.linalg.lstsq(np.c_[wave(x, 1, 0, f), wave(x, 0, 1, f)], y, rcond=None)[1][0]
        for f in frequency + np.linspace(-0.1, 0.1, 101) / days
    )
    model = fitted(kind, wave, prior, x, y)

    assert model.bic_ == pytest.approx(least + 100 * np.log(2 * np.pi) + 3 * np.log(100), abs=0.01)
    assert model.criterion("aic").score + 3 >= highest_draw(model, wave, x, y)


def test_a_narrow_line_is_found_beside_a_broad_one():
    def line(x, height, centre, width):
        return height * np.exp(-0.5 * ((x - centre) / width) ** 2)

    x = np.arange(1000.0)
    y = np.random.default_rng(8).normal(size=1000) + line(x, 8, 731.3, 0.8) + line(x, 0.5, 300, 60)
    prior = {
        "height": stats.norm(0, 5),
        "centre": stats.uniform(0, 1000),
        "width": stats.uniform(0.3, 100),
    }
    expected = optimize.curve_fit(line, x, y, p0=[7, 731, 1])[0]

    found = fitted(BayesCurveRegressor, line, prior, x, y).max_likelihood_params_

    assert_allclose(list(found.values()), expected, rtol=1e-3)


def test_a_short_pulse_is_the_maximum_whatever_the_seed():
    def pulse(x, height, start, end):
        return height * ((x > start) & (x < end))

    x, rng = np.arange(120.0), np.random.default_rng(0)
    y = rng.normal(size=120) + 0.3 * (x < 50) + 3 * (np.abs(x - 90) < 2)
    prior = {"height": stats.norm(0, 3)} | dict.fromkeys(["start", "end"], stats.uniform(-1, 121))
    gain = max(y[i:j].sum() ** 2 / (j - i) for j in range(121) for i in range(j)) / 2
    model, other = (fitted(BayesCurveRegressor, pulse, prior, x, y, seed=s) for s in (1, 2))

    top = model._model.maximum().log_likelihood
    assert top == pytest.approx(stats.norm.logpdf(y).sum() + gain)
    assert top >= highest_draw(model, pulse, x, y)
    assert model.max_likelihood_params_ == other.max_likelihood_params_


def test_params_come_from_one_labelling_of_two_changes():
    def levels(x, low, high, first, second):
        return np.where((x > first) != (x > second), high, low)

    x = np.arange(60.0)
    y = levels(x, 0, 4, 15.5, 40.5) + np.random.default_rng(0).normal(0, 0.5, 60)
    prior = dict.fromkeys(["low", "high"], stats.norm(0, 5))
    prior |= dict.fromkeys(["first", "second"], stats.uniform(0, 59))
    model = fitted(Custom, levels, prior, x, y, 0.25)

    assert_allclose(list(model.params_.values()), [0, 4, 15.5, 40.5], atol=0.2)
    assert np.mean(model.sample_posterior()["first"] > 30) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("func", "prior", "truth"),
    [
        (
            lambda x, a, k, b, m: a * np.sin(k * x) + b * np.sin(m * x),
            dict(zip("akbm", [stats.norm(0, 5), stats.uniform(0, 6)] * 2, strict=True)),
            [2, 4, 3, 1],
        ),
        (
            lambda x, a, phase: a * np.sin(x + phase),
            {"a": stats.norm(0, 5), "phase": stats.uniform(0, 2 * np.pi)},
            [2, 0.02],
        ),
    ],
    ids=["two terms swap", "a sign trades with half a turn"],
)
def test_params_and_predictions_hold_among_several_modes(func, prior, truth):
    x = np.linspace(0, 8, 60)
    y = func(x, *truth) + np.random.default_rng(0).normal(0, 0.3, 60)
    models = [fitted(BayesCurveRegressor, func, prior, x, y, 0.09, seed) for seed in range(2)]
    draws = models[0].sample_posterior(2000, random_state=5)
    curves = func(x, **{name: draws[name][:, None] for name in prior})

    for model in models:
        assert_allclose(list(model.params_.values()), truth, atol=0.15)
        assert_allclose(model.predict(x[:, None]), curves.mean(axis=0), atol=0.015)


@both_kinds
@pytest.mark.parametrize(("phase", "loc"), [(1, 0), (np.pi, 0), (1, 3)])
def test_a_circular_prior_counts_one_turn(kind, phase, loc):
    x, prior = np.linspace(0, 6, 30), stats.vonmises(1.0, loc)
    y = np.sin(x + phase) + np.random.default_rng(0).normal(0, 0.5, 30)
    grid = phase + np.linspace(-np.pi, np.pi, 2001)
    joint = prior.pdf(grid) * stats.norm.pdf(y, np.sin(x + grid[:, None]), 0.5).prod(axis=1)
    evidence = integrate.trapezoid(joint, grid)
    model = fitted(kind, lambda x, phase: np.sin(x + phase), {"phase": prior}, x, y, 0.25)

    assert_close_to(model.criterion("log_marginal_likelihood"), np.log(evidence))
    assert abs(np.angle(np.exp(1j * (model.params_["phase"] - joint @ grid / joint.sum())))) < 0.015
    assert abs(model.params_["phase"]) < 2 * np.pi


def test_student_t_noise_that_shrinks_onto_ties_is_refused():
    x = np.linspace(0, 1, 30)
    model = BayesCurveRegressor(lambda x, a: a * x, {"a": stats.norm()}, noise="student-t")
    with pytest.raises(UndefinedCriterionError, match="exactly 0"):
        model.fit(x[:, None], x * (np.arange(30) % 10 == 5)).criterion("wbic")


@pytest.mark.parametrize("name", ["kinetics", "lifetimes"])
def test_errors_hold_over_seeds(name):
    problem = getattr(curve_calibration, name)()
    exact = curve_calibration.by_quadrature(problem, 100)
    X, searched, misses = problem.x[:, None], {}, []
    for seed in range(10):
        model = clone(problem.model).set_params(random_state=seed).fit(X, problem.y)
        vars(model._model).update(searched)  # the search ignores the seed, so once is enough
        for criterion in ["wbic", "log_marginal_likelihood"]:
            found = model._analysis.measure(criterion)
            misses.append((found.value - exact[criterion]) / found.error)
        searched = {key: vars(model._model)[key] for key in ["_searched", "_untethered"]}

    assert np.mean(np.abs(misses) <= 2) >= 0.9
    assert np.std(misses) > 0.3
