"""From anything that a user holds to batches."""
