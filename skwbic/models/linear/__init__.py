"""Regression with normal noise."""
