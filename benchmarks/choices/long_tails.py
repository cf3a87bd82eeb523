"""Does the default prior of classes and counts yield to data whose columns have long tails?

For each kind of data this prints how far the posterior mean of a slope lies from statsmodels'
maximum, in standard errors (the mean and the worst, where the slope is 4 of them or more); the
worst gap between a prediction and the model's own draws, in posterior standard deviations; and the
share of data sets in which each criterion finds the true degree among 0 to 3.
"""

import argparse
import warnings

import numpy as np
import statsmodels.api as sm
from scipy.special import expit

from skwbic import BayesCountRegressor, BayesLogisticClassifier, WBICSelector

CRITERIA = ["wbic", "log_marginal_likelihood", "bic"]


def lognormal(spread, n_columns=1):
    return lambda rng, n: rng.lognormal(0, spread, (n, n_columns))


def one_wild(value):
    return lambda rng, n: np.r_[value, rng.normal(size=n - 1)][:, None]


def rare_dummy(rng, n):
    return np.column_stack([np.arange(n) < n // 25, rng.normal(size=n)])


# Name: (X, true degree, log odds or log mean as a function of the first column).
KINDS = {
    "classes, lognormal 1": (lognormal(1), 1, lambda x: 1.5 * x - 2),
    "classes, lognormal 2": (lognormal(2), 1, lambda x: 1.5 * x - 2),
    "classes, lognormal 3": (lognormal(3), 1, lambda x: 1.5 * x - 2),
    "classes, lognormal 3, slight": (lognormal(3), 1, lambda x: 0.01 * x - 1),
    "classes, lognormal 3, steep": (lognormal(3), 1, lambda x: 30 * x - 3),
    "classes, lognormal 2, steep": (lognormal(2), 1, lambda x: 8 * x - 3),
    "classes, lognormal 2, no effect": (lognormal(2), 0, lambda x: 0 * x),
    "classes, lognormal 2, parabola": (lognormal(2), 2, lambda x: 0.5 * (x - 2.5) ** 2 - 2),
    "classes, two lognormals 2": (lognormal(2, 2), 1, lambda x: 1.5 * x - 2),
    "classes, one wild value": (one_wild(9999), 1, lambda x: 1.5 * x),
    "classes, rare dummy": (rare_dummy, 1, lambda x: 3.5 * x - 2.5),
    "counts, lognormal 1, rising": (lognormal(1), 1, lambda x: 2 * x / x.max()),
    "counts, lognormal 3, rising": (lognormal(3), 1, lambda x: 2 * x / x.max()),
    "counts, lognormal 3, falling": (lognormal(3), 1, lambda x: 1.5 - x),
    "counts, lognormal 3, steep": (lognormal(3), 1, lambda x: 2 - 20 * x),
    "counts, lognormal 2, no effect": (lognormal(2), 0, lambda x: 1 + 0 * x),
    "counts, lognormal 2, peak": (lognormal(2), 2, lambda x: 2 - 0.5 * (x - 2) ** 2),
    "counts, one wild value": (one_wild(-9999), 1, lambda x: 0.7 * x),
    "counts, rare dummy": (rare_dummy, 1, lambda x: 2.5 * x - 1),
}


def simulate(name, n_rows, seed):
    """Return an estimator, X, y and statsmodels' model."""
    columns, _, predictor = KINDS[name]
    rng = np.random.default_rng(seed)
    X = columns(rng, n_rows)
    if name.startswith("classes"):
        y = rng.binomial(1, expit(predictor(X[:, 0])))
        return BayesLogisticClassifier(random_state=seed), X, y, sm.Logit
    y = rng.poisson(np.exp(predictor(X[:, 0])))
    return BayesCountRegressor(random_state=seed), X, y, sm.Poisson


def shift(name, n_rows, seed):
    """Return the slope's distance from the maximum's, or NaN if it is not well determined."""
    model, X, y, family = simulate(name, n_rows, seed)
    with warnings.catch_warnings(action="ignore"):
        oracle = family(y, sm.add_constant(X)).fit([0] * (X.shape[1] + 1), maxiter=300, disp=False)
    if not abs(oracle.tvalues[1]) > 4:
        return np.nan
    return abs(model.fit(X, y).coef_.flat[0] - oracle.params[1]) / oracle.bse[1]


def finds_degree(name, n_rows, seed, criterion):
    model, X, y, _ = simulate(name, n_rows, seed)
    search = WBICSelector(model, {"degree": range(4)}, criterion=criterion, random_state=seed)
    return search.fit(X, y).best_params_["degree"] == KINDS[name][1]


def disagreement(name, n_rows, seed):
    """Return the worst gap between `predict` and the model's draws, in posterior deviations."""
    model, X, y, _ = simulate(name, n_rows, seed)
    draws, X = model.fit(X, y).sample_posterior(10_000, random_state=seed + 1), X[:50]
    eta = draws["intercept"].reshape(-1, 1) + draws["coef"].reshape(10_000, -1) @ X.T
    if name.startswith("classes"):
        gaps = model.predict_proba(X)[:, 1] - expit(eta).mean(axis=0)
        return np.max(np.abs(gaps) / (expit(eta).std(axis=0) + 1e-3))
    gaps = np.log(model.predict(X) + 1e-300) - np.maximum(np.median(eta, axis=0), np.log(1e-300))
    return np.max(np.abs(gaps) / eta.std(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--rows", type=int, default=300)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | Mean shift | Worst | Gap | " + " | ".join(CRITERIA) + " |\n" + "|---" * 7 + "|")
    shares, seeds = [], range(args.sets)
    for name, (_, degree, _) in KINDS.items():
        shifts = [shift(name, args.rows, seed) for seed in seeds] if degree == 1 else [np.nan]
        found = [[finds_degree(name, args.rows, s, each) for s in seeds] for each in CRITERIA]
        shares.append(np.mean(found, axis=1))
        gap = max(disagreement(name, args.rows, seed) for seed in seeds)
        cells = [np.nanmean(shifts), np.nanmax(shifts), gap, *shares[-1]]
        print(
            f"| {name} | " + " | ".join(f"{x:.2f}" for x in cells).replace("nan", "") + " |",
            flush=True,
        )
    print("| All | | | | " + " | ".join(f"{x:.3f}" for x in np.mean(shares, axis=0)) + " |")


if __name__ == "__main__":
    main()
