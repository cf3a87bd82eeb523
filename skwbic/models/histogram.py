"""A density that is constant in each of some bins of equal width."""

import numpy as np

from skwbic.models.base import Array
from skwbic.models.dirichlet import DirichletModel

COARSER = (0.5, 0.7, 0.85)
"""The shares of its bins that a histogram of rounded data is checked against."""
LARGE_GAIN = 3.0
"""In nats."""
MAX_LATTICE = 100_000
"""With more possible values than this, bins are taken to share them evenly."""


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
        if self.n_outcomes > round(self.width * self.n_outcomes / gap) + 1:
            return f"Its bins are finer than the data's rounding to {gap:g}, and resolve the ties."
        if self.edges[-1] - self.edges[0] > MAX_LATTICE * gap:
            return None
        first, last = np.round((self.edges[[0, -1]] - values[0]) / gap).astype(int)
        lattice = values[0] + gap * np.arange(first, last + 1)
        # A value on an edge falls to the side that its own rounding gives it.
        lattice[np.round((values - values[0]) / gap).astype(int) - first] = values
        weights, rival = np.bincount(np.searchsorted(values, self._x), self.weights), -np.inf
        for n_bins in {int(share * self.n_outcomes) for share in COARSER} - {0}:
            edges = np.linspace(self.edges[0], self.edges[-1], n_bins + 1)
            coarse = HistogramModel(values, weights, edges, self.concentration)
            rival = max(rival, coarse._fair_evidence(lattice))
        fair = self._fair_evidence(lattice)
        if fair < rival and self.log_evidence() > min(rival, fair + LARGE_GAIN):
            return (
                f"It gains from the data's rounding to {gap:g}, since some of its bins hold more "
                "of the possible values than others. Without that, fewer bins do better."
            )
        return None

    def _fair_evidence(self, lattice: Array) -> float:
        """Return the log evidence, less what unequal shares of the possible values add to it."""
        held = np.bincount(self.bins(lattice), minlength=self.n_outcomes)
        gains = np.log(held[self.cell_outcomes] / held.mean())
        return self.log_evidence() - float(self.counts @ gains)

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
