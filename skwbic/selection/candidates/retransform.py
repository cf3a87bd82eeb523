"""Predictions of y, from a model of a transform of y."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri

from skwbic.estimators.base.fitted import Fitted
from skwbic.estimators.base.regression import intervals
from skwbic.estimators.inputs.validation import read_per_row
from skwbic.numerics.arrays import Array
from skwbic.numerics.predictive import Average, Quantiles, quantile
from skwbic.numerics.rows import blocks
from skwbic.selection.candidates.target import TargetTransform, is_affine
from skwbic.selection.candidates.wrappers import final_features, final_step

NOISE_NODES, SCALE_NODES = 31, 7
"""Gauss-Hermite points for normal noise, and for the doubt in its size."""
RESIDUAL_BIN = 0.1
"""Residuals within this share of their spread are merged."""
FAR, POLE = 1e3, 1e3
"""A pole is an end of the transform, within so many ranges of the data, where y is so many away."""
CLEARANCE = 10.0
"""The noise scales within which only the data themselves may come to a pole."""


class Residuals(NamedTuple):
    """The modelled variable in the rows that count, what the fit left of it, and their weights."""

    seen: Array
    left: Array
    weights: Array


class Branch:
    """The monotone stretch of a transform of one output that holds the modelled values `seen`."""

    def __init__(self, transform: TargetTransform, seen: Array) -> None:
        self.transform, self._anchor = transform, float(np.mean(seen))
        ends = np.array([self._anchor, seen.max() + 1e-9 * abs(self._anchor)])
        self.anchor_y, beside = transform.inverse(ends)
        self.rises, self._rounding = beside >= self.anchor_y, 1e-9 * np.ptp(seen)

    def holds(self, modelled: Array, y: Array) -> Array:
        """Whether each pair lies on this branch's side of the data."""
        slope = (modelled - self._anchor) * (y - self.anchor_y)
        return slope >= 0 if self.rises else slope <= 0

    def nearest(self, modelled: Array) -> Array:
        """Move values beyond the branch, as below 0 for a square root, to its end."""

        def is_valid(values: Array) -> Array:
            y = self.transform.inverse(values)
            slack = 1e-6 * np.abs(values - self._anchor) + self._rounding
            return (np.abs(self.transform.forward(y) - values) <= slack) & self.holds(values, y)

        found, is_beyond = modelled.copy(), ~is_valid(modelled)
        inside, outside = np.full(is_beyond.sum(), self._anchor), modelled[is_beyond]
        for _ in range(60 * is_beyond.any()):
            middle = (inside + outside) / 2
            valid = is_valid(middle)
            inside, outside = np.where(valid, middle, inside), np.where(valid, outside, middle)
        found[is_beyond] = inside
        return found

    def inverse(self, modelled: Array) -> Array:
        """Return y at the nearest point of the branch."""
        return self.transform.inverse(self.nearest(modelled.ravel())).reshape(modelled.shape)


class BackTransformed(NamedTuple):
    """The quantiles of y, whose transform less `shift` has the distribution `modelled`."""

    modelled: Quantiles
    branch: Branch
    shift: Array | float = 0.0

    @property
    def is_discrete(self) -> bool:
        return False

    def cdf(self, values: Array) -> Array:
        modelled = self.branch.transform.forward(values)
        with np.errstate(all="ignore"):
            below = self.modelled.cdf(modelled - self.shift)
            is_inside = self.branch.holds(modelled, values)
        inside = below if self.branch.rises else 1 - below
        return np.where(is_inside, inside, values > self.branch.anchor_y)

    def bracket(self, probability: float) -> tuple[Array, Array]:
        bounds = self.modelled.bracket(probability if self.branch.rises else 1 - probability)
        with np.errstate(all="ignore"):
            low, high = np.sort(self.branch.inverse(np.array(bounds) + self.shift), axis=0)
        return low, high


