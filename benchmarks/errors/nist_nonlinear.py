"""Does a curve's maximum of the likelihood match NIST's, from wide priors and no starting values?

Each parameter's prior is normal about zero, with `--spread` times the larger of NIST's two
starting values as its standard deviation, so it gives away neither the sign nor the digits.
`--prior loguniform` gives the sign, and spans `--spread` squared on either side of the starts.
The residual sum of squares is recomputed in extended precision from `max_likelihood_params_`.
The data are NIST's Statistical Reference Datasets.
"""

import argparse
import re
import time
import warnings
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy import stats

from skwbic import BayesCurveRegressor


def saturation(x, b1, b2):
    return b1 * (1 - exp(-b2 * x))


def peaks(x, b1, b2, b3, b4, b5, b6, b7, b8):
    return b1 * exp(-b2 * x) + b3 * exp(-(((x - b4) / b5) ** 2)) + b6 * exp(-(((x - b7) / b8) ** 2))


def decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


def cubic_ratio(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + x * (b2 + x * (b3 + x * b4))) / (1 + x * (b5 + x * (b6 + x * b7)))


def cycles(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    terms = [(12, b2, b3), (b4, b5, b6), (b7, b8, b9)]
    return b1 + sum(a * cos(2 * pi * x / p) + b * sin(2 * pi * x / p) for p, a, b in terms)


CURVES = {
    "Misra1a": saturation,
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Chwirut1": lambda x, b1, b2, b3: exp(-b1 * x) / (b2 + b3 * x),
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "Lanczos3": decays,
    "Gauss1": peaks,
    "Gauss2": peaks,
    "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[:, 0] * exp(-b3 * x[:, 1]),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Lanczos1": decays,
    "Lanczos2": decays,
    "Gauss3": peaks,
    "Hahn1": cubic_ratio,
    "Roszman1": lambda x, b1, b2, b3, b4: b1 - b2 * x - arctan(b3 / (x - b4)) / pi,
    "ENSO": cycles,
    "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "Thurber": cubic_ratio,
    "BoxBOD": saturation,
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
    "Eckerle4": lambda x, b1, b2, b3: b1 / b2 * exp(-0.5 * ((x - b3) / b2) ** 2),
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
}


def read_problem(path):
    """Return X and y in extended precision, the starts by name, the certified RSS and the level."""
    text = path.read_text()
    table = np.array([line.split() for line in text.splitlines()[60:] if line.strip()])
    table = table.astype(np.longdouble)
    y = np.log(table[:, 0]) if path.stem == "Nelson" else table[:, 0]
    starts = re.findall(r"^ +(b\d) = +(\S+) +(\S+) +(\S+) +\S+\s*$", text, flags=re.MULTILINE)
    rss = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    level = re.search(r"(\w+) Level of Difficulty", text)[1].lower()
    return table[:, 1:], y, {name: np.array(row, dtype=float) for name, *row in starts}, rss, level


def wide_prior(values, kind, spread):
    """Return a prior from the two starts in `values`; the third entry gives only a sign."""
    low, high = np.sort(np.abs(values[:2]))
    if kind == "loguniform" and values[2] > 0:
        return stats.loguniform(low / spread**2, high * spread**2)
    return stats.norm(0, spread * high)


def solve(path, kind="normal", spread=3.0):
    """Return the level, RSS over the certified one, and whether the fit warned."""
    X, y, starts, certified, level = read_problem(path)
    func = CURVES[path.stem]
    prior = {name: wide_prior(values, kind, spread) for name, values in starts.items()}
    model = BayesCurveRegressor(func, prior).fit(X.astype(float), y.astype(float))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        best = model.max_likelihood_params_
    rss = np.sum((y - func(X[:, 0] if X.shape[1] == 1 else X, **best)) ** 2)
    return level, float(rss / certified), bool(caught)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds Misra1a.dat and the other files")
    parser.add_argument("--prior", choices=["normal", "loguniform"], default="normal")
    parser.add_argument("--spread", type=float, default=3.0)
    parser.add_argument("--problems", nargs="+", default=list(CURVES))
    args = parser.parse_args()
    print("| Problem | Difficulty | Digits of RSS | RSS / certified | Warned | CPU s |")
    print("|---|---|---|---|---|---|")
    for name in args.problems:
        start = time.process_time()
        level, ratio, warned = solve(args.folder / f"{name}.dat", args.prior, args.spread)
        digits, seconds = -np.log10(max(abs(ratio - 1), 1e-11)), time.process_time() - start
        flag = "yes" if warned else "no"
        print(f"| {name} | {level} | {digits:.1f} | {ratio:.5g} | {flag} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
