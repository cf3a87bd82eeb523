"""Zero-mean controls that follow the likelihood of a product of factors, whatever its split."""

import numpy as np

from skwbic.models.reduced_rank.factors import FactorTarget, Ridge, transposed
from skwbic.numerics.arrays import Array

THRESHOLDS = (3.0, 30.0)
"""Squared singular values of the tempered data about which a direction starts to be fitted."""


def subspace_controls(
    target: FactorTarget, ridge: Ridge, precision: Array, frame: Array, strengths: Array
) -> Array:
    """Return Stein's controls, field . gradient + divergence, with B integrated out.

    The misfit then depends mostly on the angles between the span of G = diag(gains) A and the
    data's singular vectors e. The field e e' G stretches along one of them. The field
    (I - P) e e' G, with P = G (G'G + I / precision)^-1 G', turns the span towards it, and
    cancels the misfit exactly where the posterior is normal.

    Parameters
    ----------
    ridge : Ridge
        `target.given_A(A, precision)`.
    precision : ndarray of shape (walkers, outputs)
    frame : ndarray of shape (inputs, directions)
        The vectors e, which are zero where the gains are.
    strengths : ndarray of shape (walkers, directions)
        Their squared singular values, in units of the tempered noise. Directions of like
        strength share a control, so that the controls are few.
    """
    span, squares = ridge.left, np.square(ridge.singular)[:, :, None]
    seen = target.gains > 0
    prior_precision = 1 / np.square(np.where(seen, target.gains, np.inf))[:, None]
    cosines = transposed(span) @ frame
    # The gradient of the log density by G, times G'e, is taken apart along the span and across
    # it: on precise data the whole would cancel to rounding error.
    outside, inside = ridge.residuals
    fit = transposed(ridge.leverage * ridge.projection) @ cosines
    prior = prior_precision * (span @ (squares * cosines))
    across = ((frame - span @ cosines) * (outside @ fit - prior)).sum(axis=1)
    along = inside @ fit - ridge.leverage.sum(axis=2, keepdims=True) * cosines
    along -= transposed(span) @ prior
    stretch = across + (cosines * along).sum(axis=1) + target.rank

    slack = 1 / (1 + squares * precision.mean(axis=1)[:, None, None])
    free = seen.sum() + slack.sum(axis=1, keepdims=True) + slack
    divergence = target.rank - ((1 - slack) * free * np.square(cosines)).sum(axis=1)
    turn = across + (slack * cosines * along).sum(axis=1) + divergence

    leading = np.broadcast_to(np.arange(frame.shape[1]) < target.rank, strengths.shape)
    pools = [strengths / (strengths + threshold) for threshold in THRESHOLDS]
    weights = np.stack([np.ones_like(strengths), leading, *pools], axis=-1)
    return (np.stack([stretch, turn], axis=1) @ weights).reshape(len(span), -1)
