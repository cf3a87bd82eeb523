"""Regression on one column, in stretches between changes whose places are unknown."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.base.regression import BayesRegressor
from skwbic.estimators.inputs.one_column import OneColumnMixin
from skwbic.estimators.inputs.validation import Table, read_table, read_target
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.layout import Block
from skwbic.estimators.reports.mixins import REMEDIES, CoefficientsMixin, polynomial_of
from skwbic.inference.checks.residuals import QuantileResiduals
from skwbic.inference.exact import ExactSampler
from skwbic.models.glm.families import read_family
from skwbic.models.glm.residuals import family_residuals
from skwbic.models.series.piecewise_counts import CountPiecewise, CountStretches
from skwbic.models.series.piecewise_normal import NormalPiecewise, NormalStretches
from skwbic.models.series.stretches import Stretches
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, whole
from skwbic.numerics.noise import Noise
from skwbic.numerics.predictive import Predictive

FAMILIES: dict[str, tuple[Any, Any]] = {
    "normal": (NormalStretches, NormalPiecewise),
    "poisson": (CountStretches, CountPiecewise),
}


def _as_text(places: Array) -> list[str]:
    is_time = places.dtype.kind == "M"
    return list(map(str, np.datetime_as_string(places, "auto") if is_time else places))


class BayesPiecewiseRegressor(OneColumnMixin, BayesRegressor, CoefficientsMixin):
    """A level, a polynomial or a rate of events that changes at unknown places.

    Criteria and predictions are summed over all the places by recursion, so a selector can choose
    the number of changes. X is one column, of at most 20,000 distinct values. Its rows may come
    in any order and at any spacing; a change never parts rows of the same x.

    Parameters
    ----------
    n_changes : int, default=1
        At most 100. BIC and AIC count each as one parameter.
    degree : int, default=0
        Of the polynomial in each stretch, at most 3. The stretches need not join.
    family : {"normal", "poisson"}, default="normal"
        Normal noise has one variance throughout. Counts take `degree=0` only.
    min_size : int, default=2
        The fewest rows in a stretch. It also has more than `degree` distinct x.
    tol : float, default=0.1
        The Monte Carlo standard error of leave-one-out and WAIC. The other criteria are exact.
    max_steps : int, default=None
        The cap on the rounds of draws behind those two. None chooses it.
    random_state : int, RandomState or Generator, default=None
        Seeds those draws, and the ones behind standard deviations and intervals.

    Attributes
    ----------
    changes_ : ndarray of shape (n_changes,)
        The first x of each new stretch, in the placement that fits best. Dates stay dates.
    change_probabilities_ : ndarray of shape (n_samples,)
        The posterior probability that a new stretch starts at each row of X. Rows of the same x
        share theirs, so the sum is `n_changes`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (1,)
        Only if X has a string column name.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import BayesPiecewiseRegressor, WBICSelector
    >>> year = np.arange(1950, 2020)
    >>> y = 4 * (year >= 1990) + np.random.default_rng(0).normal(size=70)
    >>> search = WBICSelector(BayesPiecewiseRegressor(), {"n_changes": range(4)}).fit(year, y)
    >>> search.best_estimator_.changes_
    array([1990])
    """

    n_walkers = None

    def __init__(
        self,
        n_changes: int = 1,
        *,
        degree: int = 0,
        family: str = "normal",
        min_size: int = 2,
        tol: float = 0.1,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_changes = n_changes
        self.degree = degree
        self.family = family
        self.min_size = min_size
        self.tol = tol
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Read the series. The recursion runs when a result is first asked for.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1) or (n_samples,)
            Numbers or dates.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row is repeated.

        Returns
        -------
        self
        """
        family, degree, min_size = self._kind()
        table = read_table(self._read(X, reset=True), read_target(self, y), sample_weight)
        rows = table.counted()
        series = FAMILIES[family][0](rows.X[:, 0], rows.y, rows.weights, degree, min_size)
        firsts = np.flatnonzero(table.weights)[np.unique(series.units, return_index=True)[1]]
        self._places_ = np.asarray(X).reshape(len(table.X), -1)[firsts, 0]
        return self._build(table, series)

    @classmethod
    def _fit_all(cls, estimators: Sequence[Self], X: Any, y: Any, **params: Any) -> None:
        """Fit fresh estimators to the same data; those of one kind share their recursions."""
        firsts: dict[tuple[str, int, int], Self] = {}
        for estimator in estimators:
            source = firsts.setdefault(estimator._kind(), estimator)
            if source is estimator:
                estimator.fit(X, y, **params)
                continue
            for name in [name for name in vars(source) if name.endswith("_")]:
                setattr(estimator, name, getattr(source, name))
            estimator._build(source._table_, source._model.series)

    def _kind(self) -> tuple[str, int, int]:
        return (
            one_of(self.family, "family", FAMILIES),
            whole(self.degree, "degree", minimum=0),
            whole(self.min_size, "min_size", minimum=1),
        )

    def _build(self, table: Table, series: Stretches) -> Self:
        model = FAMILIES[self.family][1](series, whole(self.n_changes, "n_changes", minimum=0))
        return self._keep(table, model, ExactSampler(model, self._settings()))

    @property
    def changes_(self) -> Array:
        units = self._model.series.best(self._model.n_changes)[1]
        return self._places_[units]

    @property
    def change_probabilities_(self) -> Array:
        counted = self._model.change_probabilities
        found = np.zeros(len(self._table_.X))
        found[self._table_.weights > 0] = counted
        return found

    def sample_posterior(
        self, n_draws: int = 1000, *, beta: float = 1.0, random_state: Any = None
    ) -> dict[str, Array]:
        """Draw "changes", each stretch's "intercept" and "coef", and any "noise_variance"."""
        draws = super().sample_posterior(n_draws, beta=beta, random_state=random_state)
        units = np.searchsorted(self._model.series.x, draws["changes"])
        return draws | {"changes": self._places_[units]}

    def _mean(self, X: Array) -> Array:
        return self._model.mean(X[:, 0])

    def _predictive(self, X: Array, scales: Array | None) -> Predictive:
        return self._model.predictive(self._analysis.posterior, X[:, 0], scales)

    def _description(self) -> str:
        noise = "Poisson counts" if self.family == "poisson" else "normal noise"
        changes = f"{self.n_changes} change" + "s" * (self.n_changes != 1)
        return f"{polynomial_of(self.degree, 1)} with {changes} and {noise}"

    def _remedies(self) -> dict[str, str]:
        transform = "Transform y, for example by its square root, and use the normal family."
        more = f"Try n_changes={self.n_changes + 1}, or a higher degree."
        return {name: transform for name in REMEDIES if name != "leverage"} | {
            "shape": more,
            "serial": "Changes may be false: compare with BayesPolyRegressor(ar_order=1).",
        }

    def _is_quick_to_check(self) -> bool:
        return self._is_quick()

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        draws = self._model.parameters(self._analysis.posterior)
        del draws["changes"]
        powers = [features[0] + f"^{k}" * (k > 1) for k in range(1, self.degree + 1)]
        stretches = [f"stretch {k + 1}" for k in range(self.n_changes + 1)]
        if self.family == "poisson":
            draws["intercept"] = np.log(np.maximum(draws["intercept"], np.finfo(float).tiny))
        link = "log" * (self.family == "poisson")
        return Coefficients.of_linear(draws, powers, stretches, link=link)

    def _beside_coefficients(self) -> list[Block]:
        if not self.n_changes:
            return []
        units = self._analysis.posterior[:, : self.n_changes].astype(int)
        ends = np.quantile(units, [0.025, 0.975], axis=0, method="inverted_cdf")
        columns = {"best place": self.changes_, "2.5%": self._places_[ends[0]]}
        columns["97.5%"] = self._places_[ends[1]]
        table = {"change": [str(k + 1) for k in range(self.n_changes)]}
        return [table | {name: _as_text(places) for name, places in columns.items()}]

    def _residuals(self) -> list[QuantileResiduals]:
        model, (x, y, weights) = self._model, self._model.series.rows
        stretch = np.searchsorted(
            model.series.best(model.n_changes)[1], model.series.units, "right"
        )
        powers = np.vander((x - x.mean()) / (np.ptp(x) or 1.0), self.degree + 1)
        design = np.hstack([powers * (stretch == k)[:, None] for k in range(model.n_changes + 1)])
        fitted, ones = model.mean(x), np.ones(len(x))
        if self.family == "poisson":
            family, eta = read_family("poisson", y, weights, {}), np.log(fitted)[None, None]
            return family_residuals(family, eta, np.empty((1, 0)), y, ones, design)
        scale = np.sqrt(weights @ np.square(y - fitted) / max(model.n - design.shape[1], 1))
        return QuantileResiduals.of_noise(Noise(), y, fitted, scale * ones, design, is_known=False)

    def _simulate(self, theta: Array, rows: Array, rng: np.random.Generator) -> Array:
        means = self._model.curves(theta, self._model.series.rows[0][rows])
        if self.family == "poisson":
            return rng.poisson(means)
        return Noise().add_to(means, np.sqrt(theta[:, -1:]), rng)
