"""Calls a user's curve for many sets of parameters at once, however it was written."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skwbic.numerics.arrays import Array

PROBE_ROWS = 41
PROBE_DRAWS = 24
SOLVER_ERROR = 1e-3
"""The share of a curve's size by which a solver's value may depend on the points asked for."""
MAX_MIXING = 0.01
"""The same, as a share of the curve's range."""


class DistinctRows:
    """The distinct `rows` of X in ascending order, as solvers of differential equations need."""

    def __init__(self, X: Array) -> None:
        self.rows, index = np.unique(X, axis=0, return_inverse=True)
        self.index = slice(None) if np.array_equal(self.rows, X) else index.ravel()


class CurveFunction:
    """`func(x, **parameters)`, tried on the rows of `X` and on `draws` to learn how to call it.

    With several columns, x is X or its transpose, whichever `func` was written for.
    """

    def __init__(
        self, func: Callable[..., Any], names: Sequence[str], X: Array, draws: Array
    ) -> None:
        self.func, self.names = func, names
        self._positional = _positional(func, names)
        self._training = DistinctRows(X)
        self.broadcasts = self.transposes = False
        X, draws = self._training.rows, draws[:PROBE_DRAWS]
        # The number of rows differs from that of the columns, so that a shape tells them apart.
        size = min(len(X), PROBE_ROWS)
        size += size == X.shape[1] > 1
        probed = np.linspace(0, len(X) - 1, size).astype(int)
        try:
            expected = self._probe(X[probed], draws)
        except Exception as error:
            self.transposes = X.shape[1] > 1
            try:
                expected = self._probe(X[probed], draws)
            except Exception:
                raise error from None
        self._check_rows_are_apart(X, probed, draws)
        self.broadcasts = True
        try:
            found = self.at(X[probed], draws)
            self.broadcasts = bool(_agree(found, expected, 1e-9 * _size(expected)).all())
        except Exception:
            self.broadcasts = False

    def fitted(self, values: Array) -> Array:
        """Return the curve at the training rows, one row a set of `values`; NaN where it fails."""
        return self.at(self._training.rows, values)[:, self._training.index]

    def __call__(self, X: Array, values: Array) -> Array:
        """Return the curve at any rows, for `values` that fit the data. Errors pass through."""
        distinct = DistinctRows(X)
        return self.at(distinct.rows, values, forgiven=())[:, distinct.index]

    def at(
        self,
        X: Array,
        values: Array,
        forgiven: tuple[type[Exception], ...] = (ArithmeticError, ValueError),
    ) -> Array:
        """Return the curve at sorted, distinct rows; NaN where an error is `forgiven`."""
        with np.errstate(all="ignore"):
            if self.broadcasts:
                return self._call(X, values.T[..., None], (len(values), len(X)))
            curves = np.empty((len(values), len(X)))
            for curve, one in zip(curves, values, strict=True):
                try:
                    curve[:] = self._call(X, one, curve.shape)
                except forgiven:
                    curve[:] = np.nan
            return curves

    def _probe(self, X: Array, draws: Array) -> Array:
        """Return the curves one at a time. If none is defined, let `func`'s own error through."""
        curves = self.at(X, draws)
        if np.isnan(curves).all():
            self.at(X, draws[:1], forgiven=())
        return curves

    def _check_rows_are_apart(self, X: Array, probed: Array, draws: Array) -> None:
        """Compare the curve at all the rows with that at parts which lack ends and neighbours."""
        whole = np.array([self.at(X, one[None])[0, probed] for one in draws])
        size, span = _size(whole), _size(whole - whole[:, :1])
        # A flat or undefined curve cannot show that it mixes rows.
        telling = span[:, 0] > 1e-9 * size[:, 0]
        tolerance = np.minimum(SOLVER_ERROR * size, MAX_MIXING * span)
        each = np.arange(len(probed))
        for part in [*np.array_split(each, 2), each[::2], each[1::3]] if telling.any() else []:
            if len(part) > 1 or len(part) == len(X) // 2 == 1:
                same = _agree(self.at(X[probed[part]], draws), whole[:, part], tolerance)
                # One row at which a function raises makes its whole curve undefined.
                if same[telling].mean() < 0.75:
                    raise ValueError(
                        "func's value at a row must depend on that row and the parameters alone, "
                        "but it changed with the other rows. Replace terms such as x.mean(), x[0] "
                        "or np.gradient by constants or formulas, and start a differential "
                        "equation at a fixed time, as in odeint(f, y0, np.r_[0, x])[1:, 0]."
                    )

    def _call(self, X: Array, values: Array, shape: tuple[int, ...]) -> Array:
        # Copies, since func may work in place.
        x = X[:, 0] if X.shape[1] == 1 else X.T if self.transposes else X
        named = dict(zip(self.names, values.copy(), strict=True))
        positional = [named.pop(name) for name in self._positional]
        curve = np.asarray(self.func(x.copy(), *positional, **named))
        if curve.dtype.kind not in "fiub":
            raise TypeError(f"func must return real numbers; it returned {curve.dtype} values.")
        if curve.shape == shape:
            return curve.astype(float, copy=False)
        if curve.shape == (*shape, 1):
            return curve[..., 0].astype(float)
        if curve.ndim > len(shape) or curve.shape[-1:] not in [(), (1,), shape[-1:]]:
            raise ValueError(
                f"func must return one number a row, but for x of shape {x.shape} it returned "
                f"shape {curve.shape}."
            )
        return np.broadcast_to(curve.astype(float), shape)


def _size(curves: Array) -> Array:
    return np.abs(np.nan_to_num(curves, posinf=0, neginf=0)).max(axis=1, keepdims=True)


def _agree(found: Array, expected: Array, tolerance: Array) -> Array:
    """Return whether each curve matches."""
    with np.errstate(all="ignore"):
        same = (np.abs(found - expected) <= tolerance) | (found == expected)
    return (same | (np.isnan(found) & np.isnan(expected))).all(axis=1)


def _positional(func: Any, names: Sequence[str]) -> list[str]:
    """Return the names to pass by position: those before `*p`, then all that `func` lacks."""
    if not callable(func):
        raise ValueError(f"func must be a function of x and the parameters; got {func!r}.")
    try:
        signature = inspect.signature(func)
    except ValueError:
        return []
    kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
    leading = [name for name in kinds if kinds[name] <= inspect.Parameter.POSITIONAL_OR_KEYWORD][1:]
    if inspect.Parameter.VAR_POSITIONAL in kinds.values():
        keywords = [name for name in kinds if kinds[name] is inspect.Parameter.KEYWORD_ONLY]
        positional = leading + [name for name in names if name not in leading + keywords]
    else:
        positional = [name for name in leading if kinds[name] is inspect.Parameter.POSITIONAL_ONLY]
    named = dict.fromkeys(names)
    try:
        signature.bind(None, *[named.pop(name) for name in positional], **named)
    except (TypeError, KeyError) as error:
        raise ValueError(
            f"prior does not match func's parameters: prior names {', '.join(names)}, and func "
            f"takes {signature} ({error}). Give one distribution for each named parameter after x."
        ) from None
    return positional
