"""Turns a text, or a column of integers or strings, into numbered symbols."""

from collections.abc import Sized
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from skwbic.estimators.inputs.columns import is_frame, is_series
from skwbic.estimators.inputs.validation import check_finite
from skwbic.models.discrete.dirichlet import MAX_OUTCOMES
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import whole
from skwbic.numerics.counting import look_up, relabel


def join_sequences(X: Any) -> tuple[Any, Array | None]:
    """Return a list of sequences end to end, with their lengths; anything else as it is."""
    is_column = len(getattr(X, "shape", ())) == 1 and np.asarray(X).dtype == object
    items = X if is_column or isinstance(X, list | tuple) else []
    kinds = set(map(type, items))
    are_sequences = [issubclass(kind, Sized) and not issubclass(kind, str) for kind in kinds]
    if not any(are_sequences):
        return X, None
    if not all(are_sequences):
        raise ValueError("X mixes sequences with single symbols. Put every sequence in a list.")
    lengths = np.array([len(item) for item in items])
    if np.all(lengths == 1):
        return X, None
    return list(chain.from_iterable(items)), lengths


def as_symbols(X: Any) -> Array:
    """Return X as an array of integers or of strings."""
    what = "X"
    if isinstance(X, bytes | bytearray):
        X = np.frombuffer(X, np.uint8)
    elif isinstance(X, str):
        X = np.frombuffer(X.encode("utf-32-le", "surrogatepass"), "<U1")
    elif isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # or a NaN among strings would become the symbol "nan"
    elif is_series(X):
        X = np.asarray(X)
    elif is_frame(X):
        what, X = f"Column {', '.join(map(repr, X.columns))} of X", np.asarray(X)
    values = check_array(X, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="X")
    if values.dtype == object:
        kinds = set(map(type, values.flat))
        if not any(all(issubclass(k, kind) for k in kinds) for kind in (str, Real | np.bool_)):
            raise ValueError(
                f"{what} contains NaN or mixed kinds of value: "
                f"{' and '.join(sorted(kind.__name__ for kind in kinds))}. The symbols must be all "
                "integers or all strings, with none missing."
            )
        values = np.array(values.tolist())
    if values.dtype.kind in "biuUS":
        return values.astype(str) if values.dtype.kind == "S" else values
    check_finite(values, what)
    if values.dtype.kind != "f" or np.any(values != np.round(values)):
        raise ValueError(
            "Symbols are integers or strings, but X holds continuous values. Bin them first, for "
            "instance with KBinsDiscretizer(encode='ordinal')."
        )
    return values.astype(np.int64)


def _distinct(values: Array) -> tuple[Array, Array]:
    if values.dtype == "U1":
        points, codes = relabel(np.ascontiguousarray(values).view(np.uint32))
        return points.view("U1"), codes
    return relabel(values)


class Alphabet(NamedTuple):
    """The symbols that were `seen`, whose positions are their codes, among `size` possible."""

    seen: Array
    size: int

    @classmethod
    def of(cls, values: Array, n_symbols: int | None) -> tuple["Alphabet", Array]:
        """Return the alphabet of `values`, and their codes."""
        if n_symbols is not None and whole(n_symbols, "n_symbols", minimum=1) > MAX_OUTCOMES:
            raise ValueError(f"n_symbols={n_symbols:,} passes the limit of {MAX_OUTCOMES:,}.")
        seen, codes = _distinct(values)
        if n_symbols is not None and len(seen) > n_symbols:
            raise ValueError(
                f"X holds {len(seen)} distinct symbols, more than n_symbols={n_symbols}. Raise "
                "n_symbols, or leave it None."
            )
        return cls(seen, int(n_symbols or len(seen))), codes

    @property
    def _is_range(self) -> bool:
        return self.seen.dtype.kind in "iu" and 0 <= self.seen[0] <= int(self.seen[-1]) < self.size

    @property
    def symbols(self) -> Array:
        """All the symbols that have a name."""
        return np.arange(self.size) if self._is_range else self.seen.copy()

    def arrange(self, by_code: Array) -> Array:
        """Put the last axis, which is in the order of the codes, in the order of `symbols`."""
        if not self._is_range:
            return by_code
        unseen = np.setdiff1d(np.arange(self.size), self.seen)
        return by_code[..., np.argsort(np.r_[self.seen, unseen])]

    def encode(self, values: Array) -> Array:
        """Return the codes of new data; symbols that were not seen take the spare ones."""
        if (values.dtype.kind == "U") != (self.seen.dtype.kind == "U"):
            raise ValueError(
                f"The chain was fitted to symbols like {self.seen[0].item()!r}, but X holds "
                f"{values[0].item()!r}. Pass the same kind: bytes and str are different symbols."
            )
        distinct, which = _distinct(values)
        codes = look_up(self.seen, distinct)
        new = distinct[codes < 0]
        if len(self.seen) + len(new) > self.size:
            raise ValueError(
                f"X holds {len(new)} symbol(s) that the fit did not see, such as "
                f"{new[0].item()!r}, and the alphabet of {self.size} has no room for them. Set "
                "n_symbols to the number of possible symbols."
            )
        codes[codes < 0] = len(self.seen) + np.arange(len(new))
        return codes[which]
