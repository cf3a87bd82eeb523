"""Histograms and Markov chains."""
