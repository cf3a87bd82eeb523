"""A candidate: how it is made, fitted, and seen through its wrappers."""
