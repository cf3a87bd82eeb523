"""Predictions of any family, from draws of its predictors `eta` and its `extra` parameters."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from skwbic.inference.smooth.sketch import standard_points
from skwbic.models.glm.families import Family
from skwbic.models.glm.families.base import Distribution
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Predictive
from skwbic.numerics.quadrature import log_sum_exp
from skwbic.numerics.strata import Empirical, stratify

NORMAL_POINTS = 400
MAX_COUNT = 2.0**51
"""Beyond this, floats cannot bisect the integers."""


def _typical(family: Family, values: Array) -> Array:
    """Average over draws: by the median under a log link, where the mean can be infinite."""
    if not family.has_log_link:
        return values.mean(axis=0)
    ordered = np.sort(np.ascontiguousarray(values.T))
    return np.sqrt(ordered[:, (len(values) - 1) // 2]) * np.sqrt(ordered[:, len(values) // 2])


def expected(family: Family, eta: Array, extra: Array, datum: Array) -> Array:
    """Return each row's prediction of y, or of the probability of each label."""
    with np.errstate(over="ignore"):
        return _typical(family, family.mean(eta, extra, datum)).T


def as_normal(eta: Array, extra: Array) -> tuple[Array, Array]:
    """Replace a few points of one predictor by many of the normal that has their moments."""
    basis, root = np.linalg.qr((extra - extra.mean(axis=0)) / np.sqrt(len(eta)))
    deviations = (eta[:, 0] - eta[:, 0].mean(axis=0)) / np.sqrt(len(eta))
    shared = basis.T @ deviations
    own = np.linalg.norm(deviations - basis @ shared, axis=0)
    white = standard_points(NORMAL_POINTS, 1 + len(root))
    eta = eta.mean(axis=0) + (white @ np.vstack([own, shared]))[:, None]
    return eta, extra.mean(axis=0) + white[:, 1:] @ root


def forecast(family: Family, eta: Array, extra: Array, datum: Array, kind: str) -> Predictive:
    """Return the distribution of a new "observation", or of its "mean"."""
    if kind == "observation":
        return Forecast(family, eta, extra, datum)
    with np.errstate(over="ignore"):
        return Empirical(family.mean(eta, extra, datum))


class Forecast:
    """The distribution of a new y. Under a log link, `mean` and `variance` rest on medians."""

    def __init__(self, family: Family, eta: Array, extra: Array, datum: Array) -> None:
        self.family, self.is_discrete, self._draws = family, family.is_discrete, (eta, extra, datum)

    def mean(self) -> Array:
        return expected(self.family, *self._draws)

    def variance(self) -> Array:
        family = self.family
        with np.errstate(all="ignore"):
            within = family.distribution(*self._draws).var()
            between = np.square(family.mean(*self._draws) - self.mean())
            # The median of a normal's squared deviations is this share of its variance.
            share = ndtri(0.75) ** 2 if family.has_log_link else 1.0
            total = _typical(family, within) + _typical(family, between) / share
        return np.where(np.isnan(total), np.inf, total)

    def log_density(self, y: Array) -> Array:
        """Return the log predictive likelihood of each row's y."""
        eta, extra, datum = self._draws
        observed, offset = self.family.observed(y, datum)
        by_draw = self.family.log_density(eta + offset, extra, observed)
        return log_sum_exp(by_draw, axis=0) - np.log(len(eta))

    @cached_property
    def _strata(self) -> tuple[Array, Array, Array]:
        eta, extra, _ = self._draws
        weights, locations, extras = stratify(eta[:, 0], extra)
        return weights, locations[:, None], extras

    @cached_property
    def _components(self) -> Distribution:
        return self.family.distribution(*self._strata[1:], self._draws[2])

    def cdf(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            # A component whose mean overflows lies above every value.
            return self._strata[0] @ np.nan_to_num(self._components.cdf(values))

    def bracket(self, probability: float) -> tuple[Array, Array]:
        # y grows with eta, so the first and last of each run of like extras bound the others.
        _, eta, extras = self._strata
        changes = np.r_[True, np.diff(extras, axis=0).any(axis=1), True]
        ends = changes[:-1] | changes[1:]
        with np.errstate(all="ignore"):
            found = self.family.distribution(eta[ends], extras[ends], self._draws[2]).ppf(
                probability
            )
        top = MAX_COUNT if self.is_discrete else np.finfo(float).max
        found = np.fmin(found, top)
        return found.min(axis=0), found.max(axis=0)
