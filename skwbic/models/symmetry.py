"""Finds the copies of a peak that swap parameters or their signs, as in a sum of like terms."""

from collections.abc import Callable

import numpy as np

from skwbic.models.base import Array


def mirror_images(peaks: Array, log_likelihood: Callable[[Array], Array], limit: int) -> Array:
    """Return the images of the first of `peaks`, stopping once they are more than `limit`.

    A search meets only some of them, and the marginal likelihood needs all. Each other peak
    suggests a swap by the order of its magnitudes; changes of one or two signs are tried too.
    Those that leave the likelihood as it was are applied until nothing new appears.
    """
    top, n_dim = peaks[0], peaks.shape[1]
    order = np.argsort(np.abs(peaks), axis=1)
    swaps = order[0][np.argsort(order, axis=1)]
    first, second = (np.eye(n_dim, dtype=bool)[index] for index in np.triu_indices(n_dim))
    flips = np.where(first | second, -1.0, 1.0)
    sources = np.vstack([swaps, np.tile(np.arange(n_dim), (len(flips), 1))])
    signs = np.vstack([np.copysign(1.0, peaks * top[swaps]), flips])
    heights = log_likelihood(signs * top[sources])
    holds = np.abs(heights - heights[0]) < 0.1
    holds[0] = True
    sources, signs, images = sources[holds], signs[holds], top[None]
    while len(images) <= limit:
        grown = np.unique((signs * images[:, sources]).reshape(-1, n_dim), axis=0)
        if len(grown) == len(images):
            break
        images = grown
    return images
