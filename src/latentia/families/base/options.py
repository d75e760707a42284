"""The families that take options, as users write them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from latentia.core.errors import InputError
from latentia.engine.settings import check_number


@dataclass(frozen=True)
class FamilyOptions:
    name: ClassVar[str]


@dataclass(frozen=True)
class Gaussian(FamilyOptions):
    """Jointly Gaussian columns. With no `covariance_type`, that of the estimator."""

    covariance_type: str | None = None
    name = "gaussian"


@dataclass(frozen=True)
class LogNormal(FamilyOptions):
    """Columns whose logarithms are jointly Gaussian."""

    covariance_type: str | None = None
    name = "lognormal"


@dataclass(frozen=True)
class StudentT(FamilyOptions):
    """Jointly Student-t columns. With no `df`, each component's is estimated."""

    covariance_type: str | None = None
    df: float | None = None
    name = "student_t"

    def __post_init__(self) -> None:
        if self.df is not None:
            check_number("df", self.df, 1e-3)


@dataclass(frozen=True)
class Binomial(FamilyOptions):
    """Successes in `trials`: a whole number, or the name of the column that holds them."""

    trials: int | str | None = None
    name = "binomial"

    def __post_init__(self) -> None:
        if not isinstance(self.trials, str | None):
            check_number("trials", self.trials, 1)


@dataclass(frozen=True)
class Censored(FamilyOptions):
    """One Gaussian measurement that is known only to lie in an interval.

    For two columns, they are the lower and upper ends, with NaN or infinity for an open one. For
    one column, a value at or beyond `lower` or `upper` is censored there; each value is the
    middle of a bin of `width`; or it stands for the bin between the `edges` around it.
    """

    lower: float | None = None
    upper: float | None = None
    width: float | None = None
    edges: Sequence[float] | None = None
    covariance_type: str | None = None
    name = "censored"

    def __post_init__(self) -> None:
        for name, least in ("lower", -1e100), ("upper", -1e100), ("width", 1e-100):
            if (value := getattr(self, name)) is not None:
                check_number(name, value, least)
        if (-math.inf if self.lower is None else self.lower) >= (
            math.inf if self.upper is None else self.upper
        ):
            raise InputError(f"lower must be below upper, not {self.lower} and {self.upper}.")
        if self.edges is not None:
            object.__setattr__(self, "edges", edges := tuple(map(float, self.edges)))
            if len(edges) < 3 or not all(a < b for a, b in pairwise(edges)):
                raise InputError(f"edges must be at least three rising numbers, not {edges}.")
            if (self.lower, self.upper, self.width) != (None, None, None):
                raise InputError(
                    "edges go alone. For an open bin, make the first or the last infinite."
                )


@dataclass(frozen=True)
class Factors(FamilyOptions):
    """Jointly Gaussian columns with a covariance of low rank plus noise, for many columns.

    With `shared_noise`, a component has one noise variance for all of them.
    """

    n_factors: int = 1
    shared_noise: bool = False
    name = "factors"

    def __post_init__(self) -> None:
        check_number("n_factors", self.n_factors, 1)


FAMILY_OPTIONS = {
    kind.name: kind for kind in (Gaussian, LogNormal, StudentT, Binomial, Censored, Factors)
}
