"""A fitted model as a file. docs/saving.md describes the format."""
