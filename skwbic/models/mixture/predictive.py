"""Where a new row will fall: a mixture of Student-t distributions about the posterior's mode."""

import numpy as np
from scipy.special import gammaln

from skwbic.models.mixture.families import cholesky, inverse, log_det, times
from skwbic.models.mixture.likelihood import Components, Statistics
from skwbic.models.mixture.prior import MixturePrior
from skwbic.numerics.arrays import Array
from skwbic.numerics.rows import blocks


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
