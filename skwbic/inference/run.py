"""What an engine keeps between steps, and the one rule by which it lengthens and stops."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from skwbic.inference.measurement import Measurement, Quantity
from skwbic.numerics.arrays import Array

LEAST_GROWTH, MOST_GROWTH = 1.5, 3.0
"""The factors by which a run is lengthened."""
SAFETY = 1.2
"""A run is lengthened this much more than its error calls for, so as not to miss `tol` narrowly."""
VARIANCE_TOLERANCE = 0.02
"""The relative error that is good enough for a learning coefficient."""
ROUNDING_TOLERANCE = 1e-10
"""The relative error that is good enough for anything, since rounding allows little better."""
QUIET_SECONDS = 2.0
"""How long a run goes on before it shows its progress."""

Source: TypeAlias = Callable[[int, np.random.Generator], Array]
"""Gives so many nearly independent draws, one a row. Rows i, i + 8, ... are one of 8 chains."""


@runtime_checkable
class ControlledSource(Protocol):
    """A `Source` that can cancel some of the noise in an average over its draws."""

    def controls(self, draws: Array) -> Array:
        """Return functions whose mean is zero, in shape (draws, functions)."""


class Settings(NamedTuple):
    """An estimator's sampling parameters. None leaves the choice to the engine."""

    tol: float = 0.1
    n_walkers: int | None = None
    max_steps: int | None = None
    seed: int = 0

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return a stream that depends on the seed and `purpose` alone, not on earlier requests."""
        return np.random.default_rng([self.seed, *purpose])


class Goal(NamedTuple):
    """What lets one request stop short of `tol`."""

    floor: float = -np.inf
    """A value that is surely below it is of no interest. Infinity asks for the first estimate."""
    deadline: float = np.inf
    """As `time.time` gives it."""
    label: str = ""
    """If given, a long run shows its progress under this name."""


TO_TOL = Goal()


class Run(ABC):
    """The state of an engine at one beta. It pickles, so it keeps no emcee object or generator.

    It decides neither how long to go on, which `Refinement` does, nor whether it has mixed,
    which `summarise` does. It may veto the second.
    """

    quantities: tuple[Quantity, ...]
    """What it measures. The error of the first sets the pace."""
    first_steps: int
    max_steps: int
    """The cap, unless the settings give one."""
    starts_afresh = False
    """Whether an estimate rests on the latest steps alone, and not on all of them."""
    remedy = "Raise max_steps."
    """What to do if it does not mix."""

    @abstractmethod
    def advance(self, n_steps: int) -> None:
        """Take more steps."""

    @abstractmethod
    def estimate(self, quantity: Quantity) -> Measurement:
        """Estimate from the steps so far, changing nothing.

        "short" asks for more steps, whatever the error. A note on an approximate value says that
        more steps would not help.
        """

    def source(self) -> Source | None:
        """Return draws that start from the walkers as they stand, whatever steps follow."""
        return None


def growth(error: float, tol: float) -> float:
    """Return the factor by which to lengthen a run that has this error."""
    return float(np.clip(SAFETY * (error / tol) ** 2, LEAST_GROWTH, MOST_GROWTH))


R = TypeVar("R", bound=Run)


class Refinement(Generic[R]):
    """A run, with the estimates of each of its stages.

    The stages depend on the settings alone, and a request gets the first one that serves it. So
    no step is taken twice, and no answer depends on what was asked before.
    """

    def __init__(self, run: R, settings: Settings) -> None:
        self.run, self.tol = run, settings.tol
        self.steps_left = settings.max_steps or run.max_steps
        self._length, self._seconds = 0, 0.0
        self._stages: list[dict[Quantity, Measurement]] = []
        self._source: Source | None = None

    def measure(self, quantity: Quantity, goal: Goal = TO_TOL) -> Measurement:
        """Refine until `tol` or the `goal` is met, or the cap is reached."""
        is_variance = quantity is Quantity.LEARNING_COEFFICIENT
        relative = VARIANCE_TOLERANCE if is_variance else ROUNDING_TOLERANCE
        started = time.time()
        for found, is_latest in self._estimates(quantity):
            tol = max(self.tol, relative * abs(found.value))
            if not found.is_pending and (found.error <= tol or found.notes):
                return found
            if not found.is_pending:
                found = found._replace(status="short")
            if found.is_below(goal.floor):
                return found
            if is_latest and time.time() + LEAST_GROWTH * self._seconds >= goal.deadline:
                return found.noted(_shortfall(found, tol, "Raise max_time."))
            if goal.label and time.time() > started + QUIET_SECONDS:
                state = f"{found.value:.2f} ± {found.error:.2g}, {found.status}"
                print(f"\r{goal.label}: {state} after {self._length:,} steps", file=sys.stderr)
        remedy = self.run.remedy if found.status == "unmixed" else "Raise max_steps to shrink it."
        return found.noted(_shortfall(found, tol, remedy))

    def source(self) -> tuple[Source, str | None]:
        """Return draws from the first stage that has mixed; else from the last, with a note."""
        for found, _ in self._estimates(self.run.quantities[0]):
            if found.status != "unmixed":
                assert self._source is not None
                return self._source, None
        last = self.run.source()
        assert last is not None
        return last, f"The sampler has not mixed, so its draws may mislead. {self.run.remedy}"

    def _estimates(self, quantity: Quantity) -> Iterator[tuple[Measurement, bool]]:
        """Yield each stage's estimate, and whether the next one needs new steps."""
        for index in count():
            if index == len(self._stages):
                if not self.steps_left:
                    return
                self._add_stage()
            is_latest = index == len(self._stages) - 1
            yield self._latest(quantity) if is_latest else self._stages[index][quantity], is_latest

    def _latest(self, quantity: Quantity) -> Measurement:
        if quantity not in self._stages[-1]:
            self._stages[-1][quantity] = self.run.estimate(quantity)
        return self._stages[-1][quantity]

    def _add_stage(self) -> None:
        run, length = self.run, self.run.first_steps
        if self._stages:
            lead, *_ = (self._latest(quantity) for quantity in run.quantities)
            error = 0.0 if lead.status == "unmixed" else lead.error
            length = int(np.ceil(self._length * growth(error, self.tol)))
        kept = 0 if run.starts_afresh else self._length
        n_steps = length - kept if 2 * (length - kept) <= self.steps_left else self.steps_left
        started = time.time()
        run.advance(n_steps)
        self._seconds = time.time() - started
        self._length, self.steps_left = kept + n_steps, self.steps_left - n_steps
        self._stages.append({})
        if self._source is None and self._latest(run.quantities[0]).status != "unmixed":
            self._source = run.source()


def _shortfall(found: Measurement, tol: float, remedy: str) -> str:
    if found.status == "unmixed":
        return (
            "The sampler has not mixed: its walkers still drift or keep apart, so the value has no "
            f"standard error, and may be off by {found.error:.2g} or by far more. {remedy}"
        )
    if found.error <= tol:
        return f"Sampling stopped too early for its error of {found.error:.2g} to be sure. {remedy}"
    return f"Sampling stopped at an error of {found.error:.2g}, above tol={tol:.2g}. {remedy}"
