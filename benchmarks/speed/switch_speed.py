"""How fast is the switch distribution, and is its time linear in n?

Times are the least CPU seconds of a few runs, on one core. Two plain loops count in dictionaries,
and must reach the same log probability: one runs the recursion on rescaled Python floats, and the
other in logs, with NumPy across the orders. Neither keeps the paths that the selector does.
"""

import argparse
import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from skwbic import BayesMarkovChain, BayesPolyRegressor, SwitchSelector


def predictions(text, n_orders):
    pairs, contexts = defaultdict(int), defaultdict(int)
    for i in range(len(text)):
        row = [1 / 256] * n_orders
        for order in range(min(n_orders, i + 1)):
            context, pair = text[i - order : i], text[i - order : i + 1]
            row[order] = (pairs[pair] + 1) / (contexts[context] + 256)
            pairs[pair] += 1
            contexts[context] += 1
        yield row


def loop_on_floats(text, n_orders=4):
    leavable, final, log_total = [0.5 / n_orders] * n_orders, [0.5 / n_orders] * n_orders, 0.0
    for i, row in enumerate(predictions(text, n_orders), start=1):
        for order, probability in enumerate(row):
            leavable[order] *= probability
            final[order] *= probability
        total, hazard = sum(leavable) + sum(final), 1 / (i + 1)
        share = hazard * sum(leavable) / (2 * n_orders)
        leavable = [(mass * (1 - hazard) + share) / total for mass in leavable]
        final = [(mass + share) / total for mass in final]
        log_total += math.log(total)
    return log_total


def loop_in_logs(text, n_orders=4):
    leavable = final = fresh = np.full(n_orders, math.log(0.5 / n_orders))
    for i, row in enumerate(map(np.log, predictions(text, n_orders)), start=1):
        share = np.logaddexp.reduce(leavable + row) - math.log(i + 1) + fresh
        leavable = np.logaddexp(leavable + row + math.log(i / (i + 1)), share)
        final = np.logaddexp(final + row, share)
    return np.logaddexp.reduce([*leavable, *final])


def timed(repeats, function, *arguments):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def markov_table(text, repeats):
    print("| Markov orders 0 to 3: bytes | seconds | µs a byte | loop on floats | loop in logs |")
    print("|---|---|---|---|---|")
    chain = BayesMarkovChain(n_symbols=256, concentration=1)
    search = SwitchSelector(chain, {"order": range(4)}, model_prior=np.ones(4))
    for part in (text[: len(text) // 10], text, text * 10):
        ours, _ = timed(repeats, search.fit, part)
        cells = [f"{len(part):,}", f"{ours:.3f}", f"{1e6 * ours / len(part):.2f}", "-", "-"]
        for column, loop in enumerate([loop_on_floats, loop_in_logs] * (part is text), start=3):
            theirs, log_total = timed(repeats, loop, part)
            assert math.isclose(log_total, search.log_marginal_likelihood_, rel_tol=1e-9)
            cells[column] = f"{theirs:.2f} s ({theirs / ours:.1f}x)"
        print(f"| {' | '.join(cells)} |")


def degree_table(sizes, repeats):
    print("| Degrees 0 to 9: rows | seconds | orders of the rows | µs a row and order |")
    print("|---|---|---|---|")
    search = SwitchSelector(BayesPolyRegressor(), {"degree": range(10)}, random_state=0)
    for n in sizes:
        rng = np.random.default_rng(n)
        x = rng.uniform(-2, 2, n)
        seconds, _ = timed(repeats, search.fit, x[:, None], x**3 - x + rng.normal(size=n))
        each = 1e6 * seconds / n / search.n_orders_
        print(f"| {n:,} | {seconds:.2f} | {search.n_orders_} | {each:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds dorian_gray.txt")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    with threadpool_limits(1):
        markov_table((args.data / "dorian_gray.txt").read_bytes(), args.repeats)
        print()
        degree_table(args.rows, args.repeats)