class Noise(NamedTuple):
    """The noise of the modelled variable, as weighted points times a factor that is in doubt."""

    points: Array
    weights: Array
    factors: Array
    """At the `SCALE_NODES` normal scores of its posterior; the middle one is the median."""
    scores: Array
    """The normal scores of the points of one output, which are in order."""

    def within(self, low: Array, high: Array) -> Array:
        """Return points of the same weights for the noise truncated to each row's limits."""
        points = self.points[:, 0]
        below, above = (
            ndtr(np.interp(x, points, self.scores, -np.inf, np.inf)) for x in (low, high)
        )
        shares = below + (above - below) * ndtr(self.scores)[:, None]
        return np.interp(ndtri(shares), self.scores, points).clip(low, high)


class Retransformed:
    """A fitted estimator that transforms y, with predictions in the units of y.

    The posterior mean of y may be infinite, as after a logarithm, so these are of
    E[y | x, parameters] and Var[y | x, parameters] at the parameters' medians.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.final = estimator, final_step(estimator)
        self.transform, self.fitted = TargetTransform.of(estimator), Fitted.of(self.final)
        if self.fitted:
            X, seen, weights, _ = self.fitted.table.counted()
            assert seen is not None
            self.residuals = Residuals(
                seen, seen - self.fitted.mean(X).reshape(seen.shape), weights
            )
        else:
            self.residuals = self.final._residuals_
        seen = self.residuals.seen
        between = np.concatenate([seen, (seen + seen[::-1]) / 2, seen.mean(axis=0)[None]])
        self.is_affine = is_affine(self.transform.inverse(between), between)
        self.is_single = seen[0].size == 1

    def predict(self, X: Any, return_std: bool = False, **row_data: Any) -> Any:
        """Return the expected y and, on request, the standard deviation of a new observation."""
        features = final_features(self.estimator, X)
        centre = self.final.predict(features, **row_data)
        mean = self.transform.inverse(centre) if self.is_affine else self._moments(centre)[0]
        if not return_std:
            return mean
        self._check_single("return_std")
        converted = self._in_modelled_units(centre, row_data)
        if self.is_affine:
            std = self.final.predict(features, return_std=True, **converted)[1]
            return mean, np.abs(self.transform.inverse(centre + std) - mean)
        if not self.fitted:
            raise ValueError("return_std under a transform of y needs one of skwbic's regressors.")
        bars = self.fitted.row_scales(len(centre), **converted) if self._bar != 1 else 1.0
        variance = self._moments(centre, factor=bars / self._bar)[1]
        width = np.diff(intervals(self.predictives(X, "mean", **row_data), 2 * ndtr(1) - 1))
        return mean, np.sqrt(variance + np.square(width / 2).reshape(mean.shape))

    def predictives(self, X: Any, kind: str, **row_data: Any) -> Iterator[Quantiles]:
        """Yield the distributions of a new y, or of its expectation, for blocks of rows."""
        self._check_single("predict_interval")
        features = final_features(self.estimator, X)
        converted = self._in_modelled_units(self.final.predict(features, **row_data), row_data)
        for block in Fitted(self.final).predictives(features, kind, **converted):
            if kind != "mean" or self.is_affine:
                yield BackTransformed(block, self._branch)
                continue
            centre, factors = block.mean(), self._noise.factors
            means = [self._moments(centre, each / np.median(factors))[0] for each in factors]
            shifts = [self.transform.forward(mean) - centre for mean in means]
            parts = [BackTransformed(block, self._branch, shift) for shift in shifts]
            yield Average(_normal_points(SCALE_NODES)[1], parts)

    def forecast(self, X: Any) -> tuple[Array, Array]:
        """Return the mean and spread of the rows that follow, from their central quantiles."""
        scores, shares = _normal_points(SCALE_NODES)
        parts = self.predictives(X, "forecast")
        y = np.hstack([[quantile(part, tail) for tail in ndtr(scores)] for part in parts])
        return shares @ y, np.sqrt(shares @ np.square(y - shares @ y))

    def _check_single(self, what: str) -> None:
        if not self.is_single:
            raise ValueError(
                f"{what} cannot pass through a transform of several outputs. Transform y before "
                "the search, or predict without it."
            )

    def _in_modelled_units(self, centre: Array, row_data: dict[str, Any]) -> dict[str, Any]:
        """Convert the error bars of new rows, by the transform's slope at their predictions."""
        if "sigma" not in row_data:
            return row_data
        step = 1e-6 * np.ptp(self.residuals.seen)
        rise = self.transform.inverse(centre + step) - self.transform.inverse(centre - step)
        bars = read_per_row(row_data["sigma"], len(centre), "sigma")
        return row_data | {"sigma": bars * 2 * step / np.abs(rise).ravel()}

    @cached_property
    def _branch(self) -> Branch:
        return Branch(self.transform, self.residuals.seen)

    @cached_property
    def _bar(self) -> float:
        """The typical error bar of the fit."""
        if not self.fitted:
            return 1.0
        _, _, weights, row_data = self.fitted.table.counted()
        return float(np.sqrt(np.sum(weights * row_data.get("sigma", 1.0) ** 2) / weights.sum()))

    @cached_property
    def _noise(self) -> Noise:
        """The model's own noise if independent and normal, else its residuals (Duan, 1983)."""
        _, left, weights = self.residuals
        scores, params = _normal_points(SCALE_NODES)[0], self.final.get_params()
        is_normal = {params.get("noise"), params.get("family")} <= {None, "normal"}
        if (
            self.fitted
            and self.is_single
            and is_normal
            and self.fitted.model.structure != "sequence"
        ):
            draws = self.fitted.model.parameters(self.fitted.analysis.posterior)
            variance = draws.get("noise_variance", params.get("noise_variance"))
            factors = self._bar * np.sqrt(np.quantile(variance, ndtr(scores)))
            points, shares = _normal_points(NOISE_NODES)
            return Noise(points[:, None], shares, factors, points)
        left = left.reshape(len(left), -1)
        spread = np.sqrt(np.average(left**2, axis=0, weights=weights))
        cells = np.round(left / (RESIDUAL_BIN * np.where(spread > 0, spread, 1.0)))
        bins = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        shares = np.bincount(bins, weights)
        points = np.transpose([np.bincount(bins, weights * each) / shares for each in left.T])
        shares, factors = shares / shares.sum(), np.exp(scores / np.sqrt(2 * weights.sum()))
        return Noise(points, shares, factors, ndtri(shares.cumsum() - shares / 2))

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        """The lower and upper ends of the transform, and the limits that its poles set.

        Across a pole, as of 1 / y, no expectation exists. The model is truncated before it.
        """
        seen, noise, outwards = self.residuals.seen, self._noise, np.array([-1, 1])
        extremes = np.array([seen.min(), seen.max()])
        scale = np.median(noise.factors) * np.sqrt(noise.weights @ noise.points[:, 0] ** 2)
        ends = self._branch.nearest(extremes + FAR * np.ptp(seen) * outwards)
        y_range = np.ptp(self.transform.inverse(extremes))
        is_pole = np.abs(self.transform.inverse(ends) - self._branch.anchor_y) > POLE * y_range
        is_pole &= np.abs(ends - extremes) < 0.99 * FAR * np.ptp(seen)
        limits = outwards * np.maximum(outwards * extremes, outwards * ends - CLEARANCE * scale)
        return ends, np.where(is_pole, limits, outwards * np.inf)

    def _moments(self, centre: Array, factor: Array | float = 1.0) -> Array:
        """Return the mean and variance of y, with `factor` times the median noise."""
        points, shares, factors, _ = self._noise
        columns = centre.reshape(len(centre), 1, -1)
        scale = np.broadcast_to(factor * np.median(factors), len(centre))[:, None, None]
        found = np.empty((2, len(centre), columns.shape[2]))
        for rows in blocks(len(centre), points.size):
            middle, size = columns[rows], scale[rows]
            with np.errstate(all="ignore"):
                if self.is_single:
                    ends, (low, high) = self._limits
                    noise = self._noise.within((low - middle) / size, (high - middle) / size)
                    y = self._branch.inverse(np.clip(middle + size * noise, *ends))
                else:
                    modelled = middle + size * points
                    y = self.transform.inverse(np.vstack(modelled)).reshape(modelled.shape)
                found[0, rows] = shares @ y
                found[1, rows] = shares @ np.square(y - found[0, rows, None])
        return found.reshape(2, *centre.shape)


def _normal_points(size: int) -> tuple[Array, Array]:
    points, weights = hermegauss(size)
    return points, weights / weights.sum()
