"""Reduces each regression prior to independent normals on orthonormal coordinates."""

from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np
from scipy.linalg.lapack import dgejsv

from skwbic import priors
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import normal_parameters, positive
from skwbic.numerics.inverse_gamma import InverseGamma
from skwbic.numerics.least_squares import LeastSquares


@dataclass(frozen=True)
class ReducedPrior:
    """A prior on coordinates theta whose estimates `projection` are independent N(theta, s²).

    The first `n_flat` coordinates are flat. The others have mean 0 and variance `variances`,
    times s² if `scales_with_noise`, times g if there is a `g_prior`. A prior on raw
    coefficients also reaches directions that the data do not: those coordinates come last,
    with variance 1 (or s²).
    """

    projection: Array
    to_basis: Array
    """Shape (terms, coordinates). The coefficients of the basis are `offset + to_basis @ theta`."""
    n_flat: int = 0
    variances: Array = field(default_factory=lambda: np.ones(1))
    """One for each proper coordinate, or one for them all."""
    offset: Array | float = 0.0
    scales_with_noise: bool = True
    g_prior: InverseGamma | None = None
    noise_prior: InverseGamma = field(default_factory=InverseGamma)
    log_flat_density: float = 0.0
    raw: tuple[Array, Array] | None = None
    """The `offset` and `to_basis` of the raw coefficients, where the prior is set on those."""


@singledispatch
def reduce_prior(prior: priors.Prior, fit: LeastSquares) -> ReducedPrior:
    """Express `prior` in coordinates that diagonalise it and the likelihood together."""
    raise NotImplementedError(type(prior))


def _zellner(fit: LeastSquares, g: float, g_prior: InverseGamma | None = None) -> ReducedPrior:
    n_flat = int(fit.basis.intercept)
    return ReducedPrior(
        fit.projection,
        fit.to_basis,
        n_flat,
        np.array([g]),
        g_prior=g_prior,
        # The first coordinate is the intercept times the root of the total precision.
        log_flat_density=-n_flat / 2 * np.log(fit.total_precision),
    )


@reduce_prior.register
def _(prior: priors.ZellnerSiow, fit: LeastSquares) -> ReducedPrior:
    rate = fit.n * positive(prior.scale, "The prior's scale") ** 2 / 2
    return _zellner(fit, 1.0, InverseGamma(0.5, rate))


@reduce_prior.register
def _(prior: priors.GPrior, fit: LeastSquares) -> ReducedPrior:
    return _zellner(fit, fit.n if prior.g is None else positive(prior.g, "The prior's g"))


@reduce_prior.register
def _(prior: priors.Flat, fit: LeastSquares) -> ReducedPrior:
    return ReducedPrior(fit.projection, fit.to_basis, fit.rank)


@reduce_prior.register
def _(prior: priors.UnitInformation, fit: LeastSquares) -> ReducedPrior:
    freedom = fit.n - fit.rank if fit.n > fit.rank else 1.0
    return ReducedPrior(
        np.zeros(fit.rank),
        fit.to_basis,
        variances=np.array([fit.n]),
        offset=fit.to_basis @ fit.projection,
        noise_prior=InverseGamma(0.5, fit.rss / freedom / 2),
    )


@reduce_prior.register
def _(prior: priors.Normal, fit: LeastSquares) -> ReducedPrior:
    return _on_raw_coefficients(prior, fit, InverseGamma(), scales_with_noise=False)


@reduce_prior.register
def _(prior: priors.NormalInverseGamma, fit: LeastSquares) -> ReducedPrior:
    shape, rate = (
        positive(prior.shape, "The prior's shape"),
        positive(prior.rate, "The prior's rate"),
    )
    return _on_raw_coefficients(prior, fit, InverseGamma(shape, rate), scales_with_noise=True)


def _on_raw_coefficients(
    prior: priors.Normal | priors.NormalInverseGamma,
    fit: LeastSquares,
    noise_prior: InverseGamma,
    *,
    scales_with_noise: bool,
) -> ReducedPrior:
    n_terms, rank = fit.to_basis.shape
    mean, scale = normal_parameters(prior.mean, prior.scale, n_terms)
    from_monomials = fit.basis.from_monomials()
    left, singular, right = _graded_svd(fit.from_basis @ from_monomials * scale)
    to_raw = scale[:, None] * right / np.r_[singular, np.ones(n_terms - rank)]
    to_basis = np.zeros((n_terms, n_terms))
    to_basis[:, :rank] = fit.to_basis @ left
    if rank < n_terms:
        unseen = np.eye(n_terms) - fit.to_basis @ fit.from_basis
        to_basis += unseen @ from_monomials @ to_raw
    offset = from_monomials @ mean
    return ReducedPrior(
        (fit.projection - fit.from_basis @ offset) @ left,
        to_basis,
        variances=np.square(singular),
        offset=offset,
        scales_with_noise=scales_with_noise,
        noise_prior=noise_prior,
        raw=(mean, to_raw),
    )


def _graded_svd(wide: Array) -> tuple[Array, Array, Array]:
    """Return U, s and the full V of `wide`, whose columns may differ in size by any factor.

    Jacobi's method keeps the small singular values that the usual one rounds away.
    """
    if not wide.size:
        return np.empty((0, 0)), np.empty(0), np.eye(wide.shape[1])
    singular, right, left, work, _, _ = dgejsv(wide.T, joba=2, jobu=1, jobv=0, jobr=0)
    return left, singular * (work[0] / work[1]), right
