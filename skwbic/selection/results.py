"""The one table in which every selector gives its results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from skwbic.inference.criteria.table import FACTORS
from skwbic.inference.measurement import Measurement
from skwbic.numerics.arrays import Array

TIE = 1e-7
"""Scores closer than this, in nats, differ by rounding."""


def winner(log_posterior: Array, *sizes: Sequence[float] | Array) -> int:
    """Return the position of the best. Ties go to the smallest, by each of `sizes` in turn."""
    tied = np.flatnonzero(log_posterior >= log_posterior.max() - TIE)
    return int(tied[np.lexsort([np.asarray(size)[tied] for size in sizes[::-1]])[0]])


def ranks(log_posterior: Array, best: int) -> Array:
    """Rank from 1, which only the winner gets."""
    return rankdata(np.where(np.arange(len(log_posterior)) == best, -np.inf, -log_posterior), "min")


def score_columns(found: dict[str, Sequence[Measurement]]) -> dict[str, Any]:
    """Return the columns of each criterion's measurements; the first criterion is the score."""
    (criterion, chosen), *extras = found.items()
    scores = np.array([each.value for each in chosen])
    columns = {
        "score": scores,
        "score_error": np.array([each.standard_error for each in chosen]),
        "status": [each.status for each in chosen],
        criterion: FACTORS[criterion] * scores,
    }
    notes = [list(each.notes) for each in chosen]
    for name, extra in extras:
        columns[name] = FACTORS[name] * np.array([each.value for each in extra])
        columns[f"{name}_error"] = abs(FACTORS[name]) * np.array([x.standard_error for x in extra])
        for own, each in zip(notes, extra, strict=True):
            own += [f"{name}: {note}" for note in each.notes if note not in own]
    return columns | {"note": [" ".join(own) for own in notes]}


def results_table(
    names: Sequence[str],
    params: Sequence[dict[str, Any]],
    columns: dict[str, Any],
    weights: Array,
    rank: Array,
) -> dict[str, Any]:
    """Return `results_`, ready for a data frame."""
    return {"name": list(names), "params": list(params), **columns, "weight": weights, "rank": rank}
