"""How often does `check` find fault with a right model, and how often does it find a real misfit?

A misfit counts only in the data sets where its remedy wins by 10 nats, by BIC or by a likelihood
ratio with BIC's penalty. "Cost" is the time of `check` over that of `fit` and one `predict`.
"""

import argparse
import re
import time
from collections import Counter

import numpy as np
from scipy import signal, stats
from scipy.special import expit

from skwbic import BayesAdditiveClassifier, BayesAdditiveRegressor, BayesPolyRegressor

FAMILIES = {
    "normal": lambda eta, rng: rng.normal(eta),
    "student-t": lambda eta, rng: eta + rng.standard_t(4, len(eta)),
    "gamma": lambda eta, rng: rng.gamma(2, np.exp(eta) / 2),
    "lognormal": lambda eta, rng: rng.lognormal(eta),
    "weibull": lambda eta, rng: np.exp(eta) * rng.weibull(1.5, len(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative-binomial": lambda eta, rng: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "zero-inflated-poisson": lambda eta, rng: rng.poisson(
        np.exp(eta) * (rng.random(len(eta)) > 0.3)
    ),
    "binomial": lambda eta, rng: rng.binomial(10, expit(eta)),
    "logistic": lambda eta, rng: rng.random(len(eta)) < expit(eta),
    "ordinal": lambda eta, rng: np.digitize(rng.logistic(eta), [-1, 0.5, 2]),
}


def fitted(family, X, y, formula="x0 + x1 + x2", **rows):
    kind = BayesAdditiveClassifier if family in ("logistic", "ordinal") else BayesAdditiveRegressor
    return kind(formula, family=family).fit(
        X, y, **rows, **{"trials": 10} if family == "binomial" else {}
    )


def table(rng, n, level=1.0):
    """Return a normal, a skewed and a binary column, and a predictor that is linear in them."""
    X = np.c_[rng.normal(size=n), rng.gamma(2, size=n) - 2, rng.random(n) < 0.3]
    return X, level + X @ [0.5, 0.2, -0.4]


def right(family, level=1.0):
    def make(rng, n):
        X, eta = table(rng, n, level)
        return fitted(family, X, FAMILIES[family](eta, rng))

    return make


def censored(rng, n):
    X, eta = table(rng, n)
    y, end = FAMILIES["weibull"](eta, rng), rng.exponential(4, n)
    return fitted("weibull", X, np.minimum(y, end), censored=end < y)


def known_noise(rng, n):
    X, eta = table(rng, n)
    sigma = rng.uniform(0.5, 2, n)
    return BayesPolyRegressor(2, noise_variance=1).fit(X, rng.normal(eta, sigma), sigma=sigma)


def three_classes(rng, n):
    X, eta = table(rng, n)
    return fitted("logistic", X, rng.gumbel(np.c_[eta, 0 * eta, -X[:, 0]]).argmax(axis=1))


def smooth_and_groups(family):
    def make(rng, n):
        (X, eta), groups = table(rng, n), np.arange(n) // 6
        eta += np.sin(2 * X[:, 0]) + rng.normal(0, 0.7, n)[groups]
        formula = "s(x0) + x1 + x2 + (1 | x3)"
        return fitted(family, np.c_[X, groups], FAMILIES[family](eta, rng), formula)

    return make


RIGHT = {family: right(family) for family in FAMILIES} | {
    "logistic, rare events": right("logistic", -2.5),
    "poisson, mostly zeros": right("poisson", -1.5),
    "weibull, censored": censored,
    "known noise": known_noise,
    "three classes": three_classes,
    **{
        f"{name}, smooth and groups": smooth_and_groups(name)
        for name in ("normal", "poisson", "logistic")
    },
}


def against(family, draw, rival=None, formula="x0 + x1 + x2", level=1.0):
    """Return a misfit whose remedy is another family or formula."""

    def make(rng, n):
        X, eta = table(rng, n, level)
        y = draw(X, eta, rng)
        model = fitted(family, X, y)
        return model, (model.bic_ - fitted(rival or family, X, y, formula).bic_) / 2

    return make


def bent(family, size):
    def draw(X, eta, rng):
        return FAMILIES[family](eta - size * X[:, 0] ** 2, rng)

    return against(family, draw, formula="x0 + x1 + x2 + I(x0 ** 2)")


def by_ratio(draw, gain, **options):
    """Return a misfit of the normal model whose remedy gains so much on its residuals."""

    def make(rng, n):
        X, eta = table(rng, n)
        y = eta + draw(X, rng)
        model = BayesPolyRegressor(**options).fit(X, y)
        return model, gain(X, y - model.predict(X)) - np.log(n) / 2

    return make


def serial_gain(X, left):
    return -len(left) / 2 * np.log1p(-(np.corrcoef(left[1:], left[:-1])[0, 1] ** 2))


def spread_gain(X, left):
    slopes = np.linspace(0, 0.5, 26)[:, None] * (X[:, 0] - X[:, 0].mean())
    return len(left) * np.log(left.std() / (left * np.exp(-slopes)).std(axis=1).min())


def scale_gain(X, left):
    return np.sum(stats.norm.logpdf(left, scale=left.std()) - stats.norm.logpdf(left))


def zeros(family):
    return lambda X, eta, rng: (
        FAMILIES[family](eta, rng) * (rng.random(len(eta)) > (0.08 if family == "poisson" else 0.2))
    )


BENDS = {"normal": 0.22, "student-t": 0.27, "gamma": 0.16, "weibull": 0.15, "poisson": 0.17}
BENDS |= {"negative-binomial": 0.27, "binomial": 0.16, "logistic": 0.55, "ordinal": 0.42}
MISFITS = {("shape", family): bent(family, size) for family, size in BENDS.items()} | {
    ("shape", "a product"): against(
        "normal",
        lambda X, eta, rng: rng.normal(eta + 0.22 * X[:, 0] * X[:, 1]),
        formula="x0 * x1 + x2",
    ),
    ("dispersion", "known noise"): by_ratio(
        lambda X, rng: rng.normal(0, 1.22, len(X)), scale_gain, noise_variance=1
    ),
    ("dispersion", "poisson"): against(
        "poisson",
        lambda X, eta, rng: rng.poisson(rng.gamma(7, np.exp(eta) / 7)),
        "negative-binomial",
    ),
    ("dispersion", "poisson, small counts"): against(
        "poisson",
        lambda X, eta, rng: rng.poisson(rng.gamma(1.5, np.exp(eta) / 1.5)),
        "negative-binomial",
        level=-0.5,
    ),
    ("zeros", "poisson"): against("poisson", zeros("poisson"), "zero-inflated-poisson"),
    ("zeros", "negative-binomial"): against(
        "negative-binomial",
        zeros("negative-binomial"),
        "zero-inflated-negative-binomial",
        level=2.5,
    ),
    ("tails", "normal"): against(
        "normal", lambda X, eta, rng: FAMILIES["student-t"](eta, rng), "student-t"
    ),
    ("tails", "student-t"): against("student-t", lambda X, eta, rng: rng.normal(eta), "normal"),
    ("tails", "gamma"): against("gamma", lambda X, eta, rng: rng.lognormal(eta, 0.7), "lognormal"),
    ("spread", "ordinal"): against(
        "ordinal",
        lambda X, eta, rng: np.digitize(rng.logistic(eta, np.exp(0.9 * X[:, 0])), [0, 2]),
        "logistic",
    ),
    ("serial", "normal"): by_ratio(
        lambda X, rng: signal.lfilter([1], [1, -0.3], rng.normal(size=len(X))), serial_gain
    ),
    ("spread", "normal"): by_ratio(
        lambda X, rng: rng.normal(0, np.exp(0.22 * X[:, 0])), spread_gain
    ),
}


def false_findings(make, n, n_sets):
    """Return the share of data sets with a finding, the findings by name, and the cost."""
    rng, found, times = np.random.default_rng(0), [], np.zeros(2)
    for _ in range(n_sets):
        start = time.process_time()
        model = make(rng, n)
        model.predict(np.zeros((1, model.n_features_in_)))
        middle = time.process_time()
        found.append({each.name for each in model.check()} - {"leverage"})
        times += middle - start, time.process_time() - middle
    return (
        np.mean([*map(bool, found)]),
        Counter(x for each in found for x in each),
        times[1] / times[0],
    )


def power(name, make, n, n_sets):
    """Return whether the misfit was named, in each data set where its remedy wins."""
    rng = np.random.default_rng(1)
    fits = (make(rng, n) for _ in range(n_sets))
    return [name in {each.name for each in model.check()} for model, gain in fits if gain >= 10]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    args = parser.parse_args()
    print("| Right model | Any finding | Which | Cost |\n|---|---|---|---|")
    for title, make in RIGHT.items():
        if re.search(args.only, f"right {title}"):
            share, names, cost = false_findings(make, args.rows, args.sets)
            which = ", ".join(f"{name} {count}" for name, count in names.most_common())
            print(f"| {title} | {share:.1%} | {which} | {cost:.2f} |", flush=True)
    print("\n| Misfit | Model | Data sets | Found |\n|---|---|---|---|")
    for (name, title), make in MISFITS.items():
        if re.search(args.only, f"misfit {name} {title}"):
            found = power(name, make, args.rows, args.sets)
            print(f"| {name} | {title} | {len(found)} | {np.mean(found):.0%} |", flush=True)


if __name__ == "__main__":
    main()
