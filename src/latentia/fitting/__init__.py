"""Whole jobs, from a table to a fitted model. The estimators and the command both call these."""
