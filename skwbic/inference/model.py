"""What a model tells the samplers and the criteria."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.numerics.arrays import Array

# The improper factors that several models share. Marginal likelihoods compare where they match.
FLAT_INTERCEPT = "a flat intercept"
JEFFREYS_NOISE = "p(s²) ~ 1/s²"


class Maximum(NamedTuple):
    """The maximum of the likelihood, and the number of parameters that BIC charges for it."""

    log_likelihood: float
    n_parameters: int
    warning: str | None = None
    """Why a search may have missed the maximum."""


class Moments(NamedTuple):
    """The mean and variance of log L under prior x L**beta."""

    mean: float
    variance: float


class Gaussian(NamedTuple):
    """A normal distribution whose covariance is `scale @ scale.T`."""

    mean: Array
    scale: Array


class Evaluation(NamedTuple):
    """A tempered posterior at a batch of points, one row a walker."""

    log_density: Array
    """log(prior x L**beta), with all constants."""
    log_likelihood: Array
    """log L, or its conditional mean where parameters have been integrated out."""
    gradient: Array | None = None
    """Of `log_density`, in the coordinates that the model's moves use; a row a walker."""
    conditional_variance: Array | float = 0.0
    """The variance of log L over the parameters that have been integrated out."""


class Target(Protocol):
    """What emcee samples: a family of densities on unbounded coordinates, indexed by beta."""

    @property
    def n_dim(self) -> int:
        """The number of coordinates."""

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate at `theta`, of shape (walkers, n_dim)."""


class RegularTarget(Target, Protocol):
    """A smooth target of one mode, which gives its gradient."""

    def laplace(self, beta: float) -> Gaussian:
        """Return a normal approximation to prior x L**beta."""


class Model:
    """A likelihood and a prior, bound to data."""

    weights: Array
    """How often each row counts; all are positive. A row is what leave-one-out leaves out."""
    structure: Literal["exchangeable", "grouped", "sequence"] = "exchangeable"
    """Whether the rows may come in any order, share effects within groups, or follow each other."""
    features: Sequence[str] = ()
    """The names of the columns, where its messages give them."""
    n_parameters: int
    """The free parameters, for judging whether WBIC has data enough."""
    improper_factors: frozenset[str] = frozenset()
    """The parts of the prior that have no normalising constant, such as "a flat intercept"."""
    likelihood_kind: str | None = "density"
    """What the likelihood is: a "density", the mass of "counts" or of "labels", or unknown."""
    is_regular: bool = True
    """Whether the parameters are identifiable, so that WBIC needs n / ln n to exceed them."""
    log_prior_weight: float = 0.0
    """Its weight among the candidates of a selector that was given no `model_prior`."""

    @property
    def n(self) -> float:
        """The number of observations, for WBIC's beta and for penalties."""
        return float(self.weights.sum())

    @property
    def draw_width(self) -> int:
        """About how many numbers one posterior draw holds, for limits on memory."""
        return self.n_parameters

    @property
    def n_given(self) -> int:
        """The first rows, which only make the prior proper, and so cannot be predicted."""
        return len(self.improper_factors)

    @property
    def sums_over_integers(self) -> bool:
        """Whether a density is so wide that it also serves as the probability of a count."""
        return False

    def maximum(self) -> Maximum:
        """Return the maximum of the likelihood, or raise `UndefinedCriterionError`."""
        raise UndefinedCriterionError("This model gives no maximum likelihood; use 'wbic'.")

    def check(self, criterion: str) -> None:
        """Raise `UndefinedCriterionError` if the model lacks this criterion, whatever the prior."""

    def charge(self, criterion: str) -> float:
        """Return the nats that a criterion loses for choices made while fitting."""
        return 0.0

    def is_approximate(self, criterion: str) -> bool:
        """Whether a criterion has a bias that no Monte Carlo error covers."""
        return False

    def check_posterior(self, beta: float) -> None:
        """Raise `UndefinedCriterionError` if prior x L**beta cannot be normalised."""

    def check_evidence(self) -> None:
        """Raise `UndefinedCriterionError` if the marginal likelihood means nothing."""
        self.check_posterior(1.0)

    def preferred_criterion(self) -> str:
        """Name the criterion that judges this model best, for `criterion="auto"`."""
        return "wbic"

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        """Return log p(row | theta) of one copy of each row, with shape (draws, rows).

        The rows are those of `weights`, in the order that the caller gave them.
        """
        raise UndefinedCriterionError("This model gives no likelihood of a single row; use 'wbic'.")

    def left_out(self, theta: Array) -> Callable[[slice], Array]:
        """Return what leave-one-out takes for `pointwise_log_likelihood` at the draws `theta`.

        A model can steady it by integrating out, given the other rows, what one row sways most.
        """
        return partial(self.pointwise_log_likelihood, theta)

    def parameters(self, theta: Array) -> dict[str, Array]:
        """Name the draws `theta`, in the units of the data, for `sample_posterior`."""
        raise UndefinedCriterionError("This model gives no draws of its parameters.")

    def residuals(self) -> list[QuantileResiduals]:
        """Return those of each response at the best fit, without sampling; none if it has none."""
        return []

    def simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array | None:
        """Return a new y for each draw and each of the indices `rows`, if the model can."""
        return None


class SampledModel(Model):
    """A model that is its own `Target`: a log-prior and a log-likelihood, batched over walkers."""

    n_dim: int

    @abstractmethod
    def log_prior(self, theta: Array) -> Array:
        """Return the log prior density of each row of `theta`."""

    @abstractmethod
    def log_likelihood(self, theta: Array) -> Array:
        """Return log L of each row of `theta`."""

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate prior x L**beta. A model that has gradients overrides this."""
        log_likelihood = self.log_likelihood(theta)
        return Evaluation(self.log_prior(theta) + beta * log_likelihood, log_likelihood)


class ClosedForm(Protocol):
    """A model whose tempered posterior needs no Markov chain."""

    def tempered_moments(self, beta: float) -> Moments:
        """Return the mean and variance of log L under prior x L**beta."""

    def log_evidence(self) -> float:
        """Return the log marginal likelihood."""

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return independent draws from prior x L**beta."""


@runtime_checkable
class Mallows(Protocol):
    """A model of normal noise that has Mallows's Cp."""

    def residual_variance(self) -> float:
        """Return the known noise variance, or else its unbiased estimate."""

    def mallows_cp(self, variance: float | None = None) -> float:
        """Return Cp at the known noise variance, or else at the given one."""


@runtime_checkable
class ExactPointwise(Protocol):
    """A model that has each row's predictive scores in closed form."""

    def leave_one_out(self) -> Array:
        """Return log p(row | all the others), one copy of the row being left out."""

    def waic_terms(self) -> Array:
        """Return log E[p(row | theta)] - Var[log p(row | theta)] under the posterior."""
