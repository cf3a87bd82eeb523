"""The criteria, and what a fitted model keeps in order to compute them."""
