"""What the TransformedTargetRegressors around a model do to y, and so to its density."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer

from skwbic.exceptions import UndefinedCriterionError
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks
from skwbic.selection.candidates.wrappers import layers

FIRST_STEP, SLOPES_AGREE = 1e-4, 1e-3
"""Differences start at this share of y, and shrink until they agree this closely."""
SAME = 1e-5
"""Values that differ by less than this share of their range differ by rounding."""


class TargetTransform(NamedTuple):
    """The fitted transformers of y, from the first to the last; false if there are none."""

    steps: Sequence[Any]

    @classmethod
    def of(cls, estimator: Any) -> "TargetTransform":
        """Collect those of a fitted `estimator`."""
        return cls([step for each in _wrappers(estimator) for step in _flat(each.transformer_)])

    @classmethod
    def planned(cls, estimator: Any, y: Any) -> "TargetTransform":
        """Return those that `estimator` will have once it is fitted to y."""
        transform = cls([])
        for wrapper in _wrappers(estimator):
            trial = clone(wrapper).set_params(regressor=DummyRegressor(), check_inverse=False)
            modelled = transform.forward(y)
            transform = cls([*transform.steps, *cls.of(trial.fit(modelled, modelled)).steps])
        return transform

    def __bool__(self) -> bool:
        return bool(self.steps)

    def forward(self, y: Any) -> Array:
        """Return the variable that the final step models; NaN outside the transform's domain."""
        return _apply([partial(_forward, each) for each in self.steps], y)

    def inverse(self, modelled: Any) -> Array:
        """Return y in the user's units."""
        return _apply([each.inverse_transform for each in self.steps[::-1]], modelled)

    def check(self, y: Any) -> None:
        """Refuse a transform that is not one-to-one, or in which one row moves another."""
        y, modelled = np.asarray(y, dtype=float), self.forward(y)
        if modelled.shape != y.shape or not _is_same(y, self.inverse(modelled), y):
            raise UndefinedCriterionError(
                "The inverse of the transform does not give y back, so a density of the "
                "transformed y is none of y. Use a transform that is one-to-one."
            )
        some = slice(None, None, -2)
        if not _is_same(modelled[some], self.forward(y[some]), modelled):
            raise UndefinedCriterionError(
                "The transform of one row of y depends on the other rows, as a rank or a "
                "difference does. Use a function of each row alone, or StandardScaler."
            )

    def count_fitted(self, y: Any) -> int:
        """Return how many parameters of the transform's shape were fitted to y."""
        columns, count = _as_columns(y), 0
        for step in self.steps:
            if isinstance(step, PowerTransformer):
                count += len(step.lambdas_)
            elif not isinstance(step, FunctionTransformer) and _learns_shape(step, columns):
                raise UndefinedCriterionError(
                    f"{type(step).__name__} takes its shape from y, by parameters that cannot be "
                    "counted, so any model of its output looks better than it is. Use a fixed "
                    "function of y, or PowerTransformer."
                )
            columns = TargetTransform([step]).forward(columns)
        return count

    def log_jacobian(self, y: Any) -> Array:
        """Return log |det d forward / dy| of each row."""
        y = _as_columns(y)
        spread, width = np.where(np.ptp(y, axis=0) > 0, y.std(axis=0), 1.0), y.shape[1]
        found = np.empty(len(y))
        with np.errstate(all="ignore"):
            for rows in blocks(len(y), width**2, at_least=256):
                slopes = [self._slopes(y[rows], j, spread[j]) for j in range(width)]
                found[rows] = np.linalg.slogdet(np.stack(slopes, axis=1))[1]
        if not np.isfinite(found).all():
            raise UndefinedCriterionError(
                f"The transform of y has no finite, nonzero slope that can be measured at "
                f"y = {', '.join(map(str, y[np.argmin(np.isfinite(found))]))}, so y has no density "
                "there. Use a transform that is smooth at all of y, as log1p is at 0."
            )
        return found

    def _slopes(self, y: Array, column: int, spread: float) -> Array:
        """Return each row's derivatives by one column, or NaN where no step is small enough."""
        centre, found, last = self.forward(y), np.full_like(y, np.nan), np.full_like(y, np.nan)
        size, rows = np.abs(y[:, column]), np.arange(len(y))
        step = FIRST_STEP * np.maximum(size, spread)
        least = np.finfo(float).eps * np.where(size > 0, size, spread)
        while rows.size:
            sides = []
            for sign in (1, -1):
                moved = y[rows]
                moved[:, column] += sign * step[rows]
                run = (moved - y[rows])[:, [column]]
                sides.append((self.forward(moved) - centre[rows]) / run)
            slope = (sides[0] + sides[1]) / 2
            # A kink parts the two sides; a cusp parts one step from the next.
            doubt = np.maximum(np.abs(sides[0] - sides[1]), np.abs(slope - last[rows])).max(axis=1)
            is_settled = doubt < SLOPES_AGREE * np.abs(slope).max(axis=1)
            found[rows[is_settled]], last[rows] = slope[is_settled], slope
            step /= 8
            rows = rows[~is_settled & (step[rows] > least[rows])]
        return found


