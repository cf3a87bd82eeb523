"""Turns a selector's `estimator` and `param_grid` into unfitted, seeded candidates."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from skwbic.estimators.additive import BayesAdditiveRegressor
from skwbic.estimators.inputs.columns import Schema, read_columns
from skwbic.estimators.inputs.validation import check_complete, count_rows, read_weights
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.numerics.polynomial import count_slopes
from skwbic.selection.candidates.wrappers import seeded

MAX_DEFAULT_DEGREE = 15
SMOOTH_TOL = 0.5
MAX_DEFAULT_DUMMIES = 500
"""With more, only the smooth is fitted, since it shrinks the levels."""


class Entry(NamedTuple):
    """A candidate before it is fitted."""

    name: str
    params: dict[str, Any]
    estimator: Any


def slopes(schema: Schema, degree: int) -> int:
    """Return the slopes of a polynomial in these columns."""
    return count_slopes(sum(schema.widths), degree, factors=schema.factors)


def default_degrees(X: Any, sample_weight: Any, most_slopes: int) -> list[int]:
    """Return the degrees that these observations can judge."""
    columns = read_columns(X, BayesPolyRegressor())
    check_complete(columns)
    weights = read_weights(sample_weight, count_rows(X))
    schema, n = Schema.learn(columns, weights > 0), weights.sum()
    if sum(map(len, schema.factors)) > MAX_DEFAULT_DUMMIES:
        return []
    by_wbic = n / np.log(n) - 4 if n >= 3 else 0
    limit = min(most_slopes, max(by_wbic, min(5, n // 2)))
    return [
        degree
        for degree in range(MAX_DEFAULT_DEGREE + 1)
        if slopes(schema, degree) <= limit or (degree == 1 and slopes(schema, 1) + 1 < n)
    ]


def smooth_entry(seed: int) -> Entry:
    """Return the additive model, as the default search has it."""
    return Entry(
        "smooth", {"name": "smooth"}, BayesAdditiveRegressor(tol=SMOOTH_TOL, random_state=seed)
    )


def cut_notes(highest: int, schema: Schema) -> list[str]:
    """Flag default degrees that stop so low that a plain curve would go unseen."""
    if highest > 2 or slopes(schema, highest + 1) == slopes(schema, highest):
        return []
    return [
        f"Degrees above {highest} were not tried: the next has {slopes(schema, highest + 1):,} "
        "slopes, too many for the default grid on these rows. Pass a grid to try them, or use "
        "SubsetSelector to choose among the terms."
    ]


def templates(estimator: Any) -> list[tuple[str | None, Any]]:
    """Return the estimators that the grid applies to, with their names if they have any."""
    if not isinstance(estimator, list | tuple):
        return [(None, BayesPolyRegressor() if estimator is None else estimator)]
    named = [pair for pair in estimator if isinstance(pair, list | tuple) and len(pair) == 2]
    if not named or len({str(name) for name, _ in named}) < len(estimator):
        raise ValueError(
            "A list of candidates must hold (name, estimator) pairs with distinct names; "
            f"got {estimator!r}."
        )
    return [(str(name), each) for name, each in named]


def expand(estimator: Any, param_grid: Any, seed: int) -> list[Entry]:
    """Return a fresh clone for each named estimator and point of the grid."""
    entries = []
    for name, template in templates(estimator):
        for params in ParameterGrid({} if param_grid is None else param_grid):
            candidate = seeded(_configured(template, params), seed)
            parts = [] if name is None else [name]
            parts += [f"{key}={_one_line(value)}" for key, value in params.items()]
            label = ", ".join(parts) or type(template).__name__
            entries.append(
                Entry(label, params if name is None else {"name": name, **params}, candidate)
            )
    if not entries:
        raise ValueError("param_grid holds no candidate.")
    return entries


def _configured(template: Any, params: dict[str, Any]) -> Any:
    return clone(template).set_params(**clone(params, safe=False)) if params else clone(template)


def set_inner(estimator: Any, params: dict[str, Any]) -> Any:
    """Return a selector's `estimator` with `params` set, as name__parameter in a list."""
    if estimator is None:
        raise ValueError(f"estimator is None, so it has no parameter {min(params)!r}. Pass one.")
    if not isinstance(estimator, list | tuple):
        return estimator.set_params(**params)
    named = dict(templates(estimator))
    for key in sorted(params, key=len):  # a candidate is replaced before it is tuned
        name, _, inner = key.partition("__")
        if name not in named:
            raise ValueError(
                f"Invalid parameter 'estimator__{key}': the candidates are named "
                f"{', '.join(map(repr, named))}. Write estimator__<name>__<parameter>."
            )
        named[name] = _configured(named[name], {inner: params[key]}) if inner else params[key]
    return list(named.items())


def _one_line(value: Any) -> str:
    """Describe a parameter's value, with no address in memory where that can be helped."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_one_line(each)}" for key, each in value.items()) + "}"
    if hasattr(value, "dist"):  # a frozen SciPy distribution
        arguments = [*map(_one_line, value.args), *(f"{k}={v}" for k, v in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    text = f"{value:g}" if isinstance(value, float) else getattr(value, "__name__", str(value))
    return " ".join(text.split())
