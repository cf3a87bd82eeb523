"""Which criterion finds the rank most often under the default prior, when rows are few?

The true rank is 2, and the candidates are 0 to 4. Each cell is the share of right choices.
"""

import argparse

import numpy as np

from benchmarks.errors.reduced_rank_watanabe import simulate
from skwbic import BayesReducedRankRegressor, WBICSelector

CRITERIA = ["bic", "wbic", "log_marginal_likelihood", "auto"]
SIZES = [(12, 6, 6), (20, 6, 6), (50, 6, 6), (30, 15, 5), (100, 15, 5)]


def chosen_rank(criterion, data, seed):
    model = BayesReducedRankRegressor(tol=0.5, random_state=seed)
    search = WBICSelector(model, {"rank": range(5)}, criterion=criterion).fit(*data)
    return search.best_params_["rank"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=40)
    seeds = range(parser.parse_args().data_sets)

    print(f"| Rows | Features | Outputs | {' | '.join(CRITERIA)} |\n{'|---' * 7}|")
    for n, n_features, n_outputs in SIZES:
        data = [simulate(seed, n, n_features, 2, n_outputs) for seed in seeds]
        shares = [np.mean([chosen_rank(name, data[i], i) == 2 for i in seeds]) for name in CRITERIA]
        cells = " | ".join(f"{share:.2f}" for share in shares)
        print(f"| {n} | {n_features} | {n_outputs} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
