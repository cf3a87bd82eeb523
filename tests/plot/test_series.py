import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skwbic import BayesPiecewiseRegressor, BayesPolyRegressor, WBICSelector
from skwbic.plot import SeriesDisplay

DAYS = pd.Series(pd.date_range("2020-01-01", periods=45), name="day")
Y = np.random.default_rng(0).normal(size=40) + 2 * (np.arange(40) > 25)


def test_an_average_shows_the_changes_and_the_forecast_of_its_members():
    named = [("break", BayesPiecewiseRegressor()), ("AR", BayesPolyRegressor(0, ar_order=1))]
    X, following = DAYS[:40].to_frame(), DAYS[40:].to_frame()
    search = WBICSelector(named, criterion="bic", average=True, random_state=0).fit(X, Y)
    display = SeriesDisplay.from_estimator(search, X, Y, X_next=following)
    assert display.change_probabilities.sum() == pytest.approx(search.model_weights_[0])
    assert_allclose(display.ax_.lines[-1].get_ydata(), search.forecast(following))
    assert display.ax_.lines[-1].get_xdata()[0] == DAYS[40]
    plt.close("all")


def test_a_flat_column_is_drawn_and_other_rows_are_refused():
    model = BayesPiecewiseRegressor().fit(DAYS[:40], Y)
    assert SeriesDisplay.from_estimator(model, DAYS[:40], Y).forecast is None
    with pytest.raises(ValueError, match="those of the fit"):
        SeriesDisplay.from_estimator(model, DAYS[:9], Y[:9])
    plt.close("all")
