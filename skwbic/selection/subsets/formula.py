"""Subsets of a formula's terms. A subset is then a shorter formula, on the same table."""

from copy import deepcopy
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.formula import Formula, read_terms, variables_of, write
from skwbic.inference.subsets.space import inclusion, inclusion_errors
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import merge_repeats
from skwbic.selection.subsets.effects import Effects, positions
from skwbic.selection.subsets.submodels import Submodels, Terms


class FormulaEffects(Effects):
    """The fixed and smooth terms of a fitted formula; its group terms are in every subset.

    The variables are the fixed main effects, and `s(a)` is of order 2 in `a`. `of_term` lists the
    fixed effects' columns, and then the smooth terms.
    """

    is_raw = True

    def __init__(self, fitted: Fitted) -> None:
        formula: Formula = fitted.formula
        X, _, self._weights, _ = fitted.table.counted()
        self.features, self.term_names = formula.names, formula.fixed.names
        self._groupings = list(map(str, formula.parsed.groupings))
        main = [term.factors[0] for term in formula.fixed.terms if term.degree == 1]

        def terms_of(*texts: str) -> list[Any]:
            return [term for text in texts for term in read_terms(text, self.features)]

        def variables(terms: list[Any]) -> tuple[int, ...]:
            return tuple(sorted(main.index(f) for t in terms for f in t.factors if f in main))

        def uses(terms: list[Any]) -> Array:
            return np.isin(self.features, variables_of(terms, self.features))

        found = [(variables([t]), write(t), uses([t])) for t in formula.fixed.terms]
        owners = [i for i, width in enumerate(formula.fixed.terms.values()) for _ in range(width)]
        for smooth in formula.smooths:
            own = variables(terms_of(*smooth.variables)) or (len(main) + len(found),)
            owners.append(len(found))
            found.append(
                (
                    (own * 2)[: 2 - (own[0] >= len(main))],
                    str(smooth),
                    uses(terms_of(*smooth.variables)),
                )
            )
        if not found:
            raise ValueError(f"The formula {str(formula)!r} has no fixed or smooth term to weigh.")
        order = sorted(range(len(found)), key=lambda i: len(found[i][0]))
        self.effects, self._texts, used = map(list, zip(*(found[i] for i in order), strict=True))
        self.names = [text.replace("`", "") for text in self._texts]
        self.of_term, self._uses = np.argsort(order)[owners], np.array(used)
        texts = [text for each in formula.parsed.groupings for text in (each[0], *each[1])]
        self._is_grouped = uses(terms_of(*texts))
        read = X[:, self._uses.any(axis=0) | self._is_grouped]
        self.n_distinct = len(merge_repeats(read, np.ones(len(read)))[0])
        # A smooth term is as like other terms as its first column is.
        firsts = self._uses[self.of_term[len(self.term_names) :]].argmax(axis=1)
        self._stand_ins = np.hstack([formula.fixed(X), X[:, firsts]])

    def write(self, held: Array) -> str:
        """Return the formula of the terms that are `held`."""
        names = [self._texts[i] for i in np.unique(self.of_term[held])]
        return " + ".join(["1", *names, *self._groupings])

    def forced(self, always: Any) -> Array:
        """Return the effects that `always` names, or the main effects of its columns."""
        forced = np.zeros(len(self.effects), dtype=bool)
        is_main = np.array([len(effect) == 1 for effect in self.effects])
        wanted = [always] if isinstance(always, str | Integral) else always
        for each in () if wanted is None else wanted:
            if isinstance(each, str) and each in self.names:
                forced[self.names.index(each)] = True
            else:
                forced |= is_main & self._uses[:, positions([each], self.features, "always")[0]]
        return forced

    def likeness(self, design: Array, weights: Array) -> Array:
        return super().likeness(self._stand_ins, self._weights)

    def seem_idle(self, design: Array, weights: Array, lineages: Array) -> Array:
        is_smooth = np.isin(np.arange(len(lineages)), self.of_term[len(self.term_names) :])
        return super().seem_idle(self._stand_ins, self._weights, lineages) & ~is_smooth

    def columns_of(self, subsets: Array) -> Array:
        return subsets @ self._uses | self._is_grouped

    def by_column(self, survey: Any) -> Array:
        holds = self.columns_of(survey.subsets)
        shares = inclusion(holds, survey.weights)
        noise = survey.weights * survey.scores.errors
        found = np.array([shares, inclusion_errors(holds, shares, noise)])
        # A column that comes and goes with one effect has its figures, which a search refines.
        for effect, column in np.argwhere(self._uses)[::-1]:
            if np.array_equal(holds[:, column], survey.subsets[:, effect]):
                found[:, column] = survey.probabilities[effect], survey.errors[effect]
        return found

    def to_monomials(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        return coef[..., : len(self.term_names)], intercept


class Everything(Terms):
    """Passes the whole table on to a formula."""

    def transform(self, design: Any) -> Any:
        return design


class FormulaSubmodels(Submodels):
    """An additive estimator, whose formula has all of the terms, with the table X."""

    terms, takes_design = Everything, False
    effects: FormulaEffects

    def __init__(
        self, estimator: Any, X: Any, coded: Array, y: Any, params: dict[str, Any], seed: int
    ) -> None:
        super().__init__(estimator, coded, y, params, seed)
        self.X = deepcopy(X)

    def fit_largest(self) -> Any:
        largest = self._fit(self.estimator, np.ones(0, dtype=bool))
        self.effects = FormulaEffects(Fitted(largest.estimator))
        return largest

    def _estimator_of(self, held: Array) -> Any:
        return clone(self.estimator).set_params(formula=self.effects.write(held))
