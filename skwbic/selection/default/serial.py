"""The rivals with autoregressive errors, which `WBICSelector()` adds on a series."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.inputs.clock import ticks
from skwbic.selection.candidates.candidate import Candidate
from skwbic.selection.candidates.grid import Entry

AR_ORDERS = (1, 2)
FIRST_YEAR = 1000
SERIAL_COST = 1.5
"""The nats by which correlated errors have less prior weight than independent ones."""
CORRELATED = 6.0
"""The sum of squared z-scores, over those lags, that independent errors pass 1 time in 20."""


def serial_entries(polynomials: Sequence[Candidate], best: Candidate) -> list[Entry]:
    """Return every degree at each of `AR_ORDERS`, if `best` leaves a series' errors correlated."""
    fitted = Fitted(best.final)
    X, y, weights, row_data = fitted.table
    if y is None or X.shape[1] > 1 or row_data or np.any(weights != 1):
        return []
    # R writes months and quarters as fractions of a year.
    are_months = X.min() >= FIRST_YEAR and np.allclose(12 * X, np.round(12 * X), rtol=0, atol=0.02)
    is_time = fitted.schema.dates or are_months or not np.any(X % 1)
    if not (is_time and ticks(X[:, 0]) and X[0, 0] < X[-1, 0]):
        return []
    left, n = y - fitted.mean(X), len(y)
    correlations = np.array([left[lag:] @ left[:-lag] for lag in AR_ORDERS]) / (left @ left)
    # Each parameter of the trend takes about 1 / n from a correlation.
    if n * np.sum(np.square(correlations + best.model.n_parameters / n)) < CORRELATED:
        return []
    return [
        Entry(
            f"{each.name}, ar_order={order}",
            each.params | {"ar_order": order},
            clone(each.estimator).set_params(ar_order=order),
        )
        for order in AR_ORDERS
        for each in polynomials
    ]
