"""Does WBIC find the rank, and the learning coefficient, in Watanabe's (2013) experiment?

Each data set has 500 rows, 6 inputs of sd 3, 6 outputs with noise of sd 0.1, and a true rank of 3
whose factors have entries of sd 0.2. The theory is that of Aoyagi and Watanabe (2005).
"""

import argparse
import time

import numpy as np

from skwbic import BayesReducedRankRegressor, priors

RANKS = np.arange(1, 7)
THEORY = np.array([5.5, 10, 13.5, 15, 16, 17])
PAPER = {"prior": priors.Normal(scale=10), "noise_variance": 0.01, "fit_intercept": False}


def simulate(seed, n=500, n_features=6, rank=3, n_outputs=6):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 3, (n, n_features))
    coef = rng.normal(0, 0.2, (n_features, rank)) @ rng.normal(0, 0.2, (rank, n_outputs))
    return X, X @ coef + rng.normal(0, 0.1, (n, n_outputs))


def fit_ranks(seed, params):
    data = simulate(seed)
    return [BayesReducedRankRegressor(k, random_state=seed, **params).fit(*data) for k in RANKS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    seeds = range(parser.parse_args().data_sets)

    print("| Set-up | Criterion | Rank 3 chosen | CPU seconds a model |\n|---|---|---|---|")
    for label, params in [("the defaults", {}), ("the paper's", PAPER)]:
        fits = [fit_ranks(seed, params) for seed in seeds]
        for name in ["wbic", "bic"]:
            start = time.process_time()
            scores = np.array([[fit.criterion(name).score for fit in row] for row in fits])
            seconds = (time.process_time() - start) / scores.size
            right = np.sum(RANKS[scores.argmax(axis=1)] == 3)
            print(f"| {label} | {name} | {right} of {len(seeds)} | {seconds:.3f} |")

    learning = np.array([[fit.learning_coefficient_ for fit in row] for row in fits])
    print("\n| Rank | Theory | BIC assumes | Mean | sd | Within 10% |\n|---|---|---|---|---|---|")
    for rank, theory, found in zip(RANKS, THEORY, learning.T, strict=True):
        close = np.sum(np.abs(found / theory - 1) <= 0.1)
        print(
            f"| {rank} | {theory:g} | {rank * (12 - rank) / 2:g} | {found.mean():.2f} "
            f"| {found.std():.2f} | {close} of {len(seeds)} |"
        )


if __name__ == "__main__":
    main()
