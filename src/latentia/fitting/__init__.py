"""Whole jobs for any structure: a spec and data go in, and a `Fitted` comes out."""
