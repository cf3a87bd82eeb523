"""Polynomial regression."""

from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from skwbic import priors
from skwbic.estimators.base.forecasting import Forecaster
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.inputs.validation import (
    Table,
    feature_names,
    read_features,
    read_table,
    read_target,
)
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.mixins import CoefficientsMixin, noise_remedies, polynomial_of
from skwbic.inference.exact import ExactSampler
from skwbic.inference.smooth.collapsed import CollapsedSampler
from skwbic.models.linear.model import LinearModel
from skwbic.models.linear.targets import linear_target
from skwbic.models.robust.engine import RobustSampler
from skwbic.models.robust.model import RobustLinearModel
from skwbic.models.series.autoregression import AutoregressiveModel, AutoregressiveSampler
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, positive, whole
from skwbic.numerics.least_squares import LeastSquares
from skwbic.numerics.noise import read_noise
from skwbic.numerics.predictive import Predictive

OTHER_PRIORS = (
    priors.GPrior,
    priors.UnitInformation,
    priors.Normal,
    priors.NormalInverseGamma,
    priors.Flat,
)


class BayesPolyRegressor(Forecaster, CoefficientsMixin):
    """Bayesian polynomial regression on any number of columns.

    Parameters
    ----------
    degree : int, default=1
        The highest total degree; 0 fits a constant. At most 10,000 terms may result.
    interaction_only : bool, default=False
        Leave out the powers of single columns.
    fit_intercept : bool, default=True
    prior : Prior, default=None
        `ZellnerSiow` (which None means), `GPrior`, `UnitInformation`, `Normal`,
        `NormalInverseGamma` or `Flat`, from `skwbic.priors`.
    noise_variance : float, default=None
        The variance of the noise, or the factor on sigma² if `fit` gets error bars.
        None estimates it.
    noise : {"normal", "student-t"}, default="normal"
        Student-t noise gives outliers little say. `noise_variance` is then its squared scale,
        and predictions are sampled. Every criterion but Cp compares the two kinds.
    df : float, default=4
        The degrees of freedom of Student-t noise.
    ar_order : int, default=0
        Make the errors a stationary autoregression of this order, over the rows in the order
        given. `predict` is then the trend, `forecast` continues the series, and `noise_variance`
        is that of the innovations. It needs normal noise, no weights, and at most 100 lags.
    sampler : {"emcee", "exact"}, default="emcee"
        Whether WBIC and the marginal likelihood are sampled, or come from closed forms and
        one-dimensional quadrature, which need independent normal noise.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble, and the cap on its steps. None chooses them.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        The posterior mean of the raw monomials' coefficients, in `PolynomialFeatures` order.
    intercept_ : float
    ar_coef_ : ndarray of shape (ar_order,)
        The posterior mean of the weights on the errors 1, 2, ... rows before.
    term_names_ : list of str
        The monomial that each entry of `coef_` multiplies.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import BayesPolyRegressor
    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> y = 1 + 2 * X[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> line, parabola = (BayesPolyRegressor(d, random_state=0).fit(X, y) for d in (1, 2))
    >>> parabola.wbic_ < line.wbic_
    True
    >>> parabola.coef_.round(1)
    array([0. , 1.9])
    """

    _default_prior = priors.ZellnerSiow

    def __init__(
        self,
        degree: int = 1,
        *,
        interaction_only: bool = False,
        fit_intercept: bool = True,
        prior: priors.Prior | None = None,
        noise_variance: float | None = None,
        noise: str = "normal",
        df: float = 4,
        ar_order: int = 0,
        sampler: str = "emcee",
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.fit_intercept = fit_intercept
        self.prior = prior
        self.noise_variance = noise_variance
        self.noise = noise
        self.df = df
        self.ar_order = ar_order
        self.sampler = sampler
        self.tol = tol
        self.n_walkers = n_walkers
        self.max_steps = max_steps
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Fit in one pass over the rows. Nothing is sampled until a criterion is asked for.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row is repeated; n is their sum.
        sigma : float or array-like of shape (n_samples,), default=None
            Error bars: a row's variance is `noise_variance` x sigma².

        Returns
        -------
        self
        """
        degree, (interaction_only, intercept) = self._degree(), self._family()
        features = read_features(self, X, reset=True, sample_weight=sample_weight)
        table = read_table(features, read_target(self, y), sample_weight, sigma=sigma)
        rows = table.counted()
        assert rows.y is not None
        fit = LeastSquares(
            rows.X,
            rows.y,
            rows.weights,
            rows.row_data.get("sigma"),
            degree,
            interaction_only=interaction_only,
            intercept=intercept,
            factors=self._schema_.factors,
        )
        return self._build(table, fit)

    @classmethod
    def _fit_all(cls, estimators: Sequence[Self], X: Any, y: Any, **params: Any) -> None:
        """Fit fresh estimators to the same data; lower degrees share the highest one's pass."""
        highest: dict[tuple[bool, bool], Self] = {}
        for estimator in sorted(estimators, key=cls._degree, reverse=True):
            source = highest.setdefault(estimator._family(), estimator)
            if source is estimator:
                estimator.fit(X, y, **params)
                continue
            for name in {"n_features_in_", "feature_names_in_", "_schema_"} & vars(source).keys():
                setattr(estimator, name, getattr(source, name))
            estimator._build(source._table_, source._model.fit.truncated(estimator.degree))

    def _degree(self) -> int:
        return whole(self.degree, "degree", minimum=0)

    def _family(self) -> tuple[bool, bool]:
        """Return the options within which polynomials are nested by degree."""
        return (
            bool(one_of(self.interaction_only, "interaction_only", [False, True])),
            bool(one_of(self.fit_intercept, "fit_intercept", [False, True])),
        )

    def _build(self, table: Table, fit: LeastSquares) -> Self:
        noise, settings = read_noise(self.noise, self.df), self._settings()
        prior, known = self._prior(*OTHER_PRIORS), self.noise_variance
        known = None if known is None else positive(known, "noise_variance")
        is_exact = one_of(self.sampler, "sampler", ["emcee", "exact"]) == "exact"
        if order := whole(self.ar_order, "ar_order", minimum=0):
            if is_exact or not noise.is_normal:
                raise ValueError("ar_order needs noise='normal' and sampler='emcee'.")
            series = self._autoregression(table, LinearModel(fit, prior, known), order)
            return self._keep(table, series, AutoregressiveSampler(series, settings))
        if noise.is_normal:
            model = LinearModel(fit, prior, known)
            if is_exact:
                return self._keep(table, model, ExactSampler(model, settings))
            return self._keep(table, model, CollapsedSampler(model, linear_target(model), settings))
        if is_exact:
            raise ValueError("Student-t noise has no closed form; use sampler='emcee'.")
        robust = RobustLinearModel(
            fit, prior, known, noise, degree=self.degree, interaction_only=self.interaction_only
        )
        return self._keep(table, robust, RobustSampler(robust, settings))

    def _mean_curve(self) -> tuple[LinearModel, Array]:
        """Return the posterior mean of the coordinates, with the model that interprets them."""
        model = self._model
        if isinstance(model, LinearModel):
            return model, model.mean_coordinates
        if isinstance(model, AutoregressiveModel):
            return model.linear, model.mean_coordinates
        model.check_posterior(1.0)
        return model.normal, cast(RobustSampler, self._analysis.sampler).mean_coordinates

    @property
    def coef_(self) -> Array:
        linear, coordinates = self._mean_curve()
        return linear.raw_coefficients(coordinates)[1:]

    @property
    def intercept_(self) -> float:
        linear, coordinates = self._mean_curve()
        return float(linear.raw_coefficients(coordinates)[0])

    @property
    def ar_coef_(self) -> Array:
        model = self._model
        return model.mean_ar_coefficients if isinstance(model, AutoregressiveModel) else np.empty(0)

    @property
    def term_names_(self) -> list[str]:
        return self._model.basis.names(feature_names(self))

    def _description(self) -> str:
        known = " of known size" * (self.noise_variance is not None)
        noise = read_noise(self.noise, self.df).description
        if self.ar_order:
            noise = f"autoregressive errors of order {self.ar_order}"
        return f"{polynomial_of(self.degree, self.n_features_in_)} with {noise}{known}"

    def _remedies(self) -> dict[str, str]:
        remedies = noise_remedies(self.noise, self.df)
        if self.ar_order:
            names = "spread", "tails", "tails left", "tails right"
            remedies |= dict.fromkeys(names, "Check any such row, and try the logarithm of y.")
        return remedies | {
            "shape": f"Try degree={self.degree + 1}, or BayesAdditiveRegressor.",
            "serial": f"If they are in order of time, try ar_order={self.ar_order + 1}; if they "
            "come in groups, give BayesAdditiveRegressor a term (1 | group).",
        }

    def _is_quick(self) -> bool:
        return not isinstance(self._model, RobustLinearModel) or super()._is_quick()

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        model, terms = self._model, self._model.basis.names(features)
        if not isinstance(model, LinearModel):
            draws = model.parameters(self._analysis.posterior)
            if self.noise_variance is not None:
                del draws["noise_variance"]
            means = {"intercept": self.intercept_, "coef": self.coef_}
            return Coefficients.of_linear(draws, terms, means=means)
        kept, (found, variance) = slice(int(not model.basis.intercept), None), model.coefficients()
        found = found._replace(location=found.location[:, kept], scale=found.scale[:, kept])
        others = {} if model.noise_variance else {"noise_variance": variance}
        mean = np.r_[self.intercept_, self.coef_][kept]
        return Coefficients(["intercept", *terms][kept], mean, found.variance(), found, "", others)

    def _mean(self, X: Array) -> Array:
        linear, coordinates = self._mean_curve()
        return linear.basis.combine(X, linear.basis_coefficients(coordinates))

    def _predictive(self, X: Array, scales: Array | None) -> Predictive:
        if isinstance(self._model, LinearModel | AutoregressiveModel):
            return self._model.predictive(X, scales)
        return self._model.predictive(self._analysis.posterior, self._mean_curve()[1], X, scales)
