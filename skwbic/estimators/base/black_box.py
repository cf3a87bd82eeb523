"""Named parameters, for the estimators whose model is the user's code."""

import warnings
from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.mixins import CoefficientsMixin
from skwbic.numerics.arrays import Array


class BlackBoxEstimator(BayesEstimator, CoefficientsMixin):
    """Shows the posterior mean and the best fit of a `BlackBoxModel`, as dicts by name."""

    @property
    def params_(self) -> dict[str, Any]:
        """The posterior mean of each parameter, about one copy of the mode if it has several."""
        return self._by_name(self._analysis.of_posterior(self._model.one_copy).mean(axis=0))

    @property
    def max_likelihood_params_(self) -> dict[str, Any]:
        """The parameters of the best fit within the support of the prior."""
        coords, doubt = self._model.best_fit
        if doubt:
            warnings.warn(doubt, ConvergenceWarning, stacklevel=2)
        return self._by_name(self._model.space.to_values(coords))

    def _is_quick(self) -> bool:
        return self._analysis.has_draws or self._model.is_cheap

    def _is_quick_to_check(self) -> bool:
        return self._model.is_searched or self._model.is_cheap

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        return Coefficients.of_draws(
            self._model.parameters(self._analysis.of_posterior(self._model.one_copy))
        )

    def _by_name(self, values: Array) -> dict[str, Any]:
        named = self._model.parameters(values[None])
        return {name: one if one.ndim else float(one) for name, (one,) in named.items()}
