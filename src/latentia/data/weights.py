"""What the user's weights mean: counts of rows, or sampling weights of no particular scale."""

import math
from typing import Literal, NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.errors import InputError

WEIGHT_TYPES = ("counts", "sampling")


class WeightSums(NamedTuple):
    """Of the rows that have a seen cell."""

    total: float = 0.0
    norm: float = 0.0
    """The root of the sum of squares, which unlike that sum cannot underflow."""
    has_fractions: bool = False

    @classmethod
    def of(cls, weights: Array) -> WeightSums:
        largest = weights.max(initial=0) or 1.0
        norm = largest * math.sqrt(np.square(weights / largest).sum())
        return cls(float(weights.sum()), float(norm), bool((weights % 1).any()))

    def plus(self, other: WeightSums) -> WeightSums:
        norm = math.hypot(self.norm, other.norm)
        return WeightSums(self.total + other.total, norm, self.has_fractions or other.has_fractions)


class Weighting(NamedTuple):
    """It is settled once, from all the user's rows. Samples, folds and resamples inherit it."""

    kind: Literal["counts", "sampling"] | None = None
    """One of `WEIGHT_TYPES`. None leaves it to the weights, and stays None if they are whole."""
    scale: float | None = None
    """What the user's weights have been multiplied by, or None until that is settled."""

    @property
    def is_sampling(self) -> bool:
        return self.kind == "sampling"

    def settled(self, sums: WeightSums) -> Weighting:
        """Sampling weights are scaled to add up to the effective sample size (Kish, 1965)."""
        if sums.total and (self.is_sampling or (self.kind is None and sums.has_fractions)):
            return Weighting("sampling", sums.total / sums.norm / sums.norm)
        return Weighting(self.kind, 1.0)

    def continued(self, asked: Weighting, sums: WeightSums) -> Weighting:
        """For a later batch of a stream, which must keep the first one's kind and scale."""
        if asked.settled(sums).is_sampling != self.is_sampling:
            raise InputError(
                "One stream cannot mix counts and sampling weights. Give weight_type from its "
                "first batch on."
            )
        return self
