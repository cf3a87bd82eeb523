"""Assertions that many tests share."""


def assert_close_to(estimate, expected, *, slack=5e-4, max_error=0.1):
    """Assert that a sampled score is precise, and within 4 errors plus `slack` of `expected`."""
    assert estimate.score_error <= max_error
    assert abs(estimate.score - expected) <= 4 * estimate.score_error + slack, (estimate, expected)
