"""What the estimators of classes and counts share."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.regression import ROWS_AT_ONCE
from skwbic.estimators.inputs.validation import Table, feature_names, read_row_data
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.mixins import QUICK_ROWS, CoefficientsMixin
from skwbic.inference.model import Model
from skwbic.inference.sampler import Sampler
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.models.glm.families import Family, read_family
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, whole
from skwbic.numerics.predictive import Predictive, StudentMixture

LIFETIMES = "gamma", "lognormal", "weibull"
QUICK_WORK = 2e9
"""The rows x parameters² up to which a summary may look for the mode."""


def family_remedies(name: str, kind: str) -> dict[str, str]:
    """Return what to try when the family of this name and kind does not fit."""
    additive = "BayesAdditiveClassifier" if kind == "labels" else "BayesAdditiveRegressor"
    rivals = {
        "normal": ["student-t", "gamma"],
        "student-t": ["normal", "gamma"],
        "poisson": ["negative-binomial"],
        "zero-inflated-poisson": ["zero-inflated-negative-binomial"],
        "ordinal": ["logistic"],
    }.get(name, [other for other in LIFETIMES if other != name] * (name in LIFETIMES))
    grouped = f"give {additive} a term (1 | group)"
    other = f"Try family={' or '.join(map(repr, rivals))}." if rivals else ""
    other = (
        other.replace("'", '"')
        or f"Look for a missing column or, if the rows come in groups, {grouped}."
    )
    return {
        **dict.fromkeys(["dispersion", "spread", "tails", "tails left", "tails right"], other),
        "tails light": other,
        "dispersion narrow": "Intervals are then too wide. For a y of few values, try "
        'BayesAdditiveClassifier(family="ordinal").',
        "zeros": f'Try family="zero-inflated-{name.removeprefix("zero-inflated-")}".',
        "zeros few": "If y cannot be 0, model y - 1.",
        "shape": f"Try a higher degree, or {additive}.",
        "serial": f"If they come in groups, {grouped}; if in order of time, add the time or the "
        "previous y as a column.",
    }


class GeneralisedLinearEstimator(BayesEstimator, CoefficientsMixin):
    """An estimator whose model is a `GeneralisedLinear`."""

    _default_prior = priors.UnitNormal

    @property
    def coef_(self) -> Array:
        """The posterior mean of the raw monomials' coefficients."""
        return self._posterior_mean("coef")

    @property
    def intercept_(self) -> Array:
        """The posterior mean of the intercept."""
        return self._posterior_mean("intercept")

    @property
    def term_names_(self) -> list[str]:
        """The monomials that the coefficients multiply."""
        return self._model.basis.names(feature_names(self))

    def _posterior_mean(self, name: str) -> Array:
        return self._model.parameters(self._points())[name].mean(axis=0)

    def _points(self) -> Array:
        """Return what means and medians are taken over: draws, unless a few points do as well."""
        points = self._model.points
        return self._analysis.posterior if points is None else points

    @property
    def _link(self) -> str:
        family = self._model.family
        is_logit = family.kind in ("labels", "successes")
        if family.n_predictors > 1:
            return "centred log odds"
        return "log odds" if is_logit else "log" if family.has_log_link else ""

    def _description(self) -> str:
        shape = {0: " with an intercept alone", 1: ""}.get(self.degree, f" of degree {self.degree}")
        return self._regression() + shape

    def _regression(self) -> str:
        name = self._family_name_.replace("poisson", "Poisson").replace("weibull", "Weibull")
        return (
            f"{'an' if name[0] in 'aeiou' else 'a'} {name.replace('student', 'Student')} regression"
        )

    def _remedies(self) -> dict[str, str]:
        return family_remedies(self._family_name_, self._model.family.kind)

    def _parts(self) -> Sequence[Any]:
        return vars(self).get("levels_", vars(self).get("classes_", self._targets_))

    def _observed(self) -> Array:
        y = super()._observed()
        if self._model.likelihood_kind != "labels":
            return y
        codes = {label: code for code, label in enumerate(self._parts())}
        return np.array([codes[label] for label in y])

    def _is_normal(self) -> bool:
        """Whether draws would be dear, and the posterior is so nearly normal as to need none."""
        return len(self._model.weights) > QUICK_ROWS and self._model.points is not None

    def _is_quick(self) -> bool:
        work = len(self._model.weights) * self._model.n_parameters**2
        return super()._is_quick() or (work < QUICK_WORK and self._is_normal())

    def _is_quick_to_check(self) -> bool:
        return len(self._model.weights) * self._model.n_parameters**2 < QUICK_WORK

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        model, is_normal = self._model, self._is_normal()
        found = Coefficients.of_linear(
            model.parameters(model.points if is_normal else self._analysis.posterior),
            model.basis.names(features),
            self._parts(),
            link=self._link,
            means={"intercept": self.intercept_, "coef": self.coef_},
        )
        normal = StudentMixture(np.ones(1), found.mean[None], np.sqrt(found.variance), np.inf)
        return found._replace(distribution=normal) if is_normal else found

    def _fit_family(self, name: str, table: Table, y: Array) -> Self:
        """Finish a fit of the family of this `name`, whose `y` is the table's, or its codes."""
        self._family_name_ = name
        family = read_family(name, y, table.weights, table.row_data)
        datum = family.datum(table.row_data, len(y))
        table = table._replace(weights=family.counted(table.weights, datum))
        rows = table._replace(y=y).counted()
        return self._keep(table, *self._build(family, rows))

    def _build(self, family: Family, rows: Table) -> tuple[Model, Sampler]:
        model = GeneralisedLinear(
            family,
            rows.X,
            np.asarray(rows.y),
            rows.weights,
            family.datum(rows.row_data, len(rows.X)),
            self._prior(priors.Normal),
            degree=whole(self.degree, "degree", minimum=0),
            intercept=bool(one_of(self.fit_intercept, "fit_intercept", [True, False])),
            features=feature_names(self),
            factors=self._schema_.factors,
        )
        return model, LaplaceSampler(model, self._settings(), model.n_distinct)

    def _read_rows(self, X: Any, row_data: dict[str, ArrayLike | None]) -> tuple[Array, Array]:
        """Read rows to predict at, with the family's datum of each."""
        X = self._read_new(X)
        return X, self._model.family.datum(read_row_data(len(X), **row_data), len(X))

    def _expected(self, X: Any, **row_data: ArrayLike | None) -> Array:
        """Return the prediction of each row, or its probability of each label."""
        X, datum = self._read_rows(X, row_data)
        return self._model.expected(self._points(), X, datum)

    def _mean(self, X: Array) -> Array:
        """Return the predictions of rows that are already read, without row data."""
        return self._model.expected(self._points(), X, self._model.family.datum({}, len(X)))

    def _predictives(self, X: Any, kind: str, **row_data: ArrayLike | None) -> Iterator[Predictive]:
        """Yield the predictive distributions of blocks of rows."""
        one_of(kind, "kind", ["observation", "mean"])
        X, datum = self._read_rows(X, row_data)
        for start in range(0, len(X), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            yield self._model.forecast(self._points(), X[rows], datum[rows], kind)
