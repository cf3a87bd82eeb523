"""Does noise get the simplest chain or histogram, and is true structure still found?

Each cell is the share of right choices. "Fixed" is the marginal likelihood with one prior count a
cell and equal weights for the orders: the best that can be done if chains are drawn that way.
"""

import argparse
from bisect import bisect
from itertools import product

import numpy as np
import pandas as pd

from skwbic import BayesHistogram, BayesMarkovChain, SwitchSelector, WBICSelector

ORDERS = {"order": range(4)}
CHAIN_JUDGES = {
    "auto": WBICSelector(BayesMarkovChain(), ORDERS),
    "switch": SwitchSelector(BayesMarkovChain(), ORDERS),
    "fixed": WBICSelector(
        BayesMarkovChain(concentration=1),
        ORDERS,
        criterion="log_marginal_likelihood",
        model_prior=np.ones(4),
    ),
}
BINS = {"n_bins": [1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 30, 50]}
BIN_JUDGES = {
    "auto": WBICSelector(BayesHistogram(), BINS),
    "switch": SwitchSelector(BayesHistogram(), BINS, random_state=0),
}


def independent(kind, n_symbols, n, rng):
    """Return independent symbols that are "equal", "nearly equal" or "Zipf" in frequency."""
    odds = {
        "equal": np.ones(n_symbols),
        "nearly equal": rng.gamma(20, size=n_symbols),
        "Zipf": 1 / np.arange(1, n_symbols + 1),
    }[kind]
    return rng.choice(n_symbols, n, p=odds / odds.sum())


def chain(order, concentration, n_symbols, n, rng):
    """Return symbols from a chain whose transition probabilities are Dirichlet draws."""
    table = rng.dirichlet(np.full(n_symbols, concentration), n_symbols**order)
    bounds, context, symbols = table.cumsum(axis=1)[:, :-1].tolist(), 0, []
    for draw in rng.random(n).tolist():
        symbols.append(bisect(bounds[context], draw))
        context = (context * n_symbols + symbols[-1]) % len(bounds)
    return np.array(symbols)


def shares(judges, simulate, arguments, right, repeats):
    """Return how often each judge chooses the candidate at index `right`."""
    data = [simulate(*arguments, np.random.default_rng([7, seed])) for seed in range(repeats)]
    return {
        name: np.mean([judge.fit(x).best_index_ == right for x in data])
        for name, judge in judges.items()
    }


def level(n_values, n, rng):
    """Return uniform numbers: `n_values` whole ones, or continuous if that is 0."""
    return rng.integers(n_values, size=n) if n_values else rng.random(n)


def show(title, names, cells):
    table = pd.DataFrame(cells).T.rename_axis(names)
    print(f"\n{title}\n{table.round(2).to_string()}\nMean {table.mean().round(3).to_dict()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--lengths", type=int, nargs="+", default=[50, 200, 2000, 50_000])
    args = parser.parse_args()
    lengths, repeats = args.lengths, args.repeats
    cases = product(["equal", "nearly equal", "Zipf"], [2, 6, 26, 100], lengths)
    cells = {case: shares(CHAIN_JUDGES, independent, case, 0, repeats) for case in cases}
    show("Independent symbols: order 0", ["frequencies", "symbols", "n"], cells)
    cases = product([1, 2], [0.2, 1, 5], [2, 6, 26], lengths)
    cells = {case: shares(CHAIN_JUDGES, chain, case, case[0], repeats) for case in cases}
    show("Chains: the true order", ["order", "concentration", "symbols", "n"], cells)
    cases = product([0, 6, 48], lengths)
    cells = {case: shares(BIN_JUDGES, level, case, 0, repeats) for case in cases}
    show("Uniform numbers: one bin", ["values", "n"], cells)


if __name__ == "__main__":
    main()
