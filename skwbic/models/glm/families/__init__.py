"""The distributions of y given its linear predictors. A new one is a class, and a line here."""

from collections.abc import Mapping

from skwbic.models.glm.families import counts, labels, positive, real
from skwbic.models.glm.families.base import Family, Kernel
from skwbic.models.glm.families.real import Residuals
from skwbic.numerics.arrays import Array
from skwbic.numerics.checks import one_of

__all__ = ["FAMILIES", "Family", "Kernel", "Residuals", "names_of", "read_family"]

FAMILIES: dict[str, type[Family]] = {
    "normal": real.Normal,
    "student-t": real.Student,
    "gamma": positive.Gamma,
    "lognormal": positive.Lognormal,
    "weibull": positive.Weibull,
    "poisson": counts.Poisson,
    "negative-binomial": counts.NegativeBinomial,
    "zero-inflated-poisson": counts.ZeroInflatedPoisson,
    "zero-inflated-negative-binomial": counts.ZeroInflatedNegativeBinomial,
    "binomial": labels.Binomial,
    "logistic": labels.Multinomial,
    "ordinal": labels.Ordinal,
}


def names_of(*kinds: str) -> list[str]:
    """Return the names of the families of these kinds of y."""
    return [name for name, family in FAMILIES.items() if family.kind in kinds]


def read_family(name: str, y: Array, weights: Array, row_data: Mapping[str, Array]) -> Family:
    """Return the family of this `name` for these data, or say why it cannot hold them."""
    family = FAMILIES[one_of(name, "family", FAMILIES)]
    for given in sorted(row_data.keys() - {family.row_data}):
        takers = " or ".join(repr(key) for key, each in FAMILIES.items() if each.row_data == given)
        raise ValueError(f"family={name!r} cannot take {given}. Leave it out, or use {takers}.")
    return family.of(y, weights, family.datum(row_data, len(y)))
