"""The runs of one model."""

import warnings
from abc import ABC, abstractmethod

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.run import TO_TOL, Goal, Refinement, Run, Settings, Source
from skwbic.numerics.arrays import Array


class Sampler(ABC):
    """Measures and draws from tempered posteriors of one model."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def measure(self, quantity: Quantity, beta: float, goal: Goal = TO_TOL) -> Measurement:
        """Measure prior x L**beta."""

    @abstractmethod
    def source(self, beta: float) -> tuple[Source, str | None]:
        """Return draws from prior x L**beta, and why they may mislead."""

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        """Return `size` draws from prior x L**beta, with a warning if they may mislead."""
        source, doubt = self.source(beta)
        if doubt:
            warnings.warn(f"Posterior draws: {doubt}", ConvergenceWarning, stacklevel=4)
        return source(size, rng)


class ChainSampler(Sampler):
    """Starts runs as they are needed, and keeps them."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._runs: dict[tuple[Quantity, float], Refinement] = {}

    @abstractmethod
    def start(self, quantity: Quantity, beta: float) -> Run:
        """Return a new run that measures `quantity`. That of the mean also gives draws."""

    def measure(self, quantity: Quantity, beta: float, goal: Goal = TO_TOL) -> Measurement:
        return self._refinement(quantity, beta).measure(quantity, goal)

    def source(self, beta: float) -> tuple[Source, str | None]:
        return self._refinement(Quantity.MEAN, beta).source()

    def _refinement(self, quantity: Quantity, beta: float) -> Refinement:
        if (quantity, beta) not in self._runs:
            refinement = Refinement(self.start(quantity, beta), self.settings)
            self._runs |= {(each, beta): refinement for each in refinement.run.quantities}
        return self._runs[quantity, beta]
