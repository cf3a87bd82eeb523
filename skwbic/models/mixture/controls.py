"""Functions of mean zero that cancel most of the noise in a mixture's log L.

For a vector field v, div v + v . grad log p has mean zero under p (Stein's identity). The fields
here point along steps of EM. They depend on the parameters also through the soft assignments of
the rows, and that part of their divergence is Louis's missing information, which one random
reassignment estimates without bias.
"""

from typing import NamedTuple

import numpy as np

from skwbic.inference.ensemble import GRADIENT, Walkers
from skwbic.models.mixture.families import inner, inverse, outer, times
from skwbic.models.mixture.likelihood import Components, Statistics
from skwbic.models.mixture.model import NormalMixture
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array

STEP = 1e-6
"""Of the finite difference along a reassignment."""


class Field(NamedTuple):
    """A vector field on one kind of parameter, at fixed assignments; one row a walker."""

    vector: Array
    divergence: Array
    gradient: Array
    """Of log p, in the same parameters."""


def mixture_controls(
    model: NormalMixture, walkers: Walkers, beta: float, rng: np.random.Generator
) -> Array:
    """Return the controls, with shape (walkers, controls)."""
    components, totals = model.layout.unpack(walkers.coords), walkers.records[:, GRADIENT]
    nudged = totals + STEP * model.rows.jitter(components, rng)
    here, there = (_fields(model.prior, components, sums) for sums in (totals, nudged))
    controls = []
    for field, moved in zip(here, there, strict=True):
        missing = _dot(moved.vector - field.vector, moved.gradient - field.gradient) / STEP**2
        own = field.divergence.reshape(len(totals), -1).sum(axis=1)
        controls.append(own + _dot(field.vector, field.gradient) + beta * missing)
    return np.column_stack(controls)


def _dot(left: Array, right: Array) -> Array:
    return inner(left.reshape(len(left), -1), right.reshape(len(right), -1))


def _fields(prior: MixturePrior, components: Components, totals: Array) -> list[Field]:
    statistics = prior.layout.statistics(totals)
    return [
        *_weight_fields(prior, components, statistics),
        *_mean_fields(prior, components, statistics),
        *_precision_fields(prior, components, statistics),
    ]


def _weight_fields(prior: MixturePrior, at: Components, statistics: Statistics) -> list[Field]:
    """Return fields on the simplex that point from the weights to their posterior mean."""
    weights, posterior = np.exp(at.log_weights), prior.weights_given(statistics)
    # In the logits, where the gradient is bounded.
    total = posterior.concentration.sum(axis=1, keepdims=True)
    gradient = posterior.concentration - total * weights
    fields = []
    for reach in (1 / posterior.concentration, statistics.counts / posterior.concentration**2):
        fields.append(Field(reach * gradient, -reach * total * weights * (1 - weights), gradient))
        offset = at.log_weights - np.log(posterior.mean())
        share = reach * posterior.concentration
        fields.append(Field(share * offset, share * (1 - weights), gradient))
    return fields


def _mean_fields(prior: MixturePrior, at: Components, statistics: Statistics) -> list[Field]:
    """Return fields that point to the means' posterior mean, and along the prior's pull."""
    posterior = prior.means_given(statistics, at.precisions)
    offset = at.means - posterior.mean
    gradient = -times(posterior.precision, offset)
    counts = statistics.counts[..., None, None]
    pull = times(prior.mean.precision, posterior.mean - prior.mean.mean)
    pull = times(inverse(posterior.precision), pull)
    fields = []
    for share in (counts / (counts + 0.5), counts / (counts + 5)):
        fields.append(Field(share * offset, share * np.ones_like(offset), gradient))
        fields.append(Field(share * pull, np.zeros(len(offset)), gradient))
    return fields


def _precision_fields(prior: MixturePrior, at: Components, statistics: Statistics) -> list[Field]:
    """Return fields a P + P B P + C on each precision P, which vanish on average."""
    precisions, size = at.precisions, prior.layout.size
    posterior = prior.precisions_given(statistics, at.means, at.typical)
    dof, scatter = posterior.dof[..., None, None], posterior.scatter
    charged = prior.layout.pooled_counts(statistics.counts)[..., None, None]
    pull = prior.unrounded(statistics, at.means, at.typical).scatter
    pull = pull + charged * prior.rounding.slope(precisions)
    gradient = ((dof - size - 1) * inverse(precisions) - pull) / 2
    own = prior.precision(at.typical).scatter
    counts = statistics.counts[..., None, None]
    miss = statistics.sums - counts * at.means
    miss = prior.layout.pool(outer(miss, miss / (counts + 1)))
    n_miss = prior.layout.pooled_counts(np.ones_like(statistics.counts))[..., None, None]

    def field(a: Array | float, B: Array) -> tuple[Array, Array]:
        product = precisions @ B
        trace = np.einsum("...ii->...", product)[..., None, None]
        vector = a * precisions - product @ precisions
        return vector / dof, (size + 1) * (a * size / 2 - trace) / dof

    pairs = [field(dof, scatter), field(prior.dof, own), field(n_miss / size, miss)]
    # The inverse of P has heavy tails unless many rows stand behind it.
    fade = np.square(1 - prior.dof / dof)
    steady = fade * np.square(np.maximum(1 - (size + 7) / dof, 0))
    pairs.append((steady * (precisions - posterior.mean()), steady * size * (size + 1) / 2))
    ones = np.ones_like(scatter[..., :1, :1])
    return [
        Field(share * vector, share * divergence * ones, gradient)
        for share in (1 - prior.dof / dof, fade)
        for vector, divergence in pairs
    ]
