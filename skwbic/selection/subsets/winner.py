"""Gives the winning subset, which was fitted to a bare design, the user's names and frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.columns import Column, Schema, as_frame, is_frame, read_column
from skwbic.estimators.inputs.validation import check_complete
from skwbic.numerics.arrays import Array
from skwbic.selection.subsets.effects import Effects
from skwbic.selection.subsets.submodels import Terms


@dataclass(frozen=True)
class FrameReader:
    """Makes the `held` terms from a frame that has the `support`'s columns, among any others."""

    schema: Schema
    effects: Effects
    held: Array
    support: Array

    def __call__(self, X: Any) -> Any:
        if not is_frame(X) or not all(isinstance(name, str) for name in as_frame(X).columns):
            return X
        frame, columns = as_frame(X), {}
        for name, levels, is_used in zip(*self.schema[:2], self.support, strict=True):
            if is_used and name not in frame.columns:
                raise ValueError(f"X has no column {name!r}, which the chosen subset holds.")
            idle = Column(name, np.zeros(len(frame)), levels)
            columns[name] = read_column(frame.get_column(name)) if is_used else idle
        check_complete(columns)
        design = self.effects.design(self.schema.dummies(self.schema.read(columns)))
        return Terms(self.held).transform(design)


def hand_over(winner: Any, reader: FrameReader) -> None:
    """Name the terms of one of skwbic's estimators, and let it read frames by `reader`."""
    if fitted := Fitted.of(winner):
        form = "{}" if reader.effects.is_raw else "orthogonal({})"
        names = [form.format(x) for x in np.array(reader.effects.term_names)[reader.held]]
        fitted.adopt(names or ["(none)"], reader)
