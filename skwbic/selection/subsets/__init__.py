"""`SubsetSelector` and its parts."""
