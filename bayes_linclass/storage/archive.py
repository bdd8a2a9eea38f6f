"""The file itself: `model.json`, its arrays, and a checksum of each."""

import hashlib
import io
import json
import math
import os
import re
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linclass._atomic import atomic_write
from bayes_linclass._version import __version__
from bayes_linclass.numerics.rows import Array
from bayes_linclass.storage.values import Packer, unpack

NAME = "bayes_linclass model"
FORMAT = 3
MANIFEST = "model.json"
# We store without compression, but a file that was zipped again should still open. It may unpack
# to this multiple of its size, or to a fixed amount: less for JSON, which swells when it is parsed.
MOST_GROWTH, ALWAYS_ALLOWED, ALWAYS_ALLOWED_JSON = 20, 2**26, 2**22


class UnreadableModel(ValueError):
    """Raised with the whole message, so that callers pass it on as it is."""


def write(path: str | os.PathLike[str], content: Any) -> None:
    packer = Packer()
    packed = packer.pack(content)
    digest = _digest_of(packed)
    with atomic_write(path, compress=False) as stream, zipfile.ZipFile(stream, "w") as archive:
        for place, array in enumerate(packer.arrays):
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            # Not getbuffer(): after a failed write, freeing that view crashes some Pythons.
            digest.update(raw := buffer.getvalue())
            archive.writestr(zipfile.ZipInfo(f"arrays/{place}.npy"), raw)
        manifest = {
            "name": NAME,
            "format": FORMAT,
            "written_by": __version__,
            "arrays": len(packer.arrays),
            "sha256": digest.hexdigest(),
            "content": packed,
        }
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))


def read(path: str | os.PathLike[str], use: Callable[[int, Any], Any]) -> Any:
    """What `use` makes of the file's format number and content."""
    with open(path, "rb") as stream:
        if stream.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(stream) as archive:
                return _content(archive, os.fstat(stream.fileno()).st_size, path, use)
        except UnreadableModel:
            raise
        except Exception as error:
            raise _damaged(path, error) from None


def _damaged(path: str | os.PathLike[str], cause: object) -> UnreadableModel:
    return UnreadableModel(
        f"{path} is truncated or damaged ({cause}). Copy it again, or save the model again."
    )


def _foreign(path: str | os.PathLike[str]) -> UnreadableModel:
    return UnreadableModel(
        f"{path} is not a saved bayes_linclass model. Give a file written by model.save() or by "
        "'bayes-linclass fit'; a pickle opens with pickle or joblib."
    )


def _content(
    archive: zipfile.ZipFile, size: int, path: str | os.PathLike[str], use: Callable[..., Any]
) -> Any:
    if MANIFEST not in archive.namelist():
        raise _foreign(path)
    total = sum(member.file_size for member in archive.infolist())
    most, swollen = MOST_GROWTH * size, "it would unpack to far more than its size"
    if archive.getinfo(MANIFEST).file_size > max(most, ALWAYS_ALLOWED_JSON):
        raise _damaged(path, swollen)
    manifest = json.loads(_member(archive, MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("name") != NAME:
        raise _foreign(path)
    if manifest["format"] > FORMAT:
        raise UnreadableModel(
            f"{path} has format {manifest['format']}, from a newer release than this one "
            f"({__version__}, format {FORMAT}). Upgrade bayes_linclass to open it."
        )
    if total > max(most, ALWAYS_ALLOWED):
        raise _damaged(path, swollen)
    digest, arrays = _digest_of(manifest["content"]), []
    for place in range(manifest["arrays"]):
        raw = _member(archive, f"arrays/{place}.npy")
        digest.update(raw)
        arrays.append(_array(raw, total))
    if digest.hexdigest() != manifest["sha256"]:
        raise _damaged(path, "its checksum does not match")
    try:
        return use(manifest["format"], unpack(manifest["content"], arrays))
    except Exception as error:
        if _release(manifest["written_by"]) <= _release(__version__):
            raise
        raise UnreadableModel(
            f"{path} is from a newer release ({manifest['written_by']}), and holds something that "
            f"{__version__} does not know ({error}). Upgrade bayes_linclass to open it."
        ) from None


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unlike `archive.read`, this unpacks no more than the size that the member states."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed by a method other than deflate")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _array(raw: bytes, total: int) -> Array:
    """Unlike `np.load`, this allocates no more than the bytes that are there."""
    stream = io.BytesIO(raw)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufU" or not dtype.itemsize:
        raise ValueError(f"an array has type {dtype}")
    # An empty array takes no bytes, however many rows it claims.
    if math.prod(filter(None, shape)) > total:
        raise ValueError(f"an array has shape {shape}")
    values = np.frombuffer(raw, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy(order="K")


def _digest_of(packed: Any) -> Any:
    return hashlib.sha256(json.dumps(packed, separators=(",", ":")).encode())
