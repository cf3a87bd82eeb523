"""The switch distribution of van Erven, Grünwald and de Rooij, over any forecasters."""

from math import isqrt
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import log_model_prior

HOPELESS = -500.0
"""Switching away for one row and back costs far less than this, so lower terms change nothing."""
MAX_MODELS_IN_LANES = 24
"""Lanes cost models² a row. With more models than this, one row fills a NumPy call anyway."""


class SwitchResult(NamedTuple):
    """The switch distribution on one sequence of rows. Losses are in nats; lower is better.

    Attributes
    ----------
    log_marginal_likelihood : float
        The log probability that the switch distribution gives all the rows.
    model_weights : ndarray of shape (n_models,)
        The posterior of the model that predicts the next row.
    weights_path : ndarray of shape (n_rows, n_models)
        That posterior after each row.
    model_log_loss : ndarray of shape (n_rows, n_models)
        Each model's cumulative log loss.
    bayes_log_loss, switch_log_loss : ndarray of shape (n_rows,)
        The cumulative log loss of the Bayesian model average, and of the switch distribution.
    """

    log_marginal_likelihood: float
    model_weights: Array
    weights_path: Array
    model_log_loss: Array
    bayes_log_loss: Array
    switch_log_loss: Array


def check_theta(theta: Any) -> float:
    """Return `theta` if it is a probability."""
    if not isinstance(theta, Real) or not 0 <= float(theta) <= 1:
        raise ValueError(f"theta must be a number from 0 to 1; got {theta!r}.")
    return float(theta)


def switch_distribution(
    log_predictive: ArrayLike, *, theta: float = 0.5, model_prior: ArrayLike | None = None
) -> SwitchResult:
    """Average over sequences of models, so as to follow whichever predicts best at the time.

    A model is drawn from `model_prior`, and is the last with probability 1 - `theta`. If it is
    not, then after row i another is drawn in the same way with probability 1 / (i + 1).

    Parameters
    ----------
    log_predictive : array-like of shape (n_rows, n_models)
        The log probability or density, in nats, that each model gave each row before seeing it.
        -inf is allowed.
    theta : float, default=0.5
        0 gives the Bayesian average, to which the switch never loses more than -ln(1 - theta).
    model_prior : array-like of shape (n_models,), default=None
        The models' prior weights. None makes them equal.

    Returns
    -------
    SwitchResult

    References
    ----------
    van Erven, Grünwald and de Rooij (2007), "Catching up faster in Bayesian model selection and
    model averaging", NIPS 20.

    Examples
    --------
    >>> import numpy as np
    >>> from skwbic import switch_distribution
    >>> early, late = [0.5, 0.6, 0.4, 0.2, 0.1, 0.3], [0.1, 0.3, 0.5, 0.7, 0.8, 0.9]
    >>> result = switch_distribution(np.log([early, late]).T)
    >>> print(f"{result.switch_log_loss[-1]:.3f} against {result.bayes_log_loss[-1]:.3f}")
    4.828 against 5.487
    """
    theta, terms = check_theta(theta), _read(log_predictive)
    log_prior = log_model_prior(model_prior, [0.0] * len(terms))[:, None]
    possible = np.where(log_prior > -np.inf, terms, -np.inf)
    best = possible.max(axis=0)
    totals = terms.cumsum(axis=1)
    log_bayes, weights = _normalise(totals + log_prior)
    if np.isneginf(bound := best if theta else log_bayes).any():
        raise ValueError(
            f"Every model gives probability 0 to the data by row {bound.argmin()}, so there is no "
            "posterior. Add a model that rules nothing out."
        )
    log_switch = log_bayes
    if theta:
        likelihoods = np.exp(np.maximum(possible - best, HOPELESS))
        log_gains, weights = _filter(likelihoods, np.exp(log_prior), theta)
        log_switch = np.cumsum(log_gains + best)
    return SwitchResult(
        float(log_switch[-1]), weights[:, -1].copy(), weights.T, -totals.T, -log_bayes, -log_switch
    )


