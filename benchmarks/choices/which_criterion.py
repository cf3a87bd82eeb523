"""Which criterion should I use?

Three experiments: the share of right choices when a candidate is true; the accumulated risk of
regression when none is; and the rate at which the risk of a histogram falls with n. In each, all
methods meet the same data sets and candidates, and predict with the candidates' posteriors.
"""

import argparse
import warnings

import numpy as np
from scipy.integrate import trapezoid
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid
from threadpoolctl import threadpool_limits

from skwbic import (
    BayesHistogram,
    BayesPolyRegressor,
    CriterionWarning,
    SwitchSelector,
    WBICSelector,
)

CRITERIA = {"AIC": "aic", "Cp": "cp", "Leave-one-out": "looic", "BIC": "bic", "WBIC": "wbic"}
POLYNOMIAL = BayesPolyRegressor(sampler="exact")


def weigh(estimator, grid, X, y, seed):
    """Return the fitted candidates, and the weights that each method gives them."""
    criteria = {label: name for label, name in CRITERIA.items() if name != "cp" or y is not None}
    shared = {"model_prior": np.ones(len(ParameterGrid(grid))), "random_state": seed}
    bayes = WBICSelector(
        estimator,
        grid,
        criterion="log_marginal_likelihood",
        extra_criteria=[*criteria.values()],
        **shared,
    ).fit(X, y)
    switch = SwitchSelector(estimator, grid, **shared).fit(X, y)
    folds = GridSearchCV(
        estimator,
        grid,
        scoring=None if y is None else "neg_mean_squared_error",
        cv=KFold(5, shuffle=True, random_state=seed),
        refit=False,
    ).fit(X, y)
    only = np.eye(len(bayes.estimators_))
    weights = {label: only[bayes.results_[name].argmin()] for label, name in criteria.items()}
    return bayes.estimators_, weights | {
        "Bayes factor": only[bayes.best_index_],
        "Bayesian average": bayes.model_weights_,
        "Switch": only[switch.best_index_],
        "Switch, averaged": switch.model_weights_,
        "5-fold cross-validation": only[folds.best_index_],
    }


def cubic_trial(n, seed):
    """Return whether each method that chooses finds the cubic among degrees 0 to 6."""
    rng = np.random.default_rng([n, seed])
    x = rng.uniform(-2, 2, n)
    y = x**3 / 2 - x + rng.normal(size=n)
    _, weights = weigh(POLYNOMIAL, {"degree": range(7)}, x[:, None], y, seed)
    return {label: each[3] for label, each in weights.items() if "average" not in label}


def kink_trial(n, seed, noise=0.3):
    """Return each method's squared error over twice the noise variance, in nats a row."""
    x, new = ((np.arange(size)[:, None] + 0.5) / size * 2 - 1 for size in (n, 1000))
    y = np.abs(x[:, 0] - 0.3) + np.random.default_rng([n, seed]).normal(0, noise, n)
    models, weights = weigh(POLYNOMIAL, {"degree": range(12)}, x, y, seed)
    errors = np.array([model.predict(new) for model in models]) - np.abs(new[:, 0] - 0.3)
    return {label: np.mean((each @ errors / noise) ** 2) / 2 for label, each in weights.items()}


def histogram_trial(n, seed):
    """Return each method's Kullback-Leibler divergence from the density 1 + 0.8 sin(2 pi x)."""
    new = (np.arange(20_000) + 0.5) / 20_000
    truth = 1 + 0.8 * np.sin(2 * np.pi * new)
    x = np.random.default_rng([n, seed]).choice(new, (n, 1), p=truth / truth.sum())
    grid = {"n_bins": np.unique(np.geomspace(1, 128, 22).round().astype(int))}
    models, weights = weigh(BayesHistogram(range=(0, 1)), grid, x, None, seed)
    densities = np.exp([model.score_samples(new) for model in models])
    return {label: np.mean(truth * np.log(truth / (w @ densities))) for label, w in weights.items()}


def run(trial, sizes, repeats):
    """Return each method's results, in shape (repeats, sizes)."""
    found = [[trial(n, seed) for n in sizes] for seed in range(repeats)]
    return {
        label: np.array([[each[label] for each in row] for row in found]) for label in found[0][0]
    }


def with_error(values, digits):
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def print_table(headings, rows):
    for cells in [["Method", *headings], ["---"] * (len(headings) + 1), *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def right_choices(repeats, sizes=(40, 200, 2000)):
    found = run(cubic_trial, sizes, repeats)
    rows = [[label, *(f"{share:.2f}" for share in hits.mean(0))] for label, hits in found.items()]
    print_table([f"n = {n:,}" for n in sizes], rows)


def accumulated_risk(repeats, sizes=(128, 320, 800, 2000)):
    totals = {
        label: trapezoid(risks * sizes, np.log(sizes))
        for label, risks in run(kink_trial, sizes, repeats).items()
    }
    rows = [
        [label, with_error(total, 1), with_error(total - totals["Switch, averaged"], 1)]
        for label, total in totals.items()
    ]
    print_table([f"Risk summed over n = {sizes[0]} to {sizes[-1]:,}", "Above the switch's"], rows)


def histogram_rate(repeats, sizes=(100, 700, 5000, 35_000)):
    rows = []
    for label, risks in run(histogram_trial, sizes, repeats).items():
        slope = np.polyfit(np.log(sizes), np.log(risks.mean(axis=0)), 1)[0]
        rows.append([label, *(with_error(1000 * risk, 2) for risk in risks.T), f"{slope:.2f}"])
    print_table([*(f"n = {n:,}" for n in sizes), "slope"], rows)


if __name__ == "__main__":
    experiments = {"cubic": right_choices, "kink": accumulated_risk, "histogram": histogram_rate}
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in zip(experiments, (100, 20, 20), strict=True):
        parser.add_argument(f"--{name}", type=int, default=default, help="data sets; 0 skips it")
    # The finest histograms are past what WBIC can judge on few rows; that is part of the test.
    warnings.simplefilter("ignore", CriterionWarning)
    with threadpool_limits(1):
        for name, repeats in vars(parser.parse_args()).items():
            if repeats:
                experiments[name](repeats)
