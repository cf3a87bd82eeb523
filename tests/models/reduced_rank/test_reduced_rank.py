import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from skwbic import (
    BayesReducedRankRegressor,
    FullData,
    UndefinedCriterionError,
    WBICSelector,
    criterion_scorer,
    priors,
)
from tests.support import assert_agree


def simulate(n=100, n_features=4, rank=2, n_outputs=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    coef = rng.normal(size=(n_features, rank)) @ rng.normal(size=(rank, n_outputs))
    return X, 2 + X @ coef + noise * rng.normal(size=(n, n_outputs))


def fit(X, Y, rank=2, sample_weight=None, **params):
    return BayesReducedRankRegressor(rank, random_state=0, **params).fit(X, Y, sample_weight)


def best_rank(X, Y, name, ranks=range(4), **params):
    return np.argmax([fit(X, Y, rank, tol=1, **params).criterion(name).score for rank in ranks])


@parametrize_with_checks([BayesReducedRankRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_watanabes_experiment_gives_rank_3_and_the_learning_coefficients_of_theory():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 3, (500, 6))
    Y = X @ rng.normal(0, 0.2, (6, 3)) @ rng.normal(0, 0.2, (3, 6)) + rng.normal(0, 0.1, (500, 6))
    setup = {"prior": priors.Normal(10), "noise_variance": 0.01, "fit_intercept": False}

    fits = [fit(X, Y, rank, **setup) for rank in range(1, 7)]

    assert min(fits, key=lambda model: model.wbic_).rank == 3
    learning = [model.learning_coefficient_ for model in fits]
    np.testing.assert_allclose(learning, [5.5, 10, 13.5, 15, 16, 17], rtol=0.06)
    charged = [(model.bic_ - model.aic_) / (np.log(500) - 2) / 2 for model in fits]
    np.testing.assert_allclose(charged, [5.5, 10, 13.5, 16, 17.5, 18])


@pytest.mark.parametrize(
    ("params", "n_variances"),
    [({}, 3), ({"prior": priors.Normal(1)}, 1), ({"noise_variance": [0.1, 0.2, 0.3]}, 0)],
)
def test_bic_comes_from_the_maximum_that_an_optimiser_finds(params, n_variances):
    X, Y = simulate(n=40)
    rng = np.random.default_rng(0)

    def loss(theta):
        residuals = Y - np.outer(X @ theta[:4], theta[4:7])
        residuals -= residuals.mean(axis=0)
        variance = params.get("noise_variance", residuals.var(axis=0 if n_variances == 3 else None))
        return np.sum(np.log(2 * np.pi * np.array(variance)) + residuals**2 / variance)

    deviance = min(optimize.minimize(loss, rng.normal(size=7)).fun for _ in range(12))

    expected = deviance + (6 + 3 + n_variances) * np.log(40)
    assert fit(X, Y, 1, **params).bic_ == pytest.approx(expected, abs=1e-4)


def test_full_rank_on_ample_data_agrees_with_least_squares():
    X, Y = simulate(n=2000, rank=3)
    expected = LinearRegression().fit(X, Y)

    model = fit(X, Y, 3)

    np.testing.assert_allclose(model.coef_, expected.coef_, atol=2e-3)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=1e-3)
    np.testing.assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_)


def test_rank_0_predicts_with_students_t():
    X, Y = simulate(n=12)
    expected = stats.t.interval(0.9, 11, Y.mean(axis=0), Y.std(axis=0, ddof=1) * np.sqrt(13 / 12))

    bounds = fit(X, Y, 0).predict_interval(X[:1], 0.9)[0]

    np.testing.assert_allclose(bounds.T, expected, atol=0.04 * Y.std(axis=0).max())


def test_intervals_and_spreads_match_the_posterior_draws():
    X, Y = simulate(n=30, noise=np.array([0.1, 0.5, 2]))
    model, new = fit(X, Y), 3 * X[:4]
    draws = model.sample_posterior(6000, random_state=1)
    means = draws["intercept"][:, None] + new @ draws["coef"].swapaxes(1, 2)

    _, std = model.predict(new, return_std=True)
    low, high = np.moveaxis(model.predict_interval(new, 0.8, kind="mean"), -1, 0)

    variance = means.var(axis=0) + draws["noise_variance"].mean(axis=0)
    np.testing.assert_allclose(std, np.sqrt(variance), rtol=0.06)
    np.testing.assert_allclose(((low < means) & (means < high)).mean(axis=0), 0.8, atol=0.04)
    assert set(np.linalg.matrix_rank(draws["coef"])) == {2}


