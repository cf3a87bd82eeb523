"""What piecewise models share: criteria and predictions, summed over the places of the changes."""

from abc import abstractmethod
from functools import cached_property
from math import comb, lgamma, log
from typing import Generic, TypeVar

import numpy as np
from scipy.special import softmax

from skwbic.inference.model import Model, Moments
from skwbic.models.series.stretches import MAX_CHANGES, Stretches
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive
from skwbic.numerics.quadrature import log_sum_exp

NEARBY = 1 + 1e-3 * np.array([-1.0, 0.0, 1.0])
"""Multiples of beta, for differences of the log integral."""
ODDS_ON_NO_CHANGE = 2.0
"""Against one change, in a selector."""
LEAST_SHARE = 1e-7
"""A node of less posterior probability is left out of predictions and draws."""

S = TypeVar("S", bound=Stretches)


def recentred(coefficients: Array, shift: Array) -> Array:
    """Move the origin of polynomials, whose powers run along the first axis, by `shift`."""
    size = len(coefficients)
    return np.array(
        [
            sum(comb(k, j) * coefficients[k] * shift ** (k - j) for k in range(j, size))
            for j in range(size)
        ]
    )


class PiecewiseModel(Model, Generic[S]):
    """A polynomial in each stretch, where all placements of the changes are equally likely.

    Given a node of the hyperparameters, a placement's weight is a product over its stretches.
    A draw holds the units that start new stretches, then each power's coefficient in each
    stretch, about that stretch's last x, then the noise variance if there is one.
    """

    def __init__(self, series: S, n_changes: int) -> None:
        if n_changes > MAX_CHANGES:
            raise ValueError(f"n_changes={n_changes:,} passes the limit of {MAX_CHANGES}.")
        if not series.count(n_changes):
            raise ValueError(
                f"{series.n:g} sample(s) at {series.size} distinct x do not make {n_changes + 1} "
                f"stretches of min_size={series.min_size} rows and degree + 1 distinct x. Lower "
                "n_changes or min_size."
            )
        self.series, self.n_changes, self.weights = series, n_changes, series.rows[2]
        self.n_coefficients = (n_changes + 1) * (series.degree + 1)
        self.n_parameters = self.n_coefficients + n_changes
        # The more changes there are, the less a needless one costs. This prior offsets that.
        self.log_prior_weight = -lgamma(n_changes + 1) / 2 if n_changes else log(ODDS_ON_NO_CHANGE)

    @abstractmethod
    def _log_masses(self, betas: Array) -> tuple[Array, Array]:
        """Return nodes for the middle one of `betas`, and log masses in shape (betas, nodes)."""

    @abstractmethod
    def _expected(self, end: int, chances: Array, nodes: Array) -> Array:
        """Sum chance x posterior mean over nodes, in shape (powers, starts)."""

    @abstractmethod
    def _complete(self, ends: Array, nodes: Array, beta: float, rng: np.random.Generator) -> Array:
        """Draw the rest of the parameters, given placements and the node of each."""

    @abstractmethod
    def predictive(self, theta: Array, x: Array, scales: Array | None) -> Predictive:
        """Return the distribution of y at x or, if `scales` is None, of its mean."""

    def preferred_criterion(self) -> str:
        return "log_marginal_likelihood"

    def log_evidence(self) -> float:
        """Return the log marginal likelihood."""
        return float(log_sum_exp(self._log_masses(np.ones(1))[1][0]))

    def tempered_moments(self, beta: float) -> Moments:
        """Return the moments of log L, which are the derivatives of the log integral in beta."""
        below, at, above = log_sum_exp(self._log_masses(beta * NEARBY)[1], axis=1)
        step = beta * (NEARBY[2] - 1)
        return Moments((above - below) / (2 * step), (above - 2 * at + below) / step**2)

    def _posterior(self, beta: float) -> tuple[Array, Array]:
        """Return the nodes that matter, and their probabilities."""
        nodes, (log_masses,) = self._log_masses(np.array([beta]))
        matters = softmax(log_masses) > LEAST_SHARE
        return nodes[matters], softmax(log_masses[matters])

    @cached_property
    def _averages(self) -> tuple[Array, Array]:
        """The chance that each unit starts a new stretch, and the mean polynomial about each."""
        series, (nodes, shares) = self.series, self._posterior(1.0)
        at_ends, covered = np.zeros(series.size + 1), np.zeros(series.size)
        curves = np.zeros((series.degree + 1, series.size))
        for end, given_node in series.chances(nodes, self.n_changes):
            chances = shares[:, None] * given_node
            at_ends[end] = chances.sum()
            # A unit lies in all the stretches that start at it or before.
            starts = np.arange(end).clip(max=chances.shape[1] - 1)
            covering = self._expected(end, chances, nodes).cumsum(axis=1)[:, starts]
            curves[:, :end] += recentred(covering, series.x[:end] - series.x[end - 1])
            covered[:end] += chances.sum(axis=0).cumsum()[starts]
        # `covered` is 1 but for rounding, which very precise data magnify.
        return at_ends[:-1].clip(max=1.0), curves / covered

    @property
    def change_probabilities(self) -> Array:
        """Of a new stretch starting at each row; rows of one x share it by their weights."""
        series = self.series
        return (self._averages[0] / series.weights)[series.units] * self.weights

    def _units(self, x: Array) -> Array:
        """Return the last unit at or before each x, or else the first."""
        return np.searchsorted(self.series.x[1:], x, side="right")

    def mean(self, x: Array) -> Array:
        """Return the posterior mean of y."""
        units = self._units(x)
        return recentred(self._averages[1][:, units], x - self.series.x[units])[0]

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return independent draws from prior x L**beta."""
        nodes, shares = self._posterior(beta)
        picks = rng.choice(len(nodes), size, p=shares)
        ends = self.series.draw_ends(nodes, picks, self.n_changes, rng)
        return np.hstack([ends[:, 1:-1], self._complete(ends, nodes[picks], beta, rng)])

    def _unpack(self, theta: Array) -> tuple[Array, Array, Array]:
        """Return the changes, the stretches' last x, and coefficients by power, draw, stretch."""
        changes, series = theta[:, : self.n_changes].astype(int), self.series
        origins = series.x[np.c_[changes, np.zeros(len(theta), int)] - 1]
        flat = theta[:, self.n_changes : self.n_changes + self.n_coefficients]
        return changes, origins, flat.reshape(len(theta), series.degree + 1, -1).swapaxes(0, 1)

    def curves(self, theta: Array, x: Array) -> Array:
        """Return the mean of y at x, in shape (draws, rows)."""
        (changes, origins, coefficients), units = self._unpack(theta), self._units(x)
        stretch = sum((units >= each[:, None] for each in changes.T), np.zeros(len(x), int))
        draws = np.arange(len(theta))[:, None]
        return recentred(coefficients[:, draws, stretch], x - origins[draws, stretch])[0]

    def parameters(self, theta: Array) -> dict[str, Array]:
        changes, origins, coefficients = self._unpack(theta)
        raw = recentred(coefficients, -origins)
        slopes = np.moveaxis(raw[1:], 0, -1)
        return {"changes": self.series.x[changes], "intercept": raw[0], "coef": slopes}
