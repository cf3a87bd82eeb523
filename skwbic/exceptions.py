"""The errors and warnings that skwbic raises."""


class UndefinedCriterionError(ValueError, AttributeError):
    """A criterion does not exist for this model, prior or data.

    It is an `AttributeError` too, so `hasattr(model, "bic_")` answers instead of raising.
    """


class CriterionWarning(UserWarning):
    """A criterion is undefined, or is used where it is known to mislead."""
