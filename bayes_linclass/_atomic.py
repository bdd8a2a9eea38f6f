"""Writing a file whole or not at all, compressed if its name says so."""

import bz2
import gzip
import io
import lzma
import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa


class Compression(NamedTuple):
    """A file is written by its suffix, and read by the pattern of its first bytes."""

    title: str
    start: bytes
    pack: Callable[[bytes], bytes]
    unpack: Callable[[bytes], bytes]


# pandas goes by the name alone, and needs a further package for Zstandard. Arrow lacks xz.
COMPRESSIONS = {
    ".bz2": Compression("bzip2", rb"BZh[1-9]1AY&SY", bz2.compress, bz2.decompress),
    ".gz": Compression(
        "gzip", rb"\x1f\x8b", lambda c: gzip.compress(c, 6, mtime=0), gzip.decompress
    ),
    ".xz": Compression("xz", rb"\xfd7zXZ", lzma.compress, lzma.decompress),
    ".zst": Compression(
        "Zstandard",
        rb"\x28\xb5\x2f\xfd",
        lambda content: pa.compress(content, "zstd", asbytes=True),
        lambda content: pa.input_stream(pa.py_buffer(content), "zstd").read(),
    ),
}


@contextmanager
def atomic_write(path: str | os.PathLike[str], compress: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` only if the block finishes."""
    suffix = Path(path).suffix.lower() if compress else ""
    try:
        with open(path, "wb") if _is_device(path) else _replacing(path) as stream:
            if suffix == ".zip":
                yield (plain := io.BytesIO())
                with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
                    archive.writestr(Path(path).stem, plain.getvalue())
            elif suffix in COMPRESSIONS:
                yield (plain := io.BytesIO())
                stream.write(COMPRESSIONS[suffix].pack(plain.getvalue()))
            else:
                yield stream
    except OSError as error:
        if error.errno is None:
            raise
        # The system's error names no file, or a temporary one that the user never heard of.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def require_writable(path: str | os.PathLike[str]) -> None:
    if Path(path).is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not Path(path).parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if _is_device(path):
        return
    target = Path(path).resolve()
    for place, what in [(target, "it"), (target.parent, f"its folder {target.parent}")]:
        if place.exists() and _is_protected(place):
            raise PermissionError(
                f"Cannot write {path}: {what} is write-protected (read-only). Write somewhere "
                "else, or change its permissions."
            )


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    require_writable(path)
    target = Path(path).resolve()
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
        if temporary.exists():
            temporary.unlink()


def _is_device(path: str | os.PathLike[str]) -> bool:
    """A pipe or device cannot be replaced, only written to."""
    return Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())


def _is_protected(path: Path) -> bool:
    """The system would let the superuser write anywhere, so the mode is consulted too."""
    # Some systems give the top and home folders a read-only mode, and yet it works in them.
    usual = str(path) in (path.anchor, os.path.expanduser("~"))
    read_only = not path.stat().st_mode & 0o222 and not usual
    return read_only or not os.access(path, os.W_OK)