def is_affine(before: Array, after: Array) -> bool:
    """Whether `after` is a linear function of `before`, with a shift."""
    before, after = (_as_columns(each) - np.mean(each, axis=0) for each in (before, after))
    if not np.isfinite(before).all():
        return False
    before = before / np.where(before.any(axis=0), np.ptp(before, axis=0), 1.0)
    return _is_same(after, before @ np.linalg.lstsq(before, after, rcond=None)[0], after)


def _is_same(first: Array, second: Array, reference: Array) -> bool:
    return np.allclose(first, second, rtol=1e-12, atol=SAME * np.ptp(reference, axis=0))


def _learns_shape(step: Any, y: Array) -> bool:
    """Whether `step` comes out otherwise, beyond location and scale, from half of y."""
    whole = TargetTransform([step]).forward(y)
    halves = np.array_split(y[np.argsort(y[:, 0])], 2)
    refitted = (TargetTransform([clone(step).fit(half)]).forward(y) for half in halves)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of how few rows a half has
        return not is_affine(y, whole) and not all(is_affine(each, whole) for each in refitted)


def _wrappers(estimator: Any) -> list[TransformedTargetRegressor]:
    return [layer for layer in layers(estimator) if isinstance(layer, TransformedTargetRegressor)]


def _flat(transformer: Any) -> Iterator[Any]:
    if isinstance(transformer, Pipeline):
        for _, step in transformer.steps:
            yield from _flat(step)
    elif transformer not in (None, "passthrough"):
        yield transformer


def _as_columns(values: Any) -> Array:
    return np.array(values, dtype=float).reshape(len(values), -1)


def _forward(transformer: Any, columns: Array) -> Array:
    if isinstance(transformer, PowerTransformer) and transformer.method == "box-cox":
        # It raises outside its domain, where a logarithm gives NaN.
        inside = columns > 0
        return np.where(inside, transformer.transform(np.where(inside, columns, 1.0)), np.nan)
    return transformer.transform(columns)


def _apply(functions: Sequence[Callable[[Array], Any]], values: Any) -> Array:
    """Apply each in turn to a copy. Rows that leave a domain are NaN, and go no further."""
    columns, rows = _as_columns(values), np.arange(len(values))
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "invalid value|Some values in|X does not have valid")
        for function in functions:
            if not (is_finite := np.isfinite(columns).all(axis=1)).all():
                columns, rows = columns[is_finite], rows[is_finite]
            columns = _as_columns(function(columns)) if rows.size else columns
    found = np.full((len(values), columns.shape[1]), np.nan)
    found[rows] = columns
    return found.reshape(np.shape(values)) if found.size == np.size(values) else found
