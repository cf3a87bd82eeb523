"""Estimates from a chain together with its independent proposals.

With w the density over the proposal q, Z its integral and c any cap,

    E[f] = E_q[min(w, c) f] / Z + E[max(1 - c / w, 0) f],   Z = E_q[min(w, c)] / E[min(1, c / w)].

Where q fits, this is importance sampling, whose noise controls cancel without any gradient.
Where it does not, the chain takes over, so no weight is ever large.
"""

from typing import NamedTuple

import numpy as np

from skwbic.models.base import Array
from skwbic.sampling.base import Measurement, Quantity
from skwbic.sampling.ensemble import CONDITIONAL_VARIANCE, LOG_LIKELIHOOD
from skwbic.sampling.errors import controlled, mean_of_groups

CAP = 3.0
"""The cap c, in medians of the chain's weights."""
VISITS = 10
"""A place is covered if a walker there would accept about this many / CAP proposals in the run."""


class Trials(NamedTuple):
    """Steps of independent proposals. The first axes are steps, (chain, proposal) and walkers."""

    log_weights: Array
    records: Array
    controls: Array
    """Functions of the proposals whose mean is zero, with shape (steps, walkers, functions)."""

    @property
    def log_excess(self) -> Array:
        """log(w / c)."""
        return self.log_weights - self.log_cap

    @property
    def log_cap(self) -> float:
        """log c."""
        return float(np.log(CAP) + np.median(self.log_weights[:, 0]))


def estimates(
    trials: Trials, beta: float, n_groups: int
) -> tuple[dict[Quantity, Measurement], float]:
    """Return every quantity, and the share of the posterior that the proposals fail to cover.

    The chain enters that part slowly and may hold too little of it, which no spread between
    groups would show, so the share is counted into the errors.
    """
    excess, records = trials.log_excess, trials.records
    covered, capped = np.exp(np.minimum(-excess[:, 0], 0)), np.exp(np.minimum(excess[:, 1], 0))
    centre = records[:, 0, :, LOG_LIKELIHOOD].mean()
    offsets = np.where(excess > -100, records[..., LOG_LIKELIHOOD] - centre, 0.0)
    # A walker waits about w / Z steps, so a longer chain reaches further beyond the cap.
    reach = np.log(len(excess) / VISITS)
    beyond = 1 - np.exp(np.minimum(reach - excess[:, 0], 0))

    def by_group(values: Array) -> Array:
        return values.mean(axis=0).reshape(n_groups, -1).mean(axis=1)

    inner, outer = by_group(covered), by_group(capped) + 1e-100
    ratio, ratio_noise = outer.mean() / inner.mean(), outer / outer.mean() - inner / inner.mean()

    def widened(groups: Array, doubt: float) -> Measurement:
        found = mean_of_groups(groups)
        return found._replace(error=float(np.hypot(found.error, doubt)))

    def expectation(values: Array) -> Measurement:
        level = values[:, 0].mean()
        sampled = by_group(controlled(capped * (values[:, 1] - level), trials.controls))
        rest = by_group((1 - covered) * (values[:, 0] - level))
        groups = level + (sampled - sampled.mean() * ratio_noise) / ratio + rest
        return widened(groups, np.mean(beyond * np.abs(values[:, 0] - level)))

    mean = expectation(offsets)
    squares = np.square(offsets - mean.value) + records[..., CONDITIONAL_VARIANCE]
    return {
        Quantity.MEAN: mean._replace(value=float(centre + mean.value)),
        Quantity.LEARNING_COEFFICIENT: expectation(beta**2 * squares),
        Quantity.LOG_EVIDENCE: widened(
            trials.log_cap + np.log(ratio) + ratio_noise, 2 * beyond.mean()
        ),
    }, float(beyond.mean())
