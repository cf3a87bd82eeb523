"""A Markov chain of any order, which keeps only the contexts that occur."""

from typing import NamedTuple

import numpy as np

from skwbic.models.discrete.dirichlet import DirichletModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.counting import look_up, relabel

MAX_ORDER = 1_000
MAX_CONTEXTS = 100_000_000
ODDS_AGAINST_A_LAG = 4.0
"""A chain that has learned nothing predicts as independent symbols do; this prior parts them."""
UNIFORM = 1e15
"""A concentration at which every symbol has the same probability, to within rounding."""


def default_concentrations(order: int, n_symbols: int) -> dict[float, float]:
    """Return a prior on the concentration: the powers of 4 from nearly certain to nearly even.

    A context that is met once predicts uniformly at no cost. So independent symbols have half
    their prior on being uniform, or they would pay to learn what long contexts are given.
    """
    lowest = -max(2, (n_symbols - 1).bit_length() // 2)
    alphas = [4.0**power for power in range(lowest, 3 if order else 4)]
    if order:
        return dict.fromkeys(alphas, 1 / len(alphas))
    return dict.fromkeys(alphas, 0.5 / len(alphas)) | {UNIFORM: 0.5}


class Symbols(NamedTuple):
    """One sequence, or several end to end."""

    codes: Array
    depths: Array
    """How many symbols of its own sequence come before each."""


class MarkovModel(DirichletModel):
    """Each symbol depends on the `order` before it in its sequence.

    If `is_padded`, a marker stands for what came before a sequence began; otherwise there is one
    sequence, whose first `order` symbols are uniform. Codes number the symbols that occur from 0,
    and the marker comes next. Contexts are numbered through a tree: level d holds the sorted keys
    of the contexts of length d + 1, a key being the number of a context of length d and the symbol
    before that.
    """

    likelihood_kind, structure = "labels", "sequence"

    def __init__(
        self,
        symbols: Symbols,
        order: int,
        n_symbols: int,
        concentration: float | None,
        *,
        is_padded: bool,
    ) -> None:
        codes, self.is_padded = symbols.codes, is_padded
        n, self.order, self.marker = len(codes), order, int(codes.max()) + 1
        if order > MAX_ORDER or self._most_contexts(n) > MAX_CONTEXTS:
            raise ValueError(
                f"order={order} on {n:,} symbols passes the limit of order {MAX_ORDER:,}, or of "
                f"{MAX_CONTEXTS:,} possible contexts of all lengths. Lower the order."
            )
        self.levels, first = [], 0 if is_padded else order
        contexts = np.zeros(max(n - first, 0), np.int64)
        for lag in range(1, order + 1):
            earlier = self._earlier(symbols, lag)[first:]
            keys, contexts = relabel(contexts * (self.marker + 1) + earlier)
            self.levels.append(keys)
        log_base = np.zeros(n)
        log_base[:first] = -np.log(n_symbols)
        prior = {concentration: 1.0} if concentration else default_concentrations(order, n_symbols)
        super().__init__(
            contexts,
            codes[first:],
            np.ones(n),
            log_base,
            n_outcomes=n_symbols,
            concentrations=prior,
        )
        self.log_prior_weight = -order * np.log(ODDS_AGAINST_A_LAG)

    def preferred_criterion(self) -> str:
        return "log_marginal_likelihood"

    def _most_contexts(self, n: int) -> int:
        return sum(min(self.marker**length, n) for length in range(1, self.order + 1))

    def _earlier(self, symbols: Symbols, lag: int) -> Array:
        """Return the symbol `lag` places before each, or the marker."""
        return np.where(symbols.depths < lag, self.marker, np.roll(symbols.codes, lag))

    def find_contexts(self, symbols: Symbols, *, after: bool) -> Array:
        """Number the context before each symbol, or that which ends in it; -1 is unseen."""
        symbols = symbols._replace(codes=np.where(symbols.codes < self.marker, symbols.codes, -1))
        contexts = np.zeros(len(symbols.codes), np.int64)
        for lag, keys in enumerate(self.levels, start=0 if after else 1):
            earlier = self._earlier(symbols, lag)
            sought = np.where(earlier < 0, -1, contexts * (self.marker + 1) + earlier)
            contexts = look_up(keys, sought)
        return contexts

    def spell_contexts(self) -> Array:
        """Return the symbols of each context, oldest first, in shape (contexts, order)."""
        contexts = np.arange(len(self.totals))
        spelled = np.empty((len(contexts), self.order), np.int64)
        for position, keys in enumerate(reversed(self.levels)):
            contexts, spelled[:, position] = np.divmod(keys[contexts], self.marker + 1)
        return spelled

    def log_probability(self, symbols: Symbols) -> Array:
        """Return the log predictive probability of each symbol, given those before it."""
        return np.log(self.probability(self.find_contexts(symbols, after=False), symbols.codes))

    def next_symbol(self, symbols: Symbols) -> tuple[Array, Array]:
        """Return distributions of the next symbol, and which of them follows each symbol."""
        contexts, which = np.unique(self.find_contexts(symbols, after=True), return_inverse=True)
        return self.probability_table(contexts), which

    def likeliest_next(self, symbols: Symbols) -> Array:
        """Return the most probable symbol after each; in an unseen context, the commonest."""
        by_count = np.lexsort((-self.counts, self.cell_contexts))
        leaders = by_count[np.searchsorted(self.cell_contexts, np.arange(len(self.totals)))]
        commonest = np.bincount(self.cell_outcomes, self.counts, minlength=1).argmax()
        return np.r_[self.cell_outcomes[leaders], commonest][
            self.find_contexts(symbols, after=True)
        ]
