"""A prior given as one frozen SciPy distribution for each named parameter."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import stats

from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of


class IndependentPrior:
    """The product of `distributions`. Its methods hold one set of parameters a row."""

    def __init__(self, distributions: Any) -> None:
        if not isinstance(distributions, Mapping) or not all(
            isinstance(name, str) for name in distributions
        ):
            raise ValueError(
                "prior must be a dict from each of func's parameters to a distribution, such as "
                f"{{'rate': scipy.stats.loguniform(0.01, 10)}}; got {distributions!r}."
            )
        self.names = list(distributions)
        self._parts = [_checked(name, distributions[name]) for name in self.names]
        self.bounds = np.array([part.support() for part in self._parts], dtype=float).T

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        return np.column_stack([part.rvs(size=size, random_state=rng) for part in self._parts])

    def log_density(self, values: Array) -> Array:
        """Return the log density."""
        return np.sum([part.logpdf(values[:, i]) for i, part in enumerate(self._parts)], axis=0)


class OneTurn:
    """Von Mises's distribution on the turn about `loc`.

    SciPy's has a density that repeats for ever, and draws that it wraps to the turn about 0.
    """

    def __init__(self, kappa: float, loc: float = 0.0, scale: float = 1.0) -> None:
        self.kappa, self.loc, self.scale = kappa, loc, scale
        line = stats.vonmises_line(kappa, loc, scale)
        self.support, self.logpdf = line.support, line.logpdf

    def rvs(self, size: int, random_state: np.random.Generator) -> Array:
        """Return draws."""
        return self.loc + self.scale * random_state.vonmises(0.0, self.kappa, size)


def refrozen(distribution: Any, argument: str, value: Any) -> Any:
    """Return a frozen distribution with one of its arguments changed."""
    names = [*(distribution.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, distribution.args, strict=False)) | distribution.kwds
    return distribution.dist(**given | {one_of(argument, "The prior's argument", names): value})


def _checked(name: str, distribution: Any) -> Any:
    if not isinstance(getattr(distribution, "dist", None), stats.rv_continuous):
        raise ValueError(
            f"prior[{name!r}] must be a frozen continuous distribution of scipy.stats, such as "
            f"norm(0, 10) or loguniform(0.01, 10); got {distribution!r}. To hold a parameter "
            "fixed, give it a default in func and leave it out of prior."
        )
    with np.errstate(all="ignore"):
        low, high = distribution.support()
    if np.ndim(low) or not low < high:
        raise ValueError(
            f"prior[{name!r}] must describe one number, with valid arguments and a positive "
            f"scale; got {distribution.dist.name} of {distribution.args or distribution.kwds}."
        )
    if distribution.dist.name in ("vonmises", "vonmises_line"):
        return OneTurn(*distribution.args, **distribution.kwds)
    return deepcopy(distribution)
