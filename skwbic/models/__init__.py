"""The mathematics, in NumPy and SciPy only."""
