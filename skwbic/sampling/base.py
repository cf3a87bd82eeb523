"""What every sampler offers, and the rule by which it stops."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from skwbic.models.base import Array

SURE = 4.0
"""The number of standard errors that settles a comparison."""
VARIANCE_TOLERANCE = 0.02
"""The relative error that is good enough for a learning coefficient."""
ROUNDING_TOLERANCE = 1e-10
"""The relative error that is good enough for anything, since rounding allows little better."""


class Quantity(Enum):
    """What can be measured of prior x L**beta."""

    MEAN = "E[log L]"
    LEARNING_COEFFICIENT = "beta² Var[log L]"
    LOG_EVIDENCE = "the log of its integral"


class Measurement(NamedTuple):
    """A number with its Monte Carlo standard error."""

    value: float
    error: float = 0.0
    warning: str | None = None
    """Why the number or its error is not to be trusted yet."""

    def is_below(self, floor: float) -> bool:
        """Whether the true value is surely less than `floor`."""
        return floor == np.inf or self.value + SURE * self.error < floor


class Settings(NamedTuple):
    """An estimator's sampling parameters. None leaves the choice to the sampler."""

    tol: float = 0.1
    n_walkers: int | None = None
    max_steps: int | None = None
    seed: int = 0

    def rng(self, *purpose: int) -> np.random.Generator:
        """Return a stream that depends on the seed and `purpose` alone, not on earlier requests."""
        return np.random.default_rng([self.seed, *purpose])


class Sampler(ABC):
    """Measures tempered posteriors of one model. It must pickle, so it keeps no emcee object."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        """Yield ever better measurements, the first one cheap, until the cap on steps."""

    @abstractmethod
    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return `size` nearly independent draws from prior x L**beta, one a row."""

    def measure(self, quantity: Quantity, beta: float, floor: float = -np.inf) -> Measurement:
        """Refine until `tol` is met, the cap is reached, or the value is surely below `floor`.

        A result that falls short carries a warning.
        """
        is_variance = quantity is Quantity.LEARNING_COEFFICIENT
        relative = VARIANCE_TOLERANCE if is_variance else ROUNDING_TOLERANCE
        for found in self.refinements(quantity, beta):
            tol = max(self.settings.tol, relative * abs(found.value))
            if found.error <= tol and found.warning is None:
                return found
            if found.is_below(floor):
                break
        return found._replace(
            warning=found.warning
            or f"Sampling stopped at an error of {found.error:.2g}, above tol={tol:.2g}. "
            "The reported error still holds; raise max_steps or n_walkers to shrink it."
        )
