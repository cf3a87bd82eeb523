"""The criteria by name, and the one conversion between nats and each name's custom."""

from typing import NamedTuple

from skwbic.inference.measurement import Measurement
from skwbic.numerics.checks import one_of

FACTORS = {
    "wbic": -2.0,
    "log_marginal_likelihood": 1.0,
    "bic": -2.0,
    "aic": -2.0,
    "aicc": -2.0,
    "cp": -2.0,
    "looic": -2.0,
    "waic": -2.0,
    "learning_coefficient": 1.0,
}
"""What a score is multiplied by to give the customary value."""
PENALISED = ("bic", "aic", "aicc")
POINTWISE = ("looic", "waic")
SELECTION_CRITERIA = tuple(name for name in FACTORS if name != "learning_coefficient")


class _Numbers(NamedTuple):
    value: float
    score: float
    score_error: float


class Estimate(_Numbers):
    """A criterion of a fitted model. It unpacks as its three numbers.

    Attributes
    ----------
    value : float
        On the criterion's customary scale. An information criterion is -2 x `score`, and lower
        is better; the log marginal likelihood and the learning coefficient equal `score`.
    score : float
        In nats; larger is better.
    score_error : float
        The Monte Carlo standard error of `score`; 0 for a closed form, and NaN if unmixed.
    status : str
        "exact"; "approximate", if it has a bias that the error does not cover; "converged";
        "short" of `tol`; or "unmixed".
    """

    status: str = "exact"


def as_estimate(name: str, found: Measurement) -> Estimate:
    """Attach the customary value to a score."""
    score = float(found.value)
    estimate = Estimate(FACTORS[name] * score, score, float(found.standard_error))
    estimate.status = found.status
    return estimate


def selection_criterion(name: str) -> str:
    """Return `name` if models can be chosen by it."""
    return one_of(name, "criterion", SELECTION_CRITERIA)
