import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.ndimage import uniform_filter1d
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.errors import curve_calibration, nist_nonlinear
from skwbic import (
    BayesCurveRegressor,
    BayesPolyRegressor,
    FullData,
    WBICSelector,
    criterion_scorer,
    priors,
)
from skwbic.exceptions import UndefinedCriterionError
from tests.support import assert_close_to

WIDE = stats.norm(0, 10)
LINE_PRIOR = {"a": WIDE, "b": WIDE}
DECAY_PRIOR = {"size": WIDE, "rate": stats.loguniform(1e-3, 1e3)}
x = np.linspace(0, 4, 40)
X, NOISE = x[:, None], np.random.default_rng(0).normal(size=40)
y = 1 + 2 * x + 0.3 * NOISE


def line(x, a, b):
    return a + b * x


def decay(x, size, rate):
    return size * np.exp(-rate * x)


def curve(func=line, prior=LINE_PRIOR, **params):
    return BayesCurveRegressor(func, prior, random_state=0, **params)


def any_columns(x, a, b):
    return a + b * x.reshape(len(x), -1)[:, 0]


class AnyColumns(BayesCurveRegressor):
    def __repr__(self):
        # It names the tests, and must not hold addresses that differ between processes.
        return "BayesCurveRegressor"


@parametrize_with_checks([AnyColumns(any_columns, LINE_PRIOR, n_walkers=256)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("target", "variance", "row_data"),
    [
        (y, None, {}),
        (y, 0.1, {}),
        (y, None, {"sigma": 1 + x, "sample_weight": np.arange(40) % 3}),
        (1 + 2 * x, None, {}),
        (np.full(40, 7.0), None, {}),
    ],
    ids=["unknown noise", "known noise", "bars and weights", "noise-free", "constant"],
)
def test_a_line_has_the_criteria_of_the_linear_model(target, variance, row_data):
    linear = BayesPolyRegressor(prior=priors.Normal(10), noise_variance=variance, sampler="exact")
    linear.fit(X, target, **row_data)
    model = curve(noise_variance=variance).fit(X, target, **row_data)

    for name in ["wbic", "log_marginal_likelihood", "learning_coefficient", "waic", "aicc", "bic"]:
        assert_close_to(model.criterion(name), linear.criterion(name).score)


@pytest.mark.parametrize("kind", ["observation", "mean"])
def test_a_line_has_the_intervals_of_the_linear_model(kind):
    linear = BayesPolyRegressor(prior=priors.Normal(10), sampler="exact").fit(X, y, sigma=1 + x)
    new = np.array([[-1.0], [2.0], [6.0]])
    expected = linear.predict_interval(new, 0.9, kind=kind, sigma=2)

    found = curve().fit(X, y, sigma=1 + x).predict_interval(new, 0.9, kind=kind, sigma=2)

    assert np.all(np.abs(found - expected) < 0.06 * np.diff(expected))


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("kinetics", 100),
        ("faint_wave", 450),
        ("outliers", 70),
        ("threshold", 150),
        ("arrhenius", 120),
    ],
)
def test_sampled_criteria_match_quadrature(name, points):
    problem = getattr(curve_calibration, name)()
    expected = curve_calibration.by_quadrature(problem, points).values()

    for (score, error, warned), exact in zip(
        curve_calibration.sampled(problem, seed=0), expected, strict=True
    ):
        assert not warned
        assert error <= 0.1
        assert abs(score - exact) <= 4 * error + 0.01


@pytest.mark.parametrize("name", ["Misra1a", "Nelson", "Hahn1", "Gauss2", "Eckerle4", "Thurber"])
def test_nist_residuals_are_matched_with_no_starting_values(name, public_file):
    _, ratio, warned = nist_nonlinear.solve(public_file(f"nist_nonlinear/{name}.dat"))
    assert ratio == pytest.approx(1, abs=1e-7)
    assert not warned


