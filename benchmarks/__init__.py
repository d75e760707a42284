"""Timings beside other tools. Run `python -m benchmarks --help`."""
