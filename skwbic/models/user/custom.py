"""A model that the user defines by a log-prior, a pointwise log-likelihood and prior draws."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.stats import zscore

from skwbic.exceptions import UndefinedCriterionError
from skwbic.inference.checks.residuals import QuantileResiduals, normal_scores
from skwbic.inference.estimates import bridge
from skwbic.inference.measurement import Measurement
from skwbic.inference.rugged.climb import Quadratic
from skwbic.inference.rugged.coordinates import Coordinates
from skwbic.inference.rugged.engine import LEAST_DF
from skwbic.inference.rugged.model import PILOT_DRAWS, BlackBoxModel, check_size
from skwbic.inference.rugged.proposal import Blend, fit_mixture
from skwbic.inference.rugged.symmetry import has_period
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of
from skwbic.numerics.rows import blocks, merge_repeats

PROBE_DRAWS = 7
PRIOR_DRAWS = 4096
PRIOR_SLACK, PRIOR_ERRORS = 0.05, 6.0
"""The nats, and the errors on top, by which the log integral of a prior may miss 0."""
GRID_STEP, MAX_SUMMED = 0.1, 2000
"""For residuals: the step in the log of the distance from y, and the most counts to sum over."""
SUM_TOLERANCE = 0.06


class Definition(Protocol):
    """The user's three functions; `BayesCustomEstimator` describes them."""

    likelihood_kind: str | None

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Any]: ...

    def log_prior(self, **parameters: Array) -> Any: ...

    def log_likelihood(self, X: Array, y: Array | None, **parameters: Array) -> Any: ...


def _rules(y: Array, kind: str | None) -> Iterator[Iterator[tuple[Array, Array | float]]]:
    """Yield ways to sum or integrate over y, each as a value and a weight of each row, in turn."""
    top = y.max() + 1 if kind == "labels" or y.max() <= 1 else 2 * y.max() + 20
    if kind != "density" and not np.any(y % 1) and y.min() >= 0 and top <= MAX_SUMMED:
        yield ((np.full(len(y), count), 1.0) for count in np.arange(top))
    if kind in (None, "density"):
        # The steps are finest by each row's own y; for a positive y, in its logarithm.
        sizes = np.exp(np.arange(-12, 4, GRID_STEP))
        offsets, span = np.r_[-sizes, sizes], np.ptp(y) or 1.0
        if y.min() > 0:
            yield ((y * np.exp(t), y * np.exp(t) * abs(t) * GRID_STEP) for t in offsets)
        yield ((y + span * t, span * abs(t) * GRID_STEP) for t in offsets)


