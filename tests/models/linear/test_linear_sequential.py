import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp

from skwbic import BayesPolyRegressor, SwitchSelector, priors

PRIORS = [
    None,
    priors.GPrior(),
    priors.Normal(3, mean=0.5),
    priors.NormalInverseGamma(1, 3, shape=2, rate=1),
]


def curve(n, noise=0.5):
    rng = np.random.default_rng(n)
    x = rng.uniform(-2, 2, n)
    return x[:, None], 1 + x - x**2 + noise * rng.normal(size=n)


def in_given_order(X, y, degrees, fit_params=None, **params):
    model = BayesPolyRegressor(sampler="exact", **params)
    return SwitchSelector(model, {"degree": degrees}, shuffle=False).fit(X, y, **fit_params or {})


def assert_sums_to_evidence(search, atol):
    evidence = np.array([each.log_marginal_likelihood_ for each in search.estimators_])
    assert_allclose(np.diff(search.log_predictive_.sum(axis=0)), np.diff(evidence), atol=atol)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("noise_variance", [None, 0.3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_terms_sum_to_differences_in_evidence(prior, noise_variance, fit_intercept):
    X, y = curve(60)
    rng = np.random.default_rng(0)
    by_row = {"sample_weight": rng.choice([0, 0.4, 1, 2.5], 60), "sigma": rng.uniform(0.5, 2, 60)}
    params = {"prior": prior, "noise_variance": noise_variance, "fit_intercept": fit_intercept}
    assert_sums_to_evidence(in_given_order(X, y, [0, 2, 6], by_row, **params), 1e-7)


@pytest.mark.parametrize("prior", [None, priors.Normal(3)], ids=str)
@pytest.mark.parametrize("case", ["sorted", "outlier", "precise", "ties", "singular", "wide"])
def test_terms_sum_to_evidence_on_awkward_data(prior, case):
    X, y = curve(6 if case == "wide" else 1500, noise=1e-6 if case == "precise" else 0.5)
    if case == "sorted":
        X, y = 1900 + 10 * np.sort(X, axis=0), y[X[:, 0].argsort()]
    elif case == "outlier":
        y[1000] += 1e3
    elif case == "ties":
        y[:5] = 1.0
    elif case == "singular":
        X = np.c_[X.round(), 2 * X.round()]
    degrees = [1, 3] if case == "wide" and prior else [1, 2, 7]
    assert_sums_to_evidence(in_given_order(X, y, degrees, prior=prior), 2e-6)


def test_a_gross_outlier_moves_the_quadrature_nodes():
    X, y = curve(400)
    y[300] = 1e10
    assert_sums_to_evidence(in_given_order(X, y, [1, 2], prior=priors.Normal(1e9)), 1e-6)


def test_candidates_that_miss_by_far_more_than_the_known_noise_just_lose():
    X, y = curve(50, noise=0)
    assert in_given_order(X, y, [0, 1, 2, 3], noise_variance=1e-14).best_index_ == 2


def test_default_prior_matches_dense_integration_on_each_prefix():
    X, y = curve(600)
    design = X ** np.arange(1, 4) - np.mean(X ** np.arange(1, 4), axis=0)
    hat = design @ np.linalg.solve(design.T @ design, design.T)
    log_g = np.arange(-3, 70, 0.1)
    log_prior = stats.invgamma.logpdf(np.exp(log_g), 0.5, scale=300) + log_g + np.log(0.1)

    def log_evidence(i):
        contrasts = np.linalg.qr(np.ones((i, 1)), "complete")[0][:, 1:]
        spread, axes = np.linalg.eigh(contrasts.T @ hat[:i, :i] @ contrasts)
        variances = 1 + np.exp(log_g)[:, None] * np.where(spread > 1e-13, spread, 0)
        squares = np.sum((y[:i] @ contrasts @ axes) ** 2 / variances, axis=1)
        given_g = -(np.log(i) + np.log(variances).sum(axis=1) + (i - 1) * np.log(np.pi * squares))
        return gammaln((i - 1) / 2) + logsumexp(log_prior + given_g / 2)

    totals = in_given_order(X, y, [3]).log_predictive_[:, 0].cumsum()
    for i in (3, 4, 5, 13, 50, 333, 590):
        assert totals[i - 3] == pytest.approx(log_evidence(i) - log_evidence(2), abs=1e-6)


@pytest.mark.parametrize(("prior", "noise_variance"), [(PRIORS[2], 0.3), (PRIORS[3], None)])
def test_proper_priors_predict_every_row_as_a_refit_would(prior, noise_variance):
    X, y = curve(25)
    params = {"prior": prior, "noise_variance": noise_variance}
    model = BayesPolyRegressor(3, sampler="exact", **params)
    refits = [model.fit(X[:i], y[:i]).log_marginal_likelihood_ for i in range(1, 26)]
    terms = in_given_order(X, y, [3], **params).log_predictive_[:, 0]
    assert_allclose(terms.cumsum(), refits, atol=1e-8)


def test_unknown_noise_under_a_normal_prior_matches_refits():
    X, y = curve(300)
    model = BayesPolyRegressor(2, prior=PRIORS[2], sampler="exact")
    refits = [model.fit(X[:i], y[:i]).log_marginal_likelihood_ for i in (8, 40, 200)]
    totals = in_given_order(X, y, [2], prior=PRIORS[2]).log_predictive_[:, 0].cumsum()
    assert_allclose(np.diff(totals[[6, 38, 198]]), np.diff(refits), atol=1e-7)


def test_a_term_is_a_density_in_its_row_that_ignores_later_rows():
    X, y = curve(9)
    angles = np.pi * ((np.arange(60) + 0.5) / 60 - 0.5)
    terms = []
    for value in y[6] + 2 * np.tan(angles):
        changed = np.r_[y[:6], value, y[7:]]
        terms.append(in_given_order(X, changed, [2]).log_predictive_[:5, 0])
    terms = np.array(terms)
    assert np.ptp(terms[:, :4], axis=0).max() < 1e-7
    assert np.exp(terms[:, 4]) @ (2 * np.pi / 60 / np.cos(angles) ** 2) == pytest.approx(
        1, abs=1e-4
    )
