"""What the additive estimators share: from a formula, or none, to a model."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skwbic import priors
from skwbic.estimators.base.generalised import GeneralisedLinearEstimator, family_remedies
from skwbic.estimators.base.regression import (
    ROWS_AT_ONCE,
)
from skwbic.estimators.inputs.columns import Column, as_frame, is_frame, read_column
from skwbic.estimators.inputs.formula import Formula, quoted, writable
from skwbic.estimators.inputs.validation import (
    Table,
    check_finite,
    read_coded,
    read_row_data,
)
from skwbic.estimators.polynomial import BayesPolyRegressor
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.inference.criteria.analysis import POSTERIOR_DRAWS
from skwbic.inference.model import JEFFREYS_NOISE, Model
from skwbic.inference.sampler import Sampler
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.models.additive.automatic import automatic_fit, describe
from skwbic.models.additive.engine import AdditiveSampler
from skwbic.models.additive.fitting import fit_problem
from skwbic.models.additive.model import AdditiveModel
from skwbic.models.additive.problem import Problem, Rows, pick
from skwbic.models.additive.terms import Group, Interaction
from skwbic.models.additive.variances import LogLogistic
from skwbic.models.glm.families import FAMILIES, Family
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive
from skwbic.numerics.predictive import Predictive
from skwbic.numerics.threads import one_blas_thread

MAX_CHECKED_LEVELS = 12
"""A category of up to so many levels is checked level by level."""
QUICK_WIDTH = 2**14
"""A model whose evaluation holds this many numbers gives its draws within a few seconds."""


class AdditiveEstimator(GeneralisedLinearEstimator):
    """An estimator whose terms come from a formula, or from the table itself.

    A formula without penalised terms is handed to the model that the polynomial estimators use.
    """

    _formula_: Formula | None
    _polynomial_: BayesPolyRegressor | None

    @property
    def _has_noise(self) -> bool:
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else None
        return family is not None and JEFFREYS_NOISE in family.improper_extras

    def _prior_kind(self) -> type[priors.Prior]:
        return priors.ZellnerSiow if self._has_noise else priors.UnitNormal

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `prior__scale` applies to the family's default prior if it is None."""
        self.family: Any = params.get("family", self.family)
        return super().set_params(**params)

    @property
    def term_names_(self) -> list[str]:
        """The fixed effects that `coef_` multiplies."""
        check_is_fitted(self)
        return self._formula_.fixed.names if self._formula_ else []

    def _posterior_mean(self, name: str) -> Array:
        check_is_fitted(self)
        if self._polynomial_:
            return np.asarray(getattr(self._polynomial_, f"{name}_"))[()]
        return super()._posterior_mean(name)

    @property
    def coef_(self) -> Array:
        """The posterior mean of the fixed effects."""
        return self._posterior_mean("coef")[..., : len(self.term_names_)]

    def _read_new(self, X: Any) -> Array:
        check_is_fitted(self)
        schema = self._schema_
        if self._formula_ and is_frame(X):
            frame, used = as_frame(X), [schema.names[i] for i in self._formula_.used]
            if {*used} <= {*frame.columns} and {*frame.columns} != {*schema.names} != {*used}:
                columns = {
                    name: read_column(frame.get_column(name))
                    if name in used
                    else Column(name, np.full(len(frame), np.nan))
                    for name in schema.names
                }
                for name in used:
                    check_finite(
                        np.where(np.isnan(x := columns[name].values), 0, x), f"Column {name!r} of X"
                    )
                return schema.read(columns)
        return read_coded(self, X, reset=False, allow_missing=True)

    def _read_fitted(self, X: Any, sample_weight: ArrayLike | None) -> Array:
        return read_coded(self, X, reset=True, sample_weight=sample_weight, allow_missing=True)

    def _features(self, X: Array) -> Array:
        """Take rows that have been read to the numbers that the model's terms read."""
        features = self._formula_(X) if self._formula_ else X
        return features if self._is_penalised_ else pick(features, range(len(self.term_names_)))

    def _build(self, family: Family, rows: Table) -> tuple[Model, Sampler]:
        schema, settings = self._schema_, self._settings()
        X, y, datum = rows.X, np.asarray(rows.y), family.datum(rows.row_data, len(rows.X))
        self._formula_, self._polynomial_, self.formula_ = None, None, "1"
        names, intercept = [], True
        if self.formula is None:
            if np.isnan(X).all():
                raise ValueError("Every value of X is missing (NaN), so there is nothing to fit.")
            self._is_penalised_ = _varies(X)
        else:
            formula = self._formula_ = Formula(
                self.formula, X, rows.weights, writable(schema.names), schema.levels
            )
            X, names, intercept = formula(X), formula.fixed.names, formula.fixed.intercept
            self._is_penalised_, self.formula_ = bool(formula.terms), str(formula)
        if not self._is_penalised_:
            return self._build_plain(
                family, rows._replace(X=pick(X, range(len(names)))), names, intercept
            )

        prior = self._prior() if self._has_noise else self._prior(priors.Normal)
        scale = (
            1.0 if isinstance(prior, priors.Normal) else positive(prior.scale, "The prior's scale")
        )
        groups = [t for t in self._formula_.terms if isinstance(t, Group)] if self._formula_ else []
        bound = Rows(
            family,
            X,
            y,
            rows.weights,
            datum,
            prior,
            fixed=range(len(names)),
            intercept=intercept,
            groups=groups,
        )
        if self._formula_:
            laws = dict.fromkeys(self._formula_.terms, LogLogistic(scale * np.sqrt(family.unit)))
            model = AdditiveModel(fit_problem(Problem(bound, laws)), names)
        else:
            kinds = [levels is not None for levels in schema.levels]
            fit, cost = automatic_fit(
                bound, list(map(quoted, writable(schema.names))), kinds, scale
            )
            has_pairs = any(isinstance(term, Interaction) for term in fit.problem.laws)
            model = AdditiveModel(fit, names, cost, is_searched=has_pairs)
            self.formula_ = describe(fit.problem.laws)
        return model, AdditiveSampler(model.target, settings)

    def _build_plain(
        self, family: Family, rows: Table, names: list[str], intercept: bool
    ) -> tuple[Model, Sampler]:
        if not names and not intercept:
            raise ValueError(f"The formula {self.formula!r} leaves nothing to fit.")
        settings = self._settings()
        if self._has_noise:
            self._polynomial_ = BayesPolyRegressor(
                int(bool(names)),
                fit_intercept=intercept,
                prior=self.prior,
                noise=self.family,
                tol=settings.tol,
                n_walkers=settings.n_walkers,
                max_steps=settings.max_steps,
                random_state=self.random_state,
            ).fit(rows.X, np.asarray(rows.y), rows.weights, **rows.row_data)
            return self._polynomial_._model, self._polynomial_._analysis.sampler
        model = GeneralisedLinear(
            family,
            rows.X,
            np.asarray(rows.y),
            rows.weights,
            family.datum(rows.row_data, len(rows.X)),
            self._prior(priors.Normal),
            degree=int(bool(names)),
            intercept=intercept,
            features=names,
        )
        return model, LaplaceSampler(model, settings, model.n_distinct)

    def _predict(self, X: Array, datum: Array) -> Array:
        if self._polynomial_:
            return self._polynomial_._mean(self._features(X))
        return self._model.expected(self._points(), self._features(X), datum)

    def _distributions(self, X: Array, datum: Array, kind: str) -> Iterator[Predictive]:
        features = self._features(X)
        for start in range(0, len(X), ROWS_AT_ONCE):
            some, at = features[start : start + ROWS_AT_ONCE], datum[start : start + ROWS_AT_ONCE]
            if self._polynomial_:
                yield self._polynomial_._predictive(some, at if kind == "observation" else None)
            elif self._is_penalised_:
                yield self._model.forecast(some, at, kind)
            else:
                yield self._model.forecast(self._points(), some, at, kind)

    def _datum(self, n_rows: int, row_data: dict[str, Any]) -> Array:
        """Return the family's datum of each new row."""
        given = read_row_data(n_rows, **row_data)
        for name in given.keys() - {self._family_.row_data}:
            raise ValueError(f"family={self.family!r} cannot take {name}. Leave it out.")
        return self._family_.datum(given, n_rows)

    def _fit_family(self, name: str, table: Table, y: Array) -> Self:
        self._family_ = FAMILIES[name]
        with one_blas_thread():
            return super()._fit_family(name, table, y)

    def _expected(self, X: Any, **row_data: ArrayLike | None) -> Array:
        X = self._read_new(X)
        return self._predict(X, self._datum(len(X), row_data))

    def _mean(self, X: Array) -> Array:
        return self._predict(X, self._datum(len(X), {}))

    def _description(self) -> str:
        return f"{self._regression()} on {self.formula_}"

    def _remedies(self) -> dict[str, str]:
        return family_remedies(self._family_name_, self._family_.kind) | {
            "shape": "Give the formula a term for that: s(a) for a number a, or g for a category.",
            "shape pair": "Give the formula a term for that: a:b or s(a, b) for columns a and b.",
            "serial": "If they come in groups, add (1 | group); if in order of time, compare "
            "with BayesPolyRegressor(ar_order=1), since a smooth of time can chase such noise.",
        }

    def _column_names(self) -> list[str]:
        return self._schema_.names

    def _checked_columns(self, features: Sequence[str]) -> tuple[Array, Sequence[str]]:
        columns: dict[str, Array] = {}
        X, y, *_ = self._table_.counted()
        for name, x, levels in zip(features, X.T, self._schema_.levels, strict=True):
            if np.array_equal(x, np.asarray(y)):  # a formula's table may hold y itself
                columns[name] = 0 * x
            elif levels and len(levels) <= MAX_CHECKED_LEVELS:
                codes = range(len(levels) == 2, len(levels))
                columns |= {f"{name}_{levels[code]}": x == code for code in codes}
            else:
                columns[name] = np.nan_to_num(x, nan=np.nansum(x) / max(np.isfinite(x).sum(), 1))
        return np.column_stack([*columns.values()]).astype(float), list(columns)

    def _is_quick(self) -> bool:
        if self._polynomial_:
            return self._polynomial_._is_quick()
        return self._is_penalised_ or super()._is_quick()

    def _is_quick_to_check(self) -> bool:
        return self._is_penalised_ or super()._is_quick_to_check()

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        if self._polynomial_:
            return self._polynomial_._coefficients(self.term_names_)
        if not self._is_penalised_:
            return super()._coefficients(self.term_names_)
        found = self._analysis.kept("coefficients", self._penalised_coefficients)
        terms = [term.name for term in self._model.problem.laws]
        return found._replace(unlisted=[x for x in features if any(x in term for term in terms)])

    def _penalised_coefficients(self) -> Coefficients:
        model, schema, names = self._model, self._schema_, self.term_names_
        # An effect between a few groups has long tails, which only true draws show.
        is_drawn = names and model.rows.groups and model.target.width <= QUICK_WIDTH
        theta = self._analysis.posterior if is_drawn else model.normal_draws(POSTERIOR_DRAWS)
        named = model.parameters(theta)
        draws = {key: each for key, each in named.items() if "(" not in key}
        if not self._formula_ and (effects := model.main_effects(theta)):
            names = [
                schema.names[i] + (f"_{levels[code]}" if (levels := schema.levels[i]) else "")
                for i, code in effects
            ]
            draws["coef"] = model.by_class(np.stack(list(effects.values()), axis=2))
            # The intercept is that of a line through the mean row with these slopes.
            X, _, weights, _ = self._table_.counted()
            columns = [X[:, i] == code if schema.levels[i] else X[:, i] for i, code in effects]
            middle = np.ma.average(np.ma.masked_invalid(np.array(columns, float)), 1, weights)
            shift = (
                model.by_class(model.mean_penalised(theta))[..., 0] - draws["coef"] @ middle.data
            )
            if "cutpoints" in draws:
                draws["cutpoints"] = draws["cutpoints"] - shift
            else:
                draws["intercept"] = draws["intercept"] + shift
        for group in model.rows.groups:
            parts, sd = (
                ["intercept"] * group.intercept + list(group.slopes),
                named[f"sd{group.name}"],
            )
            if not group.is_correlated:
                draws[f"sd{group.name}"] = sd
                continue
            draws |= {f"sd of {x} in {group.name}": sd[:, i] for i, x in enumerate(parts)}
            for i, j in combinations(range(len(parts)), 2):
                key = f"correlation of {parts[i]} and {parts[j]} in {group.name}"
                draws[key] = named[f"corr{group.name}"][:, i, j]
        draws |= {f"size of {name}": np.array([x]) for name, x in model.smooth_sizes().items()}
        return Coefficients.of_linear(draws, names, self._parts(), link=self._link)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.formula is None
        return tags


def _varies(X: Array) -> bool:
    """Whether some column has two values, of which being missing may be one."""
    return any(not np.array_equal(x, np.full(len(x), x[0]), equal_nan=True) for x in X.T)
