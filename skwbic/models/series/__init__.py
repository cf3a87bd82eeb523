"""Ordered rows: autoregressive errors, and changes from one stretch to the next."""
