"""The container: a ZIP of one JSON document and NumPy arrays, with no pickle."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from latentia.core.version import __version__
from latentia.core.writing import write_whole
from latentia.errors import InputError, InputTypeError
from latentia.families.base.catalogue import options_class
from latentia.families.base.distribution import Distribution
from latentia.families.base.options import FamilyOptions

FORMAT, VERSION, DOCUMENT = "latentia model", 3, "model.json"


def write_archive(path: str | os.PathLike[str], contents: Mapping[str, Any]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"A model is saved to a path, not to {path!r:.60}.")
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    document |= _encoded(contents, arrays)

    def write(draft: Path) -> None:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
            for index, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    write_whole(Path(path), write)


def is_archive(path: str | os.PathLike[str]) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, DOCUMENT).exists()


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
    if isinstance(value, FamilyOptions):
        return {"$family": [value.name, _encoded(asdict(value), arrays)]}
    if isinstance(value, Distribution):
        return {"$own_family": value.name}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    array = np.asarray(value)
    arrays.append(array.astype(np.float64) if array.dtype == object else array)
    return {"$array": f"{len(arrays) - 1}.npy"}


def read_archive[Model](
    path: str | os.PathLike[str],
    own: Mapping[str, Distribution],
    build: Callable[[dict[str, Any]], Model],
) -> Model:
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
            return build(document)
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
            f"to {VERSION}. Upgrade to latentia {header.get('written_by')} or later."
        )


def own_family(name: str, own: Mapping[str, Distribution]) -> Distribution:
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
        "$family": lambda pair: options_class(pair[0])(**pair[1]),
        "$own_family": lambda name: own_family(name, own),
    }

    def decode(record: dict[str, Any]) -> Any:
        key = next(iter(record), "")
        return readers[key](record[key]) if key.startswith("$") else record

    return decode
