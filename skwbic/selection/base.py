"""What selectors share: the winner's face, averaging, and the summary."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, estimator_html_repr, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.lifecycle import LazyAttributesMixin
from skwbic.estimators.base.regression import r_squared
from skwbic.estimators.inputs.validation import ROW_DATA, mean_over_rows
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.layout import Block, Report
from skwbic.inference.checks.findings import Finding
from skwbic.numerics.arrays import Array
from skwbic.selection.candidates.averaging import Committee, call
from skwbic.selection.candidates.grid import (
    set_inner,
    templates,
)
from skwbic.selection.candidates.routing import given, router
from skwbic.selection.candidates.wrappers import final_step
from skwbic.selection.estimates import average_coefficients, inside, transforms_of_y


def _winner_has(method: str) -> Callable[["BaseSelector"], bool]:
    return lambda selector: hasattr(final_step(selector._representative()), method)


class BaseSelector(LazyAttributesMixin, MetaEstimatorMixin, BaseEstimator):
    """Predicts as its winner does or, with `average=True`, as the mixture of its candidates."""

    estimator: Any
    # What scikit-learn's set_*_request offers, besides the names in the signatures.
    __metadata_request__fit = __metadata_request__score = dict.fromkeys(ROW_DATA)
    __metadata_request__predict = dict.fromkeys(ROW_DATA)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the candidates request of `fit`, with the selector's own requests."""
        candidates = [template for _, template in templates(self.estimator)]
        return router(type(self).__name__, super().get_metadata_routing(), candidates)

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those of a named candidate as `estimator__<name>__<parameter>`."""
        inner = {
            key.removeprefix("estimator__"): params.pop(key)
            for key in list(params)
            if key.startswith("estimator__")
        }
        super().set_params(**params)
        if inner:
            self.estimator = set_inner(self.estimator, inner)
        return self

    def _report(self) -> tuple[list[Block], list[str]]:
        """Return the choice in words and in tables, and then the notes that call for action."""
        raise NotImplementedError

    def summary(self) -> Report:
        """Return the choice and how sure it is, the leading candidates, and the winner's estimates.

        It ends with any notes that call for action, and the findings of `check`.

        Returns
        -------
        str
            Within 100 columns. A notebook shows it as HTML.
        """
        check_is_fitted(self)
        ((choice, *tables), notes), winner = self._report(), self._winner()
        source = partial(self._coefficients, average=False)
        estimates, findings = (winner.estimates(source), winner.verdict()) if winner else ([], [])
        if self.average and any(isinstance(block, dict) for block in estimates):
            estimates.insert(0, "The winner's own estimates; coef_table() gives the average:")
        return Report(choice, self._about(), *tables, *estimates, *notes, *findings)

    @available_if(_winner_has("coef_table"))
    def coef_table(self, coverage: float = 0.95, exponentiate: bool = False) -> dict[str, Any]:
        """Return the winner's coefficients or, with `average=True`, the candidates' average.

        Parameters
        ----------
        coverage : float, default=0.95
        exponentiate : bool, default=False
            Give odds or rate ratios: the exponential of the mean and of the limits, and no "std".

        Returns
        -------
        dict
            The columns "term", "mean", "std", "lower" and "upper". In an average a term is 0 in
            the candidates that lack it, and "inclusion_probability" is the weight of the others.
        """
        check_is_fitted(self)
        return self._coefficients(average=bool(self.average)).table(coverage, exponentiate)

    @available_if(_winner_has("check"))
    def check(self) -> list[Finding]:
        """Return the ways in which the winner fails to describe the data, as its `check` does."""
        check_is_fitted(self)
        winner = self._winner()
        return winner.findings() if winner else []

    def _winner(self) -> Fitted | None:
        """Return the winner with the user's names; None if it is one of scikit-learn's own."""
        return inside(self.best_estimator_)

    def _coefficients(self, *, average: bool) -> Coefficients:
        if average:
            return average_coefficients(*self._committee())
        winner = self._winner()
        found = winner.coefficients() if winner else None
        assert found
        return found

    def _about(self) -> str:
        """Say what the winner models, and how."""
        winner, targets = self._winner(), self._targets_
        for name in transforms_of_y(self.best_estimator_):
            targets = [f"{name}({target})" for target in targets]
        return winner.about(targets) if winner else ""

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if get_config()["display"] != "diagram":
            raise AttributeError("_repr_html_ is defined only when display is 'diagram'.")
        if not self.__sklearn_is_fitted__():
            return partial(estimator_html_repr, self)
        return lambda: estimator_html_repr(self) + Report(*chain(*self._report()))._repr_html_()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}

    def _representative(self) -> Any:
        """Return the winner or, before `fit`, an estimator of the kind that will win."""
        if "best_estimator_" in vars(self):
            return self.best_estimator_
        return templates(self.estimator)[0][1]

    def _committee(self) -> Committee:
        """Return the estimators that predict."""
        check_is_fitted(self)
        if self.average:
            return Committee.of(self.model_weights_, self.estimators_)
        return Committee(np.ones(1), [self.best_estimator_])

    def _committee_for(self, X: Any) -> Committee:
        return self._committee()

    def _of_winner(self, method: str, X: Any, **params: Any) -> Any:
        check_is_fitted(self)
        return call(self.best_estimator_, method, X, **params)

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            inner = deepcopy(get_tags(self._representative()))
        except (ValueError, AttributeError):
            return tags  # fit is where a wrong `estimator` is reported
        for name in (
            "estimator_type",
            "target_tags",
            "classifier_tags",
            "regressor_tags",
            "input_tags",
        ):
            setattr(tags, name, getattr(inner, name))
        return tags

    @property
    def classes_(self) -> Array:
        """The winner's class labels."""
        check_is_fitted(self)
        return self.best_estimator_.classes_

    @available_if(_winner_has("predict"))
    def predict(self, X: ArrayLike, return_std: bool = False, **row_data: Any) -> Any:
        """Predict the expected y, classes or clusters. Clusters are always the winner's.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            For regressors: also return the standard deviation of a new observation.
        **row_data : float or array-like of shape (n_samples,)
            What the candidates take of the new rows, such as `sigma` or `exposure`.
        """
        committee, params = self._committee_for(X), given(**row_data)
        if return_std:
            return committee.mean_and_std(X, **params)
        if is_regressor(final_step(self.best_estimator_)):
            return committee.average("predict", X, **params)
        if self.average and is_classifier(self):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._of_winner("predict", X)

    @available_if(_winner_has("predict_interval"))
    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.95, *, kind: str = "observation", **row_data: Any
    ) -> Array:
        """Return central intervals of shape (n_samples, 2), as the candidates' own method does."""
        return self._committee_for(X).interval(X, coverage, kind, **given(**row_data))

    @available_if(_winner_has("predict_interval"))
    def forecast(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict the rows that follow the fit's; under `ar_order`, from the last residuals."""
        found = self._committee().forecast(X)
        return found if return_std else found[0]

    @available_if(_winner_has("predict_interval"))
    def forecast_interval(self, X: ArrayLike, coverage: float = 0.95) -> Array:
        """Return central intervals of shape (n_steps, 2) for the rows that follow the fit's."""
        return self._committee().interval(X, coverage, "forecast")

    @available_if(_winner_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probabilities of the classes or next symbols, or of the winner's clusters."""
        committee = self._committee()
        fitted = Fitted.of(final_step(self.best_estimator_))
        if is_classifier(self) or (fitted and fitted.model.structure == "sequence"):
            return committee.average("predict_proba", X)
        return self._of_winner("predict_proba", X)

    @available_if(_winner_has("predict_log_proba"))
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the log of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @available_if(_winner_has("score_samples"))
    def score_samples(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Return the log density of each row; for a custom model that has one, of its y."""
        check_is_fitted(self)
        fitted = Fitted.of(final_step(self.best_estimator_))
        has_target = fitted and fitted.table.y is not None
        return self._committee().log_density(X, **({"y": y} if has_target else {}))

    @available_if(_winner_has("sample"))
    def sample(self, n_samples: int = 1, **params: Any) -> Any:
        """Draw new rows from the winner."""
        check_is_fitted(self)
        return final_step(self.best_estimator_).sample(n_samples, **params)

    @available_if(_winner_has("fit_predict"))
    def fit_predict(self, X: ArrayLike, y: None = None, **params: Any) -> Array:
        """Fit, and return the winner's cluster of each row."""
        return self.fit(X, y, **params).predict(X)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **row_data: Any,
    ) -> float:
        """Return R², accuracy or the mean log density: never a criterion.

        `trials` and `censored` change what is scored, and then it is the winner's own score.
        """
        check_is_fitted(self)
        if is_classifier(self):
            return accuracy_score(y, self.predict(X), sample_weight=sample_weight)
        if given(**row_data).keys() & {"trials", "censored"}:
            return self._of_winner("score", X, y=y, sample_weight=sample_weight, **row_data)
        if is_regressor(self):
            return r_squared(self, y, self.predict(X, **row_data), sample_weight)
        return mean_over_rows(self.score_samples(X, y), sample_weight)
