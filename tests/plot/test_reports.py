import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

from skwbic import (
    BayesAdditiveClassifier,
    BayesAdditiveRegressor,
    BayesHistogram,
    BayesLogisticClassifier,
    BayesNormalMixture,
    BayesPolyRegressor,
    WBICSelector,
)
from skwbic.plot import ClusterDisplay, CoefficientDisplay, FitDisplay, ResidualDisplay

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)


def legend(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_rivals_and_error_bars_are_drawn(cars):
    (X, y), sigma = cars, np.linspace(5, 20, 50)
    search = WBICSelector(BayesPolyRegressor(), {"degree": range(4)}, criterion="bic")
    display = FitDisplay.from_estimator(search.fit(X, y, sigma=sigma), X, y, rivals=2)
    second = np.argsort(search.results_["rank"])[1]
    name, curve = next(iter(display.rivals.items()))

    assert len(display.rivals) == 2
    assert name == f"degree={second} (weight {search.model_weights_[second]:.2f})"
    assert name in legend(display)
    assert_allclose(
        curve, search.estimators_[second].predict(pd.DataFrame({"speed": display.grid}))
    )
    (bars,) = display.ax_.containers[0].lines[2]
    assert_allclose([np.ptp(bar[:, 1]) for bar in bars.get_segments()], 2 * sigma)
    with pytest.raises(ValueError, match="rivals needs"):
        FitDisplay.from_estimator(search.best_estimator_, X, y, rivals=1)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (BayesLogisticClassifier(), SPECIES.map({0: "$a", 1: "b", 2: "b"})),
        (BayesAdditiveClassifier(), pd.Series(pd.Categorical(SPECIES, [2, 1, 0], ordered=True))),
    ],
)
def test_a_classifier_draws_probabilities_within_their_bands(model, y):
    X = IRIS.iloc[:, :1]
    display = FitDisplay.from_estimator(model.fit(X, y), X, y)
    expected = model.predict_proba(pd.DataFrame({X.columns[0]: display.grid}))

    assert_allclose(display.line_.get_ydata(), expected[:, -1])
    assert np.all(display.mean_band[..., 0] <= display.mean + 1e-3)
    assert np.all(display.mean_band[..., 1] >= display.mean - 1e-3)
    assert legend(display)


def test_successes_are_drawn_as_shares():
    x, trials = np.arange(8.0)[:, None], np.arange(10, 18)
    model = BayesAdditiveRegressor("x0", family="binomial").fit(x, 2 + x[:, 0], trials=trials)
    display = FitDisplay.from_estimator(model, x, 2 + x[:, 0], trials=trials)
    assert_allclose(display.y, (2 + x[:, 0]) / trials)
    assert np.abs(np.interp(x[:, 0], display.grid, display.mean) - display.y).max() < 0.06


def test_censored_rows_are_marked(cars):
    (X, y), censored = cars, np.arange(50) % 5 == 0
    model = BayesAdditiveRegressor("speed", family="weibull").fit(X, y, censored=censored)
    display = FitDisplay.from_estimator(model, X, y)
    assert "censored" in legend(display)
    assert_allclose(display.ax_.lines[-1].get_ydata(), y[censored])


def test_coefficients_are_those_of_the_table():
    X = IRIS.iloc[:, :2].set_axis(["$a^$", "b"], axis=1)
    model = BayesLogisticClassifier(random_state=0).fit(X, SPECIES == 1)
    display, table = CoefficientDisplay.from_estimator(model, exponentiate=True), model.coef_table()
    display.figure_.canvas.draw()

    assert display.ax_.get_xscale() == "log"
    assert_allclose(display.points_.get_offsets()[:, 0], np.exp(table["mean"][1:]))
    surest = CoefficientDisplay.from_estimator(model, max_terms=1).ax_.get_yticklabels()
    assert [label.get_text() for label in surest] == ["b"]
    with pytest.raises(ValueError, match="no table of coefficients"):
        CoefficientDisplay.from_estimator(BayesNormalMixture().fit(X))


def test_residuals_are_those_of_least_squares_with_the_findings(cars):
    X, y = cars
    display = ResidualDisplay.from_estimator(BayesPolyRegressor(0).fit(X, y))
    display.figure_.canvas.draw()

    assert_allclose(display.residuals, stats.zscore(y, ddof=1))
    assert "shape" in display.ax_[1].get_title()
    with pytest.raises(ValueError, match="no residuals"):
        ResidualDisplay.from_estimator(BayesHistogram().fit(X))


def test_residuals_of_labels_are_normal_under_a_right_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    model = BayesLogisticClassifier().fit(X, rng.gumbel(X * [1, 0, -1]).argmax(axis=1))
    display = ResidualDisplay.from_estimator(model, part=2)

    assert stats.kstest(display.residuals, "norm").pvalue > 0.05
    assert display.ax_[0].collections[0].get_rasterized()
    with pytest.raises(ValueError, match="part must be one of"):
        ResidualDisplay.from_estimator(model, part=3)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("mixture", [BayesNormalMixture, GaussianMixture])
def test_an_ellipse_holds_its_share_of_a_component(mixture, kind):
    model = mixture(2, covariance_type=kind, random_state=0).fit(IRIS)
    display = ClusterDisplay.from_estimator(model, IRIS, columns=[IRIS.columns[3], 0], coverage=0.8)
    own = model.covariances_ if kind == "tied" else model.covariances_[1]
    matrix = own if own.ndim == 2 else own * np.eye(4)
    offsets = display.lines_[1].get_xydata() - model.means_[1, [3, 0]]
    radii = np.sum(offsets @ np.linalg.inv(matrix[np.ix_([3, 0], [3, 0])]) * offsets, axis=1)

    assert_allclose(stats.chi2.cdf(radii, 2), 0.8)
    assert display.ax_.get_xlabel() == IRIS.columns[3]


def test_one_column_draws_each_components_density():
    X = IRIS.iloc[:, 2:3]
    search = WBICSelector(BayesNormalMixture(), {"n_components": [1, 2]}, criterion="bic").fit(X)
    display = ClusterDisplay.from_estimator(search, X)
    masses = [np.sum(y) * (x[1] - x[0]) for x, y in (line.get_data() for line in display.lines_)]

    assert_allclose(masses, search.best_estimator_.weights_, atol=0.01)
    assert legend(display) == ["0 (34%)", "1 (66%)"]
