"""Regression of several outputs through a coefficient matrix of low rank."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.base.regression import ROWS_AT_ONCE, NumericTargetMixin, intervals
from skwbic.estimators.inputs.validation import read_features, read_table, read_target
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.mixins import CoefficientsMixin, noise_remedies
from skwbic.models.reduced_rank.engine import ReducedRankSampler
from skwbic.models.reduced_rank.model import ReducedRankModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, positive, whole
from skwbic.numerics.predictive import Predictive

QUICK_COEFFICIENTS = 200


class BayesReducedRankRegressor(
    MultiOutputMixin, NumericTargetMixin, BayesEstimator, CoefficientsMixin
):
    """Bayesian reduced-rank regression: Y = intercept + X A B + normal noise.

    A has `rank` columns and B has `rank` rows, so all outputs depend on X through a few
    shared directions. The model is singular: BIC overcharges a rank that is too high, while
    WBIC and the marginal likelihood stay valid.

    Parameters
    ----------
    rank : int, default=1
        From 0, where X is unused, to the lesser of the numbers of features and outputs.
    fit_intercept : bool, default=True
        Whether each output has an intercept. Its prior is flat.
    prior : priors.FactorNormal or priors.Normal, default=None
        None is `FactorNormal()`, which is free of the units of each column of X and Y, and
        gives each output its own noise variance, with correlations if the data show them.
        `Normal(scale)` applies to the entries of A and B in the units of the data, and gives all
        outputs independent noise of one variance.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        None estimates it.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of the ensemble and the cap on its steps. None chooses them.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features), or (n_features,) for a 1-D y
        The posterior mean of (A B)'. Each draw has the given rank; their mean may have more.
    intercept_ : ndarray of shape (n_outputs,), or float
    wbic_, log_marginal_likelihood_, bic_, aic_, aicc_, looic_, waic_, learning_coefficient_ : float
        Computed on first request; `criterion` gives their errors.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    References
    ----------
    Watanabe (2013), "A widely applicable Bayesian information criterion", JMLR 14.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import BayesReducedRankRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> Y = X @ rng.normal(size=(5, 2)) @ rng.normal(size=(2, 4)) + rng.normal(size=(200, 4))
    >>> fits = [BayesReducedRankRegressor(rank, random_state=0).fit(X, Y) for rank in range(5)]
    >>> min(fits, key=lambda fit: fit.wbic_).rank
    2
    >>> fits[2].predict_interval(X[:3]).shape
    (3, 4, 2)
    """

    _default_prior = priors.FactorNormal

    def __init__(
        self,
        rank: int = 1,
        *,
        fit_intercept: bool = True,
        prior: priors.Prior | None = None,
        noise_variance: ArrayLike | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.rank = rank
        self.fit_intercept = fit_intercept
        self.prior = prior
        self.noise_variance = noise_variance
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Reduce the data to their sufficient statistics; nothing is sampled yet.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_outputs) or (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self
        """
        settings = self._settings()
        X = read_features(self, X, reset=True, sample_weight=sample_weight)
        table = read_table(X, read_target(self, y, multi_output=True), sample_weight)
        rows = table.counted()
        Y = np.asarray(rows.y).reshape(len(rows.X), -1)
        model = self._model_ = ReducedRankModel(
            rows.X,
            Y,
            rows.weights,
            whole(self.rank, "rank", minimum=0),
            intercept=bool(one_of(self.fit_intercept, "fit_intercept", [True, False])),
            prior=self._prior(priors.Normal),
            noise_variance=self._known_noise(Y.shape[1]),
        )
        return self._keep(table, model, ReducedRankSampler(model, settings))

    def _known_noise(self, n_outputs: int) -> Array | None:
        if self.noise_variance is None:
            return None
        given = np.asarray(self.noise_variance)
        if given.shape not in [(), (n_outputs,)]:
            raise ValueError(
                f"noise_variance must be one number, or one for each of the {n_outputs} outputs; "
                f"got shape {given.shape}."
            )
        values = np.broadcast_to(given, n_outputs).tolist()
        return np.array([positive(value, "noise_variance") for value in values])

    @property
    def coef_(self) -> Array:
        """The posterior mean of the coefficients."""
        return self._like_y(self._coef(), axis=0)

    @property
    def intercept_(self) -> Array:
        """The posterior mean of the intercept."""
        return self._like_y(self._mean(np.zeros((1, self._coef().shape[1])))[0], axis=0)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict with the posterior mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new observation, its noise included.

        Returns
        -------
        mean : ndarray of shape (n_samples, n_outputs), or (n_samples,) for a 1-D y
        std : ndarray of the same shape
            Only if `return_std`.
        """
        X = self._read_new(X)
        mean = self._like_y(self._mean(X), axis=1)
        if not return_std:
            return mean
        return mean, self._like_y(self._model_.predictive_std(self._analysis.posterior, X), axis=1)

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.95, *, kind: str = "observation"
    ) -> Array:
        """Return central posterior intervals, for each output on its own.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        coverage : float, default=0.95
        kind : {"observation", "mean"}, default="observation"
            Whether to cover a new observation, or its mean.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs, 2), or (n_samples, 2) for a 1-D y
        """
        bounds = intervals(self._predictives(X, kind), coverage)
        return bounds.reshape(-1, *np.asarray(self._table_.y).shape[1:], 2)

    def sample_posterior(
        self, n_draws: int = 1000, *, beta: float = 1.0, random_state: Any = None
    ) -> dict[str, Array]:
        """Draw parameters from prior x likelihood**beta.

        Parameters
        ----------
        n_draws : int, default=1000
        beta : float, default=1.0
        random_state : int, RandomState or Generator, default=None
            None uses the seed of the fit.

        Returns
        -------
        dict of ndarray
            "coef" of shape (n_draws, n_outputs, n_features); "intercept" and, if it is
            estimated, "noise_variance" of shape (n_draws, n_outputs). A 1-D y has no axis of
            outputs.
        """
        draws = super().sample_posterior(n_draws, beta=beta, random_state=random_state)
        return {name: self._like_y(values, axis=1) for name, values in draws.items()}

    def _predictives(self, X: Any, kind: str) -> Iterator[Predictive]:
        """Yield the predictive distributions of blocks of rows, each row's outputs in turn."""
        X = self._read_new(X)
        noisy = one_of(kind, "kind", ["observation", "mean"]) == "observation"
        step = max(1, ROWS_AT_ONCE // self._model_.Y.shape[1])
        for part in np.split(X, range(step, len(X), step)):
            yield self._model_.predictive(self._analysis.posterior, part, noisy=noisy)

    def _description(self) -> str:
        return f"a linear function of rank {self.rank} with normal noise"

    def _remedies(self) -> dict[str, str]:
        transform = "Transform that output, for example by its logarithm."
        return noise_remedies("normal", np.inf) | {
            **dict.fromkeys(["spread", "tails", "tails left", "tails right"], transform),
            "shape": f"Try rank={self.rank + 1}, or a SplineTransformer before the model.",
            "serial": "Add the previous row's outputs as columns of X.",
        }

    def _is_quick(self) -> bool:
        # The draws need only the sufficient statistics, however many the rows.
        return self._model_.n_parameters <= QUICK_COEFFICIENTS or self._analysis.has_draws

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        draws = self._model_.parameters(self._analysis.posterior)
        means = {"intercept": self.intercept_, "coef": self.coef_}
        return Coefficients.of_linear(draws, features, self._targets_, means=means)

    def _coef(self) -> Array:
        return self._analysis.of_posterior(self._model_.mean_coef).copy()

    def _mean(self, X: Array) -> Array:
        data = self._model_.data
        return data.y_centre + (X - data.x_centre) @ self._coef().T

    def _like_y(self, values: Array, axis: int) -> Array:
        """Drop the axis of outputs if y had none."""
        return values.take(0, axis) if np.asarray(self._table_.y).ndim == 1 else values
