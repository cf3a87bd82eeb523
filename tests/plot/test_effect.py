import numpy as np
import pandas as pd
import pytest

from skwbic import BayesAdditiveClassifier, BayesAdditiveRegressor, BayesPolyRegressor
from skwbic.plot import EffectDisplay

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.uniform(-2, 2, 400), r"$\nonsense$": rng.choice(["$p", "q$"], 400)})
X["g"], X["b"] = (np.arange(400) % 20).astype(str), rng.normal(size=400)
y = np.sin(2 * X.a) + 3 * (X.iloc[:, 1] == "q$") + X.g.astype(int) / 10 + rng.normal(0, 0.3, 400)


@pytest.mark.parametrize(
    "formula", [None, r"s(a) + `$\nonsense$` + (1 | g)", r"np.sin(2 * a) + `$\nonsense$` + g"]
)
def test_bands_hold_the_true_effects_and_names_stay_text(formula):
    display = EffectDisplay.from_estimator(
        BayesAdditiveRegressor(formula, random_state=0).fit(X, y)
    )
    display.figure_.canvas.draw()
    curve = display.effects["a"]
    truth, (low, mean, high) = np.sin(2 * curve.axes[0]) - np.sin(2 * X.a).mean(), curve.ends[:, 0]

    assert np.mean((low < truth) & (truth < high)) > 0.8
    assert np.mean(high - low) < 0.25
    assert display.axes_[list(display.effects).index("a")].lines[0].get_ydata() == pytest.approx(
        mean
    )
    assert np.diff(display.effects[r"$\nonsense$"].ends[1, 0]) == pytest.approx(3, abs=0.1)
    levels = display.effects["g" if formula and "sin" in formula else "(1 | g)"].ends[1, 0]
    assert np.ptp(levels) == pytest.approx(1.9, abs=0.3)


def test_a_pair_is_a_surface_and_classes_are_lines():
    model = BayesAdditiveRegressor("s(a, b, k=3)").fit(X, X.a * X.b + rng.normal(0, 0.1, 400))
    (a, b), ends = EffectDisplay.from_estimator(model, "a:b").effects["a:b"][1:3]
    assert np.median(np.abs(ends[1, 0] - np.outer(a, b))) < 0.1

    classes = BayesAdditiveClassifier("s(a) + (b | g)").fit(X, np.digitize(y, [1.5, 3.5]))
    display = EffectDisplay.from_estimator(classes)
    assert list(display.effects) == ["a", "intercept of (b | g)", "b of (b | g)"]
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == ["0", "1", "2"]


def test_other_terms_and_estimators_are_refused():
    with pytest.raises(ValueError, match=r"begin \['a'\]"):
        EffectDisplay.from_estimator(BayesAdditiveRegressor("s(a)").fit(X, y), ["b"])
    with pytest.raises(ValueError, match="FitDisplay"):
        EffectDisplay.from_estimator(BayesPolyRegressor().fit(X[["a"]], y))
