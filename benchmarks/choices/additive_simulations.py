"""How often is an absent effect chosen, and a real one found, where two formulas meet?"""

import argparse

import numpy as np
from scipy.special import expit

from skwbic import BayesAdditiveClassifier, BayesAdditiveRegressor, SubsetSelector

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


def observe(eta, family, rng):
    """Return the estimator's class, and y."""
    if family == "normal":
        return BayesAdditiveRegressor, eta + rng.normal(size=len(eta))
    return BayesAdditiveClassifier, rng.random(len(eta)) < expit(2 * eta)


def chosen(question, size, n_rows, family, criteria, seed):
    """Return whether each criterion prefers the richer formula, where its part has this `size`."""
    rng, (*formulas, effect) = np.random.default_rng(seed), QUESTIONS[question]
    X = np.c_[rng.normal(size=(n_rows, 2)), np.arange(n_rows) % 15]
    eta = 0.7 * X[:, 0] + size * np.sqrt(150 / n_rows) * effect(X, rng)
    if question == "slopes":
        eta += rng.normal(0, 0.7, 15)[X[:, 2].astype(int)]
    kind, y = observe(eta, family, rng)
    simple, rich = (kind(formula, tol=0.2, random_state=seed).fit(X, y) for formula in formulas)
    return [rich.criterion(name).score > simple.criterion(name).score for name in criteria]


def called(n_rows, family, criterion, seed):
    """Return what `SubsetSelector` calls likely, of a curved, a straight and an idle column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    eta = 0.7 * X[:, 0] + 0.7 * X[:, 1] + np.sqrt(150 / n_rows) * 0.2 * (X[:, 0] ** 2 - 1)
    kind, y = observe(eta, family, rng)
    effects = SubsetSelector(kind(), criterion=criterion, random_state=seed).fit(X, y).effects_
    found = dict(zip(effects["name"], effects["inclusion_probability"], strict=True))
    return [found[name] > 0.5 for name in ("s(x0)", "s(x1)", "x2")]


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
    print("SubsetSelector finds the curve, calls the straight column curved, takes the idle one")
    for name in arguments.criteria:
        found = [called(arguments.rows, arguments.family, name, i) for i in range(arguments.sets)]
        print(f"{name:24}", *(f"{x:.2f}" for x in np.mean(found, axis=0)))
