"""The scikit-learn faces: they validate, build a model and keep results."""
