import numpy as np
import pytest
from numpy.testing import assert_allclose

from skwbic import SwitchSelector
from skwbic.plot import CatchUpDisplay


@pytest.mark.parametrize("relative", [True, False])
def test_lines_are_the_cumulative_losses(cars, relative):
    search = SwitchSelector(random_state=0).fit(*cars)
    first, *_, switch = CatchUpDisplay.from_estimator(search, relative=relative).lines_
    base = search.bayes_log_loss_ * relative
    assert_allclose(switch.get_xdata(), np.arange(3, 51))
    assert_allclose(switch.get_ydata(), search.switch_log_loss_ - base)
    assert_allclose(first.get_ydata(), -search.log_predictive_[:, 0].cumsum() - base)


def test_names_stay_text_and_long_curves_keep_their_ends():
    terms = np.random.default_rng(0).normal(size=(5000, 2))
    display = CatchUpDisplay.from_predictions(terms, names=["_$\\oops$", "b"], relative=False)
    display.figure_.canvas.draw()
    assert len(display.ax_.get_legend().get_texts()) == 4
    assert_allclose(display.lines_[1].get_xydata()[-1], [5000, -terms[:, 1].sum()])
