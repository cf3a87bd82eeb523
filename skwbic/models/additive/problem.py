"""Terms and their priors, bound to a family's rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skwbic import priors
from skwbic.inference.model import FLAT_INTERCEPT, JEFFREYS_NOISE
from skwbic.models.additive.design import Design, Sites
from skwbic.models.additive.terms import Group, Term
from skwbic.models.additive.variances import Law, Overlap, RootOf, Scales, Setting, Variances
from skwbic.models.glm.families import Family
from skwbic.models.glm.focus import Data, focus
from skwbic.models.glm.prior import FixedEffects
from skwbic.models.linear.conjugate import InverseGamma
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import positive
from skwbic.numerics.least_squares import LeastSquares


def members(codes: Array) -> csr_array:
    """Return the matrix that sums rows by level."""
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


class Zellner:
    """`FixedEffects` under the prior of Zellner and Siow, for a family with a scale of noise.

    The coordinates are orthonormal where that family's extra parameter is 0.
    """

    def __init__(
        self, family: Family, X: Array, y: Array, weights: Array, sigma: Array, *, intercept: bool
    ) -> None:
        sigma = sigma * np.sqrt(family.unit * np.average(sigma**-2.0, weights=weights))
        fit = LeastSquares(X, y, weights, sigma, 1, intercept=intercept)
        self.basis, self._to_basis, self._centre = (
            fit.basis,
            fit.to_basis,
            family.centre * intercept,
        )
        self.rank = self.width = fit.rank
        self._row_precisions = weights / np.square(sigma)
        self.precisions = (np.arange(fit.rank) >= intercept).astype(float)
        self.log_flat_density = -intercept / 2 * np.log(fit.total_precision)
        self.improper_factors = frozenset([FLAT_INTERCEPT] * intercept)

    def align(
        self, columns: Array, X: Array, groups: Sequence[Group], unit: float
    ) -> dict[Term, Overlap]:
        """Turn the proper coordinates so that each lies between groups or within them."""
        first, roots = int(self.basis.intercept), np.sqrt(self._row_precisions)[:, None]
        design, fits = self.design(columns)[first:].T * roots, {}
        total = np.zeros((design.shape[1],) * 2)
        for i, group in enumerate(groups):
            values = group.values(X) * roots
            both = values[:, :, None] * np.hstack([values, design])[:, None]
            sums = members(group.codes(X)) @ both.reshape(len(X), -1)
            own, cross = np.split(sums.reshape(group.n_levels, group.width, -1), [group.width], 2)
            effects = np.linalg.pinv(own, 1e-10, hermitian=True) @ cross
            fits[group] = effects, np.einsum("lai,laj->ij", cross, effects)
            # Unequal weights keep apart what different groups, or different slopes, can mimic.
            ranks = np.log(2 + i + np.arange(group.width) / group.width)
            total += np.einsum("lai,a,laj->ij", cross, ranks, effects)
        axes = np.linalg.eigh(total + total.T)[1]
        self._to_basis[:, first:] = self._to_basis[:, first:] @ axes
        overlaps: dict[Term, Overlap] = {}
        for group, (effects, fitted) in fits.items():
            squares = np.einsum("laj,lbj->jab", effects @ axes, effects @ axes)
            sizes = unit * squares.trace(0, 1, 2)[:, None, None]
            shares = (axes * (fitted @ axes)).sum(axis=0).clip(0, 1)
            overlaps[group] = Overlap(shares, squares / np.where(sizes > 0, sizes, 1))
        return overlaps

    def design(self, X: Array) -> Array:
        """Return the value of each coordinate, in shape (width, rows)."""
        return (self.basis(X) @ self._to_basis).T

    def offset(self, X: Array) -> Array:
        """Return the predictor where the coordinates are 0."""
        return np.full(len(X), self._centre)

    def raw(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the intercept and the columns' coefficients of (draws, predictors, width)."""
        raw = coordinates @ (self.basis.to_monomials @ self._to_basis).T
        if self.basis.intercept:
            return self._centre + raw[..., 0], raw[..., 1:]
        return np.zeros(raw.shape[:-1]), raw


def pick(X: Array, columns: Sequence[int]) -> Array:
    """Return some columns, or one of zeros in place of none, since a basis needs a column."""
    return X[:, columns] if columns else np.zeros((len(X), 1))


class Fixed(Term):
    """Some coordinates of the fixed effects, in units of their prior's standard deviations."""

    name = "the fixed effects"

    def __init__(self, rows: "Rows", kept: Array) -> None:
        self.columns, self.width = tuple(rows.fixed), int(kept.sum())
        self._effects, self._kept, self._scales = rows.effects, kept, rows.fixed_scales[kept]

    def values(self, X: Array) -> Array:
        return self._effects.design(pick(X, self.columns))[self._kept].T * self._scales


