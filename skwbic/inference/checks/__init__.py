"""Checks of a fit against its data, on quantile residuals."""
