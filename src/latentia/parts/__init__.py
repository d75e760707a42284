"""A family bound to a user's columns: how it reads them, and how its results are named."""
