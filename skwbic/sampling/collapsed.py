"""emcee for the criteria of a model whose posterior can be drawn from directly."""

import numpy as np

from skwbic.models.base import Array, ClosedForm, RegularTarget
from skwbic.sampling.base import Settings
from skwbic.sampling.laplace import LaplaceSampler


class CollapsedSampler(LaplaceSampler):
    """Measures on `target`, a marginal of `model`; whole draws come from the closed form."""

    def __init__(self, model: ClosedForm, target: RegularTarget, settings: Settings) -> None:
        super().__init__(target, settings)
        self.closed_form = model

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        return self.closed_form.draw(size, beta, rng)
