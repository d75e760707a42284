"""Polars' threads do not survive a fork, and a child that waits for them hangs."""

import os
lazy from contextlib import suppress
lazy from pathlib import Path

_had_threads = False
_is_orphaned = False


def _look_for_threads() -> None:
    global _had_threads
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has just ended
            _had_threads |= name.read_bytes().startswith(b"polars-")


def _inherit() -> None:
    global _is_orphaned
    _is_orphaned = _had_threads


def require_polars() -> None:
    """Raises where a call to Polars would never return."""
    if _is_orphaned:
        raise RuntimeError(
            "Polars, which reads the data, cannot run in a process that was forked after it had "
            'been used. Start processes with multiprocessing.get_context("spawn").'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_threads, after_in_child=_inherit)
