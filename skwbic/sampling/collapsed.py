"""emcee for the criteria of a model whose posterior can be drawn from directly."""

import numpy as np

from skwbic.models.base import Array, ClosedForm, RegularTarget
from skwbic.sampling.base import Settings
from skwbic.sampling.laplace import LaplaceSampler

HYPERPARAMETER_WALKERS = 512
"""They cost little in one dimension, and see enough of a skewed tail to give an honest error."""


class CollapsedSampler(LaplaceSampler):
    """Measures on `target`, a marginal of `model`; whole draws come from the closed form."""

    def __init__(self, model: ClosedForm, target: RegularTarget, settings: Settings) -> None:
        if target.n_dim == 1 and settings.n_walkers is None:
            settings = settings._replace(n_walkers=HYPERPARAMETER_WALKERS)
        super().__init__(target, settings)
        self.closed_form = model

    def draw(self, size: int, beta: float, rng: np.random.Generator) -> Array:
        return self.closed_form.draw(size, beta, rng)
