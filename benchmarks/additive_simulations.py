"""How often is an absent effect chosen, and a real one found, where two formulas meet?"""

import argparse

import numpy as np
from scipy.special import expit

from skwbic import BayesAdditiveClassifier, BayesAdditiveRegressor

# The simpler formula, the richer one, and what only the richer one can fit, in noise deviations.
QUESTIONS = {
    "curve": ("x0", "s(x0)", lambda X, rng: 0.2 * (X[:, 0] ** 2 - 1)),
    "wiggle": ("x0", "s(x0)", lambda X, rng: 0.4 * np.sin(3 * X[:, 0])),
    "column": ("x0", "x0 + s(x1)", lambda X, rng: 0.25 * X[:, 1]),
    "groups": ("x0", "x0 + (1 | x2)", lambda X, rng: rng.normal(0, 0.4, 15)[X[:, 2].astype(int)]),
    "slopes": (
        "x0 + (1 | x2)",
        "x0 + (x0 | x2)",
        lambda X, rng: X[:, 0] * rng.normal(0, 0.45, 15)[X[:, 2].astype(int)],
    ),
}


def chosen(question, size, n_rows, family, criteria, seed):
    """Return whether each criterion prefers the richer formula, where its part has this `size`."""
    rng, (*formulas, effect) = np.random.default_rng(seed), QUESTIONS[question]
    X = np.c_[rng.normal(size=(n_rows, 2)), np.arange(n_rows) % 15]
    eta = 0.7 * X[:, 0] + size * np.sqrt(150 / n_rows) * effect(X, rng)
    if question == "slopes":
        eta += rng.normal(0, 0.7, 15)[X[:, 2].astype(int)]
    if family == "normal":
        kind, y = BayesAdditiveRegressor, eta + rng.normal(size=n_rows)
    else:
        kind, y = BayesAdditiveClassifier, rng.random(n_rows) < expit(2 * eta)
    simple, rich = (kind(formula, tol=0.2, random_state=seed).fit(X, y) for formula in formulas)
    return [rich.criterion(name).score > simple.criterion(name).score for name in criteria]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--family", default="normal", choices=["normal", "logistic"])
    parser.add_argument("--criteria", nargs="+", default=["log_marginal_likelihood", "bic"])
    arguments = parser.parse_args()
    print(f"Shares that choose the richer formula, by {', '.join(arguments.criteria)}")
    for question in QUESTIONS:
        for size in [1] if question == "wiggle" else [0, 1]:
            options = question, size, arguments.rows, arguments.family, arguments.criteria
            shares = np.mean([chosen(*options, seed) for seed in range(arguments.sets)], axis=0)
            print(
                f"{question:8}{'real' if size else 'absent':8}",
                *(f"{x:.2f}" for x in shares),
                flush=True,
            )
