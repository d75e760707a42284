"""Users' files, and saved models."""
