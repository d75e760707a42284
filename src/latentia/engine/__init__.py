"""EM, written once. Nothing here knows any model, or loads Numba."""
