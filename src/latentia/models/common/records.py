"""Emissions and designs, as a saved file holds them. See docs/saving.md."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import numpy as np

from latentia.data.table import Key, Level
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.families.base.priors import PriorOptions
from latentia.models.common.emissions import Emissions
from latentia.models.structure import OwnFamilies

type _Count = Annotated[int, msgspec.Meta(gt=0)]


class DesignRecord(TypedDict):
    role: str
    keys: tuple[Key, ...]
    levels: tuple[tuple[Level, ...], ...]
    facts: dict[str, np.ndarray]


class EmissionRecord(TypedDict):
    family: str
    own_family: bool
    columns: tuple[int, ...]
    keys: tuple[Key, ...]
    options: dict[str, Any]
    title: str
    facts: dict[str, np.ndarray]
    levels: tuple[tuple[Level, ...], ...]


class PriorRecord(TypedDict):
    weight_concentration: float
    rows: float | None
    mean: Any
    mean_precision: float | None
    degrees_of_freedom: float | None
    covariance: Any


class FamilyRecord(TypedDict):
    """Of a whole structure."""

    keys: tuple[Key, ...]
    named: dict[str, list[str]]
    library: str | None
    emissions: list[EmissionRecord]
    n_components: int
    zero_inflated: bool
    noise: bool
    fixed: dict[str, np.ndarray]
    prior: PriorRecord | None
    covariates: DesignRecord | None
    classes: tuple[Level, ...]
    subjects: NotRequired[tuple[_Count, _Count]]
    n_mix: NotRequired[_Count]
    zeros_within: NotRequired[bool]


def design_record(design: Design) -> DesignRecord:
    return DesignRecord(
        role=design.role, keys=design.keys, levels=design.levels, facts=design.facts
    )


def design_from(record: DesignRecord) -> Design:
    return _checked_design(
        Design(record["role"], record["keys"], record["levels"], record["facts"])
    )


def _checked_design(design: Design) -> Design:
    if not all(isinstance(key, str | int) for key in design.keys):
        raise ValueError("its design has the wrong columns")
    size = len(design.terms)
    wanted = {"centre": (size,), "whitener": (size, size), "reach": (size + 1,)}
    if any(design.facts[name].shape != shape for name, shape in wanted.items()):
        raise ValueError("its design has the wrong shapes")
    return design


def emissions_record(emissions: Emissions) -> dict[str, Any]:
    """Their keys of a `FamilyRecord`."""
    prior = emissions.prior
    return {
        "emissions": [_emission_record(emission) for emission in emissions],
        "n_components": emissions.n_components,
        "zero_inflated": emissions.zero_inflated,
        "noise": emissions.noise,
        "fixed": emissions.fixed,
        "prior": prior and {name: getattr(prior, name) for name in PriorRecord.__annotations__},
        **({"n_mix": emissions.n_mix} if emissions.n_mix > 1 else {}),
        **({"zeros_within": True} if emissions.zeros_within else {}),
    }


def _emission_record(emission: Emission) -> EmissionRecord:
    law = emission.distribution
    return EmissionRecord(
        family=emission.family,
        own_family=law is not None and not type(law).__module__.startswith("latentia."),
        columns=emission.columns,
        keys=emission.keys,
        options=dict(emission.options),
        title=emission.title,
        facts=emission.facts,
        levels=emission.levels,
    )


def emissions_from(
    record: FamilyRecord, make: Callable[..., Emission], own: OwnFamilies
) -> Emissions:
    each = tuple(
        make(
            one["family"],
            distribution=own(one["family"]) if one["own_family"] else None,
            columns=one["columns"],
            keys=one["keys"],
            options=one["options"],
            title=one["title"],
            facts=one["facts"],
            levels=one["levels"],
        )
        for one in record["emissions"]
    )
    covered, keys = sorted({j for emission in each for j in emission.columns}), record["keys"]
    # A regression's second column of y, if any, only gives its trials.
    n_modelled = 1 if each[0].design and len(covered) == 1 else len(keys)
    if covered != list(range(n_modelled)) or record["n_components"] < 1:
        raise ValueError("its columns or components do not add up")
    for emission in each:
        _check_emission(emission, keys)
    prior = None if record["prior"] is None else PriorOptions.of(record["prior"])
    return Emissions(
        each,
        record["n_components"],
        record["zero_inflated"],
        record["noise"],
        record["fixed"],
        prior,
        record.get("n_mix", 1),
        record.get("zeros_within", False),
    )


def _check_emission(emission: Emission, keys: Sequence[Key]) -> None:
    facts, n_kept = emission.facts, len(getattr(emission, "kept", emission.columns))
    if emission.keys != tuple(keys[j] for j in emission.columns):
        raise ValueError("its columns do not add up")
    if design := emission.design:
        _checked_design(design)
    if len(emission.levels[0]) not in (0, 2) if design else emission.levels and emission.averages:
        raise ValueError("it has the wrong levels")
    if not all(isinstance(emission.options.get(n, 0), int | float) for n in ("ridge", "n_factors")):
        raise ValueError("its options are not numbers")
    shapes = {"floor": (n_kept,), "scale": (n_kept,), "n_flat": (), "has_gaps": (), "entries": ()}
    if any(facts[name].shape != shapes[name] for name in shapes.keys() & facts.keys()):
        raise ValueError("its facts have the wrong shapes")
