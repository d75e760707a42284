"""A fitted model as a file: a ZIP of one JSON document and NumPy arrays, with no pickle.

docs/saving.md describes the format.
"""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latentia import __version__
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.engine.stopping import Reason
from latentia.errors import InputError, InputTypeError
from latentia.families.distribution import Distribution
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.schema import Schema
from latentia.fitting.subject import MixtureSubject
from latentia.inference.fit import Fit, Forgotten
from latentia.inference.uncertainty import Uncertainty
from latentia.parts.assign import FAMILIES, make_part
from latentia.parts.choices import CHOICES, Choice
from latentia.parts.design import Design
from latentia.parts.priors import PriorOptions
from latentia.writing import write_whole

FORMAT, VERSION, DOCUMENT = "latentia model", 1, "model.json"
_COUNTS = ("n_rows", "total_weight", "n_missing", "n_labelled", "charge")


class Saved(NamedTuple):
    fit: MixtureFit
    settings: dict[str, Any]
    """The arguments of the estimator's constructor."""


def save(path: str | os.PathLike[str], fit: MixtureFit, settings: Mapping[str, Any]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"A model is saved to a path, not to {path!r:.60}.")
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    document |= _encoded({"settings": dict(settings), **_describe(fit)}, arrays)

    def write(draft: Path) -> None:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
            for index, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    write_whole(Path(path), write)


