"""Reads data as users hold it."""
