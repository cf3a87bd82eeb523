"""The prior of a normal mixture in its frame, its conjugate updates, and where a new row falls."""

import numpy as np
from scipy.special import gammaln

from skwbic import priors
from skwbic.models.mixture.families import (
    Dirichlet,
    Normal,
    Wishart,
    cholesky,
    flat,
    inverse,
    log_det,
    log_pdf,
    solve,
    times,
)
from skwbic.models.mixture.frame import Frame
from skwbic.models.mixture.likelihood import Components, Statistics
from skwbic.numerics.arrays import Array, Random
from skwbic.numerics.checks import positive
from skwbic.numerics.rows import blocks

SHAPE = 2.0
"""Of the default inverse-gamma prior on each variance, as in Richardson and Green (1997)."""
GRID_POINTS = 48


class MixturePrior:
    """Dirichlet weights, normal means, and Wishart precisions about a typical variance.

    The typical variance of each axis takes its values on `grid`. That keeps it above the
    resolution of the data, below which tied rows would make the posterior improper.
    """

    def __init__(
        self, prior: priors.HierarchicalMixture | priors.IndependentMixture, frame: Frame
    ) -> None:
        self.layout = layout = frame.layout
        self.rounding = frame.rounding
        self.concentration = positive(prior.concentration, "The prior's concentration")
        # A wide prior charges each component in every column, so it narrows as they grow many.
        scale = 1.5 + 4 / (layout.n_blocks * layout.size) if prior.scale is None else prior.scale
        variance = positive(scale, "The prior's scale") ** 2
        n_distinct = layout.shapes[3][0]
        if isinstance(prior, priors.IndependentMixture):
            if np.ndim(prior.mean) or not np.isfinite(prior.mean):
                raise ValueError(f"The prior's mean must be one finite number; got {prior.mean!r}.")
            identity = frame.matrix @ frame.matrix.swapaxes(1, 2)
            centre = frame.enter(np.full((1, len(frame.centre)), prior.mean))[0]
            self.dof = 2 * positive(prior.shape, "The prior's shape") + layout.size - 1
            self._unit = 2 * positive(prior.rate, "The prior's rate") * identity[:n_distinct]
            self.grid = np.ones((*layout.shapes[3], 1))
        else:
            identity = np.tile(np.eye(layout.size), (layout.n_blocks, 1, 1))
            centre = np.zeros(identity.shape[:2])
            self.dof = 2 * SHAPE + layout.size - 1
            self._unit = self.dof * identity[:n_distinct]
            finest = frame.resolution.reshape(n_distinct, -1, layout.size).mean(axis=1)
            self.grid = finest[..., None] ** np.linspace(0, 1, GRID_POINTS)
        self.mean = Normal(centre, inverse(variance * identity))
        self._of_means = self.mean.coefficients()
        self._pull = times(self.mean.precision, centre)
        # On a geometric grid, these odds make the standard deviation uniform.
        self._log_grid_total = float(np.log(np.sqrt(self.grid).sum(axis=-1)).sum())

    def log_pdf(self, components: Components) -> Array:
        """Return the log prior density of each mixture."""
        log_weights, means, precisions, typical = components
        return (
            self.log_pdf_of_weights(log_weights)
            + Normal.features(means).sum(axis=1) @ self._of_means
            + log_pdf(self.precision(typical), precisions).sum(axis=1)
            + flat(np.log(typical), 2).sum(axis=1) / 2
            - self._log_grid_total
        )

    def log_pdf_of_weights(self, log_weights: Array) -> Array:
        """Return the part of `log_pdf` that depends on the concentration."""
        prior = Dirichlet(np.full(self.layout.n_components, self.concentration))
        return log_pdf(prior, log_weights).sum(axis=-1)

    def precision(self, typical: Array) -> Wishart:
        """Return the prior of each precision."""
        return Wishart(np.full((1, 1, 1), self.dof), (self._unit * typical[..., None])[:, None])

    def weights_given(self, statistics: Statistics) -> Dirichlet:
        """Return the posterior of the weights."""
        return Dirichlet(self.concentration + statistics.counts)

    def means_given(self, statistics: Statistics, precisions: Array) -> Normal:
        """Return the posterior of the means at these precisions."""
        precision = self.mean.precision + statistics.counts[..., None, None, None] * precisions
        pull = self._pull + times(precisions, statistics.sums)
        return Normal(solve(precision, pull[..., None])[..., 0], precision)

    def precisions_given(self, statistics: Statistics, means: Array, typical: Array) -> Wishart:
        """Return `unrounded`, moved to where the charge for rounding puts its peak."""
        plain = self.unrounded(statistics, means, typical)
        return Wishart(plain.dof, plain.scatter + self.padding(plain))

    def padding(self, unrounded: Wishart) -> Array:
        """Return what `precisions_given` adds to the scatter."""
        dof = unrounded.dof[..., None, None]
        return (dof - self.dof) * self.rounding.padding(unrounded.scatter / dof)

    def unrounded(self, statistics: Statistics, means: Array, typical: Array) -> Wishart:
        """Return the posterior of the precisions at these means, had nothing been rounded."""
        return Wishart(
            self.dof + self.layout.pooled_counts(statistics.counts),
            self.precision(typical).scatter + self.layout.pool(statistics.scatter(means)),
        )

    def typical_given(self, precisions: Array) -> "OnGrid":
        """Return the posterior of the typical variances."""
        power = (precisions.shape[1] * self.dof + 1) / 2
        rates = np.einsum("wkbii,bii->wbi", precisions, self._unit) / 2
        return OnGrid(self.grid, power, rates)


