"""Finite mixtures: each row has a component of its own."""
