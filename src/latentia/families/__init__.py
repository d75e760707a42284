"""Distributions of a row given its component. A family handles all components at once."""
