"""Files that are written whole or not at all."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path

from latentia.errors import InputError


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """`write` fills a temporary file with the same suffix, which then replaces `path`."""
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        write(draft)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()