def _describe(fit: MixtureFit) -> dict[str, Any]:
    schema, result = fit.schema, fit.result
    parts = [
        {
            field.name: getattr(part, field.name)
            for field in fields(part)
            if field.name != "distribution"
        }
        | {
            "own_family": part.family not in (*FAMILIES, "regression")
            or _is_users(part.distribution)
        }
        for part in schema.parts
    ]
    model = {field.name: getattr(schema, field.name) for field in fields(schema)} | {
        "parts": parts,
        "covariates": schema.covariates and _fields(schema.covariates),
        "prior": schema.prior and _fields(schema.prior),
    }
    outcome = {
        name: getattr(result, name)
        for name in ("log_likelihood", "log_prior", "history", "n_passes", "path")
    }
    outcome |= {
        "reason": str(result.reason),
        "search": asdict(result.search),
        "warnings": fit.warnings,
    }
    return {
        "model": model,
        "params": fit.density.params,
        "data": {name: getattr(fit, name) for name in _COUNTS},
        "result": outcome,
        "errors": [_fields(found) for found in result.assessed.values()],
    }


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _is_users(distribution: Distribution | None) -> bool:
    return distribution is not None and not type(distribution).__module__.startswith("latentia.")


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    """What JSON has no form for becomes an object with one key, which starts with $."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encoded(item, arrays) for key, item in value.items()}
        return {"$dict": [[_encoded(part, arrays) for part in pair] for pair in value.items()]}
    if isinstance(value, list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"$tuple": _encoded(list(value), arrays)}
    if isinstance(value, Choice):
        return {"$family": [value.name, _encoded(_fields(value), arrays)]}
    if isinstance(value, Distribution):
        return {"$own_family": value.name}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    array = np.asarray(value)
    arrays.append(array.astype(np.float64) if array.dtype == object else array)
    return {"$array": f"{len(arrays) - 1}.npy"}


def load(path: str | os.PathLike[str], families: Iterable[Distribution] = ()) -> Saved:
    given = [families] if isinstance(families, Distribution) else families
    own = {family.name: family for family in given}
    try:
        with zipfile.ZipFile(path) as archive:
            if any(
                member.compress_type != zipfile.ZIP_STORED
                and member.file_size > 1000 * max(member.compress_size, 1000)
                for member in archive.infolist()
            ):
                raise ValueError("it expands too far")
            header = json.loads(text := archive.read(DOCUMENT))
            _check_version(header, path)
            document = json.loads(text, object_hook=_decoder(archive, own))
        with np.errstate(all="ignore"):
            return Saved(_rebuilt(document, own), dict(document["settings"]))
    except _Unreadable:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a latentia model ({type(error).__name__}: {error})."
        ) from None


class _Unreadable(InputError):  # noqa: N818
    """The file is sound, but cannot be opened as it was asked to be."""


_DAMAGE = (
    zipfile.BadZipFile, zlib.error, ArithmeticError, AssertionError, AttributeError, EOFError,
    LookupError, MemoryError, OSError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


def _check_version(header: Any, path: Any) -> None:
    if header["format"] != FORMAT or not header["version"] >= 1:
        raise ValueError("its format is unknown")
    if header["version"] > VERSION:
        raise _Unreadable(
            f"{path} has format version {header['version']}, and latentia {__version__} reads up "
            "to "
            f"{VERSION}. Upgrade to latentia {header.get('written_by')} or later."
        )


def _own_family(name: str, own: Mapping[str, Distribution]) -> Distribution:
    if name not in own:
        raise _Unreadable(
            f"The model has your own family {name!r}, and a file holds no code. Load it with "
            f"lt.load(path, families=[{name}()])."
        )
    return own[name]


def _decoder(
    archive: zipfile.ZipFile, own: Mapping[str, Distribution]
) -> Callable[[dict[str, Any]], Any]:
    def array(name: str) -> np.ndarray:
        with archive.open(name) as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if (
                member.read(1) or values.dtype.kind not in "biuf"
            ):  # the end is where the checksum is tested
                raise ValueError(f"{name} is not an array of numbers")
        return np.array(values, values.dtype.newbyteorder("="), order="C")

    readers: dict[str, Callable[[Any], Any]] = {
        "$float": float,
        "$dict": dict,
        "$tuple": tuple,
        "$array": array,
        "$family": lambda pair: CHOICES[pair[0]](**pair[1]),
        "$own_family": lambda name: _own_family(name, own),
    }

    def decode(record: dict[str, Any]) -> Any:
        key = next(iter(record), "")
        return readers[key](record[key]) if key.startswith("$") else record

    return decode


def _rebuilt(document: dict[str, Any], own: Mapping[str, Distribution]) -> MixtureFit:
    model, outcome = dict(document["model"]), dict(document["result"])
    model["parts"] = tuple(
        make_part(
            distribution=_own_family(part["family"], own) if part.pop("own_family") else None,
            **part,
        )
        for part in model["parts"]
    )
    model["covariates"] = model["covariates"] and Design(**model["covariates"])
    model["prior"] = model["prior"] and PriorOptions(**model["prior"])
    schema, n_jobs = Schema(**model), document["settings"].get("n_jobs")
    density = Density(schema, document["params"], n_jobs)
    _check_shapes(density)
    search = SearchReport(**outcome["search"])
    outcome |= {
        "reason": Reason(outcome["reason"]),
        "search": replace(
            search, others=tuple(OtherMaximum(**other) for other in outcome["search"]["others"])
        ),
    }
    errors = [Uncertainty(**found) for found in document["errors"]]
    warnings = outcome.pop("warnings")
    result = Fit(
        **outcome, params=density.params, subject=MixtureSubject(schema, n_jobs), data=Forgotten,
        assessed={(found.method, found.level): found for found in errors},
    )  # fmt: skip
    return MixtureFit(density, result, **document["data"], warnings=warnings)


def _check_shapes(density: Density) -> None:
    """The kernels trust the shapes that they are given, so a file must not choose them."""
    schema = density.schema
    model = schema.model()
    if not 0 < schema.n_components <= density.size == model.size:
        raise ValueError("its components do not add up")
    if (
        sorted({j for part in schema.parts for j in part.columns})
        != list(range(len(schema.keys)))[: 1 if schema.is_regression else None]
    ):
        raise ValueError("its columns do not add up")
    expected: dict[str, tuple[int, ...]] = {"weights": (model.size,)}
    if schema.covariates:
        expected["gate.coefficients"] = (model.size, len(schema.covariates.terms) + 1)
    for part, slot in zip(schema.parts, schema.slots, strict=True):
        expected |= {
            slot.prefix + n: s
            for n, s in slot.family.shapes(schema.size_of(part), len(slot.columns)).items()
        }
    if expected != {name: leaf.shape for name, leaf in density.params.items()}:
        raise ValueError("its parameters have the wrong shapes")
    if not all(
        leaf.dtype == np.float64 and np.isfinite(leaf).all() for leaf in density.params.values()
    ):
        raise ValueError("its parameters are not finite numbers")
    density.publish()
