"""The log density of residuals under normal or Student-t noise, and its derivatives."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln

from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of, positive


class Noise(NamedTuple):
    """Student-t noise of `df` degrees of freedom, which is normal if `df` is infinite.

    Its methods take z = residual / (s x sigma), where s² is the noise variance (the squared
    scale, under Student's t) and sigma is the row's error bar.
    """

    df: float = np.inf

    @property
    def is_normal(self) -> bool:
        """Whether the tails are a normal's."""
        return self.df == np.inf

    @property
    def log_constant(self) -> float:
        """The log density at z = 0."""
        if self.is_normal:
            return -float(np.log(2 * np.pi)) / 2
        return -float(betaln(self.df / 2, 0.5) + np.log(self.df) / 2)

    def loss(self, z: Array) -> Array:
        """Return how far the log density lies below its peak."""
        if self.is_normal:
            return np.square(z) / 2
        return (self.df + 1) / 2 * np.log1p(np.square(z) / self.df)

    def weight(self, z: Array) -> Array:
        """Return the weight of a row in reweighted least squares: the slope of `loss`, over z.

        The log density of a row has the derivative `weight * z / (s * sigma)` in its fitted
        value, and `weight * z**2 - 1` in log s.
        """
        return np.ones_like(z) if self.is_normal else (self.df + 1) / (self.df + np.square(z))

    def curvature(self, z: Array) -> Array:
        """Return the second derivative of `loss`, which is negative for an outlier."""
        weight = self.weight(z)
        return weight * (1 - 2 * weight * np.square(z) / (self.df + 1))

    @property
    def information(self) -> tuple[float, float]:
        """A row's Fisher information about its fitted value, in units of z, and about log s."""
        return 1 - 2 / (self.df + 3), 2 - 6 / (self.df + 3)

    def log_density(self, residuals: Array, scale: Array | float) -> Array:
        """Return the log density of each residual, where `scale` is s x sigma."""
        return self.log_constant - np.log(scale) - self.loss(residuals / scale)

    @property
    def description(self) -> str:
        """Its name, for a summary."""
        return "normal noise" if self.is_normal else f"Student-t noise (df = {self.df:g})"

    def add_to(self, fitted: Array, scale: Array, rng: np.random.Generator) -> Array:
        """Return `fitted` plus noise of this `scale`."""
        if self.is_normal:
            return rng.normal(fitted, scale)
        return fitted + scale * rng.standard_t(self.df, fitted.shape)

    def ties(self, y: Array, weights: Array, *, at_zero: bool = False) -> str | None:
        """Say why s² has no estimate, if a constant (0, if `at_zero`) fits enough of y exactly."""
        values, index = np.unique(y, return_inverse=True)
        shares = np.bincount(index, weights) / weights.sum() * ((values == 0) | (not at_zero))
        share, value = shares.max(), values[shares.argmax()]
        if len(values) == 1 or self.is_normal or share < self.df / (self.df + 1):
            return None
        return (
            f"{share:.0%} of y is exactly {value:g}, so Student-t noise with df={self.df:g} "
            "shrinks to nothing and calls all the other rows outliers. Model the ties apart, set "
            f"noise_variance, or use a df above {share / (1 - share):.3g}."
        )


def read_noise(noise: Any, df: Any) -> Noise:
    """Return the noise that an estimator's `noise` and `df` describe."""
    is_normal = one_of(noise, "noise", ["normal", "student-t"]) == "normal"
    return Noise() if is_normal else Noise(positive(df, "df"))
