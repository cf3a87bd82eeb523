"""What a model offers, and the runs, errors and engines that measure it."""
