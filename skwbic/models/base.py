"""What a model tells the samplers and the criteria."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from skwbic.exceptions import UndefinedCriterionError

Array: TypeAlias = NDArray[Any]
Random: TypeAlias = np.random.Generator | np.random.RandomState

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


class Model(ABC):
    """A likelihood and a prior, bound to data."""

    weights: Array
    """How often each row counts. All are positive."""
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
        """The number of observations."""
        return float(self.weights.sum())

    def maximum(self) -> Maximum:
        """Return the maximum of the likelihood, or raise `UndefinedCriterionError`."""
        raise UndefinedCriterionError("This model gives no maximum likelihood; use 'wbic'.")

    def check(self, criterion: str) -> None:  # noqa: B027
        """Raise `UndefinedCriterionError` if the model lacks this criterion, whatever the prior."""

    def charge(self, criterion: str) -> float:
        """Return the nats that a criterion loses for choices made while fitting."""
        return 0.0

    def is_approximate(self, criterion: str) -> bool:
        """Whether a criterion has a bias that no Monte Carlo error covers."""
        return False

    def check_posterior(self, beta: float) -> None:  # noqa: B027
        """Raise `UndefinedCriterionError` if prior x L**beta cannot be normalised."""

    def check_evidence(self) -> None:
        """Raise `UndefinedCriterionError` if the marginal likelihood means nothing."""
        self.check_posterior(1.0)

    def preferred_criterion(self) -> str:
        """Name the criterion that judges this model best, for `criterion="auto"`."""
        return "wbic"

    @abstractmethod
    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        """Return log p(row | theta) of one copy of each row, with shape (draws, rows).

        The rows are those of `weights`, in the order that the caller gave them.
        """

    @abstractmethod
    def parameters(self, theta: Array) -> dict[str, Array]:
        """Name the draws `theta`, in the units of the data, for `sample_posterior`."""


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
class ExactPointwise(Protocol):
    """A model that has each row's predictive scores in closed form."""

    def leave_one_out(self) -> Array:
        """Return log p(row | all the others), one copy of the row being left out."""

    def waic_terms(self) -> Array:
        """Return log E[p(row | theta)] - Var[log p(row | theta)] under the posterior."""
