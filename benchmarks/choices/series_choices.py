"""How often are the number of changes and the degree of a trend right, and do forecasts cover?"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from skwbic import BayesPiecewiseRegressor, BayesPolyRegressor, WBICSelector
from skwbic.exceptions import CriterionWarning

CRITERIA = ["log_marginal_likelihood", "wbic", "bic"]


def stretches(family, degree, n_changes, n, rng):
    """Return a series whose level, slope or rate changes by 3 to 6 standard errors."""
    x = np.arange(n)
    size = n / (n_changes + 1)
    starts = size * (np.arange(1, n_changes + 1) + rng.uniform(-0.3, 0.3, n_changes))
    jumps = rng.choice([-1, 1], n_changes) * rng.uniform(3, 6, n_changes) * np.sqrt(2 / size)
    signal = (x[:, None] >= starts) * (4 * (x[:, None] - starts) / size) ** degree @ jumps
    if family == "normal":
        return x, signal + rng.normal(size=n)
    return x, rng.poisson(np.square(rng.choice([0.5, 1.5, 10]) + (signal - signal.min()) / 2))


def right_changes(family, degree, n_changes, n, repeats):
    """Return the share of series in which each criterion finds the number of changes."""
    model, right = BayesPiecewiseRegressor(family=family, degree=degree), []
    for seed in range(repeats):
        search = WBICSelector(model, {"n_changes": range(6)}, extra_criteria=CRITERIA)
        search.fit(*stretches(family, degree, n_changes, n, np.random.default_rng([n, seed])))
        others = [search.results_[name].argmin() for name in CRITERIA[1:]]
        right.append(np.equal([search.best_index_, *others], n_changes))
    return dict(zip(CRITERIA, np.mean(right, axis=0), strict=True))


def correlated(coefficients, n, rng):
    return lfilter([1], np.r_[1, -np.array(coefficients)], rng.normal(size=n + 200))[200:]


def degrees_chosen(coefficient, rise, n, repeats):
    """Return the shares of the degrees that `WBICSelector()` gives a line in correlated noise."""
    years, found = np.arange(n)[:, None] + 1700, []
    for seed in range(repeats):
        y = np.linspace(0, rise, n) + correlated([coefficient], n, np.random.default_rng(seed))
        found.append(WBICSelector(random_state=0).fit(years, y).best_params_)
    degrees = np.array([params.get("degree", np.nan) for params in found])
    shares = {f"degree {degree}": np.mean(degrees == degree) for degree in (0, 1)}
    return shares | {"ar_order": np.mean(["ar_order" in params for params in found])}


def coverage(coefficients, n, repeats):
    """Return how often 90% intervals hold the values 1, 5 and 20 steps ahead."""
    X, inside = np.arange(n + 20)[:, None], []
    for seed in range(repeats):
        y = 0.1 * X[:, 0] + correlated(coefficients, n + 20, np.random.default_rng([n, seed]))
        model = BayesPolyRegressor(ar_order=len(coefficients)).fit(X[:n], y[:n])
        low, high = model.forecast_interval(X[n:], 0.9).T
        inside.append((low < y[n:]) & (y[n:] < high))
    return {f"{steps} ahead": np.mean(inside, axis=0)[steps - 1] for steps in (1, 5, 20)}


def show(title, names, function, cases, repeats):
    table = pd.DataFrame([function(*case, repeats) for case in cases])
    table.index = pd.MultiIndex.from_tuples(cases, names=names)
    print(f"\n{title}\n{table.round(2).to_string()}\nMean {table.mean().round(3).to_dict()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--only", choices=["changes", "trends", "forecasts"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", CriterionWarning)  # WBIC is shown on short series too
    if args.only in (None, "changes"):
        kinds = [("normal", 0), ("normal", 1), ("poisson", 0)]
        for title, numbers in [("No change", [0]), ("Changes", [1, 3])]:
            cases = [(*kind, k, n) for kind, k, n in product(kinds, numbers, [40, 150])]
            show(title, ["family", "degree", "changes", "n"], right_changes, cases, args.repeats)
    if args.only in (None, "trends"):
        cases = [(0.8, 0, 300), (0.8, 6, 300), (0.5, 0, 60), (0, 2, 300)]
        show("Trends", ["coefficient", "rise", "n"], degrees_chosen, cases, args.repeats)
    if args.only in (None, "forecasts"):
        cases = list(product([(0.3,), (0.9,), (1.2, -0.5)], [30, 200]))
        show("Coverage of 90% intervals", ["coefficients", "n"], coverage, cases, 4 * args.repeats)


if __name__ == "__main__":
    main()
