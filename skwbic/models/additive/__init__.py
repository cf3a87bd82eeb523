"""Additive models: fixed effects, curves, interactions and groups, under any family."""
