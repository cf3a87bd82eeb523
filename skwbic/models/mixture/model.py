"""A mixture of normal distributions, bound to data."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from skwbic import priors
from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.model import Evaluation, Maximum, Model
from skwbic.models.mixture.em import best_fit, partitions, posterior_mode
from skwbic.models.mixture.families import Normal
from skwbic.models.mixture.frame import Frame
from skwbic.models.mixture.likelihood import Components, Layout, Rows
from skwbic.models.mixture.prior import MixturePredictive, MixturePrior
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks, merge_repeats

MAX_COMPONENTS = 200
MAX_NUMBERS = 250_000
"""The most numbers in the components' means and covariances, counted before any are tied."""
MAX_SAMPLED = 10_000
ROWS_FOR_WBIC = 15
"""The n / ln n for each parameter below which WBIC chooses worse than the marginal likelihood."""
EM_WORK = 2e7
"""The multiplications in one step of EM from all starts, which sets how many there are."""


class NormalMixture(Model):
    """A normal mixture. Its coordinates are packed `Components`, in the `Frame` of the data."""

    is_regular = False

    def __init__(
        self,
        X: Array,
        weights: Array,
        n_components: int,
        covariance_type: str,
        prior: priors.HierarchicalMixture | priors.IndependentMixture,
    ) -> None:
        _check_size(Layout.of(covariance_type, n_components, X.shape[1]))
        self.X, self.weights, self.covariance_type = X, weights, covariance_type
        distinct, counts = merge_repeats(X, weights)
        self.frame = Frame(distinct, counts, covariance_type, n_components)
        points = self.frame.enter(distinct)
        # An order that the signs and the order of the columns leave alone, and so every search.
        order = np.argsort(np.square(points).sum(axis=(1, 2)).round(9), kind="stable")
        self.rows = Rows(np.asfortranarray(points[order]), counts[order], self.frame.rounding)
        self.prior = MixturePrior(prior, self.frame)
        self.layout = self.frame.layout
        self.n_dim, self.n_parameters = self.layout.n_dim, self.layout.n_parameters
        self._log_jacobian = self.n * self.frame.log_jacobian

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        """Evaluate prior x L**beta. The gradient is in the components' natural parameters.

        It is thus beta times the sums of features that `Layout.statistics` names.
        """
        components = self.layout.unpack(theta)
        log_likelihood, totals = self.rows.expect(components)
        log_likelihood += self._log_jacobian
        log_density = self.prior.log_pdf(components) + beta * log_likelihood
        return Evaluation(log_density, log_likelihood, beta * totals)

    def maximum(self) -> Maximum:
        return Maximum(float(self.fitted_log_density(self.X) @ self.weights), self.n_parameters)

    def fitted_log_density(self, X: Array) -> Array:
        """Return the log-likelihood of each row of X, at the maximum for the model's own rows."""
        if self._best_fit is None:
            raise UndefinedCriterionError(
                f"The likelihood of {self.layout.n_components} component(s) has no proper maximum: "
                "from every start, a component collapsed onto tied or too few rows. Use fewer "
                "components, a simpler covariance_type, or 'log_marginal_likelihood'."
            )
        parts = blocks(len(X), self.n_dim)
        return np.concatenate([self._log_density(self._best_fit, X[rows])[0] for rows in parts])

    def check_posterior(self, beta: float) -> None:
        if self.n_parameters > MAX_SAMPLED:
            raise UndefinedCriterionError(
                f"This mixture has {self.n_parameters:,} parameters, and at most {MAX_SAMPLED:,} "
                "are sampled. Use 'bic', covariance_type='diag', or fewer columns."
            )

    def preferred_criterion(self) -> str:
        if self.n_parameters > MAX_SAMPLED:
            return "bic"
        is_ample = self.n >= ROWS_FOR_WBIC * self.n_parameters * max(np.log(self.n), 1.0)
        return "wbic" if is_ample else "log_marginal_likelihood"

    def with_concentration(self, concentration: float) -> Self:
        """Return this model under another Dirichlet prior on the weights."""
        other = copy(self)
        other.prior = copy(self.prior)
        other.prior.concentration = concentration
        return other

    @cached_property
    def mode(self) -> tuple[Components, Array]:
        """The posterior's mode, its means sorted by X's first column, and its sums of features."""
        mode, totals = posterior_mode(self.rows, self.prior, self._starts(16))
        order = np.argsort(self.frame.leave(mode.means[0])[:, self.frame.kept.argmax()])
        totals = totals.reshape(len(order), -1)[order].reshape(1, -1)
        return mode.relabel(order[None]), totals

    @cached_property
    def predictive(self) -> MixturePredictive:
        """The distribution of a new row, in the frame."""
        mode, totals = self.mode
        return MixturePredictive(self.prior, mode, self.layout.statistics(totals))

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        return self._log_density(self.layout.unpack(theta), self.X[rows])

    def _log_density(self, components: Components, X: Array) -> Array:
        features = Normal.features(self.frame.enter(X))
        log_joint = components.coefficients(self.frame.rounding) @ features.T
        return np.logaddexp.reduce(log_joint, axis=1) + self.frame.log_jacobian

    def parameters(self, theta: Array) -> dict[str, Array]:
        """Name the draws, each relabelled to give its components the rows that the mode's have."""
        components = self.layout.unpack(theta)
        totals = self.mode[1].reshape(self.layout.n_components, -1)
        fits = totals @ components.coefficients(self.frame.rounding).swapaxes(1, 2)
        orders = [linear_sum_assignment(fit, maximize=True)[1] for fit in fits]
        return self.describe(components.relabel(np.array(orders)))

    def describe(self, components: Components) -> dict[str, Array]:
        """Return a batch of mixtures in the units of X, with scikit-learn's shapes."""
        blocks = self.frame.covariances(components.precisions)
        if self.covariance_type == "spherical":
            covariances = blocks[:, :, 0, 0, 0]
        elif self.covariance_type == "diag":
            covariances = self.frame.diagonal(blocks)
        else:
            covariances = self.frame.full(blocks[:, 0] if self.layout.shares_components else blocks)
        return {
            "weights": np.exp(components.log_weights),
            "means": self.frame.leave(components.means),
            "covariances": covariances,
        }

    @cached_property
    def _best_fit(self) -> Components | None:
        fits = (best_fit(self.rows, self.prior, self._starts(most)) for most in (64, 512))
        return next(filter(None, fits), None)

    def _starts(self, most: int) -> Array:
        """Return starts for EM: `most` on small data, and a quarter of that on the largest.

        They depend on the data alone, so that no maximum moves with `random_state`.
        """
        size = self.layout.n_components
        n_starts = np.clip(EM_WORK / (self.n_dim * (len(self.rows.x) + 100)), most / 4, most)
        sizes = np.full(int(n_starts) if size > 1 else 1, size)
        return partitions(self.rows, self.frame.spread, sizes, np.random.default_rng(0))


def _check_size(layout: Layout) -> None:
    numbers = layout.n_components * layout.n_blocks * layout.size * (layout.size + 1)
    if layout.n_components > MAX_COMPONENTS or numbers > MAX_NUMBERS:
        raise ValueError(
            f"{layout.n_components:,} component(s) hold {numbers:,} numbers in their means and "
            f"covariances; the limits are {MAX_COMPONENTS} and {MAX_NUMBERS:,}. Lower "
            "n_components, use covariance_type='diag', or reduce the columns first."
        )
