"""The public base on which users write models of their own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import clone

from skwbic.estimators.base.black_box import BlackBoxEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.inputs.validation import (
    mean_over_rows,
    read_features,
    read_table,
    read_target,
)
from skwbic.estimators.reports.mixins import REMEDIES
from skwbic.inference.rugged.engine import BlackBoxSampler
from skwbic.models.user.custom import CustomModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks


class BayesCustomEstimator(BlackBoxEstimator, ABC):
    """The base of a model of your own: write three methods, and get every criterion and selector.

    A subclass gives `sample_prior`, `log_prior` and `log_likelihood`. The last two get the
    parameters by name, for many walkers at once: a number has shape (walkers, 1), so that it
    broadcasts against the rows, and a vector has shape (walkers, k). A subclass with settings of
    its own writes `__init__` as any scikit-learn estimator does, and lists those of the
    parameters below that it wants to offer. It may set the class attribute `likelihood_kind` to
    "density", "counts" or "labels"; a selector then refuses to compare it with another kind.

    Parameters
    ----------
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble and the cap on its steps; None suits them to the model.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    params_ : dict
        The posterior mean of each parameter.
    max_likelihood_params_ : dict
        The best fit within the support of the prior.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> class Exponential(BayesCustomEstimator):
    ...     def sample_prior(self, size, rng):
    ...         return {"rate": rng.exponential(size=size)}
    ...
    ...     def log_prior(self, rate):
    ...         return stats.expon.logpdf(rate)
    ...
    ...     def log_likelihood(self, X, y, rate):
    ...         return np.log(rate) - rate * X[:, 0]
    >>> model = Exponential(random_state=0).fit([[0.5], [1.0], [1.5], [5.0]])
    >>> round(model.max_likelihood_params_["rate"], 3), round(model.log_marginal_likelihood_, 1)
    (0.5, -7.8)
    """

    likelihood_kind: str | None = None
    tol: float = 0.1
    n_walkers: int | None = None
    max_steps: int | None = None
    random_state: Any = None

    def __init__(
        self,
        *,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @abstractmethod
    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, ArrayLike]:
        """Return draws from the prior by name, each of shape (size,) or (size, k)."""

    @abstractmethod
    def log_prior(self, **parameters: Array) -> ArrayLike:
        """Return the normalised log density of the prior, one a walker; -inf outside it."""

    @abstractmethod
    def log_likelihood(self, X: Array, y: Array | None, **parameters: Array) -> ArrayLike:
        """Return the log density of each row, with its constants, in shape (walkers, rows)."""

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Check the data and the three methods. The search and the sampling wait until needed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self
        """
        settings, X = self._settings(), read_features(self, X, reset=True)
        table = read_table(X, self._read_y(y), sample_weight)
        # The model keeps a copy, so that set_params cannot change a fit behind its back.
        model = CustomModel(clone(self), *table.counted()[:3])
        return self._keep(table, model, BlackBoxSampler(model, settings))

    def score_samples(self, X: ArrayLike, y: ArrayLike | None = None) -> Array:
        """Return the log posterior predictive density of each row, in shape (n_samples,)."""
        X, y, _, _ = read_table(self._read_new(X), self._read_y(y), None)
        draws = self._analysis.posterior
        densities = (
            self._model.log_densities(X[rows], None if y is None else y[rows], draws)
            for rows in blocks(len(X), len(draws))
        )
        return np.concatenate([logsumexp(block, axis=0, b=1 / len(draws)) for block in densities])

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log posterior predictive density of the rows."""
        return mean_over_rows(self.score_samples(X, y), sample_weight)

    def _description(self) -> str:
        return f"the custom model {type(self).__name__}"

    def _remedies(self) -> dict[str, str]:
        changes = {
            "dispersion": "a parameter for the spread",
            "serial": "the previous row's value, as a column of X",
            "shape": "a mean that can follow this",
            "spread": "a spread that can follow this",
            "tails": "another distribution",
        }
        names = [name for name in REMEDIES if name.split()[0] in changes]
        return {name: f"Give log_likelihood {changes[name.split()[0]]}." for name in names}

    def _read_y(self, y: ArrayLike | None) -> Array | None:
        return None if y is None else read_target(self, y, multi_output=True)
