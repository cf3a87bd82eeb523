"""Fitted state: lazy, portable, and all or nothing."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from skwbic import WBICSelector
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.inference.criteria.analysis import Analysis
from skwbic.inference.ensemble import ArrayMove, Tempered, Walkers, walk
from tests.estimators.every_kind import MODELS, PROBLEMS, answers, each_of, problem


def sampled(fitted):
    return fitted.best_score_ if hasattr(fitted, "best_score_") else fitted.wbic_


@each_of(PROBLEMS)
def test_criteria_survive_pickle_clone_and_set_params(kind):
    estimator, X, y = problem(kind)
    before = pickle.dumps(estimator.fit(X, y))
    expected = sampled(estimator), answers(estimator, X, y)

    refitted = clone(estimator).set_params(**clone(estimator).get_params(deep=False)).fit(X, y)
    for twin in pickle.loads(before), pickle.loads(pickle.dumps(estimator)), refitted:
        assert (sampled(twin), answers(twin, X, y)) == expected


@each_of(PROBLEMS)
def test_a_failed_refit_leaves_nothing_stale(kind):
    estimator, X, y = problem(kind)
    answers(estimator.fit(X, y), X, y)
    with pytest.raises(ValueError, match=r"NaN|missing"):
        estimator.fit(X * np.nan, y)

    assert not [name for name in vars(estimator) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        estimator.score(X, y)


@each_of(PROBLEMS)
def test_an_interrupted_fit_leaves_nothing_half_fitted(kind, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    estimator, X, y = problem(kind)
    unfitted = dict(vars(estimator))
    monkeypatch.setattr(BayesEstimator, "_keep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    assert vars(estimator) == unfitted


@each_of(MODELS)
def test_fitting_and_showing_a_model_compute_no_criterion(kind, monkeypatch):
    requests = []
    for method in ("measure", "pointwise", "draw"):
        monkeypatch.setattr(Analysis, method, lambda *args: requests.append(args))
    estimator, X, y = problem(kind)
    pipeline = make_pipeline(estimator).fit(X, y)

    assert "fit" in dir(estimator)
    assert type(estimator).__name__ in estimator_html_repr(pipeline)
    assert not requests


@each_of(MODELS)
def test_every_model_works_in_the_selector(kind):
    estimator, X, y = problem(kind)
    search = WBICSelector(estimator, criterion="wbic", extra_criteria=["bic"]).fit(X, y)

    assert search.results_["wbic"] == pytest.approx([estimator.fit(X, y).wbic_])
    assert search.score(X, y) == pytest.approx(estimator.score(X, y))


@each_of(MODELS)
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_agrees_with_our_leave_one_out(kind):
    arviz = pytest.importorskip("arviz")
    estimator, X, y = problem(kind)
    tree = estimator.fit(X, y).to_arviz()
    total = 0.0
    if kind == "chain":  # ArviZ refuses the first symbol, whose probability no draw changes
        total, tree = -np.log(2), tree.isel(observation=slice(1, None))
    theirs = arviz.loo(tree, pointwise=True)
    total += float(theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo)

    assert total == pytest.approx(estimator.criterion("looic").score, abs=0.4)
    draws = estimator.sample_posterior(2)
    assert set(tree["posterior"].data_vars) == {name for name in draws if draws[name].size}


def test_arviz_sees_weights_as_repeats_and_terms_by_name():
    pytest.importorskip("arviz")
    estimator, X, y = problem("polynomial")
    tree = estimator.fit(X, y, sample_weight=np.arange(80) % 3).to_arviz(10)

    assert tree["log_likelihood"]["y"].shape == (4, 3, 79)
    assert list(tree["posterior"]["term"].values) == estimator.term_names_
    with pytest.raises(ValueError, match="limit"):
        estimator.to_arviz(10**8)
    with pytest.raises(ValueError, match="whole numbers"):
        estimator.fit(X, y, sample_weight=0.5).to_arviz()


def test_arviz_gets_no_empty_variable_from_a_constant():
    arviz = pytest.importorskip("arviz")
    estimator, X, y = problem("polynomial")
    tree = estimator.set_params(degree=0).fit(X, y).to_arviz(400)

    assert list(arviz.summary(tree).index) == list(tree["posterior"].data_vars)


@each_of([*MODELS, "SubsetSelector"])
def test_more_draws_than_memory_holds_are_refused(kind):
    estimator, X, y = problem(kind)
    with pytest.raises(ValueError, match=r"limit.*fewer draws"):
        estimator.fit(X, y).sample_posterior(10**9)


def test_an_interrupted_run_prints_nothing(monkeypatch, capsys):
    def interrupt(move, current, density, random):
        monkeypatch.setattr(Tempered, "__call__", Mock(side_effect=KeyboardInterrupt))
        density(current.coords)

    monkeypatch.setattr(ArrayMove, "suggest", interrupt)
    start = Walkers(np.zeros((8, 1)), np.zeros((8, 3)))
    with pytest.raises(KeyboardInterrupt):
        next(walk(Tempered(None, 1.0), start, ArrayMove(), np.random.default_rng(0)))
    assert capsys.readouterr() == ("", "")
