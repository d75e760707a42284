"""The built-in families. Each is the module of `latentia.families` that has its name.

That module defines `FAMILY`: a `Distribution` for independent columns, or else an `Emission`
class. If the family takes options, it also defines `OPTIONS`, a `FamilyOptions` class. A module is
loaded on first use, since a plain Gaussian needs none of SciPy's special functions.
"""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

from latentia import families
from latentia.engine.settings import check_choice
from latentia.families.base.columnwise_emission import ColumnwiseEmission
from latentia.families.base.distribution import Distribution
from latentia.families.base.emission import Emission
from latentia.families.base.options import FamilyOptions

# A regression is chosen by its estimator, and not by name.
FAMILIES = tuple(
    module.name
    for module in pkgutil.iter_modules(families.__path__)
    if module.name not in ("base", "regression")
)


def _module(family: str) -> ModuleType:
    check_choice("Each family", family, FAMILIES)
    return import_module(f"{families.__name__}.{family}")


def make_emission(family: str, distribution: Distribution | None = None, **fields: Any) -> Emission:
    """Of the built-in family with this name, or else of a user's own `distribution`."""
    found = distribution or _module(family).FAMILY
    if isinstance(found, Distribution):
        return ColumnwiseEmission(family, distribution=found, **fields)
    emission: Emission = found(family, **fields)
    return emission


def is_joint(family: str) -> bool:
    found = _module(family).FAMILY
    return not isinstance(found, Distribution) and found.is_joint


def options_class(name: str) -> type[FamilyOptions]:
    """The class of a family's options. If it takes none, the error lists the families that do."""
    if name not in FAMILIES or not hasattr(_module(name), "OPTIONS"):
        with_options = [family for family in FAMILIES if hasattr(_module(family), "OPTIONS")]
        check_choice("A family with options", name, with_options)
    found: type[FamilyOptions] = _module(name).OPTIONS
    return found
