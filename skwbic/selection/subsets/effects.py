"""From a table's columns to the effects that a subset holds, and the terms that fit them.

A column is encoded as itself or as dummies. A variable is a column, or a group of columns. A
term is a monomial in the encoded columns, and an effect is all the terms in the same variables.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from skwbic.estimators.inputs.columns import Schema
from skwbic.inference.subsets.gram import Gram
from skwbic.numerics.arrays import Array
from skwbic.numerics.polynomial import PolynomialBasis, count_slopes
from skwbic.numerics.rows import merge_repeats

MAX_TERMS = 2000


def _check_terms(n_terms: int, cause: str) -> None:
    if n_terms > MAX_TERMS:
        raise ValueError(
            f"{cause} {n_terms:,} terms, and a search of subsets takes at most {MAX_TERMS:,}. "
            "Use fewer columns, fewer levels or a lower degree."
        )


def positions(wanted: Any, names: Sequence[str], parameter: str) -> list[int]:
    """Find one column, or several, by name or position."""
    found = []
    for each in [wanted] if isinstance(wanted, str | Integral) else wanted:
        if isinstance(each, str) and each in names:
            found.append(names.index(each))
        elif isinstance(each, Integral) and type(each) is not bool and 0 <= int(each) < len(names):
            found.append(int(each))
        else:
            raise ValueError(
                f"{parameter} holds {each!r}, which is neither the name nor the position of a "
                f"column. The columns are {', '.join(names[:20])}{', ...' * (len(names) > 20)}."
            )
    return found


def group_columns(groups: Any, names: Sequence[str]) -> tuple[Array, list[str]]:
    """Return the variable that each column belongs to, and the variables' names."""
    if groups is None:
        groups = {}
    if isinstance(groups, Mapping):
        named = [(str(name), positions(each, names, "groups")) for name, each in groups.items()]
    elif isinstance(groups, Iterable) and not any(isinstance(x, str | Integral) for x in groups):
        found = [positions(each, names, "groups") for each in groups]
        named = [("+".join(names[i] for i in members), members) for members in found]
    else:
        raise ValueError(
            "groups must be a list of lists of columns, such as [['a', 'b']], or a dict from "
            f"names to such lists; got {groups!r}."
        )
    times = Counter(i for _, members in named for i in members)
    if repeated := [names[i] for i in times if times[i] > 1]:
        raise ValueError(f"groups holds {repeated[0]!r} twice; a column has one group at most.")
    named += [(name, [i]) for i, name in enumerate(names) if i not in times]
    named = sorted((pair for pair in named if pair[1]), key=lambda pair: min(pair[1]))
    variables = np.empty(len(names), dtype=int)
    for variable, (_, members) in enumerate(named):
        variables[members] = variable
    return variables, [name for name, _ in named]