def _read(log_predictive: ArrayLike) -> Array:
    """Return the terms with one row a model."""
    terms = np.asarray(log_predictive, dtype=float)
    if terms.ndim != 2 or not terms.size:
        raise ValueError(
            "log_predictive must have a row for each observation and a column for each model; "
            f"got shape {terms.shape}."
        )
    if not (valid := terms < np.inf).all():
        row, model = np.argwhere(~valid)[0]
        raise ValueError(
            f"log_predictive is {terms[row, model]} in row {row}, column {model}; NaN and +inf are "
            "not log densities. Start at the first row that every model can predict."
        )
    return np.ascontiguousarray(terms.T)


def _normalise(log_masses: Array) -> tuple[Array, Array]:
    """Return the log of each column's total, and its shares; a total of 0 has NaN shares."""
    peak = np.maximum(log_masses.max(axis=0), np.finfo(float).min)
    gaps = log_masses - peak
    # exp is several times slower where it underflows.
    masses = np.exp(gaps, out=np.zeros_like(gaps), where=gaps > HOPELESS)
    total = masses.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(total) + peak, masses / total


def _advance(state: Array, likelihood: Array, hazard: Array, fresh: Array) -> Array:
    """Take `state` past one row, in place, and return the row's probability.

    `state` has shape (..., 2, models, lanes): the masses of models that may yet be left, then of
    those that are the last. `fresh` is how a switch shares out what it moves.
    """
    state *= likelihood
    masses = state.sum(axis=-2, keepdims=True)
    leavable = masses[..., :1, :, :]
    total = leavable + masses[..., 1:, :, :]
    state *= np.stack([1 - hazard, np.ones_like(hazard)])[:, None] / total
    state += fresh * (hazard * leavable / total)
    return total[..., 0, 0, :]


def _filter(likelihoods: Array, prior: Array, theta: float) -> tuple[Array, Array]:
    """Return each row's log probability, and the weights after it in shape (models, rows).

    The recursion is linear in its state. So the rows are cut into about sqrt(n) lanes, which
    advance side by side once their starting states are known.
    """
    n_models, n_rows = likelihoods.shape
    n_lanes = isqrt(4 * n_rows) if n_models <= MAX_MODELS_IN_LANES else 1
    padded = np.pad(likelihoods, [(0, 0), (0, -n_rows % n_lanes)], constant_values=1.0)
    steps = np.ascontiguousarray(padded.reshape(n_models, n_lanes, -1).transpose(2, 0, 1))
    hazards = np.ascontiguousarray(1 / (2 + np.arange(padded.shape[1]).reshape(n_lanes, -1).T))
    fresh = np.array([theta * prior, (1 - theta) * prior])

    state = _starts(steps, hazards, fresh) if n_lanes > 1 else fresh.copy()
    gains, weights = np.empty(hazards.shape), np.empty(steps.shape)
    for i, (likelihood, hazard) in enumerate(zip(steps, hazards, strict=True)):
        gains[i] = _advance(state, likelihood, hazard, fresh)
        weights[i] = state[0] + state[1]
    by_model = weights.transpose(1, 2, 0).reshape(n_models, -1)
    return np.log(gains.T).ravel()[:n_rows], by_model[:, :n_rows]


def _starts(steps: Array, hazards: Array, fresh: Array) -> Array:
    """Return the state at the start of each lane, from where each lane takes every unit state."""
    _, n_models, n_lanes = steps.shape
    size = 2 * n_models
    ends = np.repeat(np.eye(size).reshape(size, 2, n_models, 1), n_lanes, axis=-1)
    # A model that is the last stays as it is, and only gathers its likelihood.
    log_gains = np.vstack([np.zeros((n_models, n_lanes)), np.log(steps).sum(axis=0)])
    for likelihood, hazard in zip(steps, hazards, strict=True):
        log_gains[:n_models] += np.log(_advance(ends[:n_models], likelihood, hazard, fresh))
    starts = [fresh.ravel()]
    with np.errstate(divide="ignore"):
        for log_gain, end in zip(log_gains.T, ends.reshape(size, size, -1).T, strict=True):
            log_masses = np.log(starts[-1]) + log_gain
            masses = end @ np.exp(log_masses - log_masses.max())
            starts.append(masses / masses.sum())
    return np.ascontiguousarray(np.transpose(starts[:-1])).reshape(2, n_models, n_lanes)
