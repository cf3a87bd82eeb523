"""The terms' bases side by side, and the passes over the rows that need them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from skwbic.models.additive.terms import Term
from skwbic.numerics.arrays import Array

FEW_LEVELS = 16
"""Up to this many levels are columns like any others; more are kept as codes."""
MAX_COEFFICIENTS = 5_000
"""Apart from those of the largest grouping factor."""
MAX_CELLS = 100_000_000
"""Of the Gram matrix, without the zeros between the levels of the largest grouping factor."""
CHUNK = 2**21
"""The numbers of a design that are made at once."""
MAX_KEPT = 2**25
"""A design of more numbers is made again for each pass."""


class Sites(NamedTuple):
    """A likelihood that is normal in each row's predictors: pull . eta - eta . weight . eta / 2."""

    pull: Array
    """Shape (walkers, predictors, rows)."""
    weight: Array
    """Shape (walkers, predictors, predictors, rows)."""


class Gram(NamedTuple):
    """A likelihood that is normal in the coefficients, a leading axis of walkers throughout.

    The coefficients of the largest grouping factor come first. Its levels share no row, so their
    part of the matrix is `blocks`, one a level; `panel` holds the other coefficients' columns.
    """

    blocks: Array
    panel: Array
    pull: Array


class Chunk:
    """Some rows of a design: `dense` columns, and before them `values` at the columns `index`."""

    def __init__(self, design: "Design", rows: slice) -> None:
        X, self.rows = design.X[rows], rows
        self._n_coded, self._n_blocked, self._size = design.n_coded, design.n_blocked, design.size
        self.dense = np.hstack([X[:, :0], *(design.basis(term, X) for term in design.dense)])
        index, values = [X[:, :0].astype(np.intp)], [X[:, :0]]
        for term in design.coded:
            codes = term.codes(X)[:, None]
            index.append(design.starts[term] + codes.clip(0) * term.width + np.arange(term.width))
            values.append(term.values(X) * (codes >= 0))
        self.index, self.values = np.hstack(index), np.hstack(values)

    @cached_property
    def coded(self) -> csc_array:
        """The transpose of the columns that are kept as codes."""
        return _scatter(self.index, self.values, self._n_coded)

    @cached_property
    def products(self) -> csc_array:
        """Takes the rows' weights to the coded rows of the blocks and the panel, side by side."""
        size, n_rows = self._size, len(self.dense)
        dense = np.broadcast_to(self._n_coded + np.arange(self.dense.shape[1]), self.dense.shape)
        index = np.hstack([self.index, dense]) + size - self._n_blocked
        index[:, :size] = np.arange(size)
        width = size + self._n_coded - self._n_blocked + self.dense.shape[1]
        values = self.values[:, :, None] * np.hstack([self.values, self.dense])[:, None]
        index = self.index[:, :, None] * width + index[:, None]
        return _scatter(
            index.reshape(n_rows, -1), values.reshape(n_rows, -1), self._n_coded * width
        )

    def times(self, coefficients: Array) -> Array:
        """Return the design times `coefficients`, which has a row for each of its columns."""
        product = self.dense @ coefficients[self._n_coded :]
        if self._n_coded:
            product += self.coded.T @ coefficients[: self._n_coded]
        return product

    def transposed_times(self, by_row: Array) -> Array:
        """Return the transpose of the design times `by_row`."""
        product = self.dense.T @ by_row
        return np.vstack([self.coded @ by_row, product]) if self._n_coded else product


def _scatter(index: Array, values: Array, height: int) -> csc_array:
    """Return the matrix whose column i holds `values[i]` in the rows `index[i]`."""
    ends = np.arange(len(index) + 1) * index.shape[1]
    return csc_array((values.ravel(), index.ravel(), ends), shape=(height, len(index)))