class Rows:
    """The data as a family sees them, with the fixed effects of the columns `fixed`.

    Where the family has a scale of noise, every proper prior is in units of it.
    """

    def __init__(
        self,
        family: Family,
        X: Array,
        y: Array,
        weights: Array,
        datum: Array,
        prior: priors.ZellnerSiow | priors.UnitNormal | priors.Normal,
        *,
        fixed: Sequence[int],
        intercept: bool,
        groups: Sequence[Group] = (),
    ) -> None:
        self.family, self.X, self.weights, self.fixed = family, X, weights, fixed
        self.given, self.datum, self.prior = y, datum, prior
        self.y, offset = family.observed(y, datum)
        self.n, columns = float(weights.sum()), pick(X, fixed)
        self.has_noise = JEFFREYS_NOISE in family.improper_extras
        self.effects: Zellner | FixedEffects
        self.groups = groups
        self.overlaps: dict[Term, Overlap] = {}
        if isinstance(prior, priors.ZellnerSiow):
            self.effects = Zellner(family, columns, y, weights, datum, intercept=intercept)
            if groups and self.effects.rank > intercept:
                self.overlaps = self.effects.align(columns, X, groups, family.unit)
        else:
            guess = family.first_guess(self.y) - offset
            build = partial(
                FixedEffects, family, columns, weights, guess, prior, degree=1, intercept=intercept
            )
            self.effects = build()
            if self.effects.has_spread:
                data = Data(family, columns, self.y, offset, weights)
                self.effects = focus(data, self.effects, build).fixed
        self.offset = offset + self.centre(X)
        precisions = self.effects.precisions
        self.fixed_scales = np.where(precisions > 0, precisions, 1.0) ** -0.5
        self.flat, self.proper = Fixed(self, precisions == 0), Fixed(self, precisions > 0)
        self.fixed_laws: dict[Term, Law] = {}
        if isinstance(prior, priors.ZellnerSiow) and self.proper.width:
            rate = self.n * positive(prior.scale, "The prior's scale") ** 2 / 2
            self.fixed_laws[self.proper] = RootOf(InverseGamma(0.5, rate))

    def on(self, fixed: Sequence[int]) -> "Rows":
        """Return the same rows with other fixed effects."""
        data = self.X, self.given, self.weights, self.datum
        return Rows(
            self.family,
            *data,
            self.prior,
            fixed=fixed,
            intercept=self.effects.basis.intercept,
            groups=self.groups,
        )

    def centre(self, X: Array) -> Array:
        """Return the predictor of some rows where all coefficients are 0."""
        return self.effects.offset(pick(X, self.fixed))

    def has_more_than(self, count: int) -> bool:
        """Whether more than so many rows differ from each other."""
        seen = set()
        for x, y in zip(self.X, self.y, strict=True):
            seen.add((x.tobytes(), y.tobytes()))
            if len(seen) > count:
                return True
        return False

    def expand(self, eta: Array, extra: Array, rows: slice = slice(None)) -> "Expansion":
        """Return the weighted log density of some rows at `eta`, which has no offset."""
        family, y, weights = self.family, self.y[rows], self.weights[rows]
        value, slope, by_extra = family.kernel(eta + self.offset[rows], extra, y)
        base, base_by_extra = family.base(extra, y)
        gradient = np.zeros(extra.shape)
        for part in (by_extra, base_by_extra):
            if part is not None:
                gradient += part @ weights
        return Expansion((value + base) * weights, slope * weights, gradient)

    def curvature(self, eta: Array, extra: Array, rows: slice = slice(None)) -> Array:
        """Return minus the weighted Hessian of the same."""
        bends = self.family.curvature(eta + self.offset[rows], extra, self.y[rows])
        return bends * self.weights[rows]


class Expansion(NamedTuple):
    """The log-likelihood and its first derivatives, with a leading axis of walkers."""

    by_row: Array
    slope: Array
    by_extra: Array


def clipped(curvature: Array) -> Array:
    """Raise the negative curvature that a family of one predictor can have in its tails."""
    return np.maximum(curvature, 0.0) if curvature.shape[1] == 1 else curvature


def weigh(weight: Array, eta: Array) -> Array:
    """Multiply each row's predictors by its matrix."""
    return np.einsum("wabr,wbr->war", weight, eta)


def sites_at(eta: Array, slope: Array, curvature: Array) -> Sites:
    """Return the normal likelihood that has this slope and curvature at `eta`."""
    weight = clipped(curvature)
    return Sites(slope + weigh(weight, eta), weight)


class Problem:
    """`rows` with penalised terms, each under its law. The fixed effects' coefficients are last."""

    def __init__(self, rows: Rows, laws: Mapping[Term, Law], like: Design | None = None) -> None:
        self.rows, self.laws, self.family = rows, dict(laws), rows.family
        terms = [*laws, *(term for term in (rows.flat, rows.proper) if term.width)]
        k = self.family.n_predictors
        self.design = design = like.of(terms) if like else Design(terms, rows.X, k)
        self.variances = Variances(design, {**laws, **rows.fixed_laws}, rows.overlaps)
        self.n_fixed = rows.effects.width * k
        self.n_penalised = design.n_coefficients - self.n_fixed
        self.ridge = np.ones(design.n_coefficients)
        self.ridge[self.n_penalised :][: rows.flat.width * k] = 0.0
        self.is_fixed = np.arange(design.n_coefficients) >= self.n_penalised

    def scales(self, setting: Setting, extra: Array) -> Scales:
        """Return the coefficients' prior, which follows the noise if the family has any."""
        if not self.rows.has_noise:
            return setting.scales
        return setting.scales.times(np.exp(extra / 2 * self.ridge))
