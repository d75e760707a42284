"""Files that are written whole or not at all."""

import os
import stat
import uuid
from collections.abc import Callable
from pathlib import Path

from latentia.errors import InputError


def check_writable(path: Path) -> None:
    """A draft could replace anything, even what may not be written to."""
    target = path.resolve()
    if path.is_dir():
        why = "it is a folder"
    elif not target.parent.is_dir():
        why = f"there is no folder {path.parent}"
    elif path.exists() and not path.is_file():
        why = "it is a pipe or a device"
    elif path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        why = "it is read-only"
    elif not os.access(target.parent, os.W_OK):
        why = "its folder is read-only"
    else:
        return
    raise InputError(f"Cannot write {path}: {why}.")


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """`write` fills a temporary file with the same suffix, which then replaces `path`."""
    check_writable(path)
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        draft.touch(0o666 if mode is None else 0o600)  # never more open than its target
        write(draft)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
