"""A number that knows how far it can be trusted."""

from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

SURE = 4.0
"""The number of standard errors that settles a comparison."""

Status: TypeAlias = Literal["exact", "approximate", "converged", "short", "unmixed", "undefined"]


class Quantity(Enum):
    """What a run can measure. The first three are of prior x L**beta."""

    MEAN = "E[log L]"
    LEARNING_COEFFICIENT = "beta² Var[log L]"
    LOG_EVIDENCE = "the log of its integral"
    PREDICTIVE = "a sum of the rows' predictive scores"


class Measurement(NamedTuple):
    """A number in nats, with its Monte Carlo error and its status.

    "exact" has no error. "approximate" has a bias that `error` does not cover. "converged" and
    "short" come from mixed chains, and have or have not met `tol`. "unmixed" is a guess, whose
    `error` is only the spread between walkers. "undefined" is -inf.
    """

    value: float
    error: float = 0.0
    status: Status = "exact"
    notes: tuple[str, ...] = ()
    """What the user should be told."""

    @classmethod
    def undefined(cls, reason: str) -> "Measurement":
        """Return the score of a candidate that has none."""
        return cls(-np.inf, np.nan, "undefined", (reason,))

    def noted(self, note: str | None, status: Status | None = None) -> "Measurement":
        """Add a note, and take the `status` that goes with it. No note changes nothing."""
        if not note:
            return self
        return self._replace(notes=(*self.notes, note), status=status or self.status)

    @property
    def note(self) -> str:
        """All the notes."""
        return " ".join(self.notes)

    @property
    def is_pending(self) -> bool:
        """Whether more sampling is needed."""
        return self.status in ("short", "unmixed")

    @property
    def standard_error(self) -> float:
        """`error` if it is one, else NaN."""
        return np.nan if self.status == "unmixed" else self.error

    def is_below(self, floor: float) -> bool:
        """Whether the true value is surely less than `floor`. A guess is never sure."""
        return floor == np.inf or self.value + SURE * self.standard_error < floor
