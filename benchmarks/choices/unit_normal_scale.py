"""Which scale should `priors.UnitNormal` have?

For each kind of data and each scale, this prints the share of data sets in which WBIC picks the
true degree among 0 to 5, the same for the marginal likelihood, and the regret of the true degree's
predictions on new rows: in hundredths of a nat a row, against the true distribution.
"""

import argparse
import warnings

import numpy as np
from scipy.special import expit, kl_div, rel_entr, softmax

from skwbic import (
    BayesCountRegressor,
    BayesLogisticClassifier,
    CriterionWarning,
    WBICSelector,
    priors,
)


def binary(log_odds):
    return lambda x: expit(np.outer(log_odds(x), [-1, 1]))


def three_classes(x):
    return softmax(np.column_stack([0 * x, 2 * x, 1.5 * x**2 - 1]), axis=1)


# Name: (rows, true degree, class probabilities or mean counts at standard normal x).
KINDS = {
    "classes, no effect, n = 60": (60, 0, binary(lambda x: 0 * x)),
    "classes, weak line, n = 200": (200, 1, binary(lambda x: 0.5 * x)),
    "classes, steep line, n = 100": (100, 1, binary(lambda x: 8 * x)),
    "classes, rare events, n = 1000": (1000, 1, binary(lambda x: x - 4.5)),
    "classes, parabola, n = 100": (100, 2, binary(lambda x: x**2 - 1)),
    "classes, cubic, n = 500": (500, 3, binary(lambda x: x**3 - 2 * x)),
    "three classes, parabola, n = 150": (150, 2, three_classes),
    "counts, no effect, n = 60": (60, 0, lambda x: 3 + 0 * x),
    "counts, sparse line, n = 200": (200, 1, lambda x: np.exp(0.7 * x - 2)),
    "counts, peak, n = 100": (100, 2, lambda x: np.exp(2 - 2 * x**2)),
    "counts, large and slight, n = 60": (60, 2, lambda x: np.exp(8 + x + 0.01 * x**2)),
}


def trial(n_rows, degree, truth, scale, seed):
    rng = np.random.default_rng(seed)
    x, new = rng.normal(size=n_rows), rng.normal(size=2000)
    expected, options = truth(x), {"prior": priors.UnitNormal(scale), "random_state": seed}
    if expected.ndim == 1:
        y, model = (
            rng.poisson(expected),
            BayesCountRegressor(degree, family="poisson", tol=0.3, **options),
        )
        regret = kl_div(truth(new), model.fit(x[:, None], y).predict(new[:, None]))
    else:
        y = rng.multinomial(1, expected).argmax(axis=1)
        model = BayesLogisticClassifier(degree, tol=0.3, **options).fit(x[:, None], y)
        regret = rel_entr(truth(new), model.predict_proba(new[:, None])).sum(axis=1)
    choices = [
        WBICSelector(model, {"degree": range(6)}, criterion=name).fit(x[:, None], y).best_index_
        for name in ("wbic", "log_marginal_likelihood")
    ]
    return *np.equal(choices, degree), 100 * regret.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.25, 1, 4])
    args = parser.parse_args()
    warnings.simplefilter("ignore", CriterionWarning)
    print("| Data | " + " | ".join(f"scale {scale:g}" for scale in args.scales) + " |")
    print("|---" * (len(args.scales) + 1) + "|")
    for name, kind in KINDS.items():
        cells = []
        for scale in args.scales:
            means = np.mean([trial(*kind, scale, seed) for seed in range(args.sets)], axis=0)
            cells.append(", ".join(f"{mean:.2f}" for mean in means))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
