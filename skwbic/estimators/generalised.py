"""What the estimators of classes and counts share."""

from typing import Any, Self, cast

from skwbic import priors
from skwbic.estimators.base import BayesEstimator
from skwbic.estimators.validation import Table, feature_names
from skwbic.models.base import Array
from skwbic.models.checks import one_of, whole
from skwbic.models.glm import GeneralisedLinear
from skwbic.sampling.laplace import LaplaceSampler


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
        return self._model.parameters(self._sampler.sketch)[name].mean(axis=0)

    @property
    def _sampler(self) -> LaplaceSampler:
        return cast(LaplaceSampler, self._analysis.sampler)

    def _model_options(self) -> dict[str, Any]:
        return {
            "prior": self._prior(priors.Normal),
            "degree": whole(self.degree, "degree", minimum=0),
            "intercept": bool(one_of(self.fit_intercept, "fit_intercept", [True, False])),
            "features": feature_names(self),
        }

    def _keep_model(self, table: Table, model: GeneralisedLinear) -> Self:
        return self._keep(table, model, LaplaceSampler(model, self._settings(), model.n_distinct))
