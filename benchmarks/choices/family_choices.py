"""How often is the true family chosen among its rivals, and do its intervals cover?

Each row simulates one family. It gives the share of data sets in which the default criterion
and BIC choose it, the warnings of the default search, and the coverage of its 90% intervals for
new rows and for their expected values.
"""

import argparse
import warnings

import numpy as np
from scipy import stats
from scipy.special import expit

from skwbic import BayesAdditiveRegressor, WBICSelector

POSITIVE = ["gamma", "lognormal", "weibull"]
COUNTS = ["poisson", "negative-binomial"]
COUNTS += [f"zero-inflated-{name}" for name in COUNTS]


def negative_binomial(mean):
    return stats.nbinom(2, 2 / (2 + mean))


# Name: (true family, rivals, the distribution of y given exp(eta), the share of extra zeros).
KINDS = {
    "gamma": ("gamma", POSITIVE, lambda m: stats.gamma(4, scale=m), 0),
    "lognormal": ("lognormal", POSITIVE, lambda m: stats.lognorm(0.6, scale=m), 0),
    "weibull": ("weibull", POSITIVE, lambda m: stats.weibull_min(2.5, scale=m), 0),
    "lognormal, censored": ("lognormal", POSITIVE[1:], lambda m: stats.lognorm(0.8, scale=m), 0),
    "weibull, censored": ("weibull", POSITIVE[1:], lambda m: stats.weibull_min(1.5, scale=m), 0),
    COUNTS[0]: (COUNTS[0], COUNTS, stats.poisson, 0),
    COUNTS[1]: (COUNTS[1], COUNTS, negative_binomial, 0),
    COUNTS[2]: (COUNTS[2], COUNTS, stats.poisson, 0.2),
    COUNTS[3]: (COUNTS[3], COUNTS, negative_binomial, 0.25),
    "binomial": ("binomial", ["binomial"], lambda m: stats.binom(200, expit(np.log(m) - 1)), 0),
}


def simulate(name, n_rows, rng):
    """Return X, y before any censoring, its expected value, and y with its row data."""
    *_, distribution, zeros = KINDS[name]
    X = rng.normal(size=(n_rows, 2))
    truth = distribution(np.exp(1 + X @ [0.5, -0.3]))
    y = truth.rvs(random_state=rng) * (rng.random(n_rows) >= zeros)
    seen = {"y": y, "trials": 200} if name == "binomial" else {"y": y}
    if name.endswith("censored"):
        end = rng.exponential(6, n_rows)
        seen = {"y": np.minimum(y, end), "censored": y > end}
    return X, y, truth.mean() * (1 - zeros), seen


def choose(name, n_rows, seed, criterion="auto"):
    X, _, _, seen = simulate(name, n_rows, np.random.default_rng(seed))
    model, grid = BayesAdditiveRegressor("x0 + x1"), {"family": KINDS[name][1]}
    search = WBICSelector(model, grid, criterion=criterion, random_state=seed)
    return search.fit(X, **seen).best_params_["family"]


def coverages(name, n_rows, seed):
    """Return the shares of new y, and of their expected values, within 90% intervals."""
    rng = np.random.default_rng(seed)
    (X, _, _, seen), (new, y, mean, _) = (simulate(name, size, rng) for size in (n_rows, 100))
    model = BayesAdditiveRegressor("x0 + x1", family=KINDS[name][0], random_state=seed)
    model.fit(X, **seen)
    shares = []
    for kind, values in [("observation", y), ("mean", mean)]:
        low, high = model.predict_interval(new, 0.9, kind=kind, trials=seen.get("trials")).T
        shares.append(np.mean((low <= values) & (values <= high)))
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--rows", type=int, default=500)
    args = parser.parse_args()
    print("| Data | Default | BIC | Warnings | New y | Expected y |\n" + "|---" * 6 + "|")
    for name, (family, *_) in KINDS.items():
        seeds = range(args.sets)
        with warnings.catch_warnings(record=True, action="always") as caught:
            ours = np.mean([choose(name, args.rows, seed) == family for seed in seeds])
        bic = np.mean([choose(name, args.rows, seed, "bic") == family for seed in seeds])
        new, mean = np.mean([coverages(name, args.rows, seed) for seed in seeds], axis=0)
        cells = f"{ours:.2f} | {bic:.2f} | {len(caught)} | {new:.2f} | {mean:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
