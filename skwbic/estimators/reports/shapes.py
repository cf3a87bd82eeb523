"""The shape of each effect of an additive estimator, on the scale of its predictor."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from skwbic.estimators.base.additive import AdditiveEstimator
from skwbic.estimators.inputs.columns import Schema
from skwbic.models.additive.design import FEW_LEVELS
from skwbic.models.additive.terms import Group, Interaction
from skwbic.numerics.arrays import Array

N_DRAWS = 1000
N_AVERAGED = 24
"""The rows over which an effect that interacts with other columns is averaged."""
MAX_SEEN, MAX_NAMED = 1000, 30
"""The rows that are marked, and the levels of a group that are named and not just ranked."""
N_POINTS = {1: 80, 2: 24}
"""Along each axis of one column, and of a pair."""


class Shape(NamedTuple):
    """An effect at all the combinations of one or two `axes`, which hold numbers or labels."""

    names: list[str]
    axes: list[Array]
    ends: Array
    """The lower limit, the mean and the upper limit, in shape (3, outputs, *axes)."""
    seen: tuple[Array, ...] = ()
    """Each axis at some rows of the fit."""


def shapes(estimator: AdditiveEstimator, coverage: float) -> dict[str, Callable[[], Shape]]:
    """Return, by name, what computes the effect of each column, pair and group term."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, as 0.95 does; got {coverage!r}.")
    return dict(_Shapes(estimator, coverage))


def scale_of(estimator: AdditiveEstimator) -> str:
    """Say what the effects are on."""
    link, (target, *_) = "" if estimator._has_noise else estimator._link, estimator._targets_
    return f"effect on {link}\nof {target}" if link else f"effect on {target}"


class _Shapes:
    def __init__(self, estimator: AdditiveEstimator, coverage: float) -> None:
        self.estimator, self.model, self.coverage = estimator, estimator._model, coverage
        self.schema: Schema = estimator._schema_
        self.X, _, self.weights, _ = estimator._table_.counted()
        is_penalised = estimator._is_penalised_
        self.terms = list(self.model.problem.laws) if is_penalised else []
        self.draws = (
            self.model.normal_draws(N_DRAWS) if is_penalised else estimator._analysis.posterior
        )
        self.named = self.model.parameters(self.draws)

    def __iter__(self) -> Iterator[tuple[str, Callable[[], Shape]]]:
        formula = self.estimator._formula_
        groups = [
            term
            for term in self.terms
            if isinstance(term, Group) and (formula or term.n_levels > FEW_LEVELS)
        ]
        sets = (
            formula.column_sets if formula else [t.columns for t in self.terms if t not in groups]
        )
        pairs = [columns for columns in sets if len(columns) == 2]
        if not formula:
            pairs = [term.columns for term in self.terms if isinstance(term, Interaction)]
        for columns in [*((column,) for each in sets for column in each), *pairs]:
            yield (
                ":".join(self.schema.names[i] for i in columns),
                partial(self._of_columns, columns),
            )
        for group in groups:
            names = ["intercept"] * group.intercept + list(group.slopes)
            for i, name in enumerate(names):
                title = f"{name} of {group.name}" if len(names) > 1 else group.name
                yield title, partial(self._of_group, group, i, title)

    def _ends(self, draws: Array) -> Array:
        low, high = np.quantile(draws, [(1 - self.coverage) / 2, (1 + self.coverage) / 2], axis=0)
        return np.array([low, draws.mean(axis=0), high])

    def _of_group(self, group: Group, index: int, title: str) -> Shape:
        draws = self.named[group.name].reshape(len(self.draws), -1, group.n_levels, group.width)
        ends = self._ends(draws[..., index])
        order = ends[1, 0].argsort()
        if group.n_levels > MAX_NAMED:
            ranks = np.arange(1, group.n_levels + 1).astype(object)
            return Shape([f"{title},\nlevels by rank"], [ranks], ends[..., order])
        formula = self.estimator._formula_
        columns = [formula.source(i) if formula else i for i in group.columns]
        labels = [":".join(map(self._label, columns, level)) for level in group.levels[order]]
        return Shape([title], [np.array(labels)], ends[..., order])

    def _label(self, column: int, value: float) -> str:
        levels = self.schema.levels[column]
        return str(levels[int(value)]) if levels and not np.isnan(value) else f"{value:.12g}"

    def _axis(self, column: int, size: int) -> tuple[Array, Array]:
        """Return the points at which to show a column, and the share of the rows nearest each."""
        is_known = ~np.isnan(self.X[:, column])
        x, grid = self.X[is_known, column], np.unique(self.X[is_known, column])
        if len(grid) > size and not self.schema.levels[column]:
            steps = np.linspace(0, 1, size // 2)
            grid = np.union1d(np.quantile(grid, steps), np.linspace(grid[0], grid[-1], size // 2))
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, x)
        return grid, np.bincount(nearest, self.weights[is_known], len(grid)) / self.weights[
            is_known
        ].sum()

    def _predictors(self, X: Array) -> Array:
        """Return draws of the mean predictor over the first axis of X, up to a constant."""
        features = self.estimator._features(X.reshape(-1, X.shape[2]))
        if not self.terms:
            return self.named["coef"] @ features.reshape(*X.shape[:2], -1).mean(axis=0).T
        parts = np.split(features, len(X))
        eta = sum(self.model.predictors(self.draws, part) for part in parts) / len(X)
        return self.model.by_class(eta)

    def _of_columns(self, columns: tuple[int, ...]) -> Shape:
        columns = tuple(sorted(columns, key=lambda column: bool(self.schema.levels[column])))
        grids, shares = zip(*(self._axis(i, N_POINTS[len(columns)]) for i in columns), strict=True)
        places = (np.arange(N_AVERAGED) + 0.5) / N_AVERAGED * self.weights.sum()
        order = np.lexsort(self.X.T)
        rows = self.X[order[np.searchsorted(self.weights[order].cumsum(), places)]]
        points = np.reshape(np.meshgrid(*grids, indexing="ij"), (len(columns), -1)).T
        X = np.repeat(rows[:, None], len(points), axis=1)
        X[..., columns] = points
        eta = self._predictors(X).reshape(len(self.draws), -1, len(points))
        eta = eta - (eta @ np.prod(np.meshgrid(*shares, indexing="ij"), axis=0).ravel())[..., None]
        axes = [self._shown(column, grid) for column, grid in zip(columns, grids, strict=True)]
        some = self.X[:: -(-len(self.X) // MAX_SEEN), columns]
        seen = tuple(map(self._shown, columns, some[~np.isnan(some).any(axis=1)].T))
        ends = self._ends(eta).reshape(3, -1, *map(len, grids))
        return Shape([self.schema.names[column] for column in columns], axes, ends, seen)

    def _shown(self, column: int, values: Array) -> Array:
        if levels := self.schema.levels[column]:
            return np.array([str(levels[int(code)]) for code in values])
        if self.schema.names[column] in self.schema.dates:
            return self.schema.origins[column] + (values * 86_400e6).astype("m8[us]")
        return values