def test_pointwise_log_likelihood_is_the_normal_density_of_each_row():
    X, Y = simulate(n=20)
    analysis = fit(X, Y)._analysis
    theta = analysis.posterior[:5]
    draws = analysis.model.parameters(theta)
    means = draws["intercept"][:, None] + X @ draws["coef"].swapaxes(1, 2)
    expected = stats.norm.logpdf(Y, means, np.sqrt(draws["noise_variance"])[:, None]).sum(axis=2)

    found = analysis.model.pointwise_log_likelihood(theta, slice(3, 11))

    np.testing.assert_allclose(found, expected[:, 3:11])


def test_a_1d_y_has_no_axis_of_outputs():
    X, Y = simulate()
    flat, column = fit(X, Y[:, 0], 1), fit(X, Y[:, :1], 1)

    assert flat.coef_.shape == (4,) and np.ndim(flat.intercept_) == 0
    assert flat.predict_interval(X).shape == (100, 2)
    assert flat.sample_posterior(7)["coef"].shape == (7, 4)
    np.testing.assert_array_equal(flat.predict(X, True), np.array(column.predict(X, True))[..., 0])


@settings(max_examples=5)
@given(st.lists(st.integers(-9, 9), min_size=7, max_size=7), st.floats(-1e3, 1e3))
def test_each_column_may_have_its_own_units_and_origin(exponents, shift):
    X, Y = simulate()
    x_unit, y_unit = np.split(10.0 ** np.array(exponents), [4])
    jacobian = np.log(y_unit).sum()

    plain, moved = fit(X, Y), fit((X + shift) * x_unit, (Y - shift) * y_unit)

    assert moved.bic_ == pytest.approx(plain.bic_ + 200 * jacobian, abs=1e-5)
    for name, n_terms in [("wbic", 100), ("log_marginal_likelihood", 99)]:
        assert_agree(moved.criterion(name), plain.criterion(name), shift=-n_terms * jacobian)


@given(st.integers(0, 1000))
def test_weights_are_repeated_rows_in_any_order(seed):
    rng, (X, Y) = np.random.default_rng(seed), simulate()
    weights = rng.integers(0, 4, 100)
    rows = rng.permutation(np.repeat(np.arange(100), weights))

    weighted, repeated = fit(X, Y, sample_weight=weights, tol=1), fit(X[rows], Y[rows], tol=1)

    assert (weighted.wbic_, weighted.bic_) == (repeated.wbic_, repeated.bic_)


@pytest.mark.parametrize("name", ["bic", "wbic", "log_marginal_likelihood"])
@pytest.mark.parametrize("noise", [0.0, np.array([1e-6, 0.05, 1.0, 0.0])])
def test_exact_data_and_unequal_noise_get_their_own_rank(name, noise):
    assert best_rank(*simulate(n=200, n_outputs=4, noise=noise), name) == 2


def correlated_noise(seed, signal=0.0):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(200, 6)), rng.normal(size=(200, 20)) + 2 * rng.normal(size=(200, 1))
    return X, (signal * np.outer(X[:, 0], rng.normal(size=20)) + noise) * np.logspace(-3, 3, 20) + 7


@pytest.mark.parametrize("name", ["bic", "wbic", "log_marginal_likelihood"])
@pytest.mark.parametrize(("seed", "rank"), [(0, 0), (4, 0), (7, 0), (0, 1)])
def test_correlated_noise_does_not_pass_for_a_rank(name, seed, rank):
    assert best_rank(*correlated_noise(seed, signal=0.4 * rank), name, range(3)) == rank


def test_bic_under_correlated_noise_is_that_of_the_canonical_correlations():
    X, Y = correlated_noise(1, signal=1.0)
    bases = [np.linalg.qr(table - table.mean(axis=0))[0] for table in (X, Y)]
    correlations = np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)
    log_det = np.linalg.slogdet(2 * np.pi * np.e * np.cov(Y.T, ddof=0))[1]
    deviance = 200 * (log_det + np.log1p(-np.square(correlations[:2])).sum())

    assert fit(X, Y).bic_ == pytest.approx(deviance + (2 * 24 + 20 + 210) * np.log(200))


