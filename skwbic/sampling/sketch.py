"""A few points that stand for a posterior, so that predictions need not visit every draw."""

import numpy as np

from skwbic.models.base import Array


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-3) ** exponent) @ vectors.T


def condense(coords: Array, gradient: Array, size: int) -> Array:
    """Return `size` of the draws `coords`, moved to have the distribution's mean and covariance.

    These moments are corrected by Stein's identity, from the `gradient` of the log density at
    each draw. For a normal distribution that removes nearly all their sampling error.
    """
    centre = coords.mean(axis=0)
    # QR, since the covariance of nearly collinear coordinates rounds to a singular matrix.
    white, root = np.linalg.qr(coords - centre)
    white, root = white * np.sqrt(len(white)), root / np.sqrt(len(white))
    gradient = gradient @ root.T
    # The slope of the gradient is minus the inverse covariance where the distribution is normal,
    # and minus the identity, up to noise, where it is not.
    identity = np.eye(len(centre))
    slope = -white.T @ gradient / len(white)
    trust = min(
        np.square(slope).sum() / np.square(gradient - gradient.mean(axis=0)).sum() * len(white), 1
    )
    precision = identity + trust * ((slope + slope.T) / 2 - identity)
    spread = _power(precision, -0.5)
    mean = trust * gradient.mean(axis=0) @ spread @ spread

    points = white[np.linspace(0, len(white) - 1, size).astype(int)]
    points -= points.mean(axis=0)
    points = points @ _power(points.T @ points / size, -0.5) @ spread
    return centre + (mean + points) @ root
