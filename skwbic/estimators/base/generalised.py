"""What the estimators of classes and counts share."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.regression import ROWS_AT_ONCE
from skwbic.estimators.inputs.validation import Table, feature_names, read_row_data
from skwbic.inference.model import Model
from skwbic.inference.sampler import Sampler
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.models.glm.families import Family, read_family
from skwbic.models.glm.model import GeneralisedLinear
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, whole
from skwbic.numerics.predictive import Predictive


class GeneralisedLinearEstimator(BayesEstimator):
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

    def _fit_family(self, name: str, table: Table, y: Array) -> Self:
        """Finish a fit of the family of this `name`, whose `y` is the table's, or its codes."""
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
            yield self._model.forecast(self._analysis.posterior, X[rows], datum[rows], kind)
