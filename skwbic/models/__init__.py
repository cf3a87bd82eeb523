"""A package for each family of models, with its mathematics and its own moves."""
