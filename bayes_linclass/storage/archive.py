"""The file itself: `model.json`, its arrays, and a checksum of each."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linclass._atomic import atomic_write
from bayes_linclass._version import __version__
from bayes_linclass.solvers.rows import Array
from bayes_linclass.storage.values import Packer, unpack

NAME = "bayes_linclass model"
FORMAT = 1
MANIFEST = "model.json"


class UnreadableModel(ValueError):
    """Raised with the whole message, so that callers pass it on as it is."""


def write(path: str | os.PathLike[str], content: Any, records: Mapping[str, type]) -> None:
    packer = Packer(records)
    packed = packer.pack(content)
    digest = _digest_of(packed)
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for place, array in enumerate(packer.arrays):
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            digest.update(buffer.getbuffer())
            archive.writestr(zipfile.ZipInfo(f"arrays/{place}.npy"), buffer.getbuffer())
        manifest = {
            "name": NAME,
            "format": FORMAT,
            "written_by": __version__,
            "arrays": len(packer.arrays),
            "sha256": digest.hexdigest(),
            "content": packed,
        }
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))


def read(path: str | os.PathLike[str], records: Mapping[str, type]) -> Any:
    with open(path, "rb") as stream:
        if stream.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(stream) as archive:
                return _content(archive, os.fstat(stream.fileno()).st_size, path, records)
        except UnreadableModel:
            raise
        except Exception as error:
            raise damaged(path, error) from None


def damaged(path: str | os.PathLike[str], cause: object) -> UnreadableModel:
    return UnreadableModel(
        f"{path} is truncated or damaged ({cause}). Copy it again, or save the model again."
    )


def _foreign(path: str | os.PathLike[str]) -> UnreadableModel:
    return UnreadableModel(
        f"{path} is not a saved bayes_linclass model. Give a file written by model.save() or by "
        "'bayes-linclass fit'; a pickle opens with pickle or joblib."
    )


def _content(
    archive: zipfile.ZipFile, size: int, path: str | os.PathLike[str], records: Mapping[str, type]
) -> Any:
    if MANIFEST not in archive.namelist():
        raise _foreign(path)
    # We store without compression, but a file that was zipped again should still open.
    if sum(member.file_size for member in archive.infolist()) > max(20 * size, 2**26):
        raise damaged(path, "it would unpack to far more than its size")
    manifest = json.loads(archive.read(MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("name") != NAME:
        raise _foreign(path)
    if manifest["format"] > FORMAT:
        raise UnreadableModel(
            f"{path} has format {manifest['format']}, from a newer release than this one "
            f"({__version__}, format {FORMAT}). Upgrade bayes_linclass to open it."
        )
    digest, arrays = _digest_of(manifest["content"]), []
    for place in range(manifest["arrays"]):
        raw = archive.read(f"arrays/{place}.npy")
        digest.update(raw)
        arrays.append(_array(raw))
    if digest.hexdigest() != manifest["sha256"]:
        raise damaged(path, "its checksum does not match")
    return unpack(manifest["content"], arrays, records)


def _array(raw: bytes) -> Array:
    """Unlike `np.load`, this allocates no more than the bytes that are there."""
    stream = io.BytesIO(raw)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufU":
        raise ValueError(f"an array has type {dtype}")
    values = np.frombuffer(raw, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").copy(order="K")


def _digest_of(packed: Any) -> Any:
    return hashlib.sha256(json.dumps(packed, separators=(",", ":")).encode())
