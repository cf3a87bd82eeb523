"""Calls a user's curve for many sets of parameters at once, however it was written."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skwbic.models.base import Array

PROBE_ROWS = 41
PROBE_DRAWS = 24


class CurveFunction:
    """`func(x, **parameters)`, tried on rows of `X` and on `draws` to learn how to call it.

    With several columns, x is X or its transpose, whichever `func` was written for.
    """

    def __init__(
        self, func: Callable[..., Any], names: Sequence[str], X: Array, draws: Array
    ) -> None:
        _check_signature(func, names)
        self.func, self.names = func, names
        self.broadcasts = self.transposes = False
        # The number of rows differs from that of the columns, so that a shape tells them apart.
        size = min(len(X), PROBE_ROWS)
        size += size == X.shape[1] > 1
        X, draws = X[np.linspace(0, len(X) - 1, size).astype(int)], draws[:PROBE_DRAWS]
        try:
            expected = self._probe(X, draws)
        except Exception as error:
            self.transposes = X.shape[1] > 1
            try:
                expected = self._probe(X, draws)
            except Exception:
                raise error from None
        halves = np.hstack([self(half, draws) for half in np.array_split(X, min(size, 2))])
        # The test is loose, since a numerical solver's steps depend on the points asked for.
        if _agree(halves, expected, 1e-3).mean() < 0.75:
            raise ValueError(
                "func's value at a row must depend on that row and the parameters alone, but it "
                "changed with the other rows. Replace terms such as x.mean() or x[0] by constants, "
                "and start a differential equation at a fixed time."
            )
        self.broadcasts = True
        try:
            self.broadcasts = bool(_agree(self(X, draws), expected, 1e-9).all())
        except Exception:
            self.broadcasts = False

    def __call__(self, X: Array, values: Array) -> Array:
        """Return the curve, with shape (sets of `values`, rows of `X`); NaN where it fails."""
        with np.errstate(all="ignore"):
            if self.broadcasts:
                return self._call(X, values.T[..., None], (len(values), len(X)))
            curves = np.empty((len(values), len(X)))
            for curve, one in zip(curves, values, strict=True):
                try:
                    curve[:] = self._call(X, one, curve.shape)
                except (ArithmeticError, ValueError):
                    curve[:] = np.nan
            return curves

    def _probe(self, X: Array, draws: Array) -> Array:
        """Return the curves one at a time. If none is defined, let `func`'s own error through."""
        curves = self(X, draws)
        if np.isnan(curves).all():
            with np.errstate(all="ignore"):
                self._call(X, draws[0], (len(X),))
        return curves

    def _call(self, X: Array, values: Array, shape: tuple[int, ...]) -> Array:
        # Copies, since func may work in place.
        x = X[:, 0] if X.shape[1] == 1 else X.T if self.transposes else X
        curve = np.asarray(self.func(x.copy(), **dict(zip(self.names, values.copy(), strict=True))))
        if curve.dtype.kind not in "fiub":
            raise TypeError(f"func must return real numbers; it returned {curve.dtype} values.")
        if curve.shape == shape:
            return curve.astype(float, copy=False)
        if curve.ndim > len(shape) or curve.shape[-1:] not in [(), (1,), shape[-1:]]:
            raise ValueError(
                f"func must return one number a row, but for x of shape {x.shape} it returned "
                f"shape {curve.shape}."
            )
        return np.broadcast_to(curve.astype(float), shape)


def _agree(found: Array, expected: Array, tolerance: float) -> Array:
    """Return whether each curve matches, to within this share of its size."""
    size = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        same = (np.abs(found - expected) <= tolerance * size) | (found == expected)
    return (same | (np.isnan(found) & np.isnan(expected))).all(axis=1)


def _check_signature(func: Any, names: Sequence[str]) -> None:
    if not callable(func):
        raise ValueError(f"func must be a function of x and the parameters; got {func!r}.")
    try:
        signature = inspect.signature(func)
    except ValueError:
        return
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise ValueError(
            f"prior does not match func's parameters: prior names {', '.join(names)}, and func "
            f"takes {signature} ({error}). Give one distribution for each named parameter after x."
        ) from None
