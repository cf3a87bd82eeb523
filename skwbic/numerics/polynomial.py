"""A well-conditioned basis for the polynomials of a table's columns."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import product
from math import comb, prod
from typing import Self

import numpy as np
from scipy import sparse

from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks

MAX_TERMS = 10_000
EPSILON = float(np.finfo(float).eps)


def count_slopes(
    n_features: int, degree: int, interaction_only: bool = False, factors: Sequence[range] = ()
) -> int:
    """Return the number of monomials of degree 1 to `degree`, as `PolynomialBasis` lists them."""
    n_numbers, by_degree = n_features - sum(map(len, factors)), [1]
    for factor in factors:  # a monomial holds one of its dummies, or none
        pairs = zip([*by_degree, 0], [0, *by_degree], strict=True)
        by_degree = [without + len(factor) * rest for without, rest in pairs][: degree + 1]

    def of_numbers(most: int) -> int:
        if interaction_only:
            return sum(comb(n_numbers, k) for k in range(min(most, n_numbers) + 1))
        return comb(n_numbers + most, most)

    return sum(count * of_numbers(degree - k) for k, count in enumerate(by_degree)) - 1


class PolynomialBasis:
    """Products of polynomials that are orthonormal, column by column, on the data.

    They span the same functions as the raw monomials, term for term in the order of
    `PolynomialFeatures`, with the constant first if there is one. Unlike monomials, they
    stay far from collinear whatever the units, origin and skew of X. `factors` are the dummies
    of each category, of which no term holds two.
    """

    def __init__(
        self,
        X: Array,
        weights: Array,
        degree: int,
        *,
        interaction_only: bool = False,
        intercept: bool = True,
        factors: Sequence[range] = (),
    ) -> None:
        n_features = X.shape[1]
        if interaction_only:
            degree = min(degree, n_features)
        counted = n_features, degree, interaction_only, factors
        if degree > MAX_TERMS or count_slopes(*counted) > MAX_TERMS:
            raise ValueError(
                f"degree={degree} on {n_features} column(s) makes more than {MAX_TERMS:,} terms, "
                "which is the limit. Lower the degree, or use fewer columns."
            )
        self.intercept, self.factors = intercept, factors
        first_after = [column + interaction_only for column in range(n_features)]
        for factor in factors:
            first_after[factor.start : factor.stop] = [factor.stop] * len(factor)
        latest: list[tuple[int, ...]] = [()]
        self.terms = latest * intercept
        for _ in range(degree):
            latest = [
                (*term, column)
                for term in latest
                for column in range(first_after[term[-1]] if term else 0, n_features)
            ]
            self.terms += latest
        self._fit_recurrence(
            X, weights / weights.sum(), min(degree, 1) if interaction_only else degree
        )

    def _fit_recurrence(self, X: Array, shares: Array, degree: int) -> None:
        """Find each column's three-term recurrence, by Stieltjes's procedure."""
        columns = np.array(X.T, order="C")
        low, high = columns.min(axis=1), columns.max(axis=1)
        self._size = np.maximum(-low, high)
        varies = high - low > 4 * EPSILON * self._size
        self._size[self._size == 0] = 1.0
        self._centre = low / 2 + high / 2
        self._spread = np.where(varies, high / 2 - low / 2, np.inf)
        self.tolerance = float(
            np.clip(100 * EPSILON * np.max(self._size / self._spread), 1e-11, 1e-6)
        )
        """Singular values below this share of the largest are rounding, not rank."""
        columns -= self._centre[:, None]
        columns /= self._spread[:, None]
        self._shifts, self._norms = np.zeros((2, degree, len(columns), 1))
        previous, current = np.zeros((len(columns), 1)), np.ones((len(columns), 1))
        for k in range(degree):
            self._shifts[k, :, 0] = np.einsum("cr,cr,cr,r->c", current, current, columns, shares)
            following = self._recur(k, columns, current, previous)
            norms = np.sqrt(np.einsum("cr,cr,r->c", following, following, shares))
            # A column of k + 1 distinct values has run out of polynomials: what is left is
            # rounding, and must stay small.
            self._norms[k, :, 0] = np.where(norms > 1e-12, norms, 1.0)
            previous, current = current, np.divide(following, self._norms[k], out=following)

    def truncated(self, degree: int) -> Self:
        """Return the basis of a lower degree, whose terms are the first of these."""
        lower = copy(self)
        for cached in ("_factor_index", "to_monomials"):
            vars(lower).pop(cached, None)
        lower.terms = [term for term in self.terms if len(term) <= degree]
        lower._shifts, lower._norms = self._shifts[:degree], self._norms[:degree]
        return lower

    def combine(self, X: Array, coefficients: Array) -> Array:
        """Return `design @ coefficients` without holding the whole design."""
        width = max(len(self.terms), X.shape[1])
        return np.concatenate(
            [self(X[rows]) @ coefficients for rows in blocks(len(X), width, at_least=64)]
        )

    def _recur(self, k: int, columns: Array, current: Array, previous: Array) -> Array:
        following = (columns - self._shifts[k]) * current
        if k:
            following -= self._norms[k - 1] * previous
        return following

    def _factors_of(self, term: tuple[int, ...]) -> list[tuple[int, int, int]]:
        """List a term's factors as (times x itself, order of the polynomial, column).

        Without an intercept every term must vanish at the origin, so its first factor is
        x times a polynomial of one order less.
        """
        factors = [(0, power, column) for column, power in Counter(term).items()]
        if not self.intercept:
            factors[0] = (1, factors[0][1] - 1, factors[0][2])
        return factors

    @cached_property
    def _factor_index(self) -> Array:
        """Where each term finds its factors in the flattened table; 0 is the constant 1."""
        n_orders, n_features = len(self._shifts) + 1, len(self._centre)
        rows = [
            [(raw * n_orders + order) * n_features + column for raw, order, column in factors]
            for factors in map(self._factors_of, self.terms)
        ]
        width = max([1, *map(len, rows)])
        return np.array([row + [0] * (width - len(row)) for row in rows], int).reshape(-1, width).T

    def __call__(self, X: Array) -> Array:
        """Return the design, of shape (rows, terms)."""
        columns = np.ascontiguousarray(((X - self._centre) / self._spread).T)
        table = np.empty((1 if self.intercept else 2, len(self._shifts) + 1, *columns.shape))
        table[0, 0] = 1.0
        for k, norm in enumerate(self._norms):
            table[0, k + 1] = self._recur(k, columns, table[0, k], table[0, k - 1]) / norm
        if not self.intercept:
            table[1] = table[0] * (X / self._size).T
        table = table.reshape(-1, len(X))
        design = table[self._factor_index[0]]
        for index in self._factor_index[1:]:
            design *= table[index]
        return design.T

    @cached_property
    def to_monomials(self) -> sparse.csr_array:
        """The triangular matrix that takes coefficients in this basis to raw ones."""
        # powers[k, column, m] is the coefficient of x**m in the column's polynomial of order k.
        n_orders = len(self._shifts) + 1
        powers = np.zeros((n_orders, len(self._centre), n_orders))
        powers[0, :, 0] = 1.0
        spread = self._spread[:, None]
        for k, norm in enumerate(self._norms):
            following = self._recur(k, -self._centre[:, None] / spread, powers[k], powers[k - 1])
            following[:, 1:] += powers[k, :, :-1] / spread
            powers[k + 1] = following / norm
        return self._expand(powers, 1 / self._size)

    def from_monomials(self) -> Array:
        """Return the matrix that takes raw coefficients to those of this basis."""
        # orders[m, column, k] is the coefficient of the polynomial of order k in x**m.
        n_orders = len(self._shifts) + 1
        orders = np.zeros((n_orders, len(self._centre), n_orders))
        orders[0, :, 0] = 1.0
        spread = np.nan_to_num(self._spread, posinf=0.0)[:, None]
        diagonal = self._centre[:, None] + spread * self._shifts[:, :, 0].T
        beside = spread * self._norms[:, :, 0].T
        for m in range(n_orders - 1):
            orders[m + 1, :, :-1] = diagonal * orders[m, :, :-1] + beside * orders[m, :, 1:]
            orders[m + 1, :, 1:] += beside * orders[m, :, :-1]
        return self._expand(orders, self._size).toarray()

    def _expand(self, table: Array, size: Array) -> sparse.csr_array:
        """Multiply out each term, given the expansions of its factors in single columns."""
        position = {term: i for i, term in enumerate(self.terms)}
        rows, columns, values = [], [], []
        for i, term in enumerate(self.terms):
            expansions = [
                [
                    ((column,) * (m + raw), table[order, column, m] * size[column] ** raw)
                    for m in range(order + 1)
                ]
                for raw, order, column in self._factors_of(term)
            ]
            for choice in product(*expansions):
                rows.append(position[sum((monomial for monomial, _ in choice), ())])
                columns.append(i)
                values.append(prod(value for _, value in choice))
        return sparse.csr_array((values, (rows, columns)), shape=(len(position),) * 2, dtype=float)

    def names(self, features: Sequence[str]) -> list[str]:
        """Name the slopes as `PolynomialFeatures` does."""
        return [
            " ".join(
                features[column] if power == 1 else f"{features[column]}^{power}"
                for column, power in Counter(term).items()
            )
            for term in self.terms
            if term
        ]
