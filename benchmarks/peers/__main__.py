"""CPU time to reach 0.1 nats, beside general samplers: `python -m benchmarks.peers`.

The error is the root mean square over seeds about an independent value. A peer's time is scaled
by (error / 0.1)², up or down; nautilus, whose cost is nearly all set-up, and skwbic are scaled
only up. Needs `pip install ".[benchmark]"`.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import argparse
from time import process_time

import numpy as np

from benchmarks.peers.problems import PROBLEMS
from benchmarks.peers.samplers import PEERS, ours

TARGET = 0.1


def measure(run, truth, seconds, *, scales_down):
    """Run 4 to 40 seeds, for about `seconds`; return their count, error, time and scaled time."""
    results, start = [], process_time()
    while len(results) < 4 or (len(results) < 40 and process_time() - start < seconds):
        results.append(run(len(results)))
        if np.isnan(results[-1][0]):
            break
    estimates, times = np.transpose(results)
    error = np.sqrt(np.mean((estimates - truth) ** 2))
    factor = np.nan_to_num((error / TARGET) ** 2, nan=1.0)
    return len(results), error, times.mean(), times.mean() * max(factor, 0 if scales_down else 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--criteria", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seconds", type=float, default=40, help="for the seeds of one row")
    options = parser.parse_args()

    print("| Problem | Criterion | Sampler | Set-up (s) | Seeds | Error ", end="")
    print("| A run (s) | To 0.1 (s) | Ratio |")
    print("|---" * 9 + "|")
    for name in options.problems:
        problem = PROBLEMS[name]()
        for criterion in [each for each in options.criteria if each in problem.truth]:
            baseline = None
            samplers = {"skwbic": lambda problem, c=criterion: ours(problem, c), **PEERS[criterion]}
            for label, prepare in samplers.items():
                start = process_time()
                run = prepare(problem)
                set_up = process_time() - start
                scales_down = label not in ("skwbic", "nautilus")
                with np.errstate(all="ignore"):
                    seeds, error, a_run, scaled = measure(
                        run, problem.truth[criterion], options.seconds, scales_down=scales_down
                    )
                baseline = baseline or scaled
                shown, more = ("unfinished", "> ") if np.isnan(error) else (f"{error:.2g}", "")
                print(
                    f"| {name} | {criterion} | {label} | {set_up:.1f} | {seeds} | {shown} "
                    f"| {a_run:.3g} | {more}{scaled:.3g} | {more}{scaled / baseline:,.1f} |",
                    flush=True,
                )


main()
