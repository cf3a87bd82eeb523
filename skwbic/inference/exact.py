"""The lane that needs no Markov chain."""

from functools import partial

import numpy as np

from skwbic.inference.measurement import Measurement, Quantity
from skwbic.inference.model import ClosedForm
from skwbic.inference.run import TO_TOL, Goal, Settings, Source
from skwbic.inference.sampler import Sampler
from skwbic.numerics.arrays import Array


class ExactSampler(Sampler):
    """Reads a model's closed forms."""

    def __init__(self, model: ClosedForm, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def measure(self, quantity: Quantity, beta: float, goal: Goal = TO_TOL) -> Measurement:
        if quantity is Quantity.LOG_EVIDENCE:
            return Measurement(self.model.log_evidence())
        mean, variance = self.model.tempered_moments(beta)
        return Measurement(mean if quantity is Quantity.MEAN else beta**2 * variance)

    def source(self, beta: float) -> tuple[Source, None]:
        return partial(self._draw, beta), None

    def _draw(self, beta: float, size: int, rng: np.random.Generator) -> Array:
        return self.model.draw(size, beta, rng)
