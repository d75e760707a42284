"""Calls into a user's JAX code: in float64, and with errors that name the user's line."""

import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import jax

from latentia.core.tree import Array, Tree
from latentia.data.whole import has_rows, is_bundle
from latentia.errors import InputError, ModelError

_LIBRARIES = (*sysconfig.get_paths().values(), str(Path(__file__).parents[2]))


def require_jax() -> None:
    if not find_spec("jax"):
        raise ModelError(
            "backend = 'jax' needs JAX. Install latentia with its extra 'jax', as in "
            "pip install '.[jax]', or run pip install jax."
        )


@contextmanager
def in_jax() -> Iterator[None]:
    """The precision is set for this thread and this call alone."""
    try:
        with jax.enable_x64(True):
            yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((own for own in frames[::-1] if not own.filename.startswith(_LIBRARIES)), None)
        where = f"Line {line.lineno} of {line.filename}, in {line.name}," if line else "The model"
        source = f" `{line.line}`" if line and line.line else ""
        cause = (
            "gives a JAX array to NumPy or SciPy. Use jax.numpy or jax.scipy"
            if isinstance(error, jax.errors.TracerArrayConversionError)
            else "needs the value of a JAX array, which compiled code does not have. Use jax.numpy "
            "in place of math or float, and jax.numpy.where in place of if or a mask"
        )
        raise ModelError(f"{where}{source} {cause}.") from error


class DataForm(NamedTuple):
    """All of the user's data but its arrays, for which code is compiled."""

    layout: Any
    constants: tuple[tuple[int, Any], ...]

    def filled(self, arrays: Any) -> Any:
        leaves = list(arrays)
        for place, constant in self.constants:
            leaves.insert(place, constant)
        return jax.tree.unflatten(self.layout, leaves)


def taken_apart(data: Any) -> tuple[DataForm, list[Array]]:
    """A frame becomes a dict of its columns. Columns of text, which JAX cannot hold, are None."""
    leaves, layout = jax.tree.flatten(_plain(data), lambda own: own is None)
    arrays = [own for own in leaves if isinstance(own, np.ndarray)]
    if not arrays:
        raise InputError("A JAX model needs arrays of numbers, and the data has none.")
    constants = ((i, own) for i, own in enumerate(leaves) if not isinstance(own, np.ndarray))
    return DataForm(layout, tuple(constants)), arrays


def _plain(data: Any) -> Any:
    if hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}
    if isinstance(data, Mapping):
        return {name: _plain(own) for name, own in data.items()}
    if is_bundle(data):
        return getattr(data, "_make", tuple)(map(_plain, data))
    if not has_rows(data):
        return data.item() if hasattr(data, "item") else data
    if (array := np.asarray(data)).dtype == object:
        with suppress(TypeError, ValueError):
            array = array.astype(np.float64)
    if array.dtype.kind == "f":
        return array.astype(np.float64, copy=False)
    return array if array.dtype.kind in "biu" else None


def to_numpy(values: Tree) -> Tree:
    return {
        name: np.asarray(own)[()] if isinstance(own, jax.Array) else own
        for name, own in values.items()
    }
