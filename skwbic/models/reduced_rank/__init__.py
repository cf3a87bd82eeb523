"""Regression of several outputs on a few factors."""
