"""The one place for compiler settings."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any, cast

import numba
from numba.core import caching, event

# Not all of fastmath: its other flags let the compiler assume that nothing is NaN or infinite.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
}
_SHARED_FILES = "jit.py", "simd.py", "diagonal.py"  # whose code is compiled into other files' too
_SHARED_SOURCE = hashlib.sha256(
    b"".join((files(__package__) / name).read_bytes() for name in _SHARED_FILES)
).hexdigest()[:8]


class _ForgivingCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own stops every run once a file is damaged, or the disk is full."""

    def load_overload(self, signature: object, context: object) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise any error
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    # Numba notices edits to a kernel's own file only, and names its cache after the function.
    function.__qualname__ += f"_{_SHARED_SOURCE}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writeable
        dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for inner loops, where a call's reference counting would cost more than its work."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _: object) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_first_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel has to be compiled, and not if all come from the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
