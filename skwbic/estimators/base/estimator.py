"""What all of skwbic's estimators share: criteria on request, and posterior draws."""

from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skwbic.estimators.base.lifecycle import LazyAttributesMixin, draw_seed
from skwbic.estimators.inputs.columns import Schema
from skwbic.estimators.inputs.validation import Table, read_features
from skwbic.estimators.reports.export import N_CHAINS, as_tree, check_draws, check_size
from skwbic.estimators.reports.mixins import ReportsMixin
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.criteria.analysis import Analysis
from skwbic.inference.criteria.table import Estimate
from skwbic.inference.model import Model
from skwbic.inference.run import Settings
from skwbic.inference.sampler import Sampler
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive, whole
from skwbic.numerics.rows import blocks
from skwbic.priors import Prior

MIN_WALKERS = 8


def _criterion_property(name: str, doc: str) -> property:
    return property(lambda self: self.criterion(name).value, doc=doc)


class BayesEstimator(LazyAttributesMixin, ReportsMixin, BaseEstimator):
    """The base of skwbic's estimators. A subclass's `fit` ends in `self._keep(...)`."""

    _schema_: Schema
    _default_prior: ClassVar[type[Prior] | None] = None

    wbic_ = _criterion_property("wbic", "WBIC; lower is better.")
    log_marginal_likelihood_ = _criterion_property(
        "log_marginal_likelihood", "The log marginal likelihood, in nats; larger is better."
    )
    bic_ = _criterion_property("bic", "BIC; lower is better.")
    aic_ = _criterion_property("aic", "AIC; lower is better.")
    aicc_ = _criterion_property("aicc", "AIC corrected for small samples; lower is better.")
    cp_ = _criterion_property("cp", "Mallows's Cp; lower is better.")
    looic_ = _criterion_property("looic", "-2 x the leave-one-out log score; lower is better.")
    waic_ = _criterion_property("waic", "WAIC; lower is better.")
    learning_coefficient_ = _criterion_property(
        "learning_coefficient", "Half the effective number of parameters, as WBIC counts them."
    )

    @property
    def pareto_k_(self) -> Array:
        """How far sampled leave-one-out can be trusted in each row; above 0.7 it cannot."""
        pareto_k = self._analysis.pointwise("looic").pareto_k
        if pareto_k is None:
            raise UndefinedCriterionError("Leave-one-out is exact here, so it has no Pareto k.")
        return pareto_k

    def criterion(self, name: str) -> Estimate:
        """Return a criterion with its Monte Carlo error. It is computed once, on first request.

        Parameters
        ----------
        name : str
            "wbic", "log_marginal_likelihood", "bic", "aic", "aicc", "cp", "looic", "waic" or
            "learning_coefficient".

        Returns
        -------
        Estimate

        Raises
        ------
        UndefinedCriterionError
            If the criterion does not exist for this model, prior or data.
        """
        return self._analysis.estimate(name)

    def sample_posterior(
        self, n_draws: int = 1000, *, beta: float = 1.0, random_state: Any = None
    ) -> dict[str, Array]:
        """Draw parameters from prior x likelihood**beta.

        Parameters
        ----------
        n_draws : int, default=1000
        beta : float, default=1.0
            1 is the posterior; WBIC uses 1 / ln n.
        random_state : int, RandomState or Generator, default=None
            None uses the seed of the fit, so repeated calls agree.

        Returns
        -------
        dict of ndarray
            The parameters by name, each with one row a draw.
        """
        size, rng = check_draws(n_draws, self._model.draw_width), self._rng(random_state)
        return self._model.parameters(self._analysis.draw(size, positive(beta, "beta"), rng))

    def to_arviz(self, n_draws: int = 4000, *, random_state: Any = None) -> Any:
        """Return posterior draws, the data and predictions of it for ArviZ. Needs `skwbic[arviz]`.

        The draws are nearly independent, and ArviZ's 4 chains come from separate walkers.
        A row of weight 2 appears twice.

        Parameters
        ----------
        n_draws : int, default=4000
            In all, rounded up to a multiple of 4.
        random_state : int, RandomState or Generator, default=None
            None uses the seed of the fit.

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData before ArviZ 1
            With the groups "posterior", "log_likelihood", "observed_data" and, unless the model
            is a custom one or of a sequence, "posterior_predictive". Classes are numbered.
        """
        check_size(self._model, check_draws(n_draws, self._model.draw_width))
        rng, model = self._rng(random_state), self._model
        dealt = self._analysis.draw(-(-n_draws // N_CHAINS) * N_CHAINS, 1.0, rng)
        theta = np.concatenate([dealt[chain::N_CHAINS] for chain in range(N_CHAINS)])
        rows = np.repeat(np.arange(len(model.weights)), model.weights.astype(int))
        parts = (self._simulate(theta, rows[some], rng) for some in blocks(len(rows), n_draws))
        simulated = [part for part in parts if part is not None]
        return as_tree(
            model,
            theta,
            getattr(self, "term_names_", None),
            self._observed()[rows],
            np.concatenate(simulated, axis=1) if simulated else None,
        )

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `prior__scale` and the like apply to the default prior if it is None."""
        tunes_prior = any(name.startswith("prior__") for name in params)
        if tunes_prior and (kind := self._prior_kind()) and params.get("prior", self.prior) is None:
            params = {**params, "prior": kind()}
        return super().set_params(**params)

    def _prior_kind(self) -> type[Prior] | None:
        return self._default_prior

    def _rng(self, random_state: Any) -> np.random.Generator:
        settings = self._analysis.sampler.settings
        if random_state is not None:
            settings = settings._replace(seed=draw_seed(random_state))
        return settings.rng(102)

    @property
    def _analysis(self) -> Analysis:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._analysis_

    @property
    def _model(self) -> Any:
        return self._analysis.model

    def __sklearn_is_fitted__(self) -> bool:
        return "_analysis_" in vars(self)

    def _read_new(self, X: Any) -> Array:
        """Read rows to predict at."""
        check_is_fitted(self)
        reader = vars(self).get("_reader_")  # a chosen subset has one
        return read_features(self, reader(X) if reader else X, reset=False)

    def _training_target(self) -> Array | None:
        """Return the y of the fit, in a form that `fit` accepts."""
        return self._table_.y

    def _observed(self) -> Array:
        """Return what was modelled of each counted row, as `_simulate` gives it."""
        rows = self._table_.counted()
        return rows.y if rows.y is not None else rows.X[:, 0] if rows.X.shape[1] == 1 else rows.X

    def _keep(self, table: Table, model: Model, sampler: Sampler) -> Self:
        """Finish a fit."""
        self._table_ = table
        self._analysis_ = Analysis(model, sampler)
        return self

    def _settings(self) -> Settings:
        """Validate the sampling parameters, and fix the seed."""
        n_walkers, max_steps = self.n_walkers, self.max_steps
        return Settings(
            positive(self.tol, "tol"),
            None if n_walkers is None else whole(n_walkers, "n_walkers", minimum=MIN_WALKERS),
            None if max_steps is None else whole(max_steps, "max_steps", minimum=1),
            draw_seed(self.random_state),
        )

    def _prior(self, *supported: type[Prior]) -> Any:
        """Return the prior, which must be the default or one of the `supported` kinds."""
        default = self._prior_kind()
        assert default is not None
        kinds = (default, *supported)
        if self.prior is None:
            return default()
        if not isinstance(self.prior, kinds):
            raise ValueError(
                f"prior must be None or an instance of skwbic.priors."
                f"{', '.join(kind.__name__ for kind in kinds)}; got {self.prior!r}."
            )
        return deepcopy(self.prior)
