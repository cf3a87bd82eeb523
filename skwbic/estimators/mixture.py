"""A mixture of normal distributions whose number of components can be judged."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, softmax
from sklearn.base import DensityMixin

from skwbic import priors
from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing, draw_seed
from skwbic.estimators.inputs.validation import mean_over_rows, read_features, read_table
from skwbic.estimators.reports.coefficients import MAX_SHOWN
from skwbic.estimators.reports.layout import Block, rounded
from skwbic.inference.checks.residuals import QuantileResiduals, normal_scores
from skwbic.models.mixture.engine import MixtureSampler
from skwbic.models.mixture.likelihood import COVARIANCE_TYPES
from skwbic.models.mixture.model import NormalMixture
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, whole
from skwbic.numerics.rounding import rounding_step

COMPONENTS_SHOWN = 5


def covariance_matrices(mixture: Any, covariances: Array, columns: Array) -> Array:
    """Return a batch of a mixture's covariances as each component's matrix over some `columns`."""
    shape = len(covariances), mixture.n_components, mixture.n_features_in_
    if mixture.covariance_type in ("diag", "spherical"):
        variances = np.broadcast_to(covariances.reshape(*shape[:2], -1), shape)
        return variances[..., columns, None] * np.eye(len(columns))
    matrices = covariances.reshape(shape[0], -1, shape[2], shape[2])[..., columns[:, None], columns]
    return np.broadcast_to(matrices, (*shape[:2], *matrices.shape[2:]))


class BayesNormalMixture(DensityMixin, BayesEstimator):
    """A normal mixture with `GaussianMixture`'s methods, WBIC and the marginal likelihood.

    The components are those of the posterior's highest mode, sorted by their means in the first
    column, so labels never switch and nothing is sampled until a criterion is asked for.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own covariance matrix, all share one, each has its own variance
        for each column, or each has one variance.
    prior : HierarchicalMixture or IndependentMixture, default=None
        From `skwbic.priors`. None means `HierarchicalMixture()`.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble and the cap on its steps. None suits them to the data.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components, n_features) if "diag", and (n_components,) if "spherical".
    wbic_, log_marginal_likelihood_, bic_, learning_coefficient_ : float
        Computed on first request, like every `criterion`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X has column names.

    Notes
    -----
    Columns that are constant, or linear functions of earlier ones, are left out of the density.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import BayesNormalMixture
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 8], [90, 30]), 1)[:, None]
    >>> one, two = (BayesNormalMixture(k, random_state=0).fit(X) for k in (1, 2))
    >>> two.log_marginal_likelihood_ > one.log_marginal_likelihood_
    True
    >>> two.means_.round().ravel()
    array([0., 8.])
    >>> two.predict([[7.0], [-1.0]])
    array([1, 0])
    """

    _default_prior = priors.HierarchicalMixture

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        *,
        prior: priors.Prior | None = None,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.prior = prior
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.

        Returns
        -------
        self
        """
        settings = self._settings()
        table = read_table(read_features(self, X, reset=True), None, sample_weight)
        counted = table.counted()
        model = NormalMixture(
            counted.X,
            counted.weights,
            whole(self.n_components, "n_components", minimum=1),
            one_of(self.covariance_type, "covariance_type", COVARIANCE_TYPES),
            self._prior(priors.IndependentMixture),
        )
        return self._keep(table, model, MixtureSampler(model, settings))

    @property
    def weights_(self) -> Array:
        """The share of each component."""
        return self._mode("weights")

    @property
    def means_(self) -> Array:
        """The mean of each component."""
        return self._mode("means")

    @property
    def covariances_(self) -> Array:
        """The covariance of each component, in the shape of `covariance_type`."""
        return self._mode("covariances")

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit the mixture, and return the likeliest component of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> Array:
        """Return the likeliest component of each row, with shape (n_samples,)."""
        return self._log_joint(X).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each component's probability, with shape (n_samples, n_components)."""
        return softmax(self._log_joint(X), axis=1)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log predictive density of each row, with shape (n_samples,).

        It allows for the doubt in each component's mean and covariance, so its tails are those
        of a Student-t, and it is wider than a normal where a component has few rows.
        """
        return logsumexp(self._log_joint(X), axis=1)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean of `score_samples`, weighted by `sample_weight`."""
        return mean_over_rows(self.score_samples(X), sample_weight)

    def bic(self, X: ArrayLike) -> float:
        """Return BIC on X at the maximum-likelihood fit, as `GaussianMixture` does.

        On the rows of an unweighted fit, this is `bic_`.
        """
        return self._penalised("bic", X)

    def aic(self, X: ArrayLike) -> float:
        """Return AIC on X at the maximum-likelihood fit, as `GaussianMixture` does.

        On the rows of an unweighted fit, this is `aic_`.
        """
        return self._penalised("aic", X)

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> tuple[Array, Array]:
        """Draw new rows from the density of `score_samples`.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or Generator, default=None
            None uses the estimator's own `random_state`, as `GaussianMixture` does.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        labels : ndarray of shape (n_samples,)
            The component that gave each row.
        """
        seed = draw_seed(self.random_state if random_state is None else random_state)
        size, model = whole(n_samples, "n_samples", minimum=1), self._model
        points, labels = model.predictive.draw(size, np.random.default_rng(seed))
        return model.frame.leave(points), labels

    @property
    def _model(self) -> NormalMixture:
        model = self._analysis.model
        assert isinstance(model, NormalMixture)
        return model

    def _penalised(self, name: str, X: ArrayLike) -> float:
        scores = self._model.fitted_log_density(self._read_new(X))
        charge = np.log(len(scores)) if name == "bic" else 2
        return float(charge * self._model.n_parameters - 2 * scores.sum())

    def _mode(self, name: str) -> Array:
        return self._model.describe(self._model.mode[0])[name][0]

    def _log_joint(self, X: ArrayLike) -> Array:
        X, frame = self._read_new(X), self._model.frame
        return self._model.predictive.log_joint(frame.enter(X)) + frame.log_jacobian

    def _description(self) -> str:
        if self.n_components == 1:
            return "one normal distribution"
        return f"a mixture of {self.n_components} normals with {self.covariance_type} covariances"

    def _remedies(self) -> dict[str, str]:
        more = f"Try n_components={self.n_components + 1}, or the logarithm of a skewed column."
        return dict.fromkeys(["tails", "tails left", "tails right", "tails light"], more)

    def _estimates(self, features: Sequence[str]) -> list[Block]:
        means, widths = self.means_, self._deviations()
        table = {"component": ["weight", *features[:MAX_SHOWN]]}
        for k in np.sort(np.argsort(-self.weights_, kind="stable")[:COMPONENTS_SHOWN]):
            pairs = zip(means[k, :MAX_SHOWN], widths[k], strict=False)
            cells = [f"{rounded(mean, width)} ({rounded(width, width)})" for mean, width in pairs]
            table[str(k)] = [f"{self.weights_[k]:.3f}", *cells]
        is_cut = len(means) > COMPONENTS_SHOWN or len(features) > MAX_SHOWN
        return [
            table,
            "Each cell is a mean (standard deviation)." + " See means_ for the rest." * is_cut,
        ]

    def _deviations(self) -> Array:
        """Return each component's standard deviation in each column."""
        covariances, shape = self.covariances_, self.means_.shape
        if self.covariance_type in ("full", "tied"):
            return np.broadcast_to(np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1)), shape)
        return np.broadcast_to(np.sqrt(covariances).reshape(shape[0], -1), shape)

    def _residuals(self) -> list[QuantileResiduals]:
        rows, found = self._table_.counted(), []
        for k, (x, means, widths) in enumerate(
            zip(rows.X.T, self.means_.T, self._deviations().T, strict=True)
        ):
            if np.ptp(x):
                ends = x + rounding_step(x, rows.weights) * np.array([[-0.5], [0.5]])
                scores = normal_scores(*ndtr((ends[..., None] - means) / widths) @ self.weights_)
                found.append(QuantileResiduals(*scores, None, np.ones((len(x), 0)), part=k))
        return found

    def _simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        draws, each = self._model.parameters(theta), np.arange(len(theta))[:, None]
        values, axes = np.linalg.eigh(
            covariance_matrices(self, draws["covariances"], np.arange(self.n_features_in_))
        )
        roots = axes * np.sqrt(values.clip(0))[..., None, :]
        labels = (
            rng.random((len(theta), len(rows), 1)) > draws["weights"].cumsum(axis=1)[:, None, :-1]
        )
        labels = labels.sum(axis=2)
        noise = rng.standard_normal((*labels.shape, self.n_features_in_, 1))
        return draws["means"][each, labels] + (roots[each, labels] @ noise)[..., 0]
