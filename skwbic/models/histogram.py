"""A density that is constant in each of some bins of equal width."""

import numpy as np

from skwbic.models.base import Array
from skwbic.models.dirichlet import DirichletModel


class HistogramModel(DirichletModel):
    """The bins' probabilities have a Dirichlet prior. As in NumPy, the last bin is closed."""

    def __init__(self, x: Array, weights: Array, edges: Array, concentration: float) -> None:
        self.edges, n_bins = edges, len(edges) - 1
        self._x = x
        self.width = (edges[-1] - edges[0]) / n_bins
        super().__init__(
            np.zeros(len(x), int),
            self.bins(x),
            weights,
            np.full(len(x), -np.log(self.width)),
            n_outcomes=n_bins,
            concentration=concentration,
        )

    def objection(self) -> str | None:
        values = np.unique(self._x)
        if not 1 < len(values) < self.n / 2:
            return None
        gap = np.diff(values).min()
        if self.n_outcomes <= round(self.width * self.n_outcomes / gap) + 1:
            return None
        return f"Its bins are finer than the data's rounding to {gap:g}, and resolve the ties."

    def bins(self, x: Array) -> Array:
        """Return the bin that holds each value, or else the nearest."""
        return np.searchsorted(self.edges[1:-1], x, side="right")

    def density(self, bins: Array) -> Array:
        """Return the posterior predictive density in those bins."""
        return self.probability(np.zeros_like(bins), bins) / self.width

    def log_density(self, x: Array) -> Array:
        """Return the log of the posterior predictive density."""
        inside = (self.edges[0] <= x) & (x <= self.edges[-1])
        return np.where(inside, np.log(self.density(self.bins(x))), -np.inf)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Return draws from the posterior predictive density."""
        below = np.r_[0.0, self.density(np.arange(self.n_outcomes)).cumsum()]
        return np.interp(rng.uniform(0, below[-1], size), below, self.edges)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probabilities": theta}