class OnGrid:
    """Independent variables on a grid, with odds value**power x exp(-rate x value)."""

    def __init__(self, grid: Array, power: float, rates: Array) -> None:
        self.grid, self.power, self.rates = grid, power, rates
        log_odds = power * np.log(grid) - rates[..., None] * grid
        self._top = log_odds.max(axis=-1)
        self._odds = np.exp(np.maximum(log_odds - self._top[..., None], -700))

    def draw(self, random: Random) -> Array:
        cumulative = self._odds.cumsum(axis=-1)
        level = random.uniform(size=self.rates.shape) * cumulative[..., -1]
        places = (cumulative >= level[..., None]).argmax(axis=-1)
        return np.take_along_axis(self.grid[None], places[..., None], axis=-1)[..., 0]

    def mean(self) -> Array:
        return (self._odds * self.grid).sum(axis=-1) / self._odds.sum(axis=-1)

    def log_pdf(self, values: Array) -> Array:
        log_odds = self.power * np.log(values) - self.rates * values - self._top
        return flat(log_odds - np.log(self._odds.sum(axis=-1)), 2).sum(axis=1)


class MixturePredictive:
    """The posterior predictive in the frame, with the rows shared out as they are at `mode`."""

    def __init__(self, prior: MixturePrior, mode: Components, statistics: Statistics) -> None:
        self.layout = layout = prior.layout
        self.log_weights, self.means = mode.log_weights[0], mode.means[0]
        dof, scatter = prior.precisions_given(statistics, mode.means, mode.typical)
        self.df = np.broadcast_to(dof[0] - layout.size + 1, (layout.n_components, 1))
        doubt = inverse(prior.means_given(statistics, mode.precisions).precision[0])
        self.root = cholesky(scatter[0] / self.df[..., None, None] + doubt)

    def log_joint(self, x: Array) -> Array:
        """Return log(weight x density), with shape (rows, components)."""
        layout, df, whitener = self.layout, self.df, inverse(self.root)
        # Blocks that share a variance share one Student-t.
        size = layout.size * (layout.n_blocks if layout.shares_blocks else 1)
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        result = np.empty((len(x), layout.n_components))
        for rows in blocks(len(x), self.means.size):
            deviations = np.moveaxis(x[rows, None] - self.means, 0, -1)
            radius = np.square(whitener @ deviations).sum(axis=2)
            if layout.shares_blocks:
                radius = radius.sum(axis=1, keepdims=True)
            tails = (df[..., None] + size) / 2 * np.log1p(radius / df[..., None])
            result[rows] = (constant[..., None] - tails).sum(axis=1).T
        return result + self.log_weights - log_det(self.root).sum(axis=1)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `size` points, and the component of each."""
        labels = rng.choice(len(self.means), size, p=np.exp(self.log_weights))
        points = rng.standard_normal((size, *self.means.shape[1:]))
        df = self.df[labels, None]
        points *= np.sqrt(df / rng.chisquare(df, (size, self.layout.shapes[3][0], 1)))
        for label, (mean, root) in enumerate(zip(self.means, self.root, strict=True)):
            points[labels == label] = mean + times(root, points[labels == label])
        return points, labels
