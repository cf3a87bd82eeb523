"""Leave-one-out and WAIC of a normal linear model, from the posterior's own moments."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from skwbic.exceptions import UndefinedCriterionError
from skwbic.models.linear.conjugate import Conditional
from skwbic.numerics.arrays import Array
from skwbic.numerics.quadrature import log_sum_exp

LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class RowPosterior(NamedTuple):
    """Given a node and s², a row's residual is N(residual, leverage x s²), in units of sigma."""

    log_weights: Array
    given: Conditional
    residual: Array
    """Shape (nodes, rows), as is `leverage`."""
    leverage: Array
    counts: Array

    @property
    def misfit(self) -> Array:
        """The squared residual times E[1/s²]."""
        return np.square(self.residual) * np.exp(-self.given.log_variance)[:, None]

    def log_mean_power(self, power: Array | float) -> Array:
        """Return log E[p(row | theta)**power]."""
        shape, widening = self.given.shape, 1 + power * self.leverage
        if np.any(widening.max(axis=0) < 1e-10) or (shape and np.any(shape + power / 2 <= 0)):
            raise UndefinedCriterionError(
                "Leave-one-out is undefined: without one of the rows the posterior is improper. "
                "Use a proper prior, such as the default, or a smaller model."
            )
        # Far out in g a row can be fitted to rounding. Such nodes have no weight to speak of.
        log_weights = np.where(widening > 1e-12, self.log_weights[:, None], -np.inf)
        widening = np.maximum(widening, 1e-12)
        exponent = power * self.misfit / (2 * widening)
        if shape is not None:
            exponent = (shape + power / 2) * np.log1p(np.maximum(exponent / shape, 1e-15 - 1))
            exponent -= gammaln(shape + power / 2) - gammaln(shape) - power / 2 * np.log(shape)
        log_scale = LOG_ROOT_2PI + self.given.log_variance[:, None] / 2
        return log_sum_exp(log_weights - power * log_scale - np.log(widening) / 2 - exponent)


def leave_one_out(rows: RowPosterior) -> Array:
    """Return each row's log density once one copy of it, or all of a fraction, is removed."""
    removed = np.minimum(rows.counts, 1.0)
    scores = -rows.log_mean_power(-removed)
    return scores if removed.min() == 1 else scores + rows.log_mean_power(1 - removed)


def waic_terms(rows: RowPosterior) -> Array:
    """Return log E[p(row | theta)] - Var[log p(row | theta)] of each row."""
    by_row = rows.given._replace(log_variance=rows.given.log_variance[:, None])
    means, variances = by_row.noise_moments(1.0, rows.misfit)
    means -= rows.leverage / 2
    variances += rows.leverage * (rows.misfit + rows.leverage / 2)
    weights = np.exp(rows.log_weights)
    return rows.log_mean_power(1.0) - weights @ (variances + np.square(means - weights @ means))
