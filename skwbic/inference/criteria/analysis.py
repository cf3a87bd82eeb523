"""A model with its sampler: computes each criterion on first request, and keeps it."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skwbic.exceptions import CriterionWarning, UndefinedCriterionError
from skwbic.inference.criteria.pointwise import Pointwise, PointwiseRun
from skwbic.inference.criteria.table import FACTORS, POINTWISE, Estimate, as_estimate
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import ExactPointwise, Mallows, Model
from skwbic.inference.run import TO_TOL, Goal, Refinement
from skwbic.inference.sampler import Sampler
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.numerics.threads import one_blas_thread

POSTERIOR_DRAWS = 2000
"""The draws behind predictions that have no closed form."""
T = TypeVar("T")


class Analysis:
    """Everything that a fitted estimator can say about its model."""

    def __init__(self, model: Model, sampler: Sampler) -> None:
        self.model = model
        self.sampler = sampler
        self._measured: dict[str, Measurement] = {}
        self._pointwise: dict[str, Pointwise] = {}
        self._summaries: dict[str, Any] = {}
        self._paused: dict[str, Refinement[PointwiseRun]] = {}

    def estimate(self, name: str) -> Estimate:
        """Return a criterion, with a warning if its sampling fell short."""
        found = self.measure(name)
        if name == "wbic" and (limit := wbic_limit(self.model)):
            warnings.warn(f"{limit} Use 'log_marginal_likelihood'.", CriterionWarning, stacklevel=3)
        if found.notes:
            warnings.warn(f"{name}: {found.note}", ConvergenceWarning, stacklevel=3)
        return as_estimate(name, found)

    def measure(self, name: str, goal: Goal = TO_TOL) -> Measurement:
        """Return a criterion's score, refined to `tol` unless the `goal` is met before."""
        if one_of(name, "criterion", FACTORS) in self._measured:
            return self._measured[name]
        self.model.check(name)
        with one_blas_thread():
            charge = self.model.charge(name)
            found = self._compute(name, goal._replace(floor=goal.floor + charge))
        found = found._replace(value=found.value - charge)
        if not found.is_pending and self.model.is_approximate(name):
            found = found._replace(status="approximate")
        if not found.is_pending or goal == TO_TOL:
            self._measured[name] = found
            self._paused.pop(name, None)
        return found

    def pointwise(self, name: str, goal: Goal = TO_TOL) -> Pointwise:
        """Return each row's part of "looic" or "waic", as far as it has been sampled."""
        self.measure(name, goal)
        return self._pointwise[name]

    def _sum_over_rows(self, name: str, goal: Goal) -> Measurement:
        model, settings = self.model, self.sampler.settings
        model.check_posterior(1.0)
        if isinstance(model, ExactPointwise):
            scores = model.leave_one_out() if name == "looic" else model.waic_terms()
            self._pointwise[name] = Pointwise(Measurement(float(scores @ model.weights)), scores)
            return self._pointwise[name].total
        source, doubt = self.sampler.source(1.0)
        if name not in self._paused:
            self._paused[name] = Refinement(PointwiseRun(name, model, source, settings), settings)
        refinement = self._paused[name]
        found = refinement.measure(Quantity.PREDICTIVE, goal)
        self._pointwise[name] = refinement.run.latest
        return found.noted(doubt, "unmixed")

    @cached_property
    def posterior(self) -> Array:
        """Draws from the posterior at beta = 1, for predictions."""
        return self.draw(POSTERIOR_DRAWS, 1.0, self.sampler.settings.rng(101))

    @property
    def has_draws(self) -> bool:
        """Whether `posterior` has been computed."""
        return "posterior" in vars(self)

    def of_posterior(self, summary: Callable[[Array], Array]) -> Array:
        """Return `summary(posterior)`, computed once."""
        return self.kept(summary.__name__, lambda: summary(self.posterior))

    def kept(self, name: str, compute: Callable[[], T]) -> T:
        """Return `compute()`, which is called once for each `name`."""
        if name not in self._summaries:
            self._summaries[name] = compute()
        return self._summaries[name]

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return draws from prior x L**beta."""
        self.model.check_posterior(beta)
        with one_blas_thread():
            return self.sampler.draw(size, beta, rng)

    def _compute(self, name: str, goal: Goal) -> Measurement:
        if name in POINTWISE:
            return self._sum_over_rows(name, goal)
        if name == "log_marginal_likelihood":
            self.model.check_evidence()
            return self.sampler.measure(Quantity.LOG_EVIDENCE, 1.0, goal)
        if name in ("wbic", "learning_coefficient"):
            beta = 1 / log_n(self.model.n)
            self.model.check_posterior(beta)
            quantity = Quantity.MEAN if name == "wbic" else Quantity.LEARNING_COEFFICIENT
            return self.sampler.measure(quantity, beta, goal)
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
    worth = model.n / np.log(model.n) if model.n > math.e else 0.0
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
    return Measurement(score).noted(maximum.warning, "approximate")


def mallows_score(model: Model, variance: float | None = None) -> float:
    """Return -Cp / 2, at the noise `variance` or else at the model's known one."""
    if not isinstance(model, Mallows):
        raise UndefinedCriterionError("Cp exists for normal linear models only; use 'aic'.")
    return -model.mallows_cp(variance) / 2