def test_the_best_fit_is_found_under_a_prior_a_million_times_too_wide():
    target = decay(x, 3, 0.7) + 0.05 * NOISE
    model = curve(decay, {"size": stats.norm(0, 1e8), "rate": stats.uniform(0, 1e6)}).fit(X, target)
    expected, covariance = optimize.curve_fit(decay, x, target, p0=[3, 0.7])

    assert_allclose(list(model.max_likelihood_params_.values()), expected, rtol=1e-5)
    assert np.all(
        np.abs(list(model.params_.values()) - expected) < covariance.diagonal() ** 0.5 / 4
    )


def test_student_t_maximum_matches_scipy():
    target = decay(x, 3, 0.7) + 0.05 * NOISE + 50 * (np.arange(40) == 9)

    def loss(p):
        return -stats.t.logpdf(target, 3, decay(x, *p[:2]), np.exp(p[2])).sum()

    expected = 2 * optimize.minimize(loss, [3, 0.7, -3]).fun + 3 * np.log(40)
    model = curve(decay, DECAY_PRIOR, noise="student-t", df=3).fit(X, target)
    assert model.bic_ == pytest.approx(expected, abs=1e-4)


def test_the_best_fit_stays_within_the_prior():
    model = curve(prior={"a": WIDE, "b": stats.uniform(0, 1.5)}).fit(X, y)
    assert model.max_likelihood_params_ == pytest.approx({"a": np.mean(y - 1.5 * x), "b": 1.5})


def test_a_mode_far_in_the_tail_of_the_prior_is_weighed():
    model = curve(prior={"a": stats.cauchy(), "b": stats.cauchy()}).fit(X, 1e5 * y)
    assert model.params_["b"] == pytest.approx(2e5, rel=0.05)
    assert np.median(model.sample_posterior(beta=1 / np.log(40))["b"]) > 1e5


def test_every_mirror_image_of_a_mode_counts():
    def bumps(x, c1, c2, c3, w1, w2, w3):
        return sum(np.exp(-(((x - c) / w) ** 2)) for c, w in [(c1, w1), (c2, w2), (c3, w3)])

    target = bumps(x, 0.6, 2.0, 3.3, 0.2, 0.3, 0.4) + 0.02 * NOISE
    centres, widths = ["c1", "c2", "c3"], ["w1", "w2", "w3"]
    free = dict.fromkeys(centres, stats.uniform(0, 4)) | dict.fromkeys(widths, stats.norm())
    ordered = {name: stats.uniform(i * 4 / 3, 4 / 3) for i, name in enumerate(centres)}
    ordered |= dict.fromkeys(widths, stats.halfnorm())
    one_mode = curve(bumps, ordered).fit(X, target).log_marginal_likelihood_

    found = curve(bumps, free).fit(X, target).criterion("log_marginal_likelihood")

    assert_close_to(found, one_mode + np.log(6 / 27), slack=0.03)


@pytest.mark.parametrize(
    "func",
    [
        lambda x, a, b: np.array([math.fsum([a, b * value]) for value in x]),
        lambda x, a, b: a + b * x if a > -1e3 else 0 * x,
        lambda x, a, b: np.max(a) + b * x,
        lambda x, a, b: np.add(np.multiply(x, b, out=x), a, out=x),
    ],
    ids=["scalar mathematics", "branch", "mixes walkers", "in place"],
)
def test_a_func_that_cannot_broadcast_gives_the_same_answer(func):
    assert curve(func).fit(X, y).bic_ == pytest.approx(curve().fit(X, y).bic_)


@pytest.mark.parametrize(
    "func", [lambda x, a, b: a * x[:, 1] + b * x[:, 0], lambda x, a, b: a * x[1] + b * x[0]]
)
def test_several_columns_may_be_indexed_either_way(func):
    model = curve(func).fit(np.c_[x, np.ones(40)], y)
    assert_allclose(
        model.predict([[0, 1], [1, 1]]), np.polyval(np.polyfit(x, y, 1), [0, 1]), atol=0.01
    )


