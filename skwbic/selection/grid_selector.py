"""What the selectors over an estimator and a grid share."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.lifecycle import draw_seed
from skwbic.estimators.inputs.columns import read_columns
from skwbic.estimators.inputs.validation import check_complete
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import log_model_prior
from skwbic.selection.base import BaseSelector
from skwbic.selection.candidates.averaging import Committee
from skwbic.selection.candidates.candidate import Candidate, fit_candidates
from skwbic.selection.candidates.grid import (
    Entry,
    cut_notes,
    default_degrees,
    expand,
    smooth_entry,
)
from skwbic.selection.candidates.wrappers import final_step
from skwbic.selection.parallel import Workers
from skwbic.selection.report import edge_notes
from skwbic.selection.results import ranks, results_table, winner


class GridSelector(BaseSelector):
    """A selector over `estimator` and `param_grid`."""

    _most_default_slopes = 500

    @property
    def _has_default_grid(self) -> bool:
        return self.estimator is None and self.param_grid is None

    def _committee_for(self, X: Any) -> Committee:
        committee = self._committee()
        if self._has_default_grid:  # the smooth takes missing values, but need not be the winner
            check_complete(read_columns(X))
        return committee

    def _entries(self, X: Any, sample_weight: ArrayLike | None = None) -> list[Entry]:
        """Return the unfitted candidates."""
        grid = self.param_grid
        if self._has_default_grid:
            grid = {"degree": default_degrees(X, sample_weight, self._most_default_slopes)}
            if not grid["degree"]:
                return [smooth_entry(draw_seed(self.random_state))]
        return expand(self.estimator, grid, draw_seed(self.random_state))

    def _fit_candidates(
        self, entries: Sequence[Entry], X: Any, y: Any, params: dict[str, Any], workers: Workers
    ) -> list[Candidate]:
        """Fit the candidates, and record the columns of X."""
        candidates = fit_candidates(entries, X, y, params, workers)
        for name in ("n_features_in_", "feature_names_in_"):
            with suppress(AttributeError):
                setattr(self, name, getattr(candidates[0].estimator, name))
        self._cut_notes_: list[str] = []
        self._stop_notes_: list[str] = []
        if self._has_default_grid and "degree" in entries[0].params:
            # On few distinct values higher degrees repeat a model, and would multiply its weight.
            sizes = [candidate.model.n_parameters for candidate in candidates]
            candidates = candidates[: sizes.index(max(sizes)) + 1]
            if len(candidates) == len(entries):
                self._cut_notes_ = cut_notes(len(entries) - 1, Fitted(candidates[0].final).schema)
        return candidates

    def _log_prior(self, candidates: Sequence[Candidate]) -> Array:
        """Return the log of `model_prior`, or else of the weights that the models declare."""
        counts_parameters = getattr(self, "criterion", None) in ("bic", "aic", "aicc")
        declared = [
            0.0 if counts_parameters else each.model.log_prior_weight for each in candidates
        ]
        return log_model_prior(self.model_prior, declared)

    def _notes_on_grid(self) -> list[str]:
        winner, params = self._winner(), self.results_["params"]
        most = {"n_components": getattr(self, "n_features_in_", 0)}  # of a step such as PCA
        if "n_components" in final_step(self.best_estimator_).get_params():
            most = {}
        notes = edge_notes(params, self.best_index_, most | (winner.largest() if winner else {}))
        if notes and self._has_default_grid:
            notes[-1] += " Pass BayesPolyRegressor() and a grid to do so."
        return notes + self._cut_notes_ + self._stop_notes_

    def _conclude(
        self, candidates: Sequence[Candidate], log_weights: Array, columns: dict[str, Any]
    ) -> None:
        """Record the results. `columns` has "score"; of tied candidates the simplest wins."""
        params = [candidate.params for candidate in candidates]
        sizes = np.array([candidate.model.n_parameters for candidate in candidates])
        # On few distinct values a higher degree or rank adds no parameter.
        asked = [sum(int(x) for x in each.values() if isinstance(x, Integral)) for each in params]
        best, self.model_weights_ = winner(log_weights, sizes, asked), softmax(log_weights)
        by_parameter = {
            f"param_{key}": _column([each.get(key) for each in params])
            for key in dict.fromkeys(key for each in params for key in each)
        }
        self.results_ = results_table(
            [candidate.name for candidate in candidates],
            params,
            by_parameter | {"n_parameters": sizes} | columns,
            self.model_weights_,
            ranks(log_weights, best),
        )
        self.estimators_ = [candidate.estimator for candidate in candidates]
        self.best_index_, self.best_params_ = int(best), params[best]
        self.best_score_ = float(columns["score"][best])
        self.best_estimator_ = self.estimators_[best]


def _column(values: list[Any]) -> Array:
    if all(isinstance(value, Real) for value in values):
        return np.array(values)
    return np.fromiter(values, dtype=object)
