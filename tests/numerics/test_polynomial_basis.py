import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from skwbic import BayesPolyRegressor
from skwbic.numerics.polynomial import PolynomialBasis


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("interaction_only", [True, False])
def test_the_basis_converts_to_and_from_the_monomials(intercept, interaction_only):
    X = np.random.default_rng(0).normal(3, 2, (60, 3))
    basis = PolynomialBasis(
        X, np.ones(60), 4, interaction_only=interaction_only, intercept=intercept
    )
    basis = basis.truncated(3)
    features = PolynomialFeatures(3, interaction_only=interaction_only, include_bias=intercept)
    monomials = features.fit_transform(X)

    np.testing.assert_allclose(monomials @ basis.to_monomials, basis(X), atol=1e-9)
    np.testing.assert_allclose(basis(X) @ basis.from_monomials(), monomials, atol=1e-9)
    assert basis.names(list("abc")) == list(features.get_feature_names_out(list("abc")))[intercept:]


def test_a_skewed_column_keeps_its_full_rank_at_a_high_degree():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (500, 1))
    model = BayesPolyRegressor(10).fit(X, rng.normal(size=500))

    assert (model.bic_ - model.aic_) / (np.log(500) - 2) == pytest.approx(12)


@pytest.mark.parametrize(("n_features", "degree"), [(20, 5), (1, 10**9), (3000, 3000)])
def test_too_many_terms_are_refused(n_features, degree):
    with pytest.raises(ValueError, match="10,000 terms"):
        BayesPolyRegressor(degree).fit(np.ones((3, n_features)), np.ones(3))
