"""Finds the column of X that tells the time, and checks that the rows are its consecutive steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skwbic.numerics.arrays import Array

EVEN = 0.2
"""The share by which a step may differ from the usual one, as months do."""
LEAST_TIMES = 8
MOSTLY = 0.6
"""With this share of even steps, numbers are taken for times."""
DISTINCT = 0.9
"""The share of distinct values that makes evenly spaced numbers times, whatever their order."""
COUNT_ROWS = "If the rows are consecutive steps all the same, give X their number for the time."


def _are_even(steps: Array, step: float) -> Array:
    return np.abs(steps - step) < EVEN * abs(step)


def _usual(steps: Array) -> float:
    """Return a median of the steps that is free of their sign, and is one of them."""
    return float(steps[np.argsort(np.abs(steps), kind="stable")[(len(steps) - 1) // 2]])


def ticks(values: Array) -> bool:
    """Whether the values rise, or fall, by even steps."""
    steps = np.diff(values)
    return len(steps) > 0 and bool(_are_even(steps, _usual(steps)).all())


def _looks_like_time(values: Array, *, is_alone: bool) -> bool:
    """Whether numbers are mostly evenly spaced, as measurements are not unless they tie."""
    gaps, steps = np.diff(np.unique(values)), np.diff(values)
    if len(gaps) + 1 < LEAST_TIMES or _are_even(gaps, _usual(gaps)).mean() < MOSTLY:
        return False
    runs_on = _are_even(np.abs(steps), _usual(gaps)) | (steps == 0)
    return len(gaps) >= DISTINCT * len(steps) or (is_alone and runs_on.mean() >= DISTINCT)


def _fault(values: Array) -> str:
    """Say why the times do not tick."""
    steps = np.diff(values)
    if len(np.unique(values)) < len(values):
        row = np.setdiff1d(np.arange(len(values)), np.unique(values, return_index=True)[1])[0]
        return f"has repeated times, first in row {row}. Average the rows of each time."
    if np.any(back := steps * (values[-1] - values[0]) < 0):
        return f"is out of order at row {back.argmax() + 1}. Sort the rows by it."
    row = _are_even(steps, _usual(steps)).argmin() + 1
    return f"has a gap or an uneven step before row {row}. Use a stretch that has none."


class Clock(NamedTuple):
    """A column whose rows are even steps of time."""

    column: int
    name: str
    last: float
    step: float

    def check_next(self, X: Array) -> None:
        """Refuse rows that are not the steps which follow the last."""
        is_next = _are_even(np.diff(X[:, self.column], prepend=self.last), self.step)
        if not is_next.all():
            raise ValueError(
                f"A forecast is for consecutive steps after the last row of the fit, but in row "
                f"{is_next.argmin()} of X, {self.name!r} is not the next time. Pass every step up "
                "to the one you want, in order, or use predict for the trend."
            )


def find_clock(X: Array, names: Sequence[str], dates: Sequence[str]) -> Clock | None:
    """Return the column of times, or None if there is none. Times that do not tick are refused."""
    times = [
        i
        for i, values in enumerate(X.T)
        if names[i] in dates or _looks_like_time(values, is_alone=X.shape[1] == 1)
    ]
    for i in times:
        if ticks(X[:, i]):
            return Clock(i, names[i], X[-1, i], _usual(np.diff(X[:, i])))
    if times:
        raise ValueError(
            f"ar_order takes the rows as consecutive steps of time, but column {names[times[0]]!r} "
            f"{_fault(X[:, times[0]])} {COUNT_ROWS}"
        )
    return None
