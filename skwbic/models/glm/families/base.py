"""What a family tells a regression model about y."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Protocol

import numpy as np

from skwbic.numerics.arrays import Array

Derivatives = tuple[Array, Array, Array | None]
MAX_EXPONENT = 200.0
"""Kernels stop exponentials here, where L is nil, so that a gradient still shows the way back."""


class Kernel(ABC):
    """log p(y | eta, extra), as a `kernel` that holds eta plus a `base` that does not.

    `eta` has shape (walkers, n_predictors, rows), and `extra` (walkers, n_extra).
    """

    n_predictors = 1
    n_extra = 0

    @abstractmethod
    def kernel(self, eta: Array, extra: Array, y: Array) -> Derivatives:
        """Return the kernel of each walker and row, and its derivatives in `eta` and `extra`."""

    def base(self, extra: Array, y: Array) -> tuple[Array, Array | None]:
        """Return the base of each walker and value of y, and its derivative in `extra`."""
        return np.zeros((len(extra), len(y))), None

    @abstractmethod
    def curvature(self, eta: Array, extra: Array, y: Array) -> Array:
        """Return minus the Hessian in `eta`, in shape (walkers, predictors, predictors, rows)."""

    def curvature_trace(self, eta: Array, extra: Array, y: Array, leverage: Array) -> Array:
        """Return each walker's sum of its curvature times `leverage`, which has that shape."""
        return self.curvature(eta, extra, y).reshape(len(eta), -1) @ leverage.ravel()

    def log_density(self, eta: Array, extra: Array, y: Array) -> Array:
        """Return log p of each walker and row."""
        return self.kernel(eta, extra, y)[0] + self.base(extra, y)[0]


class Distribution(Protocol):
    """What is used of a frozen distribution of `scipy.stats`."""

    def cdf(self, values: Array, /) -> Array: ...
    def ppf(self, probability: Array | float, /) -> Array: ...
    def var(self) -> Array: ...
    def rvs(self, *, random_state: np.random.Generator) -> Array: ...


class Family(Kernel):
    """A distribution of y given its linear predictors, in the units of one data set.

    The constructor sees every row, refuses what the family cannot hold, and sets the units.
    A `datum` is each row's value of the family's `row_data`. The extra parameters have no
    units, and 0 is a sensible value of each.
    """

    kind: ClassVar[str]
    """What the likelihood is of: a "density", "counts", "successes" or "labels"."""
    row_data: ClassVar[str | None] = None
    """The parameter of `fit` that gives the datum."""
    default_datum: ClassVar[float] = 1.0
    has_log_link: ClassVar[bool] = False
    """If so, the posterior mean of y can be infinite, and predictions are medians."""
    flat_intercept: ClassVar[str | None] = None
    """The name of the improper factor, where the default prior leaves the intercept flat."""
    improper_extras: ClassVar[frozenset[str]] = frozenset()
    """The same for the extra parameters, which are otherwise standard normal."""

    centre = 0.0
    """A typical predictor, without its offset."""
    unit = 1.0
    """The variance of a predictor that one observation's information leaves."""
    no_criteria: str | None = None
    """Why these data can be fitted, but have no probability."""

    @abstractmethod
    def __init__(self, y: Array, weights: Array, datum: Array) -> None: ...

    @classmethod
    def of(cls, y: Array, weights: Array, datum: Array) -> "Family":
        """Return the family of these data."""
        return cls(y, weights, datum)

    @property
    def is_discrete(self) -> bool:
        """Whether y is a whole number."""
        return self.kind != "density"

    @property
    def extra_precision(self) -> float:
        """The precision of the prior of each extra parameter."""
        return float(not self.improper_extras)

    @classmethod
    def datum(cls, row_data: Mapping[str, Array], n_rows: int) -> Array:
        """Return the datum of each row, whether or not it was given."""
        return np.broadcast_to(row_data.get(str(cls.row_data), cls.default_datum), n_rows)

    def spread_out(self, by_coordinate: Array, extra: float = 0.0) -> Array:
        """Repeat values for each predictor, and append one for each extra parameter."""
        return np.r_[np.tile(by_coordinate, self.n_predictors), [extra] * self.n_extra]

    def counted(self, weights: Array, datum: Array) -> Array:
        """Return `weights`, with 0 for a row whose y could not have been otherwise."""
        return weights

    def observed(self, y: Array, datum: Array) -> tuple[Array, Array]:
        """Return y as the kernel takes it, in one column or two, and each row's offset to eta."""
        return y, np.zeros(len(y))

    def first_guess(self, y: Array) -> Array:
        """Return a rough predictor for each row of the observed y."""
        return np.zeros(len(y))

    def named(self, intercept: Array, coef: Array, extra: Array) -> dict[str, Array]:
        """Name draws of shape (draws, predictors), (draws, predictors, terms), (draws, extras)."""
        return {"coef": coef[:, 0], "intercept": intercept[:, 0], **self.extras(extra)}

    def extras(self, extra: Array) -> dict[str, Array]:
        """Name draws of the extra parameters, in their usual form."""
        return {}

    @abstractmethod
    def mean(self, eta: Array, extra: Array, datum: Array) -> Array:
        """Return E[y] of each draw and row; for labels, each one's probability, between them.

        Here and below, `eta` has no offset.
        """

    @abstractmethod
    def distribution(self, eta: Array, extra: Array, datum: Array) -> Distribution:
        """Return the distribution of y for each draw and row."""

    def cdf_range(self, eta: Array, extra: Array, y: Array, datum: Array) -> tuple[Array, Array]:
        """Return the values of the cdf between which each observation lies."""
        distribution = self.distribution(eta, extra, datum)
        return distribution.cdf(y - self.is_discrete), distribution.cdf(y)


def refuse(is_bad: Array, values: Array, message: str) -> None:
    """Raise if a row `is_bad`. In `message`, {} stands for the first such value and its row."""
    if is_bad.any():
        row = int(is_bad.argmax())
        raise ValueError(message.format(f"{values[row]:g} in row {row}"))


def is_fraction(values: Array) -> Array:
    """Whether each value is further from a whole number than rounding explains."""
    return np.abs(values - np.rint(values)) > 1e-9 * (1 + np.abs(values))


def variance(values: Array, weights: Array) -> float:
    """Return the weighted variance."""
    deviations = values - np.average(values, weights=weights)
    return float(np.average(np.square(deviations), weights=weights))
