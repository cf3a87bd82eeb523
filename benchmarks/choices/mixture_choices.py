"""How often does each judge find the true number of components of a normal mixture?

Each data set has 1 to 5 components in 1, 2, 4 or 8 columns. The nearest two means lie 3, 4 or 6
standard deviations apart, the weights are equal or range over a factor of 5, and each component
has a random covariance. Every judge chooses among 1 to 6 full components. The samplers are cut
short unless `--max-steps 0` is given, which can only harm the sampled criteria.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score

from skwbic import BayesNormalMixture, WBICSelector

SIZES = np.arange(1, 7)


def simulate(n, seed):
    """Return a data set, its number of components, and the distance between the nearest two."""
    rng = np.random.default_rng([n, seed])
    size, n_columns = 1 + seed % 5, (1, 2, 4, 8)[seed % 4]
    distance = (3, 4, 6)[seed % 3] if size > 1 else np.inf
    means = rng.normal(size=(size, n_columns))
    if n_columns == 1:
        means = rng.uniform(1, 1.5, (size, 1)).cumsum(axis=0)
    if size > 1:
        means *= distance / pdist(means).min()
    weights = rng.permutation(np.geomspace(1, rng.choice([1, 5]), size))
    labels = rng.choice(size, n, p=weights / weights.sum())
    roots = np.linalg.qr(rng.normal(size=(size, n_columns, n_columns)))[0]
    roots *= np.exp(rng.uniform(-0.5, 0.5, (size, 1, n_columns)))
    noise = np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(n, n_columns)))
    return means[labels] + noise, size, distance


def choices(X, max_steps):
    """Return the number of components that each judge picks."""
    short = {"tol": 1.0, "n_walkers": 32, "max_steps": max_steps} if max_steps else {}
    model = BayesNormalMixture(random_state=0, **short)
    extra = ("wbic", "log_marginal_likelihood")
    search = WBICSelector(model, {"n_components": SIZES}, extra_criteria=extra).fit(X)
    stock = [GaussianMixture(size, n_init=3, random_state=0) for size in SIZES]
    folds = KFold(5, shuffle=True, random_state=0)
    scores = {
        "default": search.results_["score"],
        "marginal likelihood": search.results_["log_marginal_likelihood"],
        "WBIC": -np.array(search.results_["wbic"]),
        "GaussianMixture.bic": [-each.fit(X).bic(X) for each in stock],
        "held-out": [cross_val_score(e.set_params(n_init=1), X, cv=folds).mean() for e in stock],
    }
    return {judge: SIZES[np.argmax(score)] for judge, score in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[51, 151, 501])
    parser.add_argument("--data-sets", type=int, nargs="+", default=[20, 20, 10])
    parser.add_argument("--max-steps", type=int, default=32)
    parser.add_argument("--verbose", action="store_true", help="print every data set's choices")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    cases, errors = [], []
    for n, count in zip(args.rows, args.data_sets, strict=True):
        for seed in range(count):
            X, size, distance = simulate(n, seed)
            cases.append({"n": n, "columns": X.shape[1], "distance": distance})
            errors.append({k: int(v - size) for k, v in choices(X, args.max_steps).items()})
            if args.verbose:
                print(cases[-1], size, list(errors[-1].values()), flush=True)
    cases, errors = pd.DataFrame(cases), pd.DataFrame(errors)

    groups = {"all": cases.n > 0}
    for name in cases:
        groups |= {f"{name} = {value:g}": cases[name] == value for value in np.unique(cases[name])}
    print("| Data sets | Count | " + " | ".join(errors) + " |")
    print("|---" * (2 + errors.shape[1]) + "|")
    rows = {name: errors[is_in] == 0 for name, is_in in groups.items()}
    for name, hits in (rows | {"too many, of all": errors > 0}).items():
        shares = " | ".join(f"{share:.2f}" for share in hits.mean())
        print(f"| {name.replace('distance = inf', 'one component')} | {len(hits)} | {shares} |")


if __name__ == "__main__":
    main()
