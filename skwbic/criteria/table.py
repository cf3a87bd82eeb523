"""The criteria by name, and the one conversion between nats and each name's custom."""

from typing import NamedTuple

from skwbic.models.checks import one_of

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
POINTWISE = ("looic", "waic")
SELECTION_CRITERIA = tuple(name for name in FACTORS if name != "learning_coefficient")


class Estimate(NamedTuple):
    """A criterion of a fitted model.

    Attributes
    ----------
    value : float
        On the criterion's customary scale. An information criterion is -2 x `score`, and lower
        is better; the log marginal likelihood and the learning coefficient equal `score`.
    score : float
        In nats; larger is better.
    score_error : float
        The Monte Carlo standard error of `score`; 0 for a closed form.
    """

    value: float
    score: float
    score_error: float


def as_estimate(name: str, score: float, error: float = 0.0) -> Estimate:
    """Attach the customary value to a score."""
    return Estimate(FACTORS[name] * float(score), float(score), float(error))


def selection_criterion(name: str) -> str:
    """Return `name` if models can be chosen by it."""
    return one_of(name, "criterion", SELECTION_CRITERIA)
