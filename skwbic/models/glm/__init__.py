"""Regression under any family, with no penalised terms."""
