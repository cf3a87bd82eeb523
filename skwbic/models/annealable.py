"""What a model must give in order to be annealed."""

from typing import Protocol

import numpy as np

from skwbic.models.base import Array, Target


class Annealable(Target, Protocol):
    """A target that can draw from its prior."""

    @property
    def n(self) -> float:
        """The number of observations."""

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws from the prior, with shape (size, n_dim)."""