class Effects:
    """The effects up to `degree` of the encoded columns, and their design matrix.

    Powers and products are those of an orthogonal basis unless they must be `raw`. A subset that
    holds its effects' parents spans the same functions either way, but without rounding.

    Attributes
    ----------
    effects : list of tuple
        The variables of each effect. The first effects are the variables themselves, in order.
    names, term_names : list of str
    of_term, of_column : ndarray
        The effect of each term, and the main effect of each column of X.
    n_distinct : int
        The different rows of X among those that count.
    """

    def __init__(
        self,
        schema: Schema,
        encoded: Array,
        groups: Any,
        weights: Array,
        *,
        degree: int = 1,
        interaction_only: bool = False,
        intercept: bool = True,
        raw: bool = False,
    ) -> None:
        _check_terms(encoded.shape[1], "X makes")
        self.features = schema.names
        self.of_column, variables = group_columns(groups, schema.names)
        X, sources = encoded[weights > 0], np.repeat(np.arange(len(schema.names)), schema.widths)
        self.n_distinct = len(merge_repeats(X, np.ones(len(X)))[0])
        _check_terms(
            count_slopes(X.shape[1], degree, interaction_only, schema.factors),
            f"degree={degree} makes",
        )
        self._basis = basis = PolynomialBasis(
            X,
            weights[weights > 0],
            degree,
            interaction_only=interaction_only,
            intercept=intercept,
            factors=schema.factors,
        )
        self.is_raw = raw or degree == 1
        slopes = [term for term in basis.terms if term]
        n_values = [len(np.unique(column)) for column in X.T] if degree > 1 else []
        kept = [i for i, term in enumerate(slopes) if _is_new(term, n_values)]
        self._terms, self._kept = [slopes[i] for i in kept], np.array(kept) + intercept
        self.term_names = np.array(basis.names(schema.dummy_names), dtype=object)[kept].tolist()

        variable = self.of_column[sources].tolist()
        owners = [tuple(sorted(variable[column] for column in term)) for term in self._terms]
        self.effects = sorted(set(owners), key=lambda effect: (len(effect), effect))
        position = {effect: i for i, effect in enumerate(self.effects)}
        self.of_term = np.array([position[owner] for owner in owners])
        self.names = [
            ":".join(variables[v] + f"^{k}" * (k > 1) for v, k in Counter(effect).items())
            for effect in self.effects
        ]

    def forced(self, always: Any) -> Array:
        """Return which effects `always` names, by their own names or through a column."""
        forced = np.zeros(len(self.effects), dtype=bool)
        wanted = [always] if isinstance(always, str | Integral) else always
        variables = self.names[: self.of_column.max() + 1]
        for each in () if wanted is None else wanted:
            if isinstance(each, str) and each in variables and each not in self.features:
                forced[variables.index(each)] = True
            else:
                forced[self.of_column[positions([each], self.features, "always")]] = True
        return forced

    def columns_of(self, subsets: Array) -> Array:
        """Return which columns of X each subset holds."""
        return subsets[..., self.of_column]

    def by_column(self, survey: Any) -> Array:
        """Return each column's inclusion probability in a `Survey`, and its error."""
        return np.array([survey.probabilities, survey.errors])[:, self.of_column]

    def design(self, encoded: Array) -> Array:
        """Return the terms, in shape (rows, terms)."""
        if len(self._terms) == encoded.shape[1] and self.is_raw:
            return encoded
        if self.is_raw:
            return np.column_stack([encoded[:, term].prod(axis=1) for term in self._terms])
        return self._basis(encoded)[:, self._kept]

    def likeness(self, design: Array, weights: Array) -> Array:
        """Return, for each two effects, the largest size of a correlation between their terms."""
        terms = _standardised(design, weights)
        likeness = np.zeros((len(self.effects),) * 2)
        correlations = np.abs(terms @ terms.T)
        np.maximum.at(likeness, np.ix_(self.of_term, self.of_term), correlations)
        # Rounding must not decide which of two equally like effects comes first.
        return likeness.round(9)

    def seem_idle(self, design: Array, weights: Array, lineages: Array) -> Array:
        """Return the effects whose terms are nearly spanned by their ancestors' and a constant."""
        terms = _standardised(design, weights)
        gram = Gram(np.vstack([terms, np.zeros(terms.shape[1])]), 1.0, 1.0)
        ancestors = lineages & ~np.eye(len(lineages), dtype=bool)
        return gram.fit(lineages[:, self.of_term])[0] == gram.fit(ancestors[:, self.of_term])[0]

    def to_monomials(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Convert coefficients of the design, on the last axis, to those of raw monomials."""
        if self.is_raw:
            return coef, intercept
        raw = coef @ self._basis.to_monomials[:, self._kept].toarray().T
        return raw[..., self._kept], intercept + self._basis.intercept * raw[..., 0]


def _standardised(design: Array, weights: Array) -> Array:
    """Return the terms, one a row, centred and of length 1; zeros for one that is constant."""
    terms, weights = design[weights > 0].T, weights[weights > 0]
    terms = terms - terms[:, :1]
    terms /= np.abs(terms).max(axis=1, keepdims=True) + 1e-300
    terms = (terms - terms @ weights[:, None] / weights.sum()) * np.sqrt(weights)
    return terms / (np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300)


def _is_new(term: tuple[int, ...], n_values: Sequence[int]) -> bool:
    """Whether a term can add to its parents, as the square of a column of two values cannot."""
    return len(term) == 1 or all(power < n_values[i] for i, power in Counter(term).items())
