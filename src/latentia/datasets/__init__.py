"""Small public-domain tables, as Polars frames."""

from importlib.resources import files

import polars as pl


def heights() -> pl.DataFrame:
    """Francis Galton's heights of 934 adult children (1886): `height_cm` and `sex`.

    Exported from `GaltonFamilies` in the
    R package HistData, with inches times 2.54.
    """
    return _read("heights")


def faithful() -> pl.DataFrame:
    """272 eruptions of the Old Faithful geyser: `eruptions` and `waiting`, both in minutes.

    From Härdle (1991) and Azzalini and Bowman (1990), exported from R's `faithful`.
    """
    return _read("faithful")


def _read(name: str) -> pl.DataFrame:
    return pl.read_csv((files(__name__) / f"{name}.csv").read_bytes())
