"""The built-in families, by name. Each is the `FAMILY` of the module with that name.

A module is loaded on first use, since a plain Gaussian needs none of SciPy's special functions.
"""

import pkgutil
from importlib import import_module
from typing import Any

from latentia import families
from latentia.engine.settings import check_choice
from latentia.families.base.columnwise_emission import ColumnwiseEmission
from latentia.families.base.distribution import Distribution
from latentia.families.base.emission import Emission

# A regression is chosen by its estimator, and not by name.
FAMILIES = tuple(
    module.name
    for module in pkgutil.iter_modules(families.__path__)
    if module.name not in ("base", "regression")
)


def make_emission(family: str, distribution: Distribution | None = None, **fields: Any) -> Emission:
    """`distribution` is a user's own."""
    if distribution is None:
        check_choice("Each family", family, FAMILIES)
    found = distribution or import_module(f"latentia.families.{family}").FAMILY
    if isinstance(found, Distribution):
        return ColumnwiseEmission(family, distribution=found, **fields)
    emission: Emission = found(family, **fields)
    return emission
