"""Scores a selector's candidates again at each value of one of their parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.wrappers import final_step
from skwbic.selection.grid_selector import GridSelector
from skwbic.selection.judging import score_all
from skwbic.selection.parallel import Workers


class Sweep(NamedTuple):
    """Each criterion's scores and errors, in shape (values, candidates)."""

    names: list[str]
    log_prior: Array
    scores: dict[str, Array]
    errors: dict[str, Array]


def sweep(
    selector: GridSelector,
    data: tuple[Any, Any, dict[str, Any]],
    parameter: str,
    values: Sequence[Any],
    criteria: Sequence[str],
) -> Sweep:
    """Fit to X, y and the `fit` parameters in `data`. `parameter` may be a final step's."""
    (X, y, params), workers = data, Workers.of(selector)
    found: dict[str, list[Any]] = {name: [] for name in criteria}
    for value in values:
        entries = selector._entries(X, params.get("sample_weight"))
        for entry in entries:
            is_outer = parameter.partition("__")[0] in entry.estimator.get_params()
            owner = entry.estimator if is_outer else final_step(entry.estimator)
            owner.set_params(**{parameter: value})
        candidates = selector._fit_candidates(entries, X, y, params, workers)
        log_prior = selector._log_prior(candidates)
        for name, rows in found.items():
            measured = score_all(candidates, name, log_prior, workers)
            rows.append([(each.value, each.standard_error) for each in measured])
    scores, errors = ({name: np.array(found[name])[..., i] for name in found} for i in (0, 1))
    return Sweep([candidate.name for candidate in candidates], log_prior, scores, errors)
