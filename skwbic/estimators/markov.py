"""Markov chains of symbols."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skwbic.estimators.base.estimator import BayesEstimator
from skwbic.estimators.base.lifecycle import all_or_nothing
from skwbic.estimators.inputs.columns import is_frame
from skwbic.estimators.inputs.one_column import OneColumnMixin
from skwbic.estimators.inputs.symbols import Alphabet, as_symbols, join_sequences
from skwbic.estimators.inputs.validation import read_table
from skwbic.estimators.reports.mixins import outdone
from skwbic.inference.checks.findings import Finding
from skwbic.inference.exact import ExactSampler
from skwbic.inference.run import Settings
from skwbic.models.discrete.dirichlet import check_table_size
from skwbic.models.discrete.markov import MarkovModel, Symbols
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive, whole


def _with_depths(codes: Array, lengths: Array | None) -> Symbols:
    starts = 0 if lengths is None else np.repeat(lengths.cumsum() - lengths, lengths)
    return Symbols(codes, np.arange(len(codes)) - starts)


class BayesMarkovChain(OneColumnMixin, DensityMixin, BayesEstimator):
    """A Markov chain whose transition probabilities have a Dirichlet prior in each context.

    X is one sequence: `bytes`, a `str` of characters, or a column of integers or strings. Its
    first `order` symbols count as uniform, so every order models the same observations.

    Or X is a list of sequences, such as visits to a site. No transition crosses from one to the
    next, and each is padded with a start marker, so the chain also learns how they begin. A list
    of strings, or of one-item lists, is one sequence.

    Parameters
    ----------
    order : int, default=1
        How many symbols before it each one depends on; 0 makes them independent. At most 1,000.
    n_symbols : int, default=None
        The size of the alphabet, such as 256 for bytes. None counts the distinct symbols of the
        fit, and then new data may hold no others.
    concentration : float, default=None
        The prior count of each symbol in each context. None learns it: it is one of the powers
        of 4, and at order 0 half the prior is on equally likely symbols.

    Attributes
    ----------
    symbols_ : ndarray
        The symbols of the first columns of `predict_proba`: 0 to `n_symbols` - 1 if the data are
        among those, and otherwise the symbols seen, sorted.
    n_symbols_ : int
    contexts_ : ndarray of shape (n_contexts, order)
        The contexts seen, oldest symbol first, in the order that `sample_posterior` uses; None is
        the start marker. BIC and AIC count `n_symbols_` - 1 parameters for each.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (1,)
        Only if X has a string column name.

    Examples
    --------
    >>> from skwbic import BayesMarkovChain
    >>> chain = BayesMarkovChain(order=1, concentration=1).fit("abababab")
    >>> chain.symbols_.tolist(), chain.predict_proba("ab")[-1].tolist()
    (['a', 'b'], [0.8, 0.2])
    """

    def __init__(
        self, order: int = 1, *, n_symbols: int | None = None, concentration: float | None = None
    ) -> None:
        self.order = order
        self.n_symbols = n_symbols
        self.concentration = concentration

    @all_or_nothing
    def fit(self, X: Any, y: None = None) -> Self:
        """Count the transitions.

        Parameters
        ----------
        X : bytes, str, array-like of shape (n_samples, 1) or (n_samples,), or list of sequences
        y : ignored

        Returns
        -------
        self
        """
        order = whole(self.order, "order", minimum=0)
        if self.concentration is not None:
            positive(self.concentration, "concentration")
        joined, lengths = join_sequences(X)
        self._alphabet_, codes = Alphabet.of(self._read(joined, reset=True), self.n_symbols)
        self.symbols_, self.n_symbols_ = self._alphabet_.symbols, self._alphabet_.size
        symbols, is_padded = _with_depths(codes, lengths), lengths is not None
        model = MarkovModel(
            symbols, order, self.n_symbols_, self.concentration, is_padded=is_padded
        )
        table = read_table(np.transpose(symbols), None, None)
        return self._keep(table, model, ExactSampler(model, Settings()))

    def _read(self, X: Any, *, reset: bool) -> Array:
        column = self._check_width(self._as_column(as_symbols(X)))
        validate_data(self, X if is_frame(X) else column, reset=reset, skip_check_array=True)
        return column[:, 0]

    def _description(self) -> str:
        return f"a Markov chain of order {self.order} over {self.n_symbols_:,} symbols"

    def _column_names(self) -> list[str]:
        return list(vars(self).get("feature_names_in_", ["the sequence"]))

    def _observed(self) -> Array:
        return self._table_.X[:, 0]

    def _test(self, features: Sequence[str]) -> list[Finding] | None:
        model, symbols = self._model, Symbols(*self._table_.X.T.astype(np.int64))
        options = self.n_symbols_, self.concentration
        try:
            longer = MarkovModel(symbols, model.order + 1, *options, is_padded=model.is_padded)
        except ValueError:  # past the limit on its size
            return None
        return outdone("serial", model, longer, f"a longer memory. Try order={longer.order}")

    def _symbols(self, X: Any) -> Symbols:
        check_is_fitted(self)
        joined, lengths = join_sequences(X)
        return _with_depths(self._alphabet_.encode(self._read(joined, reset=False)), lengths)

    def _read_new(self, X: Any) -> Array:
        return np.transpose(self._symbols(X))

    @property
    def contexts_(self) -> Array:
        seen = self._alphabet_.seen
        names = np.array([*seen.tolist(), None]) if self._model.is_padded else seen
        return names[self._model.spell_contexts()]

    def predict_proba(self, X: Any) -> Array:
        """Return the distribution of the symbol that follows each one of X.

        Row i is conditional on X[: i + 1], so the last row continues the sequence. Several
        sequences give their rows end to end.

        Returns
        -------
        ndarray of shape (n_samples, n_symbols)
        """
        symbols = self._symbols(X)
        check_table_size(
            len(symbols.codes) * self.n_symbols_, "Pass less of X, or use score_samples."
        )
        table, which = self._model.next_symbol(symbols)
        return self._alphabet_.arrange(table)[which]

    def predict(self, X: Any) -> Array:
        """Return the most probable symbol to follow each one of X."""
        symbols = self._symbols(X)
        return self._alphabet_.seen[self._model.likeliest_next(symbols)]

    def score_samples(self, X: Any) -> Array:
        """Return the log probability of each symbol of X, given those before it in X."""
        return self._model.log_probability(self._symbols(X))

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`, in nats a symbol."""
        return float(self.score_samples(X).mean())

    def sample_posterior(
        self, n_draws: int = 1000, *, beta: float = 1.0, random_state: Any = None
    ) -> dict[str, Array]:
        """Draw "probabilities", of shape (n_draws, n_contexts, n_symbols), at this `beta`."""
        draws = super().sample_posterior(n_draws, beta=beta, random_state=random_state)
        return {name: self._alphabet_.arrange(values) for name, values in draws.items()}
