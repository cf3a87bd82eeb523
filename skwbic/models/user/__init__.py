"""Models whose likelihood is the user's code."""
