"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` only if the block finishes."""
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        # A pipe or device cannot be replaced, only written to.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    require_writable(path)
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(temporary, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def require_writable(path: str | os.PathLike[str]) -> None:
    if Path(path).is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not Path(path).parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist. Create it first.")
