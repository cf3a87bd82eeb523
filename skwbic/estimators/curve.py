"""`curve_fit` with model comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from skwbic.estimators.base.black_box import BlackBoxEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.base.regression import BayesRegressor
from skwbic.estimators.inputs.validation import read_features, read_table, read_target
from skwbic.estimators.reports.coefficients import Coefficients
from skwbic.estimators.reports.mixins import noise_remedies
from skwbic.inference.rugged.engine import BlackBoxSampler
from skwbic.models.user.curve import CurveModel
from skwbic.models.user.independent_prior import IndependentPrior, refrozen
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, positive
from skwbic.numerics.noise import read_noise
from skwbic.numerics.predictive import Predictive


class BayesCurveRegressor(BayesRegressor, BlackBoxEstimator):
    """Bayesian regression on any curve, with no gradients and no starting values.

    Parameters
    ----------
    func : callable
        ``func(x, **parameters)`` in plain NumPy, as for `scipy.optimize.curve_fit`. x is
        one-dimensional when X has one column. Where it returns NaN, the likelihood is zero.
    prior : dict
        A frozen continuous `scipy.stats` distribution for each parameter of `func`, by name.
    noise_variance : float, default=None
        The variance s² of the noise (its squared scale under Student's t), or the factor on
        ``sigma**2``. None estimates it, under p(s²) ~ 1/s².
    noise : {"normal", "student-t"}, default="normal"
    df : float, default=4
        The degrees of freedom of Student-t noise.
    tol : float, default=0.1
        The Monte Carlo standard error to reach, in nats.
    n_walkers, max_steps : int, default=None
        The size of emcee's ensemble and the cap on its steps; None suits them to the model.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    params_ : dict of float
        The posterior mean of each parameter.
    max_likelihood_params_ : dict of float
        The best fit within the support of the prior.
    noise_variance_ : float
        The posterior mean of s².

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> def decay(x, size, rate):
    ...     return size * np.exp(-rate * x)
    >>> x = np.linspace(0, 4, 40)
    >>> y = decay(x, 5, 0.7) + np.random.default_rng(0).normal(0, 0.05, 40)
    >>> prior = {"size": stats.norm(0, 100), "rate": stats.loguniform(0.001, 100)}
    >>> model = BayesCurveRegressor(decay, prior, random_state=0).fit(x[:, None], y)
    >>> {name: round(value, 1) for name, value in model.params_.items()}
    {'size': 5.0, 'rate': 0.7}
    """

    def __init__(
        self,
        func: Callable[..., Any],
        prior: Mapping[str, Any],
        *,
        noise_variance: float | None = None,
        noise: str = "normal",
        df: float = 4,
        tol: float = 0.1,
        n_walkers: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.func = func
        self.prior = prior
        self.noise_variance = noise_variance
        self.noise = noise
        self.df = df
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
        """Check the data, `func` and the prior. The search and the sampling wait until needed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row counts.
        sigma : float or array-like of shape (n_samples,), default=None
            Error bars: a row's variance is ``noise_variance * sigma**2``.

        Returns
        -------
        self
        """
        settings, prior = self._settings(), IndependentPrior(self.prior)
        noise, known = read_noise(self.noise, self.df), self.noise_variance
        variance = None if known is None else positive(known, "noise_variance")
        table = read_table(
            read_features(self, X, reset=True, sample_weight=sample_weight),
            read_target(self, y),
            sample_weight,
            sigma=sigma,
        )
        rows = table.counted()
        assert rows.y is not None
        bars = rows.row_data.get("sigma")
        model = CurveModel(self.func, prior, rows.X, rows.y, rows.weights, bars, noise, variance)
        return self._keep(table, model, BlackBoxSampler(model, settings))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `prior__a` is the prior of a, and `prior__a__scale` an argument of it."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("prior__")}
        super().set_params(**params)
        for key in sorted(nested):
            name, _, argument = key.removeprefix("prior__").partition("__")
            one_of(name, "The name after prior__", list(self.prior))
            part = refrozen(self.prior[name], argument, nested[key]) if argument else nested[key]
            self.prior = {**self.prior, name: part}
        return self

    @property
    def noise_variance_(self) -> float:
        """The posterior mean of s²."""
        return self._model.variance or float(self._analysis.posterior[:, -1].mean())

    def _by_name(self, values: Array) -> dict[str, Any]:
        return dict(zip(self._model.prior.names, values.tolist(), strict=False))

    def _description(self) -> str:
        model, name = self._model, getattr(self.func, "__name__", "<lambda>")
        curve = "a curve" if name == "<lambda>" else f"the curve {name}"
        return f"{curve} with {model.noise.description}{' of known size' * bool(model.variance)}"

    def _remedies(self) -> dict[str, str]:
        return noise_remedies(self.noise, self.df) | {
            "shape": "Try another func, or a wider prior.",
            "serial": "Try another func, or average runs of neighbouring rows.",
            "spread": "Pass each row's error bar as sigma, or fit log y with the log of func.",
            "tails right": "For a positive y, fit log y with the log of func.",
        }

    def _coefficients(self, features: Sequence[str]) -> Coefficients:
        draws = self._analysis.of_posterior(self._model.one_copy)
        others = {} if self._model.variance else {"noise_variance": float(np.median(draws[:, -1]))}
        return Coefficients.of_table(self._model.prior.names, draws[:, :-1], others=others)

    def _mean(self, X: Array) -> Array:
        return self._model.mean(X, self._analysis.posterior)

    def _predictive(self, X: Array, scales: Array | None) -> Predictive:
        return self._model.predictive(X, scales, self._analysis.posterior)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # one curve cannot fit arbitrary data
        return tags
