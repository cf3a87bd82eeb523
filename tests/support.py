"""Assertions that many tests share."""

from math import hypot


def assert_close_to(estimate, expected, *, slack=5e-4, max_error=0.1):
    """Assert that a sampled score is precise, and within 4 errors plus `slack` of `expected`."""
    assert estimate.score_error <= max_error
    assert abs(estimate.score - expected) <= 4 * estimate.score_error + slack, (estimate, expected)


def assert_agree(first, second, *, shift=0.0, max_error=0.1):
    """Assert that two sampled scores are precise, and `shift` apart within 4 of their errors."""
    assert max(first.score_error, second.score_error) <= max_error
    error = hypot(first.score_error, second.score_error)
    assert abs(first.score - second.score - shift) <= 4 * error, (first, second)
