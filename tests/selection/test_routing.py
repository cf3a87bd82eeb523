"""Weights and other data by row reach the steps that they are meant for."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skwbic import BayesCountRegressor, BayesPolyRegressor, SubsetSelector, WBICSelector

WEIGHTS = np.arange(50) % 3
PLAIN, WEIGHTED = pytest.approx(-424.893 / 2, abs=5e-4), pytest.approx(-410.646 / 2, abs=5e-4)
selectors = pytest.mark.parametrize("selector", [WBICSelector, SubsetSelector])


@pytest.fixture
def routed():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_final_step(cars, routing):
    pipeline = make_pipeline(FunctionTransformer(), BayesPolyRegressor())
    with config_context(enable_metadata_routing=routing):
        inner = WBICSelector(pipeline, criterion="bic").fit(*cars, sample_weight=WEIGHTS)
        last = WBICSelector(BayesPolyRegressor(), criterion="bic")
        if routing:
            last.set_fit_request(sample_weight=True)
        name = "sample_weight" if routing else "wbicselector__sample_weight"
        make_pipeline(FunctionTransformer(), last).fit(*cars, **{name: WEIGHTS})

    assert inner.best_score_ == WEIGHTED
    assert last.best_score_ == WEIGHTED


@selectors
@pytest.mark.parametrize(
    ("step", "expected"), [("standardscaler", PLAIN), ("linearregression", WEIGHTED)]
)
def test_a_steps_weights_are_its_own(cars, selector, step, expected):
    search = selector(make_pipeline(StandardScaler(), LinearRegression()), criterion="bic")
    assert search.fit(*cars, **{f"{step}__sample_weight": WEIGHTS}).best_score_ == expected


@selectors
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["bare", "pipeline"])
@pytest.mark.parametrize("model", [BayesPolyRegressor, LinearRegression])
@pytest.mark.parametrize(
    ("asked", "name", "expected"), [("w", "w", WEIGHTED), (False, "sample_weight", PLAIN)]
)
def test_requests_are_obeyed(cars, routed, selector, wrap, model, asked, name, expected):
    search = selector(wrap(model().set_fit_request(sample_weight=asked)), criterion="bic")
    assert search.fit(*cars, **{name: WEIGHTS}).best_score_ == expected


def test_a_selector_routes_for_its_candidates(cars, routed):
    everything = [(np.arange(50), np.arange(50))]
    model = BayesPolyRegressor().set_fit_request(sample_weight="w")
    search = WBICSelector(model, criterion="bic")
    found = cross_validate(
        search, *cars, cv=everything, params={"w": WEIGHTS}, return_estimator=True
    )
    assert found["estimator"][0].best_score_ == WEIGHTED

    declines = WBICSelector(BayesPolyRegressor(), criterion="bic")
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    declines.set_fit_request(sample_weight=False, sigma=True)
    make_pipeline(scaler, declines).fit(*cars, sample_weight=WEIGHTS)
    assert declines.best_score_ == PLAIN


def test_row_data_reach_predictions_through_a_pipeline(cars, routed):
    search = WBICSelector(BayesCountRegressor(), criterion="bic").set_predict_request(exposure=True)
    pipeline = make_pipeline(FunctionTransformer(), search).fit(*cars, exposure=np.full(50, 2.0))

    assert pipeline.predict(cars[0], exposure=2.0).mean() == pytest.approx(cars[1].mean(), rel=0.05)


@selectors
def test_a_candidate_that_cannot_take_the_data_is_named(cars, selector):
    with pytest.raises(ValueError, match="BayesPolyRegressor takes no exposure"):
        selector().fit(*cars, exposure=2.0)


@pytest.mark.parametrize(
    "params", [{"sigma": 1.0 + WEIGHTS}, {"sample_weight": 1 + np.sign(np.arange(50) - 24.5) / 2}]
)
def test_a_frozen_candidate_must_have_had_the_same_row_data(cars, params):
    model = BayesPolyRegressor().fit(*cars, **params)
    search = WBICSelector(FrozenEstimator(model), criterion="bic")

    assert search.fit(*cars, **params).best_score_ == -model.bic_ / 2
    for other in ({}, {name: values[::-1] for name, values in params.items()}):
        with pytest.raises(ValueError, match="frozen"):
            search.fit(*cars, **other)


@pytest.mark.parametrize("routing", [False, True])
def test_error_bars_are_in_the_units_of_y(cars, routing):
    X, y = cars
    bare = BayesPolyRegressor(noise_variance=1)
    scaled = TransformedTargetRegressor(bare, transformer=StandardScaler())
    with config_context(enable_metadata_routing=routing):
        plain, wrapped = (
            WBICSelector(each, criterion="bic").fit(X, y, sigma=15.0) for each in (bare, scaled)
        )

    assert wrapped.best_score_ == pytest.approx(plain.best_score_)
    for sigma in (None, 3.0):
        for method in ("predict_interval", "predict"):
            options = {"sigma": sigma} | ({"return_std": True} if method == "predict" else {})
            found, expected = (getattr(each, method)(X, **options) for each in (wrapped, plain))
            assert np.array(found) == pytest.approx(np.array(expected))


def test_relative_error_bars_are_constant_after_a_logarithm(cars):
    X, y = cars
    bare = BayesPolyRegressor(noise_variance=1)
    logged = TransformedTargetRegressor(bare, func=np.log, inverse_func=np.exp)
    search = WBICSelector(logged, criterion="bic").fit(X, y, sigma=0.4 * y)

    on_logs = -bare.fit(X, np.log(y), sigma=0.4).bic_ / 2
    assert search.best_score_ == pytest.approx(on_logs - np.log(y).sum())
