"""A few points that stand for a nearly normal posterior, so that predictions need no sampling."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from skwbic.inference.model import Gaussian, Target
from skwbic.numerics.arrays import Array

MAX_DEPARTURE = 0.05
"""The variance that a whitened gradient may have about a normal's.

The skew is then at most 0.32, so the mean and the median differ by 0.05 standard deviations.
"""


@lru_cache(maxsize=8)
def standard_points(size: int, n_dim: int) -> Array:
    """Return opposite pairs of points whose mean and covariance are a standard normal's."""
    rng, half = np.random.default_rng(0), ndtri((np.arange(size // 2) + 0.5) / size)
    points = np.array(
        [rng.permutation(half) * rng.choice([-1, 1], len(half)) for _ in range(n_dim)]
    )
    left, _, right = np.linalg.svd(np.hstack([points, -points]).T, full_matrices=False)
    return np.sqrt(size) * left @ right


def normal_points(target: Target, laplace: Gaussian, n_rows: int) -> Array | None:
    """Return points that have the posterior's mean and covariance, or None if it is not normal.

    They lie in opposite pairs. The gradient at such points about the `laplace` fit corrects its
    moments, by Stein's identity. Much data leave little curvature, so fewer points do.
    """
    n_pairs = max(2 * target.n_dim, min(max(2**19 // n_rows, 16), 128))
    white = standard_points(2 * n_pairs, target.n_dim)
    with np.errstate(all="ignore"):
        found = target.evaluate(laplace.mean + white @ laplace.scale.T, 1.0)
        departures = np.asarray(found.gradient) @ laplace.scale + white
        if not np.all(departures.var(axis=0) < MAX_DEPARTURE):
            return None
    slope = white.T @ departures / len(white)
    values, axes = np.linalg.eigh(np.eye(target.n_dim) - (slope + slope.T) / 2)
    if np.abs(values - 1).max() > 2 * np.sqrt(MAX_DEPARTURE):
        return None
    root = axes / np.sqrt(values) @ axes.T
    return laplace.mean + (departures.mean(axis=0) @ root + white) @ root @ laplace.scale.T
