"""The door for a user's own model. It never loads Numba."""