class CustomModel(BlackBoxModel):
    """Independent rows under a `definition`. Draws hold its parameters side by side."""

    def __init__(self, definition: Definition, X: Array, y: Array | None, weights: Array) -> None:
        self.definition, self.X, self.y, self.weights = definition, X, y, weights
        kinds = [None, "density", "counts", "labels"]
        self.likelihood_kind = one_of(definition.likelihood_kind, "likelihood_kind", kinds)
        table, self._counts = merge_repeats(X if y is None else np.column_stack([X, y]), weights)
        self._X, self.n_rows = table[:, : X.shape[1]], len(table)
        self._y = None if y is None else table[:, X.shape[1] :].reshape(-1, *y.shape[1:])

        named = self._draw_named(PILOT_DRAWS, np.random.default_rng(0))
        self._shapes = {name: draws.shape[1:] for name, draws in named.items()}
        self.n_dim = self.n_parameters = sum(draws[0].size for draws in named.values())
        check_size(self.n_dim)
        pilot = np.column_stack(list(named.values()))
        self._bounds = np.outer([-np.inf, np.inf], np.ones(self.n_dim))
        self._check_definition(pilot)
        self._bounds = self._turns(pilot)
        self.space = Coordinates(pilot, self._keeps_sign(pilot), self._bounds)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        named = self._draw_named(size, rng)
        return self.space.from_values(np.column_stack([named[name] for name in self._shapes]))

    def log_prior(self, theta: Array) -> Array:
        return self._log_prior(self.space.to_values(theta)) + self.space.log_jacobian(theta)

    def log_likelihood(self, theta: Array) -> Array:
        """Return log L; outside the support of the prior it is -inf, and is not computed."""
        values, result = self.space.to_values(theta), np.full(len(theta), -np.inf)
        inside = np.flatnonzero(np.isfinite(self._log_prior(values)))
        for block in blocks(len(inside), len(self._X)):
            walkers = inside[block]
            result[walkers] = self.log_densities(self._X, self._y, values[walkers]) @ self._counts
        return result

    def check_evidence(self) -> None:
        # A constant left out of the prior would shift the evidence unseen.
        total = self._log_prior_integral
        if abs(total.value) > PRIOR_SLACK + PRIOR_ERRORS * total.error:
            raise UndefinedCriterionError(
                "The marginal likelihood needs log_prior to be the normalised density of "
                f"sample_prior, but the log of its integral is about {total.value:.2f}, not 0. "
                "Include its constants and any Jacobian, or use 'wbic'."
            )

    @cached_property
    def _log_prior_integral(self) -> Measurement:
        rng = np.random.default_rng(0)
        fitted, draws = (self.sample_prior(PRIOR_DRAWS, rng) for _ in range(2))
        blend = Blend(np.ones(1), [fit_mixture(fitted, self.space.width, LEAST_DF)])
        rivals, _ = blend.draw(PRIOR_DRAWS, rng)
        with np.errstate(all="ignore"):
            ratios = [self.log_prior(side) - blend.log_density(side) for side in (draws, rivals)]
        return bridge(*(np.fmax(side, -np.inf)[None] for side in ratios))

    def quadratic(self, coords: Array, steps: Array) -> Quadratic:
        """Return central differences, with the Hessian's eigenvalues made all of one sign."""
        unit, (first, second) = np.eye(self.n_dim), np.triu_indices(self.n_dim, 1)
        stencil = np.vstack([np.zeros(self.n_dim), unit, -unit, unit[first] + unit[second]])
        heights = np.array(
            [
                height
                for block in blocks(len(coords), stencil.size)
                for height in self.log_likelihood(
                    (coords[block, None] + steps[block, None] * stencil).reshape(-1, self.n_dim)
                ).reshape(-1, len(stencil))
            ]
        )
        up, down, both = np.split(heights[:, 1:] - heights[:, :1], [self.n_dim, 2 * self.n_dim], 1)
        bend = -(up + down)[:, None] * unit
        bend[:, first, second] = bend[:, second, first] = up[:, first] + up[:, second] - both
        # A coordinate at the edge of the support stays where it is.
        slope, bend = (np.where(np.isfinite(part), part, 0.0) for part in ((up - down) / 2, bend))
        values, axes = np.linalg.eigh(bend)
        bend = axes * np.abs(values)[:, None] @ axes.swapaxes(1, 2)
        # A difference should bend log L by a little, yet by far more than its rounding.
        wanted = np.maximum(1e-4, 1e-10 * np.abs(heights[:, :1]))
        ideal = steps * np.sqrt(wanted / np.abs(up + down)).clip(0.1, 100)
        return Quadratic(
            slope / steps,
            bend / steps[:, None] / steps[..., None],
            np.fmin(ideal, 1e-3 * self.space.width),
        )

    def pointwise_log_likelihood(self, theta: Array, rows: slice) -> Array:
        return self.log_densities(self.X[rows], None if self.y is None else self.y[rows], theta)

    def parameters(self, theta: Array) -> dict[str, Array]:
        columns = self._columns(theta)
        return {name: columns[name].reshape(-1, *shape) for name, shape in self._shapes.items()}

    def residuals(self) -> list[QuantileResiduals]:
        """Sum or integrate the likelihood over the response, if that gives 1 in nearly every row.

        The response is a y of one column or, with no y, an X of one column.
        """
        y = self.X if self.y is None else self.y.reshape(len(self.y), -1)
        if y.shape[1] > 1:
            return []
        y, best = y[:, 0], self.space.to_values(self.best_fit[0][None])
        for rule in _rules(y, self.likelihood_kind):
            below, own, above, moment = sums = np.zeros((4, len(y)))
            for value, width in rule:
                X = value[:, None] if self.y is None else self.X
                at = None if self.y is None else value.reshape(self.y.shape)
                mass = width * np.exp(self.log_densities(X, at, best)[0].clip(max=700))
                sums += mass * [value < y, value == y, value > y, value]
            total = below + own + above
            if np.mean(np.abs(total - 1) < SUM_TOLERANCE) >= 0.9 and total.min() > 0:
                scores = normal_scores(below / total, (below + own) / total)
                expected = None if self.y is None else moment / total
                leverage = np.full(len(y), min(self.n_dim / self.n, 1.0))
                design = np.ones((len(y), 0))
                return [QuantileResiduals(*scores, expected, design, 1.0, False, None, leverage)]
        return []

    def log_densities(self, X: Array, y: Array | None, values: Array) -> Array:
        """Return the log density of each row under each set of `values`; NaN becomes -inf."""
        with np.errstate(all="ignore"):
            found = self.definition.log_likelihood(
                X.copy(), None if y is None else y.copy(), **self._columns(values)
            )
        if np.shape(found) != (len(values), len(X)):
            raise ValueError(
                "log_likelihood must return one number for each set of parameters and each row, "
                f"shape {len(values), len(X)}; got {np.shape(found)}. Do not sum over the rows, "
                "and take a column as X[:, 0]."
            )
        return np.fmax(found, -np.inf)

    def _log_prior(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            found = np.asarray(self.definition.log_prior(**self._columns(values)), dtype=float)
        if found.shape not in [(len(values),), (len(values), 1)]:
            raise ValueError(
                f"log_prior must return one number for each of the {len(values)} sets of "
                f"parameters; got shape {found.shape}. Sum a vector's terms with "
                ".sum(axis=1, keepdims=True)."
            )
        is_inside = np.all((values >= self._bounds[0]) & (values <= self._bounds[1]), axis=1)
        return np.where(is_inside, found.ravel(), -np.inf)

    def _columns(self, values: Array) -> dict[str, Array]:
        ends = np.cumsum([shape[0] if shape else 1 for shape in self._shapes.values()])
        return dict(zip(self._shapes, np.split(values.copy(), ends[:-1], axis=1), strict=True))

    def _draw_named(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        named = self.definition.sample_prior(size, rng)
        if not isinstance(named, Mapping) or not all(
            np.ndim(draws) in (1, 2) and len(draws) == size for draws in named.values()
        ):
            raise ValueError(
                "sample_prior must return a dict from each parameter's name to its draws, with "
                "shape (size,) for a number or (size, k) for a vector."
            )
        return {name: np.asarray(draws, dtype=float) for name, draws in named.items()}

    def _turns(self, pilot: Array) -> Array:
        """Return bounds that confine each angle, whose density repeats for ever, to one turn."""
        points, turns = pilot[:PROBE_DRAWS], 2 * np.pi * np.eye(self.n_dim)
        is_angle = has_period(self._log_prior, points, turns)
        middle = np.pi * np.round((pilot.min(axis=0) + pilot.max(axis=0)) / 2 / np.pi)
        is_within = np.all(np.abs(pilot - middle) <= np.pi, axis=0)
        middle = np.where(is_within, middle, np.median(pilot, axis=0))
        return np.where(is_angle, middle + np.array([[-np.pi], [np.pi]]), self._bounds)

    def _keeps_sign(self, pilot: Array) -> Array:
        """Return whether the prior confines each parameter to one side of zero."""
        mirrored = (pilot * np.where(flip, -1, 1) for flip in np.eye(self.n_dim, dtype=bool))
        is_cut = [not np.isfinite(self._log_prior(values)).any() for values in mirrored]
        return np.array(is_cut) & ((pilot > 0).all(axis=0) | (pilot < 0).all(axis=0))

    def _check_definition(self, pilot: Array) -> None:
        if np.mean(np.isfinite(self._log_prior(pilot))) < 0.9:
            raise ValueError(
                "log_prior is not finite at draws of sample_prior; they must describe one prior."
            )
        if any(len(np.unique(draws)) < len(draws) / 4 for draws in pilot.T):
            raise ValueError(
                "sample_prior repeats its values, but parameters must be continuous. Draw a real "
                "number and round it in log_likelihood, or make a constant an argument of __init__."
            )
        bulk = np.all(np.abs(pilot) <= np.quantile(np.abs(pilot), 1 - 0.5 / self.n_dim, axis=0), 1)
        if np.linalg.matrix_rank(zscore(pilot[bulk]), tol=1e-10) < self.n_dim:
            raise ValueError(
                "The draws of sample_prior obey an equation, as shares that sum to 1 do, so they "
                "have no density. Give only the free parameters: k - 1 of k shares."
            )
        values, y = pilot[:PROBE_DRAWS], self._y
        whole = self.log_densities(self._X, y, values)
        probed = np.linspace(0, self.n_rows - 1, min(self.n_rows, 40)).astype(int)
        # The parts lack the ends and the neighbours that their rows have in the whole.
        for rows in filter(len, [*np.array_split(probed, 2), probed[::-2]]):
            part = self._X[rows], None if y is None else y[rows]
            alone = np.vstack([self.log_densities(*part, one[None]) for one in values])
            if not np.allclose(alone, whole[:, rows], rtol=1e-4):
                raise ValueError(
                    "log_likelihood must treat each row and each set of parameters on its own, "
                    "but a value changed with the others. Put anything that a row needs, such as "
                    "the observation before it, in a column of X."
                )
