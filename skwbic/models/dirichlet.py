"""Categorical outcomes in contexts, with a symmetric Dirichlet prior in each context."""

import numpy as np
from scipy.special import betaln, digamma, gammaln, zeta

from skwbic.models.base import Array, Maximum, Model, Moments
from skwbic.models.counting import count_before, look_up, relabel
from skwbic.models.sequential import Steps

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
    each row's log density that has none.
    """

    def __init__(
        self,
        contexts: Array,
        outcomes: Array,
        weights: Array,
        log_base: Array,
        *,
        n_outcomes: int,
        concentration: float,
    ) -> None:
        self.weights, self.log_base = weights, log_base
        self.n_outcomes, self.concentration = n_outcomes, concentration
        self.mass = n_outcomes * concentration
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

    def log_evidence(self) -> float:
        by_cell = log_rising(self.concentration, self.counts).sum()
        return self.log_constant + float(by_cell - log_rising(self.mass, self.totals).sum())

    def tempered_moments(self, beta: float) -> Moments:
        counts, totals = self.counts, self.totals
        cells, contexts = self.concentration + beta * counts, self.mass + beta * totals
        return Moments(
            self.log_constant + float(counts @ digamma(cells) - totals @ digamma(contexts)),
            float(counts**2 @ zeta(2, cells) - totals**2 @ zeta(2, contexts)),
        )

    def _posterior_by_cell(self) -> tuple[Array, Array]:
        """Return the Dirichlet parameter of each cell, and the sum of them in its context."""
        return self.concentration + self.counts, self.mass + self.totals[self.cell_contexts]

    def _with_base(self, terms: Array) -> Array:
        return self.log_base + np.pad(terms, (self.first, 0))

    def leave_one_out(self) -> Array:
        removed = np.minimum(self.weights[self.first :], 1.0)
        others = self.counts[self.cells] - removed
        total = self.totals[self.cell_contexts][self.cells] - removed
        return self._with_base(np.log((self.concentration + others) / (self.mass + total)))

    def waic_terms(self) -> Array:
        own, total = self._posterior_by_cell()
        return self._with_base((np.log(own / total) - zeta(2, own) + zeta(2, total))[self.cells])

    def log_predictive(self, steps: Steps) -> Array:
        terms = self.log_base[steps.rows] * steps.weights
        for found, rows, weights in zip(
            *(a[:, self.first :] for a in (terms, *steps)), strict=True
        ):
            cells = self.cells[rows - self.first]
            fractions = None if np.all(weights == 1) else weights
            own = self.concentration + count_before(cells, fractions)
            total = self.mass + count_before(self.cell_contexts[cells], fractions)
            if fractions is None:
                found += np.log(own / total)
            else:
                found += log_rising(own, weights) - log_rising(total, weights)
        return terms

    def probability(self, contexts: Array, outcomes: Array) -> Array:
        """Return the predictive probability of outcomes in contexts; -1 is an unseen context."""
        keys = np.where(outcomes < self._stride, contexts * self._stride + outcomes, -1)
        counts = np.r_[self.counts, 0.0][look_up(self._keys, keys)]
        return (self.concentration + counts) / (self.mass + np.r_[self.totals, 0.0][contexts])

    def count_table(self, contexts: Array) -> Array:
        """Return the counts of all outcomes, one row for each of the distinct, sorted contexts."""
        rows = look_up(contexts, self.cell_contexts)
        table = np.zeros((len(contexts), self.n_outcomes))
        table[rows[rows >= 0], self.cell_outcomes[rows >= 0]] = self.counts[rows >= 0]
        return table

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        check_table_size(size * len(self.totals) * self.n_outcomes, "Ask for fewer draws.")
        shapes = self.concentration + beta * self.count_table(np.arange(len(self.totals)))
        draws = np.empty((size, *shapes.shape))
        for context, shape in enumerate(shapes):
            draws[:, context] = rng.dirichlet(shape, size)
        return draws.reshape(size, shapes.size)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probabilities": theta.reshape(len(theta), len(self.totals), self.n_outcomes)}

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        positions = np.arange(*rows.indices(len(self.weights))) - self.first
        cells = self.cells[positions[positions >= 0]]
        columns = self.cell_contexts[cells] * self.n_outcomes + self.cell_outcomes[cells]
        before = len(positions) - len(cells)
        return self.log_base[rows] + np.pad(np.log(theta[:, columns]), [(0, 0), (before, 0)])
