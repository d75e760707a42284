"""The options of a regression, checked."""

from collections.abc import Iterable, Mapping
from typing import Any

from latentia.core.text import listing
from latentia.data.table import Table, heading
from latentia.engine.settings import check_choice, check_number
from latentia.errors import InputError, InputTypeError
from latentia.models.structure import Spec

RESPONSES = ("gaussian", "poisson", "binomial", "negative_binomial")
HIGHEST_DEGREE = 10
OPTIONS: dict[str, Any] = {
    "family": "gaussian",
    "zero_inflated": False,
    "common": None,
    "equal_scale": False,
    "random": None,
    "degree": None,
}


def degrees_of(spec: Spec, predictors: Table) -> tuple[int, ...]:
    """For each predictor, or for none if all are 1."""
    given = spec["degree"] or {}
    if not isinstance(given, Mapping):
        raise InputTypeError(f"degree must be a dict such as {{'age': 2}}, not {given!r:.60}.")
    keys = list(predictors.keys)
    for key, degree in given.items():
        if key not in keys:
            known = listing("predictor", list(map(repr, keys)) or ["(none)"], most=30)
            raise InputError(f"degree names {key!r}, which is not among the {known}.")
        check_number(f"The degree of {key!r}", degree, 1)
        if degree > HIGHEST_DEGREE or keys.index(key) in predictors.levels:
            raise InputError(
                f"A degree is for numbers, and at most {HIGHEST_DEGREE}, unlike {key!r}'s."
            )
    return tuple(int(given.get(key, 1)) for key in keys) if given else ()


def emission_options(spec: Spec) -> dict[str, Any]:
    """Those that are not at their defaults. The "degree" must be what `degrees_of` gave."""
    check_choice("family", family := spec["family"], RESPONSES)
    own = {name: _terms(name, spec.options.get(name)) for name in ("common", "random")}
    if own["random"] and (family != "gaussian" or spec["noise"]):
        raise InputError(
            "Random effects need family='gaussian' and no noise component. For counts, write an "
            "lt.JointModel."
        )
    if spec["equal_scale"] and family in ("poisson", "binomial"):
        raise InputError(f"The {family} family has no scale to be equal.")
    degrees = list(spec.options.get("degree", ()))
    options = own | {"equal_scale": bool(spec["equal_scale"]), "degrees": degrees}
    return {"response": family} | {name: value for name, value in options.items() if value}


def _terms(option: str, given: Any) -> list[str]:
    """A position stands for a column that has no name."""
    terms = [given] if isinstance(given, str) else () if given is None else given
    if not isinstance(terms, Iterable):
        raise InputTypeError(f"{option} must be a list of terms, not {given!r:.60}.")
    return [heading(term) for term in terms]
