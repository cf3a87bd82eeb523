"""Quantile residuals of any family."""

import numpy as np

from skwbic.inference.checks.residuals import QuantileResiduals, normal_scores
from skwbic.models.glm.families import Family
from skwbic.numerics.arrays import Array

MAX_CHECKED = 8
"""Of unordered classes, the commonest so many are checked, each against all the others."""


def family_residuals(
    family: Family, eta: Array, extra: Array, y: Array, datum: Array, design: Array
) -> list[QuantileResiduals]:
    """Return them at one point: `eta` is (1, predictors, rows), and `design` (rows, parameters)."""
    with np.errstate(all="ignore"):
        mean = family.mean(eta, extra, datum)[0]
        if family.n_predictors > 1:
            commonest = np.argsort(-mean.sum(axis=1), kind="stable")[:MAX_CHECKED]
            return [_of_class(y == k, mean[k], design)._replace(part=int(k)) for k in commonest]
        low, high = normal_scores(*(end[0] for end in family.cdf_range(eta, extra, y, datum)))
        if family.kind == "labels":
            return [QuantileResiduals(low, high, np.arange(len(mean)) @ mean, design)]
        # The slope is taken at each row's mean, where it owes nothing to the observed y.
        step = 1e-4 * np.sqrt(family.unit)
        moved = family.distribution(eta + np.reshape([0, step], (2, 1, 1)), extra, datum)
        here, ahead = normal_scores(*np.tile(moved.cdf(mean), (2, 1, 1)).clip(1e-15, 1 - 1e-15))[0]
        slopes = np.nan_to_num((here - ahead) / step)
        zeros = None
        if family.kind == "counts":
            zeros = y == 0, family.distribution(eta, extra, datum).cdf(np.zeros(len(y)))[0]
    return [QuantileResiduals(low, high, mean, design, slopes, not family.is_discrete, zeros)]


def _of_class(is_seen: Array, chance: Array, design: Array) -> QuantileResiduals:
    scores = normal_scores(np.where(is_seen, 1 - chance, 0.0), np.where(is_seen, 1.0, 1 - chance))
    return QuantileResiduals(*scores, chance, design)
