"""Poisson counts whose rate is constant in each stretch.

The log of the overall rate is flat. The stretches' shares of the events are Dirichlet about their
shares of the rows, which is Zellner's prior for counts: it is worth a few rows in all.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import gammaln, pdtr, xlogy

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.model import Maximum
from skwbic.models.series.piecewise import PiecewiseModel
from skwbic.models.series.stretches import Stretches
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive
from skwbic.numerics.strata import Empirical, stratify

PRIOR_ROWS = np.array([0.125, 0.5, 2.0])
"""What the prior may be worth, all equally likely, in rows of one event more than the mean."""


class PoissonMixture(NamedTuple):
    """Poisson distributions at `rates`, which are sorted down each column."""

    weights: Array
    rates: Array
    is_discrete: bool = True

    def mean(self) -> Array:
        return self.weights @ self.rates

    def variance(self) -> Array:
        return self.mean() + self.weights @ np.square(self.rates - self.mean())

    def cdf(self, values: Array) -> Array:
        return self.weights @ pdtr(values, self.rates)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        low, high = stats.poisson.ppf(probability, self.rates[[0, -1]])
        return low, high


class CountStretches(Stretches):
    """The events and rows of any stretch. A node is the Dirichlet's concentration, and beta."""

    def __init__(self, x: Array, y: Array, weights: Array, degree: int, min_size: int) -> None:
        if degree:
            raise ValueError("family='poisson' has a constant rate in each stretch: use degree=0.")
        if np.any(wrong := (y < 0) | (y % 1 > 0)):
            raise ValueError(
                f"family='poisson' needs whole numbers, none negative; y holds {y[wrong][0]:g}."
            )
        super().__init__(x, y, weights, degree, min_size)
        self.events = float(weights @ y)
        self.log_constant = -float(weights @ gammaln(y + 1))

    def sums(self, end: int) -> tuple[Array, Array]:
        """Return the events in each stretch, and its share of the rows."""
        weights, starts = self.weights[end - 1 :: -1], slice(self.n_starts[end])
        events = (weights * self.y[end - 1 :: -1]).cumsum()
        return events[::-1][starts], weights.cumsum()[::-1][starts] / self.n

    def best_scores(self, end: int) -> Array:
        events, shares = self.sums(end)
        return xlogy(events, events / (self.n * shares))[None]

    def scores(self, end: int, nodes: Array) -> Array:
        events, shares = self.sums(end)
        prior, seen = nodes[:, :1] * shares, nodes[:, 1:] * events
        return gammaln(prior + seen) - gammaln(prior) - seen * np.log(shares)


class CountPiecewise(PiecewiseModel[CountStretches]):
    """The number of events, and how the stretches share them, are independent."""

    likelihood_kind = "counts"
    improper_factors = frozenset(["a flat log rate"])

    def maximum(self) -> Maximum:
        series = self.series
        best = series.best(self.n_changes)[0] - series.events + series.log_constant
        return Maximum(best, self.n_parameters)

    def check_posterior(self, beta: float) -> None:
        if not self.series.events:
            raise UndefinedCriterionError(
                "Every count is 0, so the posterior of the log rate is improper. Use 'bic'."
            )

    def _log_masses(self, betas: Array) -> tuple[Array, Array]:
        series = self.series
        mass, beta = np.meshgrid(PRIOR_ROWS * (series.mean + 1), betas)
        nodes, seen = np.stack([mass, beta], axis=-1), beta * series.events
        found = series.log_means(np.concatenate(nodes), self.n_changes).reshape(mass.shape)
        found += gammaln(mass) - gammaln(mass + seen) - np.log(len(PRIOR_ROWS))
        if series.events:
            found += gammaln(seen) - seen * np.log(beta * self.n) + beta * series.log_constant
        return nodes[len(betas) // 2], found

    def _expected(self, end: int, chances: Array, nodes: Array) -> Array:
        series, mass = self.series, nodes[:, :1]
        events, shares = series.sums(end)
        rates = series.mean * (mass + events / shares) / (mass + series.events)
        return (chances * rates).sum(axis=0, keepdims=True)

    def _complete(self, ends: Array, nodes: Array, beta: float, rng: np.random.Generator) -> Array:
        series = self.series
        rows, events = (
            np.diff(np.r_[0.0, each.cumsum()][ends])
            for each in (series.weights, series.weights * series.y)
        )
        parts = rng.gamma(nodes[:, :1] * rows / self.n + beta * events)
        total = rng.gamma(beta * series.events, 1 / beta, (len(ends), 1))
        return total * parts / parts.sum(axis=1, keepdims=True) / rows

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        x, y, _ = self.series.rows
        return stats.poisson.logpmf(y[rows], self.curves(theta, x[rows]))

    def predictive(self, theta: Array, x: Array, scales: Array | None) -> Predictive:
        rates = self.curves(theta, x)
        rates *= self.mean(x) / rates.mean(axis=0)
        if scales is None:
            return Empirical(rates)
        return PoissonMixture(*stratify(rates, np.ones(len(rates)))[:2])