def test_predictions_under_correlated_noise_are_in_the_units_of_each_output():
    X, Y = correlated_noise(2, signal=3.0)
    model = fit(X, Y, rank=1)
    mean, std = model.predict(X, return_std=True)
    low, high = np.moveaxis(model.predict_interval(X[:50], 0.9), -1, 0)
    draws = model.sample_posterior(500)

    np.testing.assert_allclose(std.mean(axis=0), np.sqrt(5) * np.logspace(-3, 3, 20), rtol=0.15)
    np.testing.assert_allclose(((Y - mean) / std).std(axis=0), 1, atol=0.05)
    np.testing.assert_allclose(
        draws["noise_variance"].mean(axis=0), (Y - mean).var(axis=0), rtol=0.1
    )
    np.testing.assert_allclose((draws["intercept"].mean(axis=0) - 7) / std[0], 0, atol=0.3)
    assert np.mean((low < Y[:50]) & (Y[:50] < high)) == pytest.approx(0.9, abs=0.06)
    assert model.criterion("wbic").status == "approximate"


def test_duplicate_and_constant_columns_change_nothing():
    X, Y = simulate()
    wider = np.column_stack([X, 1.609 * X[:, 0], np.ones(100)])

    plain, padded = fit(X, Y), fit(wider, Y)

    assert padded.bic_ == pytest.approx(plain.bic_)
    assert_agree(padded.criterion("wbic"), plain.criterion("wbic"))
    np.testing.assert_allclose(padded.predict(wider), plain.predict(X), atol=0.02)


def test_a_direction_that_the_data_never_see_keeps_its_normal_prior():
    X, Y = simulate()
    X[:, 3] = 0
    model = fit(X, Y, prior=priors.Normal(2))

    unseen = model.sample_posterior(2000)["coef"][:, :, 3]

    assert np.all(unseen.std(axis=0) > 1) and np.all(np.abs(unseen.mean(axis=0)) < 0.5)
    assert np.isfinite(model.wbic_)


def test_constant_data_are_predicted():
    X, Y = simulate()
    constant = np.tile([7.0, 0.0, -1.0], (100, 1))

    np.testing.assert_allclose(fit(X, constant).predict(X), constant, atol=1e-9)
    np.testing.assert_allclose(fit(np.ones_like(X), Y).predict(X[:1])[0], Y.mean(axis=0))
    assert best_rank(X, constant, "wbic") == 0


def test_more_features_than_rows_have_an_evidence_but_no_bic():
    model = fit(*simulate(n=10, n_features=20))

    assert np.isfinite(model.log_marginal_likelihood_)
    assert model._analysis.model.improper_factors == {"a flat intercept"}
    with pytest.raises(UndefinedCriterionError, match="noise_variance"):
        model.criterion("bic")


def test_one_seed_gives_one_answer_in_any_order_and_after_pickling():
    first, second = fit(*simulate()), fit(*simulate())
    expected = first.wbic_, first.log_marginal_likelihood_

    evidence = second.log_marginal_likelihood_

    assert (pickle.loads(pickle.dumps(second)).wbic_, evidence) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rank": 4}, "at most 3"),
        ({"rank": -1}, "rank must be"),
        ({"noise_variance": 0}, "noise_variance must be a positive"),
        ({"noise_variance": [1, 2]}, "each of the 3 outputs"),
        ({"prior": priors.Flat()}, "FactorNormal, Normal"),
        ({"prior": priors.Normal(1, mean=2)}, "mean=0"),
        ({"prior": priors.FactorNormal(-1)}, "scale must be"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        fit(*simulate(), **params)


def test_too_many_coefficients_are_refused():
    with pytest.raises(ValueError, match="features x outputs is 160,000"):
        fit(np.zeros((2, 400)), np.zeros((2, 400)))


def test_exact_data_under_a_wide_prior_keep_their_learning_coefficient():
    model = fit(*simulate(n=2000, noise=0), prior=priors.Normal(10))

    assert model.learning_coefficient_ == pytest.approx((10 + 3 + 1) / 2, rel=0.1)


@pytest.mark.parametrize(("n", "criterion"), [(100, "wbic"), (14, "log_marginal_likelihood")])
def test_a_selector_finds_the_rank_by_the_criterion_that_suits_n(n, criterion):
    X, Y = simulate(n=n, noise=0.1)
    grid = {"rank": range(4)}

    search = WBICSelector(BayesReducedRankRegressor(), grid, average=True, random_state=0).fit(X, Y)

    assert (search.best_params_, search.criterion_) == ({"rank": 2}, criterion)
    np.testing.assert_allclose(
        search.predict_interval(X), search.best_estimator_.predict_interval(X), atol=0.05
    )


@pytest.mark.parametrize("cv", [FullData(), 2])
def test_grid_search_finds_the_rank(cv):
    model, scoring = BayesReducedRankRegressor(random_state=0), criterion_scorer("wbic")

    search = GridSearchCV(model, {"rank": range(4)}, scoring=scoring, cv=cv).fit(*simulate())

    assert search.best_params_ == {"rank": 2}
