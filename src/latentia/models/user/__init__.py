"""A user's own model. Nothing here loads Numba."""
