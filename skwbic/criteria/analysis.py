"""A model with its sampler: computes each criterion on first request, and keeps it."""

import warnings
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skwbic.criteria.pointwise import Pointwise, pointwise_scores
from skwbic.criteria.table import FACTORS, POINTWISE, Estimate, as_estimate
from skwbic.criteria.threads import one_blas_thread
from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.models.base import Array, Model
from skwbic.models.checks import one_of
from skwbic.sampling.base import Measurement, Quantity, Sampler

POSTERIOR_DRAWS = 2000
"""The draws behind predictions that have no closed form."""


class Analysis:
    """Everything that a fitted estimator can say about its model."""

    def __init__(self, model: Model, sampler: Sampler) -> None:
        self.model = model
        self.sampler = sampler
        self._measured: dict[str, Measurement] = {}
        self._pointwise: dict[str, Pointwise] = {}

    def estimate(self, name: str) -> Estimate:
        """Return a criterion, with a warning if its sampling fell short."""
        found = self.measure(name)
        if name == "wbic" and (limit := wbic_limit(self.model)):
            warnings.warn(f"{limit} Use 'log_marginal_likelihood'.", CriterionWarning, stacklevel=3)
        if found.warning:
            warnings.warn(f"{name}: {found.warning}", ConvergenceWarning, stacklevel=3)
        return as_estimate(name, found.value, found.error)

    def measure(self, name: str, floor: float = -np.inf) -> Measurement:
        """Return a criterion's score, giving up early once it is surely below `floor`."""
        if one_of(name, "criterion", FACTORS) in self._measured:
            return self._measured[name]
        with one_blas_thread():
            found = self._compute(name, floor)
        if found.warning is None or not found.is_below(floor):
            self._measured[name] = found
        return found

    def pointwise(self, name: str, floor: float = -np.inf) -> Pointwise:
        """Return each row's part of "looic" or "waic"; rough ones serve below `floor`."""
        known = self._pointwise.get(name)
        if known is None or (known.is_rough and not known.total.is_below(floor)):
            self.model.check_posterior(1.0)
            self._pointwise[name] = pointwise_scores(name, self.model, self.sampler, floor)
        return self._pointwise[name]

    @cached_property
    def posterior(self) -> Array:
        """Draws from the posterior at beta = 1, for predictions."""
        return self.draw(POSTERIOR_DRAWS, 1.0, self.sampler.settings.rng(101))

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return draws from prior x L**beta."""
        self.model.check_posterior(beta)
        with one_blas_thread():
            return self.sampler.draw(size, beta, rng)

    def _compute(self, name: str, floor: float) -> Measurement:
        if name in POINTWISE:
            return self.pointwise(name, floor).total
        if name == "log_marginal_likelihood":
            self.model.check_evidence()
            return self.sampler.measure(Quantity.LOG_EVIDENCE, 1.0, floor)
        if name in ("wbic", "learning_coefficient"):
            beta = 1 / log_n(self.model.n)
            self.model.check_posterior(beta)
            quantity = Quantity.MEAN if name == "wbic" else Quantity.LEARNING_COEFFICIENT
            return self.sampler.measure(quantity, beta, floor)
        if name == "cp":
            return Measurement(mallows_score(self.model))
        return penalised_score(name, self.model)


def log_n(n: float) -> float:
    """Return ln n, where it is positive."""
    if n <= 1 + 1e-9:
        raise UndefinedCriterionError(
            f"This criterion needs ln n > 0, but n, the number of rows or the sum of "
            f"sample_weight, is {n:.6g}. Weights count repeated rows; pass error bars as sigma."
        )
    return float(np.log(n))


def wbic_limit(model: Model) -> str | None:
    """Say why WBIC would underfit this model, or return None if it has data enough."""
    worth = model.n / np.log(model.n) if model.n > np.e else 0.0
    if not model.is_regular or worth >= model.n_parameters + 2:
        return None
    return (
        f"WBIC sees n / ln n = {worth:.1f} observations' worth of data, too few to judge "
        f"{model.n_parameters} parameters: it underfits."
    )


def penalty(name: str, n_parameters: int, n: float) -> float:
    """Return what "bic", "aic" or "aicc" takes from the maximum of log L, in nats."""
    if name == "bic":
        return n_parameters * log_n(n) / 2
    if name == "aic":
        return n_parameters
    if n <= n_parameters + 1:
        raise UndefinedCriterionError(
            f"AICc needs more than {n_parameters + 1} observations for {n_parameters} "
            f"parameters, but n is {n:.6g}. Use a smaller model, or 'log_marginal_likelihood'."
        )
    return n_parameters * n / (n - n_parameters - 1)


def penalised_score(name: str, model: Model) -> Measurement:
    """Return the score of "bic", "aic" or "aicc"."""
    log_n(model.n)
    maximum = model.maximum()
    score = maximum.log_likelihood - penalty(name, maximum.n_parameters, model.n)
    return Measurement(score, 0.0, maximum.warning)


def mallows_score(model: Model, variance: float | None = None) -> float:
    """Return -Cp / 2, at the noise `variance` or else at the model's known one."""
    if not hasattr(model, "mallows_cp"):
        raise UndefinedCriterionError("Cp exists for normal linear models only; use 'aic'.")
    return -model.mallows_cp(variance) / 2
