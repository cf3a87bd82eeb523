"""Differential evolution within groups of walkers, which leaves the groups independent."""

from typing import Any

import emcee
import numpy as np

from skwbic.inference.ensemble import LOG_DENSITY, ArrayMove, Walkers
from skwbic.numerics.arrays import Array

LEAP_SHARE = 0.1
"""The share of proposals that take a whole difference, which can carry a walker between modes."""


class DifferentialMove(ArrayMove):
    """Steps along the difference of two walkers of the same group (ter Braak, 2006).

    The walkers are `n_groups` consecutive runs of one even length. Each half of a group moves
    in turn, along differences of the other half. `step` is a factor on the usual length.
    """

    def __init__(self, n_groups: int, step: float = 1.0) -> None:
        self.n_groups = n_groups
        self.step = step

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Array]:
        coords, records = state.coords.copy(), state.blobs.copy()
        accepted = np.empty(len(coords), dtype=bool)
        halves = np.arange(len(coords)).reshape(self.n_groups, 2, -1).swapaxes(0, 1)
        for moving, resting in (halves, halves[::-1]):
            self._partners, index = coords[resting], moving.ravel()
            half = emcee.State(coords[index], blobs=records[index])
            half, accepted[index] = super().propose(model, half)
            coords[index], records[index] = half.coords, half.blobs
        state.coords, state.blobs, state.log_prob = coords, records, records[:, LOG_DENSITY]
        return state, accepted

    def suggest(
        self, current: Walkers, density: Any, random: np.random.RandomState
    ) -> tuple[Walkers, Array]:
        n_groups, size, n_dim = self._partners.shape
        group = np.arange(n_groups)[:, None]
        first = random.randint(size, size=(n_groups, size))
        second = (first + random.randint(1, size, size=first.shape)) % size
        difference = self._partners[group, first] - self._partners[group, second]
        kind, stretch = random.random_sample((2, n_groups * size, 1))
        # Lengths vary tenfold, since modes and the parts of a funnel differ in width.
        length = self.step * 2.38 / np.sqrt(2 * n_dim) * 10 ** (stretch - 0.6)
        length[kind < LEAP_SHARE] = 1.0
        coords = current.coords + length * difference.reshape(-1, n_dim)
        records = density(coords)
        log_ratio = records[:, LOG_DENSITY] - current.records[:, LOG_DENSITY]
        return Walkers(coords, records), log_ratio
