"""Estimates from a chain together with its independent proposals.

With w the density over the proposal q, Z its integral and c any cap,

    E[f] = E_q[min(w, c) f] / Z + E[max(1 - c / w, 0) f],   Z = E_q[min(w, c)] / E[min(1, c / w)].

Where q fits, this is importance sampling, whose noise controls cancel without any gradient.
Where it does not, the chain takes over, so no weight is ever large.
"""

from typing import NamedTuple

import numpy as np

from skwbic.inference.ensemble import CONDITIONAL_VARIANCE, LOG_LIKELIHOOD
from skwbic.inference.estimates import controlled, mean_of_groups
from skwbic.inference.measurement import Measurement, Quantity
from skwbic.numerics.arrays import Array

QUANTITIES = Quantity.LOG_EVIDENCE, Quantity.MEAN, Quantity.LEARNING_COEFFICIENT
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


class Estimates(NamedTuple):
    """Every quantity, by each independent group of walkers."""

    groups: dict[Quantity, Array]
    uncovered: float
    """The share of the posterior that the proposals fail to cover."""
    uncovered_parts: dict[Quantity, float]
    """How much of each quantity comes from there."""

    def measure(self, quantity: Quantity) -> Measurement:
        """Average the groups.

        The chain enters the uncovered part slowly, so what it holds of it is in effect a single
        draw, which is as uncertain as it is large. No spread between groups would show that.
        """
        found = mean_of_groups(self.groups[quantity])
        return found._replace(error=float(np.hypot(found.error, self.uncovered_parts[quantity])))


def estimates(trials: Trials, beta: float, n_groups: int) -> Estimates:
    """Estimate from `trials`, whose walkers are `n_groups` consecutive runs of one length."""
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

    def expectation(values: Array) -> tuple[Array, float]:
        level = values[:, 0].mean()
        sampled = by_group(controlled(capped * (values[:, 1] - level), trials.controls))
        rest = by_group((1 - covered) * (values[:, 0] - level))
        groups = level + (sampled - sampled.mean() * ratio_noise) / ratio + rest
        return groups, float(np.mean(beyond * np.abs(values[:, 0] - level)))

    means, mean_part = expectation(offsets)
    squares = np.square(offsets - means.mean()) + records[..., CONDITIONAL_VARIANCE]
    spreads, spread_part = expectation(beta**2 * squares)
    integrals, uncovered = trials.log_cap + np.log(ratio) + ratio_noise, float(beyond.mean())
    return Estimates(
        dict(zip(QUANTITIES, [integrals, centre + means, spreads], strict=True)),
        uncovered,
        dict(zip(QUANTITIES, [2 * uncovered, mean_part, spread_part], strict=True)),
    )
