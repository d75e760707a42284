"""Turns arrays, frames, scans and Dask collections into batches of rows."""
