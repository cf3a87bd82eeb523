"""A density that is constant in each of some bins, of as equal a width as rounding allows."""

import numpy as np

from skwbic.models.discrete.dirichlet import DirichletModel
from skwbic.numerics.arrays import Array
from skwbic.numerics.rounding import rounding_step
from skwbic.numerics.rows import lean, merge_repeats

NUDGE = np.pi / 1000
"""In steps. It outweighs float32's error, and no edge is exactly this far from a value."""
ODDS_AGAINST_A_REPEAT = 1000.0
"""For each bin asked for beyond the possible values, which only repeats a coarser candidate."""
MANY_TIES = 3.0
"""With this many rows a distinct value, values on no lattice count as rounded too."""
UNEVEN = 1.7
"""A gap of more than this many times the next holds possible values that did not occur."""

Ends = tuple[float, float] | None


def edges_between_values(
    values: Array, counts: Array, step: float, n_bins: int, ends: Ends
) -> Array:
    """Return edges midway between possible values, as near as they can be to equal bins.

    A rounded value stands for all that round to it. So a bin holds whole steps, and its width
    says how many: it gains nothing from resolving ties, or from catching one value more. An edge
    that would fall on a value moves in the direction of `step`.
    """
    origin = max(values[counts == counts.max()], key=lambda value: value / step)
    extremes = np.round((values[[0, -1]] - origin) / step + NUDGE)
    reach = np.r_[extremes - 0.5, extremes + 0.5, (np.array(ends or ()) - origin) / step]
    low, high = reach.min(), reach.max()
    inner = np.unique(np.floor(np.linspace(low, high, n_bins + 1)[1:-1] + NUDGE)) + 0.5
    inner = inner[np.minimum(inner - low, high - inner) > 0.5 - NUDGE]
    edges = np.sort(origin + step * np.r_[low, inner, high])
    cover = np.r_[edges[[0, -1]], values[[0, -1]], ends or ()]
    edges[[0, -1]] = cover.min(), cover.max()
    return edges


def edges_around_ties(values: Array, sign: float, n_bins: int, ends: Ends) -> Array:
    """Do the same for tied values on no lattice, such as the logarithms of rounded ones.

    Each stands for a cell that reaches halfway to its neighbours, unless one is much further off.
    """
    values = np.sort(sign * values)
    gaps = np.diff(values)
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    middles = values[:-1] + gaps / 2
    lows = np.maximum(np.r_[values[0] - gaps[0] / 2, middles], values - UNEVEN * after / 2)
    highs = np.minimum(np.r_[middles, values[-1] + gaps[-1] / 2], values + UNEVEN * before / 2)
    reach = np.r_[lows[0], highs[-1], sign * np.array(ends or ())]
    inner = np.linspace(reach.min(), reach.max(), n_bins + 1)[1:-1]
    cells = np.searchsorted(middles, inner)
    is_past = inner > (values - NUDGE * before)[cells]
    moved = np.where(is_past, np.maximum(inner, highs[cells]), np.minimum(inner, lows[cells]))
    return np.unique(sign * np.r_[reach.min(), moved, reach.max()])


class HistogramModel(DirichletModel):
    """The bins' probabilities have a Dirichlet prior. As in NumPy, the last bin is closed."""

    def __init__(
        self,
        x: Array,
        weights: Array,
        n_bins: int,
        ends: Ends,
        concentration: float,
    ) -> None:
        distinct, counts = merge_repeats(x[:, None], weights)
        values, has_ties = distinct[:, 0], len(distinct) < len(x) or weights.max() > 1
        self.step = rounding_step(values, counts) * lean(values, counts) if has_ties else 0.0
        if self.step:
            self.edges = edges_between_values(values, counts, self.step, n_bins, ends)
        elif 1 < len(values) <= counts.sum() / MANY_TIES:
            self.edges = edges_around_ties(values, lean(values, counts), n_bins, ends)
        else:
            self.edges = np.histogram_bin_edges(x, n_bins, ends)
        self.widths, bins = np.diff(self.edges), self.bins(x)
        super().__init__(
            np.zeros(len(x), int),
            bins,
            weights,
            -np.log(self.widths[bins]),
            n_outcomes=len(self.widths),
            concentrations={concentration: 1.0},
        )
        # Each doubling of the bins weighs the same, or on few rows one of many would win by luck.
        repeats = max(n_bins - round(self.widths.sum() / self.widths.min()), 0)
        self.log_prior_weight = -np.log(n_bins) - repeats * np.log(ODDS_AGAINST_A_REPEAT)

    def bins(self, x: Array) -> Array:
        """Return the bin that holds each value, or else the nearest."""
        return np.searchsorted(self.edges[1:-1], x + NUDGE * self.step, side="right")

    def density(self, bins: Array) -> Array:
        """Return the posterior predictive density in those bins."""
        return self.probability(np.zeros_like(bins), bins) / self.widths[bins]

    def log_density(self, x: Array) -> Array:
        """Return the log of the posterior predictive density."""
        inside = (self.edges[0] <= x) & (x <= self.edges[-1])
        return np.where(inside, np.log(self.density(self.bins(x))), -np.inf)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Return draws from the posterior predictive density."""
        below = np.r_[0.0, self.probability_table(np.zeros(1, int)).cumsum()]
        return np.interp(rng.uniform(0, below[-1], size), below, self.edges)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probabilities": theta}