def test_a_differential_equation_may_be_solved_in_func():
    def solved(x, size, rate):
        return integrate.solve_ivp(lambda t, u: -rate * u, (0, 4), [size], t_eval=x).y[0]

    prior = {"size": WIDE, "rate": stats.uniform(0, 2)}
    model = curve(solved, prior).fit(X[::4], y[::4])
    found = model._model.curve(X, np.array([[3.0, 0.7]]))
    assert_allclose(found[0], decay(x, 3, 0.7), rtol=0.01)


def test_a_solver_gets_sorted_distinct_times_and_its_errors_are_shown():
    def solved(x, size, rate):
        return integrate.solve_ivp(lambda t, u: -rate * u, (0, 4), [size], t_eval=x).y[0]

    def stepped(x, size, rate):
        return integrate.odeint(lambda u, t: -rate * u, size, np.r_[0, x])[1:]

    prior, values = {"size": WIDE, "rate": stats.uniform(0, 2)}, np.array([[3.0, 0.7]])
    new = np.array([[3.0], [0.5], [3.0], [2.0]])
    for func in stepped, solved:
        found = curve(func, prior).fit(np.r_[new, new], y[:8])._model.curve
        assert_allclose(found(new, values)[0], decay(new[:, 0], 3, 0.7), rtol=0.01)
        assert not np.isnan(found.fitted(values)).any()
    with pytest.raises(ValueError, match="not within `t_span`"):
        found(new + 2, values)


@pytest.mark.parametrize(
    "func",
    [
        lambda x, *p: np.polyval(p[::-1], x),
        lambda x, b, *p: p[0] + b * x,
        lambda x, a, b, /: a + b * x,
    ],
)
def test_parameters_may_be_taken_by_position(func):
    expected = dict(zip("ba", np.polyfit(x, y, 1), strict=True))
    assert curve(func).fit(X, y).max_likelihood_params_ == pytest.approx(expected)


def test_bic_counts_the_rank_and_a_jump():
    redundant = curve(lambda x, a, b, c: a + b * c * x, LINE_PRIOR | {"c": WIDE}).fit(X, y)
    assert redundant.bic_ == pytest.approx(BayesPolyRegressor().fit(X, y).bic_)

    target = (x > 1.7) + 0.2 * NOISE
    prior = LINE_PRIOR | {"at": stats.uniform(0, 4)}
    jump = curve(lambda x, a, b, at: np.where(x > at, a, b), prior).fit(X, target)
    best = min(BayesPolyRegressor().fit(at < X, target).bic_ for at in x[:-1])
    assert jump.bic_ == pytest.approx(best + np.log(40))


@settings(max_examples=4)
@given(st.integers(-12, 12), st.integers(-12, 12))
def test_units_shift_the_evidence_by_their_jacobian(x_power, y_power):
    x_unit, y_unit = 10.0**x_power, 10.0**y_power
    prior = {"a": stats.norm(0, 10 * y_unit), "b": stats.norm(0, 10 * y_unit / x_unit)}
    exact = BayesPolyRegressor(prior=priors.Normal(10), sampler="exact").fit(X, y)
    found = curve(prior=prior).fit(X * x_unit, y * y_unit).criterion("log_marginal_likelihood")
    assert_close_to(found, exact.log_marginal_likelihood_ - 40 * np.log(y_unit))


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_weights_are_repeated_rows_in_any_order(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 4, 40)
    rows = rng.permutation(np.repeat(np.arange(40), counts))
    assert curve().fit(X, y, counts).wbic_ == curve().fit(X[rows], y[rows]).wbic_


def test_the_order_of_requests_and_pickling_change_nothing():
    first, second = curve().fit(X, y), curve().fit(X, y)
    expected = first.wbic_, first.log_marginal_likelihood_, first.params_
    assert second.params_ == expected[2]
    second = pickle.loads(pickle.dumps(second))
    assert (second.log_marginal_likelihood_, second.wbic_) == expected[1::-1]


def test_selectors_and_searches_compare_curves():
    target = decay(x, 3, 0.7) + 0.05 * NOISE + 2 * (np.arange(40) == 9)
    robust = curve(decay, DECAY_PRIOR, noise="student-t")
    rivals = [("line", curve()), ("decay", clone(robust).set_params(noise="normal")), ("t", robust)]
    assert WBICSelector(rivals).fit(X, target).best_index_ == 2

    grid = {"noise": ["normal", "student-t"]}
    search = GridSearchCV(robust, grid, scoring=criterion_scorer("bic"), cv=FullData())
    assert search.fit(X, target).best_params_ == {"noise": "student-t"}


