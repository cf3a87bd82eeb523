"""The engine for a posterior over subsets."""
