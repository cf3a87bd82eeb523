"""The lane that needs no Markov chain."""

from collections.abc import Iterator

import numpy as np

from skwbic.models.base import Array, ClosedForm
from skwbic.sampling.base import Measurement, Quantity, Sampler, Settings


class ExactSampler(Sampler):
    """Reads a model's closed forms."""

    def __init__(self, model: ClosedForm, settings: Settings) -> None:
        super().__init__(settings)
        self.model = model

    def refinements(self, quantity: Quantity, beta: float) -> Iterator[Measurement]:
        if quantity is Quantity.LOG_EVIDENCE:
            yield Measurement(self.model.log_evidence())
        else:
            mean, variance = self.model.tempered_moments(beta)
            yield Measurement(mean if quantity is Quantity.MEAN else beta**2 * variance)

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        return self.model.draw(size, beta, rng)
