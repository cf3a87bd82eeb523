"""All that selectors, scorers and plots may know of an estimator beyond its public face."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.inputs.columns import Schema, target_names
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.layout import Block
from skwbic.estimators.reports.mixins import CoefficientsMixin
from skwbic.inference.checks.findings import Finding
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive


class Fitted:
    """A fitted estimator's data, model and results."""

    def __init__(self, estimator: BayesEstimator) -> None:
        self._estimator: Any = estimator
        self.analysis, self.table = estimator._analysis, estimator._table_
        self.model = self.analysis.model

    @classmethod
    def of(cls, estimator: Any) -> "Fitted | None":
        """Return None for an estimator that is not skwbic's."""
        return cls(estimator) if isinstance(estimator, BayesEstimator) else None

    def named(self, features: Sequence[str] | None) -> "Fitted":
        """Name the columns in reports so, if there are as many."""
        if features is not None and len(features) == len(self.features):
            self.features = list(features)
        return self

    @cached_property
    def features(self) -> list[str]:
        """The names of the columns of `table.X`."""
        return self._estimator._column_names()

    def about(self, targets: Sequence[str] | None = None) -> str:
        """Say in a sentence what was modelled, and how."""
        return self._estimator._about(targets or self._estimator._targets_)

    def coefficients(self) -> Coefficients | None:
        """Return their posterior, if there are any."""
        has_any = isinstance(self._estimator, CoefficientsMixin)
        return self._estimator._coefficients(self.features) if has_any else None

    def findings(self) -> list[Finding]:
        """Return those of `check`."""
        return self._estimator._findings(self.features) or []

    def estimates(self, source: Callable[[], Coefficients]) -> list[Block]:
        """Return a summary's estimates, with any coefficients from `source`."""
        if isinstance(self._estimator, CoefficientsMixin):
            return self._estimator._shown(source)
        return self._estimator._estimates(self.features)

    def verdict(self) -> list[Block]:
        """Return a summary's findings, or a pointer to them if they would take long."""
        return self._estimator._verdict(self.features)

    def residuals(self) -> dict[Any, QuantileResiduals]:
        """Return the quantile residuals by class, output or column; by None if there is one."""
        parts = self.features if self.table.y is None else self._estimator._parts()
        found = self._estimator._residuals()
        return {None if each.part is None else parts[each.part]: each for each in found}

    def adopt(self, names: list[str], reader: Callable[[Any], Any]) -> None:
        """Rename the columns for good, and pass new rows through `reader` before they are read."""
        self._estimator._schema_ = self.schema._replace(names=names)
        self._estimator._reader_, self.model.features = reader, names

    def largest(self) -> dict[str, int]:
        """Return the values of `degree` and `rank` beyond which these data give no new model."""
        X, y = self.table.counted()[:2]
        params, most = self._estimator.get_params(), {}
        if "rank" in params and y is not None:
            most["rank"] = min(X.shape[1], y[0].size)
        if "degree" in params:
            counts = [len(np.unique(column)) - 1 for column in X.T]
            most["degree"] = len(counts) if params.get("interaction_only") else sum(counts)
        return most

    def class_bands(self, X: Any, coverage: float) -> Array:
        """Return intervals of a classifier's probabilities, in shape (rows, classes, 2)."""
        return self._estimator._class_bands(X, coverage)

    def target(self) -> Array | None:
        """Return the y of the fit, in a form that `fit` accepts."""
        return self._estimator._training_target()

    def read(self, X: Any) -> Array:
        """Read new rows as `table.X` holds those of the fit."""
        return self._estimator._read_new(X)

    @property
    def formula(self) -> Any:
        """An additive estimator's `Formula`."""
        return self._estimator._formula_

    @property
    def schema(self) -> Schema:
        """The columns of the X of the fit."""
        return self._estimator._schema_

    def mean(self, X: Array) -> Array:
        """Return a regressor's predictions at rows that have been read."""
        return self._estimator._mean(X)

    def row_scales(self, n_rows: int, **row_data: Any) -> Array:
        """Return a regressor's error bars or exposures for new rows."""
        return self._estimator._row_scales(n_rows, **row_data)

    def predictives(self, X: Any, kind: str, **row_data: Any) -> Iterator[Predictive]:
        """Yield a regressor's predictive distributions of blocks of rows, or its "forecast"."""
        if kind == "forecast":
            return self._estimator._forecasts(X)
        return self._estimator._predictives(X, kind, **row_data)


@runtime_checkable
class SharesFits(Protocol):
    """An estimator whose variants can share the work of fitting."""

    @classmethod
    def _fit_all(cls, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> None:
        """Fit fresh estimators of this class to the same data."""


def can_fit_together(estimators: Sequence[Any]) -> bool:
    """Whether `fit_together` takes these estimators."""
    return len(set(map(type, estimators))) == 1 and issubclass(type(estimators[0]), SharesFits)


def fit_together(estimators: Sequence[SharesFits], X: Any, y: Any, **params: Any) -> None:
    """Fit fresh estimators to the same data, at less cost than one by one."""
    estimators[0]._fit_all(estimators, X, y, **params)
    for estimator in estimators:
        vars(estimator)["_targets_"] = target_names(y)
