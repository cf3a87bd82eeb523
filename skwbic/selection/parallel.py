"""Runs a selector's tasks through joblib, with a progress bar."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skwbic.inference.run import Goal
from skwbic.numerics.checks import positive
from skwbic.numerics.threads import one_blas_thread

T = TypeVar("T")
BAR_WIDTH = 30


def with_progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yield `items` while drawing a bar on standard error."""

    def draw(done: int) -> None:
        bar = "#" * (BAR_WIDTH * done // total)
        print(f"\r{label} [{bar:<{BAR_WIDTH}}] {done}/{total}", end="", file=sys.stderr, flush=True)

    draw(0)
    for done, item in enumerate(items, start=1):
        draw(done)
        yield item
    print(file=sys.stderr)


def _alone(task: Callable[..., T], *arguments: Any) -> T:
    with one_blas_thread():
        return task(*arguments)


class Workers(NamedTuple):
    """A selector's `n_jobs` and `verbose`, and the end of its `max_time`."""

    n_jobs: int | None = None
    verbose: int = 0
    deadline: float = np.inf

    @classmethod
    def of(cls, selector: Any) -> "Workers":
        """Read a selector's parameters, and start its clock."""
        limit = np.inf if selector.max_time is None else positive(selector.max_time, "max_time")
        return cls(selector.n_jobs, selector.verbose, time.time() + limit)

    @property
    def is_out_of_time(self) -> bool:
        """Whether the deadline has passed."""
        return time.time() >= self.deadline

    def goal(self, floor: float, name: str) -> Goal:
        """Return what to ask of the run of the candidate `name`."""
        return Goal(floor, self.deadline, name if self.verbose else "")

    def map(
        self, task: Callable[..., T], arguments: Sequence[tuple[Any, ...]], label: str
    ) -> list[T]:
        """Return `task(*each)` for each of `arguments`, in order."""
        if not arguments:
            return []
        streams = self.verbose and get_active_backend()[0].supports_return_generator
        parallel = Parallel(self.n_jobs, return_as="generator" if streams else "list")
        results = parallel(delayed(_alone)(task, *each) for each in arguments)
        return list(with_progress(results, len(arguments), label) if self.verbose else results)
