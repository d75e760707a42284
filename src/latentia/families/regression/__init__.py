"""Regression as a family: a response, given its predictors."""
