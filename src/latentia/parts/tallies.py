"""What the columns of every family that counts outcomes have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.data.tiles import Tile
from latentia.families.family import Family
from latentia.families.simplexes import Simplexes
from latentia.families.tallies import LEAST_PROBABILITY, Tallies
from latentia.parts.part import Part
from latentia.parts.priors import PriorOptions, dirichlet
from latentia.protocols import Prior
from latentia.tree import Array

N_QUANTILES = 200  # of the rows' totals, which are kept for sampling


@dataclass(frozen=True)
class TallyPart(Part):
    is_discrete = True

    def _simplexes(self, sizes: Any, given: list[Array | None]) -> Simplexes:
        """`given` has each group's fixed probabilities, if any."""
        held, sizes = None, np.array(sizes)
        if known := [values for values in given if values is not None]:
            pairs = zip(given, sizes, strict=True)
            held = np.hstack(
                [np.full((len(known[0]), n), np.nan) if v is None else v for v, n in pairs]
            )
        return Simplexes(sizes, LEAST_PROBABILITY, held)

    def prior(self, options: PriorOptions, family: Family, sample: Tile, k: int) -> Prior:
        assert isinstance(family, Tallies)
        sizes = family.simplexes.sizes
        return dirichlet(
            family.simplexes,
            np.tile((options.rows / sizes).repeat(sizes), (k, 1)),
            "probabilities",
            "tallies",
        )


def quantiles(totals: Array) -> Array:
    return np.asarray(
        np.nanquantile(totals, (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES, method="nearest")
    )
