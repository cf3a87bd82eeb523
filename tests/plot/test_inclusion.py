import numpy as np
import pandas as pd

from skwbic import SubsetSelector
from skwbic.plot import InclusionDisplay


def test_bars_are_sorted_and_names_stay_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=["a", r"$\nonsense$", "c"])
    selector = SubsetSelector().fit(X, X.iloc[:, 1] + rng.normal(size=50))

    display = InclusionDisplay.from_estimator(selector)
    display.figure_.canvas.draw()

    widths = [bar.get_width() for bar in display.bars_]
    np.testing.assert_allclose(widths, np.sort(selector.inclusion_probabilities_)[::-1])
    assert "nonsense" in display.ax_.get_yticklabels()[0].get_text()
    assert display.bars_[0].get_facecolor() != display.bars_[1].get_facecolor()


def test_many_effects_are_cut_and_the_cut_is_said():
    display = InclusionDisplay(list("abcde"), np.linspace(0, 1, 5), np.full(5, 0.01))

    display.plot(max_effects=2)

    assert [label.get_text() for label in display.ax_.get_yticklabels()] == ["e", "d"]
    assert "top 2 of 5" in display.ax_.get_xlabel()
