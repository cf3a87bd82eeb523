"""Samples Student-t regression, whose modes can differ in width by many orders of magnitude."""

from functools import cached_property

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from skwbic.inference.ensemble import GRADIENT, LOG_DENSITY, Tempered, Walkers
from skwbic.inference.estimates import controlled
from skwbic.inference.measurement import Quantity
from skwbic.inference.model import Evaluation
from skwbic.inference.rugged.engine import LEAST_DF, N_GROUPS, Epoch, RuggedRun
from skwbic.inference.rugged.proposal import Blend, Mixture
from skwbic.inference.run import Run, Settings
from skwbic.inference.smooth.engine import LaplaceSampler
from skwbic.models.robust.model import RobustLinearModel
from skwbic.numerics.arrays import Array

MAX_FITTED = 24
"""The most parameters for which proposals are fitted to several modes; beyond, walkers jump."""
SPIKE_SPAN = 5.0
"""The first guess at the spread of a pivot, in units of arcsinh."""
WIDENINGS = 4.0 ** -np.arange(3)
"""The shares of the span of all the modes that are added to each, to cover its tails."""
TRIES = 16
"""The draws from which each walker picks its start."""
MEAN_DRAWS, LEAST_MEAN_DRAWS, MEAN_WORK = 4096, 128, 2**22
"""The draws behind a posterior mean. Under one mode, draws x rows is held to the last."""


class RobustSampler(LaplaceSampler):
    """Takes trajectories about one mode, and proposals that are fitted to several."""

    def __init__(self, model: RobustLinearModel, settings: Settings) -> None:
        super().__init__(model, settings, model.n_distinct)
        self.model = model

    def start(self, quantity: Quantity, beta: float) -> Run:
        model = self.model
        is_rugged = len(model.modes(beta)) > 1 or (beta < 1 and len(model.pivots.axes) > 0)
        if is_rugged and model.n_dim <= MAX_FITTED:
            return ModesRun(Warped(model, beta), beta, self.settings)
        return super().start(quantity, beta)

    @cached_property
    def mean_coordinates(self) -> Array:
        """The posterior mean of the coordinates, from draws with the gradient as a control."""
        model, size = self.model, MEAN_DRAWS
        if len(model.modes(1.0)) == 1:
            size = min(max(MEAN_WORK // self.n_rows, LEAST_MEAN_DRAWS), size)
        theta = self.draw(max(size, 8 * model.n_dim), 1.0, self.settings.rng(1))
        gradient = Tempered(model, 1.0)(theta)[None, :, GRADIENT]
        return controlled(model.coordinates(theta)[None], gradient)[0].mean(axis=0)


class Warped:
    """The model with each of its pivots as a leading coordinate, on the scale of arcsinh.

    A fit through a far row is a spike whose tails fall only as a power of the distance.
    """

    def __init__(self, model: RobustLinearModel, beta: float) -> None:
        self.model, self.n, self.n_dim = model, model.n, model.n_dim
        axes, self.places = model.pivots
        self.count = len(axes)
        axes = np.pad(axes, [(0, 0), (0, self.n_dim - axes.shape[1])])
        self.turn = np.vstack([axes, null_space(axes).T]) if self.count else np.eye(self.n_dim)
        means, scales = map(np.array, zip(*model.modes(beta), strict=True))
        variances = model.parameters(means)["noise_variance"]
        self.unit = np.sqrt(variances.min() / beta)
        self.means, self.scales = means @ self.turn.T, self.turn @ scales
        ratios = (self.means[:, : self.count] - self.places) / self.unit
        self.means[:, : self.count] = np.arcsinh(ratios)
        self.scales[:, : self.count] /= self.unit * np.hypot(1, ratios)[..., None]

    def unwarp(self, coords: Array) -> Array:
        """Return the model's own coordinates."""
        along = self.places + self.unit * np.sinh(coords[:, : self.count])
        return np.hstack([along, coords[:, self.count :]]) @ self.turn

    def evaluate(self, theta: Array, beta: float) -> Evaluation:
        found = self.model.evaluate(self.unwarp(theta), beta)
        log_jacobian = np.log(self.unit * np.cosh(theta[:, : self.count])).sum(axis=1)
        return Evaluation(found.log_density + log_jacobian, found.log_likelihood)


class ModesRun(RuggedRun):
    """Starts from the normal fits at the modes, each also widened step by step towards the rest."""

    model: Warped
    remedy = "Raise max_steps, or correct or remove rows whose X is far from all the others."

    def _draw(self, epoch: Epoch, size: int, rng: np.random.Generator) -> Array:
        return self.model.unwarp(super()._draw(epoch, size, rng))

    def _arrive(self, rng: np.random.Generator) -> tuple[Walkers, list[Mixture]]:
        density, size = Tempered(self.model, self.beta), N_GROUPS * self.group_size
        means, scales = self.model.means, self.model.scales
        weights = softmax((density(means)[:, LOG_DENSITY] + np.linalg.slogdet(scales)[1]) / 2)
        span = np.vstack([means - means.mean(axis=0), *scales.swapaxes(1, 2)]) / len(means) ** 0.5
        span = np.vstack([span, SPIKE_SPAN * np.eye(self.model.count, self.model.n_dim)])
        roots = [np.vstack([scale.T, share * span]) for share in WIDENINGS for scale in scales]
        widened = np.asarray(np.linalg.qr(np.array(roots), mode="r")).swapaxes(1, 2)
        count = len(WIDENINGS)
        parts = [
            Mixture(weights, means, scales, LEAST_DF),
            Mixture(np.tile(weights, count), np.tile(means, (count, 1)), widened, LEAST_DF),
            Mixture(weights, means, 2 * widened[: len(means)], LEAST_DF),
        ]
        self.width = np.linalg.norm(span, axis=0)
        blend = Blend(np.array([0.5, 0.45, 0.05]), parts)
        tried = density.at(blend.draw(TRIES * size, rng)[0])
        keys = tried.records[:, LOG_DENSITY] - blend.log_density(tried.coords)
        picks = (keys + rng.gumbel(size=len(keys))).reshape(TRIES, size).argmax(axis=0)
        return tried.take(picks * size + np.arange(size)), parts
