"""Regressions whose coefficients switch with the state of a Markov chain."""
