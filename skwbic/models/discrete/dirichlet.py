"""Categorical outcomes in contexts, with a symmetric Dirichlet prior in each context."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import betaln, digamma, gammaln, softmax, zeta

from skwbic.inference.model import Maximum, Model, Moments
from skwbic.inference.sequential import Steps
from skwbic.numerics.arrays import Array
from skwbic.numerics.counting import count_before, look_up, relabel
from skwbic.numerics.quadrature import log_sum_exp
from skwbic.numerics.rows import blocks

MAX_OUTCOMES = 10_000_000
MAX_PROBABILITIES = 200_000_000


def check_table_size(size: int, remedy: str) -> None:
    """Refuse to tabulate more probabilities than memory is likely to hold."""
    if size > MAX_PROBABILITIES:
        raise ValueError(
            f"That takes {size:,} probabilities, and the limit is {MAX_PROBABILITIES:,}. {remedy}"
        )


def log_rising(start: Array | float, count: Array) -> Array:
    """Return log Gamma(start + count) - log Gamma(start), with no loss where `start` is huge."""
    return gammaln(count) - betaln(start, count)


class DirichletModel(Model):
    """Each row is one of `n_outcomes`, with probabilities that depend on its context.

    A cell is an outcome in a context; only those that occur are kept. `contexts` and `outcomes`
    describe the last rows, and any rows before those have no parameter. `log_base` is the part of
    each row's log density that has none. All contexts share one concentration, and
    `concentrations` maps each that it may be to its prior probability.
    """

    def __init__(
        self,
        contexts: Array,
        outcomes: Array,
        weights: Array,
        log_base: Array,
        *,
        n_outcomes: int,
        concentrations: dict[float, float],
    ) -> None:
        self.weights, self.log_base = weights, log_base
        self.n_outcomes = n_outcomes
        # Whatever depends on the concentration has a row for each.
        self.alphas = np.array(list(concentrations))[:, None]
        self.masses = n_outcomes * self.alphas
        self.log_prior = np.log(list(concentrations.values()))
        self.first = len(weights) - len(outcomes)
        self._stride = int(outcomes.max(initial=0)) + 1
        self._keys, self.cells = relabel(contexts * self._stride + outcomes)
        self.cell_contexts, self.cell_outcomes = np.divmod(self._keys, self._stride)
        self.counts = np.bincount(self.cells, weights[self.first :])
        self.totals = np.bincount(self.cell_contexts, self.counts)
        self.log_constant = float(weights @ log_base)
        self.n_parameters = len(self.totals) * (n_outcomes - 1)

    def maximum(self) -> Maximum:
        best = self.counts @ np.log(self.counts / self.totals[self.cell_contexts])
        return Maximum(self.log_constant + float(best), self.n_parameters)

    def _contrast(self, term: Callable[[Array, Array], Array]) -> Array:
        """Sum term(prior count, count) over cells, less contexts, for each concentration."""
        counts, n_cells = np.unique(self.counts, return_counts=True)
        totals, n_contexts = np.unique(self.totals, return_counts=True)
        return term(self.alphas, counts) @ n_cells - term(self.masses, totals) @ n_contexts

    def _log_masses(self, beta: float) -> Array:
        """Return the log integral of prior x L**beta at each concentration, but for `log_base`."""
        return self.log_prior + self._contrast(lambda a, n: log_rising(a, beta * n))

    @cached_property
    def _shares(self) -> Array:
        """The posterior probability of each concentration."""
        return softmax(self._log_masses(1.0))

    def log_evidence(self) -> float:
        return self.log_constant + float(log_sum_exp(self._log_masses(1.0)))

    def tempered_moments(self, beta: float) -> Moments:
        shares = softmax(self._log_masses(beta))
        means = self._contrast(lambda a, n: n * digamma(a + beta * n))
        variances = self._contrast(lambda a, n: n**2 * zeta(2, a + beta * n))
        mean = float(shares @ means)
        return Moments(self.log_constant + mean, float(shares @ (variances + (means - mean) ** 2)))

    def _average(
        self, term: Callable[[Array, Array], Array], counts: Array, totals: Array
    ) -> Array:
        """Average term(a cell's Dirichlet parameter, their sum in its context) over `_shares`."""
        parts = zip(self._shares, self.alphas, self.masses, strict=True)
        terms = (share * term(a + counts, mass + totals) for share, a, mass in parts if share)
        return sum(terms, np.zeros(1))

    def _with_base(self, terms: Array) -> Array:
        return self.log_base + np.pad(terms, (self.first, 0))

    def leave_one_out(self) -> Array:
        removed = np.minimum(self.weights[self.first :], 1.0)
        others = self.counts[self.cells] - removed
        totals = self.totals[self.cell_contexts][self.cells] - removed
        # The mean of 1 / p is what takes the row out of the concentration's posterior too.
        return self._with_base(-np.log(self._average(lambda a, mass: mass / a, others, totals)))

    def waic_terms(self) -> Array:
        cells = self.counts, self.totals[self.cell_contexts]
        mean = self._average(lambda a, mass: digamma(a) - digamma(mass), *cells)
        variance = self._average(
            lambda a, mass: zeta(2, a) - zeta(2, mass) + (digamma(a) - digamma(mass) - mean) ** 2,
            *cells,
        )
        return self._with_base((np.log(self._average(np.divide, *cells)) - variance)[self.cells])

    def log_predictive(self, steps: Steps) -> Array:
        terms = self.log_base[steps.rows] * steps.weights
        for found, rows, weights in zip(
            *(a[:, self.first :] for a in (terms, *steps)), strict=True
        ):
            cells = self.cells[rows - self.first]
            fractions = None if np.all(weights == 1) else weights
            counts = count_before(cells, fractions)
            totals = count_before(self.cell_contexts[cells], fractions)
            log_shares = self.log_prior[:, None]
            for part in blocks(len(cells), len(log_shares)):
                own, mass = self.alphas + counts[part], self.masses + totals[part]
                if fractions is None:
                    gains = np.log(own / mass)
                else:
                    gains = log_rising(own, weights[part]) - log_rising(mass, weights[part])
                joint = log_shares + gains.cumsum(axis=1)
                so_far = log_sum_exp(joint)
                found[part] += np.diff(so_far, prepend=0.0)
                log_shares = joint[:, -1:] - so_far[-1]
        return terms

    def probability(self, contexts: Array, outcomes: Array) -> Array:
        """Return the predictive probability of outcomes in contexts; -1 is an unseen context."""
        keys = np.where(outcomes < self._stride, contexts * self._stride + outcomes, -1)
        counts = np.r_[self.counts, 0.0][look_up(self._keys, keys)]
        return self._average(np.divide, counts, np.r_[self.totals, 0.0][contexts])

    def probability_table(self, contexts: Array) -> Array:
        """Return those of all outcomes, one row for each of the distinct, sorted contexts."""
        counts = self._count_table(contexts)
        return self._average(np.divide, counts, counts.sum(axis=1, keepdims=True))

    def _count_table(self, contexts: Array) -> Array:
        rows = look_up(contexts, self.cell_contexts)
        table = np.zeros((len(contexts), self.n_outcomes))
        table[rows[rows >= 0], self.cell_outcomes[rows >= 0]] = self.counts[rows >= 0]
        return table

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        check_table_size(size * len(self.totals) * self.n_outcomes, "Ask for fewer draws.")
        counts = beta * self._count_table(np.arange(len(self.totals)))
        alphas = rng.choice(self.alphas[:, 0], size, p=softmax(self._log_masses(beta)))
        draws = np.empty((size, *counts.shape))
        for alpha in np.unique(alphas):
            which = np.flatnonzero(alphas == alpha)
            for context, count in enumerate(counts):
                draws[which, context] = rng.dirichlet(alpha + count, len(which))
        return draws.reshape(size, counts.size)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probabilities": theta.reshape(len(theta), len(self.totals), self.n_outcomes)}

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        positions = np.arange(*rows.indices(len(self.weights))) - self.first
        cells = self.cells[positions[positions >= 0]]
        columns = self.cell_contexts[cells] * self.n_outcomes + self.cell_outcomes[cells]
        before = len(positions) - len(cells)
        return self.log_base[rows] + np.pad(np.log(theta[:, columns]), [(0, 0), (before, 0)])