class Design:
    """The bases of `terms` at the rows X. Each column has a coefficient for each predictor.

    Terms of many levels are moved to the front, the largest first; the others keep their order.
    """

    def __init__(self, terms: Sequence[Term], X: Array, n_predictors: int) -> None:
        self.X, self.n_predictors = X, n_predictors
        coded = [term for term in terms if term.n_levels > FEW_LEVELS]
        self.coded = sorted(coded, key=lambda term: -term.n_levels * term.width)
        self.dense = [term for term in terms if term.n_levels <= FEW_LEVELS]
        self.terms = self.coded + self.dense
        edges: list[int] = np.cumsum(
            [0, *(term.n_levels * term.width for term in self.terms)]
        ).tolist()
        self.starts = dict(zip(self.terms, edges, strict=False))
        self.n_columns, self.n_coded = edges[-1], edges[len(coded)]
        self.n_blocked, self.size = (edges[1], self.coded[0].width) if coded else (0, 1)
        self.n_coefficients = self.n_columns * n_predictors
        per_row = sum(term.width for term in coded)
        self._width = (1 + per_row) * (per_row + self.n_columns - self.n_coded + 1)
        self._kept: list[Chunk] = []
        self._bases: dict[Term, Array] = {}
        self._check_size()

    def _check_size(self) -> None:
        rest = (self.n_columns - self.n_blocked) * self.n_predictors
        if rest > MAX_COEFFICIENTS or rest * self.n_coefficients > MAX_CELLS:
            largest = sorted(self.terms, key=lambda term: -term.n_levels * term.width)[:3]
            sizes = (f"{t.name} ({t.n_levels * t.width * self.n_predictors:,})" for t in largest)
            raise ValueError(
                f"The terms have {self.n_coefficients:,} coefficients, the most in "
                f"{', '.join(sizes)}. Apart from the largest grouping factor's there are {rest:,}; "
                f"the limits are {MAX_COEFFICIENTS:,} of those, and {MAX_CELLS:,} for the product "
                "of the two counts. Use fewer terms, or merge levels."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": [], "_bases": {}}

    def at(self, X: Array) -> "Design":
        """Return the design of other rows."""
        return Design(self.terms, X, self.n_predictors)

    def of(self, terms: Sequence[Term]) -> "Design":
        """Return the design of other terms, which shares the bases that this one has made."""
        other = Design(terms, self.X, self.n_predictors)
        other._bases = {term: self._bases[term] for term in terms if term in self._bases}
        return other

    def basis(self, term: Term, X: Array) -> Array:
        """Return a term's columns at a chunk of the rows, and keep them if that is all of them."""
        if len(X) < len(self.X):
            return term.expanded(X)
        if term not in self._bases:
            self._bases[term] = term.expanded(X)
        return self._bases[term]

    def place(self, term: Term) -> slice:
        """Return where a term's coefficients are. They run by level, column and then predictor."""
        start = self.starts[term] * self.n_predictors
        return slice(start, start + term.n_levels * term.width * self.n_predictors)

    def chunks(self) -> Iterator[Chunk]:
        """Yield all the rows in turn."""
        n_rows, step = len(self.X), max(CHUNK // max(self._width, self.n_coefficients // 8), 256)
        chunks = (Chunk(self, slice(i, min(i + step, n_rows))) for i in range(0, n_rows, step))
        if not self._kept and n_rows * self._width <= MAX_KEPT:
            self._kept = list(chunks)
        return iter(self._kept or chunks)

    def predictors(self, coefficients: Array) -> Array:
        """Take shape (walkers, coefficients) to eta, in shape (walkers, predictors, rows)."""
        shape = len(coefficients), self.n_predictors, -1
        columns: Array = coefficients.reshape(shape[0], -1, shape[1]).swapaxes(0, 1)
        columns = columns.reshape(self.n_columns, -1)
        return np.vstack([chunk.times(columns) for chunk in self.chunks()]).T.reshape(shape)

    def collect(self, by_row: Array) -> Array:
        """Take a gradient in the `predictors` to one in the coefficients."""
        flat = by_row.reshape(-1, len(self.X)).T
        total = sum(chunk.transposed_times(flat[chunk.rows]) for chunk in self.chunks())
        return self._by_walker(np.asarray(total), len(by_row))

    def _by_walker(self, columns: Array, n_walkers: int) -> Array:
        columns = columns.reshape(self.n_columns, n_walkers, self.n_predictors)
        return columns.swapaxes(0, 1).reshape(n_walkers, -1)

    def gram(self, sites: Sites) -> Gram:
        """Sum the sites over the rows, in one pass."""
        n_walkers, k, _ = sites.pull.shape
        size, n_coded, n_blocked = self.size, self.n_coded, self.n_blocked
        first_dense, rest = size + n_coded - n_blocked, self.n_columns - n_blocked
        total: Array = np.zeros((n_walkers, self.n_columns, k, size + rest, k))
        pull = np.zeros((self.n_columns, n_walkers * k))
        for chunk in self.chunks():
            weight = sites.weight[..., chunk.rows]
            pull += chunk.transposed_times(sites.pull[..., chunk.rows].reshape(n_walkers * k, -1).T)
            for one, other in combinations_with_replacement(range(k), 2):
                by_row = weight[:, one, other, :, None]
                left = chunk.dense * (np.sqrt(by_row) if one == other else by_row)
                corner = left.swapaxes(1, 2) @ (left if one == other else chunk.dense)
                total[:, n_coded:, one, first_dense:, other] += corner
                if one != other:
                    total[:, n_coded:, other, first_dense:, one] += corner
            if n_coded:
                coded = chunk.products @ weight.reshape(n_walkers * k * k, -1).T
                coded = coded.reshape(n_coded, size + rest, n_walkers, k, k)
                total[:, :n_coded] += coded.transpose(2, 0, 3, 1, 4)
        between = total[:, n_blocked:n_coded, :, first_dense:]
        total[:, n_coded:, :, size:first_dense] = between.transpose(0, 3, 4, 1, 2)
        total = total.reshape(n_walkers, self.n_coefficients, -1)
        blocks = total[:, : n_blocked * k, : size * k]
        return Gram(
            blocks.reshape(n_walkers, n_blocked // size, size * k, size * k),
            np.ascontiguousarray(total[..., size * k :]),
            self._by_walker(pull, n_walkers),
        )

    def covariances(self, loadings: Array, own: Array) -> Array:
        """Return the covariance of each row's predictors, in the shape of `Sites.weight`.

        That of the coefficients is `loadings @ loadings.T`, plus `own @ own.T` within each level
        of the largest grouping factor.
        """
        n_walkers, k = len(loadings), self.n_predictors
        columns: Array = loadings.reshape(n_walkers, self.n_columns, -1).swapaxes(0, 1)
        columns = columns.reshape(self.n_columns, -1)
        parts = []
        for chunk in self.chunks():
            roots = chunk.times(columns).reshape(len(chunk.dense), n_walkers, k, -1)
            part = np.einsum("rwac,rwbc->wabr", roots, roots)
            if self.n_blocked:
                at_rows = own[:, chunk.index[:, 0] // self.size]
                at_rows = at_rows.reshape(n_walkers, len(roots), self.size, k, -1)
                roots = np.einsum("rs,wrsac->wrac", chunk.values[:, : self.size], at_rows)
                part += np.einsum("wrac,wrbc->wabr", roots, roots)
            parts.append(part)
        return np.concatenate(parts, axis=-1)
