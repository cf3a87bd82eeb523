"""The Bayesian histogram."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing, draw_seed
from skwbic.estimators.inputs.one_column import OneColumnMixin
from skwbic.estimators.inputs.validation import mean_over_rows, read_table
from skwbic.estimators.reports.mixins import outdone
from skwbic.inference.checks.findings import Finding
from skwbic.inference.exact import ExactSampler
from skwbic.inference.run import Settings
from skwbic.models.discrete.dirichlet import MAX_OUTCOMES
from skwbic.models.discrete.histogram import HistogramModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive, whole


class BayesHistogram(OneColumnMixin, DensityMixin, BayesEstimator):
    """A density of one variable: bins of equal width, whose probabilities have a Dirichlet prior.

    Every criterion is exact, so a selector can choose the number of bins. If X is rounded (it
    has ties, and lies on a lattice), each edge moves to the nearest point midway between two
    possible values, and the outer edges lie at least half a step beyond the data.

    Parameters
    ----------
    n_bins : int, default=10
        At most 10,000,000. Rounded data get no more bins than they have possible values.
    range : (float, float), default=None
        The lowest and highest edge; outside them the density is 0. None takes the extremes of
        the data, so give it if you will score new rows.
    concentration : float, default=1.0
        The prior count in each bin.

    Attributes
    ----------
    bin_edges_ : ndarray of shape (n_bins + 1,)
        Each bin holds its left edge, and the last holds both.
    density_ : ndarray of shape (n_bins,)
        The posterior mean of the density in each bin.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (1,)
        Only if X has a string column name.

    Examples
    --------
    >>> from skwbic import BayesHistogram
    >>> BayesHistogram(2, range=(0, 1)).fit([[0.1], [0.2], [0.3]]).density_
    array([1.6, 0.4])
    """

    def __init__(
        self,
        n_bins: int = 10,
        *,
        range: tuple[float, float] | None = None,
        concentration: float = 1.0,
    ) -> None:
        self.n_bins = n_bins
        self.range = range
        self.concentration = concentration

    @all_or_nothing
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Count the rows in each bin.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1) or (n_samples,)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row is repeated.

        Returns
        -------
        self
        """
        if (n_bins := whole(self.n_bins, "n_bins", minimum=1)) > MAX_OUTCOMES:
            raise ValueError(f"n_bins={n_bins:,} passes the limit of {MAX_OUTCOMES:,}.")
        concentration = positive(self.concentration, "concentration")
        table = read_table(self._read(X, reset=True), None, sample_weight)
        rows = table.counted()
        x = rows.X[:, 0]
        model = HistogramModel(x, rows.weights, n_bins, self._ends(x), concentration)
        return self._keep(table, model, ExactSampler(model, Settings()))

    def _ends(self, x: Array) -> tuple[float, float] | None:
        if self.range is None:
            return None
        ends = np.asarray(self.range)
        is_pair = ends.shape == (2,) and ends.dtype.kind in "iuf"
        if not (is_pair and -np.inf < ends[0] < ends[1] < np.inf):
            raise ValueError(
                f"range must be None, or two finite numbers (low, high); got {self.range!r}."
            )
        if x.min() < ends[0] or x.max() > ends[1]:
            raise ValueError(
                f"X runs from {x.min():g} to {x.max():g}, outside range={self.range!r}, where the "
                "density is 0. Widen the range, or drop those rows first."
            )
        return float(ends[0]), float(ends[1])

    @property
    def bin_edges_(self) -> Array:
        return self._model.edges.copy()

    @property
    def density_(self) -> Array:
        return self._model.density(np.arange(self._model.n_outcomes))

    def _description(self) -> str:
        edges = self._model.edges
        return f"a histogram of {len(edges) - 1:,} bin(s) from {edges[0]:.6g} to {edges[-1]:.6g}"

    def _test(self, features: Sequence[str]) -> list[Finding]:
        rows, size = self._table_.counted(), min(3 * self.n_bins, MAX_OUTCOMES)
        x = rows.X[:, 0]
        finer = HistogramModel(x, rows.weights, size, self._ends(x), self.concentration)
        return outdone("shape", self._model, finer, f"finer bins. Try n_bins={size}")

    def _simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        below, edges = np.pad(theta.cumsum(axis=1), [(0, 0), (1, 0)]), self._model.edges
        return np.array([np.interp(rng.random(len(rows)), each, edges) for each in below])

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log posterior predictive density of each row; -inf outside the range."""
        return self._model.log_density(self._read_new(X)[:, 0])

    def score(self, X: ArrayLike, y: None = None, sample_weight: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return mean_over_rows(self.score_samples(X), sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Return draws from the posterior predictive density, in shape (n_samples, 1)."""
        rng = np.random.default_rng(draw_seed(random_state))
        return self._model.sample(whole(n_samples, "n_samples", minimum=1), rng)[:, None]
