"""A JAX array as chunks, which come to the host one at a time."""

import sys
from dataclasses import dataclass, field
from typing import Any

from latentia.data import chunks
from latentia.data.chunks import Call, Chunks
lazy from latentia.data.device_pass import rows


@dataclass(frozen=True, eq=False, kw_only=True)
class DeviceChunks(Chunks):
    source: Any = field(repr=False)
    """The whole array, for a pass that can run where it is."""

    @property
    def is_freed(self) -> bool:
        return bool(self.source.is_deleted())  # as by donating it to a compiled function


def device_chunks(data: Any) -> DeviceChunks | None:
    """None unless `data` is a JAX array of rows. Whoever made one has loaded JAX."""
    is_jax = isinstance(data, getattr(sys.modules.get("jax"), "Array", ()))
    if not (is_jax and data.ndim in (1, 2) and data.size):
        return None
    n_rows = len(data)
    length = max(chunks.CHUNK_CELLS * n_rows // data.size, 1)
    spans = [(start, min(length, n_rows - start)) for start in range(0, n_rows, length)]
    items = [Call(rows, (data, *span)) for span in spans]
    return DeviceChunks(items, [size for _, size in spans], source=data)