def test_a_run_cut_short_on_a_hard_posterior_warns(public_file):
    X, y, starts, *_ = nist_nonlinear.read_problem(public_file("nist_nonlinear/MGH09.dat"))
    prior = dict.fromkeys(starts, stats.norm(0, 100))
    model = curve(nist_nonlinear.CURVES["MGH09"], prior, max_steps=1).fit(X.astype(float), y)
    with pytest.warns(ConvergenceWarning, match="not mixed"):
        model.criterion("log_marginal_likelihood")


def test_a_maximum_that_cannot_be_found_again_warns(monkeypatch):
    monkeypatch.setattr("skwbic.inference.rugged.sweep.MAX_POINTS", 2**12)

    def rough(x, a):
        return (
            x + np.sin(1e9 * np.square(a) * np.exp(x)) * (np.abs(a) > 0.1) - 9 * (np.abs(a) < 0.1)
        )

    with pytest.warns(ConvergenceWarning, match="missed the maximum"):
        curve(rough, {"a": WIDE}).fit(X, x + NOISE).criterion("bic")


@pytest.mark.parametrize(
    ("func", "prior", "message"),
    [
        (line, {"a": WIDE}, "does not match func's parameters.*'b'"),
        (line, LINE_PRIOR | {"c": WIDE}, "does not match func's parameters.*'c'"),
        (line, {"a": WIDE, "b": stats.norm}, r"prior\['b'\] must be a frozen continuous"),
        (line, {"a": WIDE, "b": stats.poisson(3)}, "frozen continuous"),
        (line, {"a": WIDE, "b": stats.norm(0, -1)}, "positive scale"),
        (line, {"a": WIDE, "b": stats.norm([0, 1])}, "one number"),
        (line, priors.Flat(), "prior must be a dict"),
        (lambda x: x, {}, "between 1 and 100"),
        ("line", LINE_PRIOR, "func must be a function"),
        (lambda x, a, b: a + b * x[1:], LINE_PRIOR, "one number a row"),
        (lambda x, a, b: a + b * (x - x.mean()), LINE_PRIOR, "depend on that row"),
        (lambda x, a, b: 1e4 + a + b * np.gradient(x**3, x), LINE_PRIOR, "depend on that row"),
        (lambda x, a, b: a + b * uniform_filter1d(x**2, 3), LINE_PRIOR, "depend on that row"),
        (lambda x, a, b: a + b * (abs(x - x[:, None]) < 0.11).sum(0), LINE_PRIOR, "that row"),
        (lambda x, c, *p: c + p[0] * x, LINE_PRIOR, "does not match func's parameters"),
    ],
)
def test_bad_funcs_and_priors_are_named(func, prior, message):
    with pytest.raises(ValueError, match=message):
        curve(func, prior).fit(X, y)


@pytest.mark.parametrize("name", ["bic", "log_marginal_likelihood"])
def test_undefined_criteria_say_why(name):
    with pytest.raises(UndefinedCriterionError, match="interpolates"):
        curve().fit(X[:2], y[:2]).criterion(name)
    with pytest.raises(UndefinedCriterionError, match="zero or NaN"):
        curve(lambda x, a, b: a * np.log(-1 - b**2 * x)).fit(X, y).criterion(name)


def test_a_grid_reaches_one_prior_and_its_arguments():
    grid = [{"prior__b": [stats.norm(0, 100)]}, {"prior__b__scale": [1000]}]

    search = WBICSelector(curve(), grid, criterion="log_marginal_likelihood").fit(X, y)

    assert -np.diff(search.results_["score"])[0] == pytest.approx(np.log(10), abs=0.1)
    assert LINE_PRIOR["b"] is WIDE
    with pytest.raises(ValueError, match="prior__"):
        curve().set_params(prior__c=WIDE)
