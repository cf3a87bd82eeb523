"""A search by WBIC beside the 5-fold GridSearchCV it replaces.

Each time is the best wall time of a few turns, taken alternately, with one BLAS thread.
"""

import argparse
import subprocess
import sys
from time import perf_counter

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from benchmarks.peers.problems import paper_data
from skwbic import BayesLogisticClassifier, BayesNormalMixture, BayesPolyRegressor, WBICSelector

HARDER = [
    (500, 1, 6, lambda a: a**3 - a),
    (2_000, 1, 6, lambda a: np.sin(2 * a)),
    (1_000, 5, 3, lambda a, b, c, *_: a * b + c),
    (50_000, 3, 4, lambda a, b, _: np.sin(a) + b),
]
"""More logistic searches: rows, columns, the highest degree, and the true log odds."""


def best_times(tasks, seconds=3.0):
    """Return each task's least time, over as many turns as fit in `seconds` a task."""
    times, start = np.full(len(tasks), np.inf), perf_counter()
    while perf_counter() - start < seconds * len(tasks):
        for i, task in enumerate(tasks):
            begun = perf_counter()
            task()
            times[i] = min(times[i], perf_counter() - begun)
    return times


def compare(work, size, baseline, rivals, data):
    fits = [lambda search=search: search.fit(*data) for search in [baseline, *rivals.values()]]
    theirs, *ours = best_times(fits)
    for label, time in zip(rivals, ours, strict=True):
        print(
            f"| {work}, {label} | {size:,} | {theirs:.3g} | {time:.3g} | {theirs / time:.1f} |",
            flush=True,
        )


def cross_validated(model, degrees):
    pipeline = make_pipeline(PolynomialFeatures(), model)
    return GridSearchCV(pipeline, {"polynomialfeatures__degree": degrees}, cv=5)


def by_wbic(model, degrees):
    return WBICSelector(model, {"degree": degrees}, random_state=0)


def rare_level(n=28_000):
    """Two rows, of one class, hold a level of their own: its coefficient meets a wall."""
    rng = np.random.default_rng(n)
    X = np.c_[rng.normal(size=(n, 2)), np.arange(n) < 2]
    y = (rng.random(n) < expit(X[:, 0] - 0.5 * X[:, 1])) | (X[:, 2] == 1)
    baseline = cross_validated(LogisticRegression(max_iter=10_000), [1, 2])
    search = {"emcee": by_wbic(BayesLogisticClassifier(), [1, 2])}
    compare("Logistic, a level of 2 rows, degrees 1 to 2", n, baseline, search, (X, y))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--linear", type=int, nargs="*", default=[300, 10_000, 100_000, 1_000_000])
    parser.add_argument("--logistic", type=int, nargs="*", default=[500, 5_000, 100_000])
    options, rng = parser.parse_args(), np.random.default_rng(0)

    print("| Search | Rows | Baseline (s) | skwbic (s) | Ratio |\n|---|---|---|---|---|")
    for n in options.linear:
        lanes = {s: by_wbic(BayesPolyRegressor(sampler=s), range(10)) for s in ("emcee", "exact")}
        compare(
            "Degrees 0 to 9",
            n,
            cross_validated(LinearRegression(), range(10)),
            lanes,
            paper_data(n),
        )
    for n in options.logistic:
        X = rng.normal(size=(n, 2))
        y = rng.random(n) < expit(X[:, 0] - X[:, 0] * X[:, 1] + 0.5 * X[:, 1] ** 2)
        baseline = cross_validated(LogisticRegression(max_iter=10_000), range(1, 5))
        search = {"emcee": by_wbic(BayesLogisticClassifier(), range(1, 5))}
        compare("Logistic, 2 columns, degrees 1 to 4", n, baseline, search, (X, y))
    for n, n_columns, highest, logit in HARDER * bool(options.logistic):
        X = (own := np.random.default_rng(n)).normal(size=(n, n_columns))
        y, degrees = own.random(n) < expit(logit(*X.T)), range(1, highest + 1)
        baseline = cross_validated(LogisticRegression(max_iter=10_000), degrees)
        search = {"emcee": by_wbic(BayesLogisticClassifier(), degrees)}
        work = f"Logistic, {n_columns} column(s), degrees 1 to {highest}"
        compare(work, n, baseline, search, (X, y))
    if options.logistic:
        rare_level()

    X = rng.normal(size=(600, 2)) + 3.0 * rng.integers(3, size=(600, 1))
    grid = {"n_components": [3, 4], "covariance_type": ["full", "tied", "diag", "spherical"]}
    alone, paired = (
        WBICSelector(BayesNormalMixture(), grid, n_jobs=n, random_state=0) for n in (1, 2)
    )
    paired.fit(X)  # starts the workers
    compare("8 mixtures against `n_jobs=1`", len(X), alone, {"`n_jobs=2`": paired}, (X,))

    theirs, ours = best_times(
        [
            lambda module=module: subprocess.run(
                [sys.executable, "-c", f"import {module}"], check=True
            )
            for module in ("sklearn.linear_model", "skwbic")
        ]
    )
    print(
        f"\n`import skwbic` takes {ours:.2f} s, and `import sklearn.linear_model` {theirs:.2f} s."
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
