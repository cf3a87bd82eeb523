"""Scores rivals at no more cost than the choice between them needs."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from skwbic.inference.measurement import SURE, Measurement
from skwbic.numerics.arrays import Array

Measure: TypeAlias = Callable[[dict[int, float], bool], list[Measurement]]
"""Takes some rivals' floors by position, and whether this is their first estimate."""


class Standings(NamedTuple):
    """The end of a race."""

    found: list[Measurement]
    doubtful: list[int]
    """The rivals that may still matter, and whose scores carry a note."""
    bar: float
    """A log posterior that the best rival surely reaches."""


def weight_margin(tol: Array) -> Array:
    """Return how far behind a rival must surely be for its error not to show in the weights.

    One that stops at d behind has an error below (d - margin) / SURE. It gives the weights
    exp(-d) times that, which under this margin is less than tol / 3.
    """
    return np.maximum(np.log(3 / (SURE * tol)) - 1, 0)


def race(
    measure: Measure, log_prior: Array, tol: Array, margin: Array | float, bar: float = -np.inf
) -> Standings:
    """Score every rival roughly, and refine each until it meets `tol`, is capped, or is beaten.

    It is beaten once it is surely `margin` behind another, or behind the `bar` of an earlier race.
    """
    stopped_at = np.full(len(log_prior), np.inf)
    found = measure(dict(enumerate(stopped_at)), True)

    def bar_now(*, is_hopeful: bool = False) -> float:
        """A hopeful bar trusts guesses, and that refining will cost the leader one error."""
        reach = [
            each.value - (each.error - left) - SURE * left + log_prior[i]
            for i, each in enumerate(found)
            if each.value > -np.inf and (is_hopeful or each.status != "unmixed")
            for left in [min(each.error, tol[i]) if is_hopeful else each.error]
        ]
        return max([bar, *reach])

    def contenders(bar: float) -> dict[int, float]:
        running = [i for i, each in enumerate(found) if each.value + log_prior[i] > -np.inf]
        floors = bar - log_prior[running] - np.broadcast_to(margin, len(found))[running]
        return {i: x for i, x in zip(running, floors, strict=True) if not found[i].is_below(x)}

    def refine(floors: dict[int, float]) -> bool:
        """Take further those that only a higher floor has stopped; return whether there are any."""
        paused = {
            i: floor
            for i, floor in floors.items()
            if found[i].is_pending and found[i].is_below(stopped_at[i])
        }
        for i, each in zip(paused, measure(paused, False), strict=True):
            found[i], stopped_at[i] = each, paused[i]
        return bool(paused)

    refine(contenders(bar_now(is_hopeful=True)))
    # Refining can lower the leader, and so revive a rival that had stopped as beaten.
    while refine(floors := contenders(bar_now())):
        pass
    for i, each in enumerate(found):
        if each.is_pending and i not in floors:
            found[i] = each.noted("Clearly beaten, so not sampled down to tol.")
    return Standings(found, [i for i in floors if found[i].notes], bar_now())
