"""How fast is the switch distribution, and is its time linear in n?

Times are the least CPU seconds of a few runs, on one core. The plain loop counts in dictionaries
and runs the recursion on Python floats; it must reach the same log probability.
"""

import argparse
import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from skwbic import BayesMarkovChain, BayesPolyRegressor, SwitchSelector


def plain_loop(text, n_orders):
    pairs, contexts = defaultdict(int), defaultdict(int)
    leavable, final, log_total = [0.5 / n_orders] * n_orders, [0.5 / n_orders] * n_orders, 0.0
    for i in range(len(text)):
        for order in range(n_orders):
            probability = 1 / 256
            if i >= order:
                context, pair = text[i - order : i], text[i - order : i + 1]
                probability = (pairs[pair] + 1) / (contexts[context] + 256)
                pairs[pair] += 1
                contexts[context] += 1
            leavable[order] *= probability
            final[order] *= probability
        total, hazard = sum(leavable) + sum(final), 1 / (i + 2)
        share = hazard * sum(leavable) / (2 * n_orders)
        leavable = [(mass * (1 - hazard) + share) / total for mass in leavable]
        final = [(mass + share) / total for mass in final]
        log_total += math.log(total)
    return log_total


def timed(repeats, function, *arguments):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def markov_table(text, repeats):
    print("| Markov orders 0 to 3: bytes | seconds | µs a byte | plain loop, seconds | ratio |")
    print("|---|---|---|---|---|")
    search = SwitchSelector(BayesMarkovChain(n_symbols=256), {"order": range(4)})
    for part in (text[: len(text) // 10], text, text * 10):
        ours, _ = timed(repeats, search.fit, part)
        compared = "- | -"
        if len(part) <= len(text):
            theirs, log_total = timed(repeats, plain_loop, part, 4)
            assert math.isclose(log_total, search.log_marginal_likelihood_, rel_tol=1e-10)
            compared = f"{theirs:.2f} | {theirs / ours:.1f}"
        print(f"| {len(part):,} | {ours:.3f} | {1e6 * ours / len(part):.2f} | {compared} |")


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
