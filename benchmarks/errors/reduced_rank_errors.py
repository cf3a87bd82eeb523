"""Do the errors that BayesReducedRankRegressor reports hold over seeds?

Each cell gives the share of seeds within 2 reported errors of a long run, and in brackets the root
mean square of deviation / reported error. The long run has 8 times the walkers and another seed.
"""

import argparse

import numpy as np

from benchmarks.errors.reduced_rank_watanabe import PAPER, simulate
from skwbic import BayesReducedRankRegressor

CRITERIA = ["wbic", "log_marginal_likelihood", "learning_coefficient"]
CASES = {
    "paper-3": ("Watanabe's set-up, rank 3", 3, PAPER, {}),
    "paper-5": ("Watanabe's set-up, rank 5", 5, PAPER, {}),
    "default-2": ("the same data, defaults, rank 2", 2, {}, {}),
    "default-4": ("the same data, defaults, rank 4", 4, {}, {}),
    "short": ("30 rows, rank 3", 3, {}, {"n": 30}),
    "wide": ("15 rows of 30 features, rank 2", 2, {}, {"n": 15, "n_features": 30}),
    "large": (
        "30 x 20, true rank 5, rank 6",
        6,
        {},
        {"n_features": 30, "n_outputs": 20, "rank": 5},
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()

    print(f"| Case | {' | '.join(CRITERIA)} |\n|---|---|---|---|")
    for label, rank, params, sizes in map(CASES.get, args.cases):
        data = simulate(0, **sizes)
        long_run = BayesReducedRankRegressor(
            rank, tol=0.025, n_walkers=1024, random_state=args.seeds, **params
        ).fit(*data)
        fits = [
            BayesReducedRankRegressor(rank, random_state=seed, **params).fit(*data)
            for seed in range(args.seeds)
        ]
        cells = []
        for name in CRITERIA:
            _, scores, errors = np.transpose([fit.criterion(name) for fit in fits])
            z = (scores - long_run.criterion(name).score) / errors
            cells.append(f"{np.mean(np.abs(z) <= 2):.2f} ({np.sqrt(np.mean(z**2)):.2f})")
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
