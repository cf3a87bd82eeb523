"""Seconds and peak memory of every interface, on small and large inputs.

Each row runs in a fresh process with one BLAS thread. A criterion's time excludes `fit`; the
selector (three candidates) and the scorer (three, through GridSearchCV) include it. A step that
passes `--patience` is stopped, and one that warns is starred.
"""

import argparse
import contextlib
import resource
import signal
import warnings
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import skwbic
from skwbic import UndefinedCriterionError, WBICSelector, criterion_scorer

CRITERIA = {"BIC": "bic", "WBIC": "wbic", "Evidence": "log_marginal_likelihood", "LOO": "looic"}
STEPS = ["fit", *CRITERIA, "predict", "interval", "selector", "scorer"]
ONE_COLUMN = ["curve", "histogram", "chain", "autoregression", "piecewise"]


def saturation(x, height, rate):
    return height * np.tanh(rate * x)


def problem(kind, n, n_columns):
    """Return an estimator, a grid of three candidates, X and y."""
    rng = np.random.default_rng(n + n_columns)
    X = rng.standard_t(8, (n, n_columns)) + 0.5 * rng.normal(size=(n, 1))
    trend, noise = X @ rng.normal(0, n_columns**-0.5, n_columns), rng.normal(size=n)
    nested = {"degree": [0, 1, 2]} if n_columns < 5 else {"prior__scale": [0.5, 1, 2]}
    wide = stats.loguniform(0.01, 100)
    return {
        "polynomial": lambda: (skwbic.BayesPolyRegressor(), nested, X, trend + noise),
        "student-t": lambda: (
            skwbic.BayesPolyRegressor(noise="student-t"),
            nested,
            X,
            trend + rng.standard_t(4, n),
        ),
        "logistic": lambda: (
            skwbic.BayesLogisticClassifier(),
            nested,
            X,
            rng.random(n) < expit(trend),
        ),
        "counts": lambda: (skwbic.BayesCountRegressor(), nested, X, rng.poisson(np.exp(trend / 3))),
        "curve": lambda: (
            skwbic.BayesCurveRegressor(saturation, {"height": wide, "rate": wide}),
            {"noise_variance": [None, 1, 2]},
            X,
            3 * np.tanh(X[:, 0]) + noise,
        ),
        "mixture": lambda: (
            skwbic.BayesNormalMixture(2, "diag"),
            {"n_components": [1, 2, 3]},
            rng.normal(size=X.shape) + 4 * (noise[:, None] > 0.3),
            None,
        ),
        "reduced rank": lambda: (
            skwbic.BayesReducedRankRegressor(),
            {"rank": [0, 1, 2]},
            X,
            np.outer(trend, [1, 2, -1]) + rng.normal(size=(n, 3)),
        ),
        "histogram": lambda: (skwbic.BayesHistogram(), {"n_bins": [2, 4, 8]}, X, None),
        "chain": lambda: (skwbic.BayesMarkovChain(), {"order": [0, 1, 2]}, (X > 0) * 1, None),
        "additive": lambda: (
            skwbic.BayesAdditiveRegressor(),
            {"formula": ["x0", "s(x0)", "s(x0) + s(x1)"]},
            X,
            np.tanh(X[:, 0]) + trend + noise,
        ),
        "additive classes": lambda: (
            skwbic.BayesAdditiveClassifier("s(x0) + x1"),
            {"formula": ["x0", "s(x0)", "s(x0) + x1"]},
            X,
            rng.random(n) < expit(np.tanh(2 * X[:, 0]) + trend),
        ),
        "autoregression": lambda: (
            skwbic.BayesPolyRegressor(ar_order=1),
            {"ar_order": [0, 1, 2]},
            np.arange(n)[:, None],
            noise + np.roll(noise, 1),
        ),
        "piecewise": lambda: (
            skwbic.BayesPiecewiseRegressor(),
            {"n_changes": [0, 1, 2]},
            np.arange(n)[:, None],
            noise + (np.arange(n) > n / 3),
        ),
        "SwitchSelector": lambda: (
            skwbic.SwitchSelector(param_grid=nested),
            None,
            X,
            trend + noise,
        ),
        "SubsetSelector": lambda: (skwbic.SubsetSelector(), None, X, trend + noise),
    }[kind]()


KINDS = ["polynomial", "student-t", "logistic", "counts", "curve", "mixture", "reduced rank"]
KINDS += ["histogram", "chain", "additive", "additive classes", "autoregression", "piecewise"]
KINDS += ["SwitchSelector", "SubsetSelector"]


def timed(task, patience):
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(patience)
    # emcee prints its walkers when a step is interrupted.
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(None):
        warnings.simplefilter("always")
        start = perf_counter()
        try:
            task()
        except UndefinedCriterionError:
            return "undefined"
        except NotFittedError:  # fit itself ran out of time
            return ""
        except TimeoutError:
            return f"> {patience}"
        finally:
            signal.alarm(0)
    return f"{float(f'{perf_counter() - start:.2g}'):g}" + "*" * bool(caught)


def row(kind, n, n_columns, patience, steps):
    model, grid, X, y = problem(kind, n, n_columns)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    predict = "predict" if hasattr(model, "predict") else "score_samples"
    tasks = {"fit": lambda: model.fit(X, y), "predict": lambda: getattr(model, predict)(X)}
    if hasattr(model, "predict_interval"):
        tasks["interval"] = lambda: model.predict_interval(X)
    if grid:
        tasks |= {
            label: lambda name=name: model.criterion(name) for label, name in CRITERIA.items()
        }
        tasks["selector"] = lambda: WBICSelector(clone(model), grid).fit(X, y)
        options = {"scoring": criterion_scorer(), "cv": skwbic.FullData(), "error_score": "raise"}
        tasks["scorer"] = lambda: GridSearchCV(model, grid, **options).fit(X, y)
    with threadpool_limits(1):
        cells = [timed(tasks[step], patience) if step in tasks else "" for step in steps]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return " | ".join(["", kind, f"{n:,}", str(n_columns), *cells, str(peak), ""]).strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 5_000, 500_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 20])
    parser.add_argument("--steps", nargs="+", choices=STEPS[1:], default=STEPS[1:])
    parser.add_argument("--patience", type=int, default=30, help="seconds")
    options = parser.parse_args()
    steps = ["fit", *options.steps]

    print(" | ".join(["| Model", "Rows", "Columns", *steps, "Peak MB |"]))
    print("|---" * (len(steps) + 4) + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for kind in options.kinds:
            for n_columns in [1] if kind in ONE_COLUMN else options.columns:
                for n in options.rows:
                    print(
                        pool.submit(row, kind, n, n_columns, options.patience, steps).result(),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
