"""The CPU seconds of WBIC, the marginal likelihood and `predict`, for a curve on many rows."""

import argparse
import time

import numpy as np
from scipy import stats

from skwbic import BayesCurveRegressor

WIDE, POSITIVE, PLACE = stats.norm(0, 10), stats.loguniform(0.01, 100), stats.uniform(0, 10)
CURVES = {
    "decay": (lambda x, a, b, c: a * np.exp(-b * x) + c, [WIDE, POSITIVE, WIDE], [5, 0.7, 1]),
    "logistic": (
        lambda x, a, b, c: a / (1 + np.exp(-b * (x - c))),
        [POSITIVE, WIDE, PLACE],
        [5, 1.5, 4],
    ),
    "wave": (
        lambda x, a, b, c: a * np.sin(c * x) + b * np.cos(c * x),
        [WIDE, WIDE, PLACE],
        [1, 1, 7],
    ),
    "peak of any width": (
        lambda x, a, b, c: a * np.exp(-(((x - c) / b) ** 2)),
        [WIDE, POSITIVE, PLACE],
        [3, 0.5, 6],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    rng, n = np.random.default_rng(0), parser.parse_args().rows
    x = rng.uniform(0, 10, n)
    print("| Curve | WBIC | Marginal likelihood | Predictions | All |\n|---|---|---|---|---|")
    for name, (func, priors, truth) in CURVES.items():
        model = BayesCurveRegressor(func, dict(zip("abc", priors, strict=True)), random_state=0)
        y, times = func(x, *truth) + rng.normal(0, 0.3, n), [time.process_time()]
        model.fit(x[:, None], y).criterion("wbic")
        times.append(time.process_time())
        model.criterion("log_marginal_likelihood")
        times.append(time.process_time())
        model.predict(x[:, None])
        spans = np.diff([*times, time.process_time()])
        print(f"| {name} |", " | ".join(f"{span:.2f}" for span in [*spans, spans.sum()]), "|")


if __name__ == "__main__":
    main()
