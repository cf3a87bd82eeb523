"""The search that `WBICSelector()` makes with no arguments."""
