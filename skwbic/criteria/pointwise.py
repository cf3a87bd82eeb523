"""Criteria that are sums over rows: leave-one-out and WAIC."""

from typing import NamedTuple

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.base import Array, ExactPointwise, Model
from skwbic.sampling.base import Measurement, Sampler


class Pointwise(NamedTuple):
    """A predictive criterion, in nats."""

    total: Measurement
    scores: Array
    """Of one copy of each row."""
    pareto_k: Array | None = None
    """Of each row, where leave-one-out is sampled."""


def pointwise_scores(name: str, model: Model, sampler: Sampler) -> Pointwise:
    """Return "looic" or "waic", row by row."""
    if isinstance(model, ExactPointwise):
        scores = model.leave_one_out() if name == "looic" else model.waic_terms()
        return Pointwise(Measurement(float(scores @ model.weights)), scores)
    raise UndefinedCriterionError(f"{name} has no closed form for this model; use 'wbic'.")
