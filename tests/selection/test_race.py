import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from skwbic import BayesLogisticClassifier, BayesPolyRegressor, SwitchSelector, WBICSelector
from skwbic.inference import run
from skwbic.inference.measurement import Measurement
from skwbic.selection.race import race


def scripted(*stages):
    """Race rivals whose stages are given; return the standings and how far each has gone."""
    reached = [0] * len(stages)

    def measure(floors, is_first):
        for i, floor in floors.items():
            while stages[i][reached[i]].is_pending and not stages[i][reached[i]].is_below(floor):
                reached[i] += 1
        return [stages[i][reached[i]] for i in floors]

    return race(measure, np.zeros(len(stages)), np.full(len(stages), 0.1), 1.0), reached


def short(value, error=1.0):
    return Measurement(value, error, "short")


def done(value):
    return Measurement(value, 0.1, "converged")


def test_only_rivals_that_may_matter_are_refined():
    standings, reached = scripted([short(0), done(0)], [short(-2), done(-2)], [short(-20), done(0)])
    assert reached == [1, 1, 0]
    assert ["beaten" in each.note for each in standings.found] == [False, False, True]
    assert standings.doubtful == []


def test_an_unmixed_guess_is_not_beaten_however_low():
    standings, _ = scripted([done(0)], [Measurement(-500, 0.1, "unmixed"), done(3)])
    assert standings.found[1] == done(3)


def test_a_rival_revives_when_the_leaders_guess_falls():
    leader = [Measurement(50, 0.1, "unmixed"), done(-10)]
    standings, _ = scripted(leader, [short(0), done(1)])
    assert standings.found[1] == done(1)


def test_extra_criteria_keep_their_errors_and_notes(cars):
    search = WBICSelector(BayesPolyRegressor(), {"degree": [1, 2]}, criterion="bic", random_state=0)
    results = search.set_params(extra_criteria=["wbic", "cp"]).fit(*cars).results_
    own = [each.criterion("wbic").score_error for each in search.estimators_]
    np.testing.assert_allclose(results["wbic_error"], 2 * np.array(own))
    assert results["status"] == ["exact", "exact"]

    X, y = np.arange(20.0)[:, None], np.arange(20) > 9
    search = WBICSelector(BayesLogisticClassifier(), {"degree": [0, 1]}, extra_criteria="bic")
    assert search.set_params(random_state=0).fit(X, y).results_["note"][1].startswith("bic: The")


def test_max_time_leaves_the_errors_reached_and_says_so(cars):
    search = WBICSelector(BayesPolyRegressor(tol=1e-5), {"degree": [1, 2]}, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        results = search.set_params(max_time=1e-9).fit(*cars).results_

    exact = [BayesPolyRegressor(d, sampler="exact").fit(*cars).criterion("wbic") for d in (1, 2)]
    assert results["status"] == ["short", "short"]
    assert np.all(np.abs(results["score"] - np.array(exact)[:, 1]) < 4 * results["score_error"])
    assert "max_time" in search.summary()


def test_max_time_that_suffices_changes_nothing(cars):
    search = WBICSelector(BayesPolyRegressor(tol=0.01), {"degree": [1, 2]}, random_state=0)
    free = search.fit(*cars).results_["score"]
    np.testing.assert_array_equal(
        search.set_params(max_time=600).fit(*cars).results_["score"], free
    )
    with pytest.raises(ValueError, match="max_time must be a positive"):
        search.set_params(max_time=0).fit(*cars)


def test_max_time_stops_the_switch_after_its_first_orders(cars):
    twins = [("a", BayesPolyRegressor(1)), ("b", BayesPolyRegressor(1))]
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SwitchSelector(twins, max_time=1e-9, random_state=0).fit(*cars)
    assert search.n_orders_ == 8
    assert "max_time" in search.summary()


def test_a_long_run_shows_its_progress_under_verbose(cars, capsys, monkeypatch):
    monkeypatch.setattr(run, "QUIET_SECONDS", 0)
    WBICSelector(BayesPolyRegressor(tol=2e-3), {"degree": [1]}, verbose=1).fit(*cars)
    assert "degree=1: -21" in capsys.readouterr().err
