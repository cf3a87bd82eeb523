"""The engine for a posterior that has gradients and is roughly normal about its modes."""
