"""Selectors and scorers, which compare fitted estimators."""
