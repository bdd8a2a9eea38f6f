"""Binary files, each known by its first bytes and read by its library."""

import io
import re
import zipfile
from collections.abc import Callable
from typing import Any

import pandas as pd
from pandas.io.stata import StataReader
from pyarrow import feather, parquet

from bayes_linclass._atomic import COMPRESSIONS
from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import cell_text, whole_if_possible
from bayes_linclass.cli.files.value_labels import Labels
from bayes_linclass.data.tables.arrow_columns import without_views, wrap_arrow
from bayes_linclass.data.tables.lookalikes import as_seen

ZIP = b"PK\x03\x04"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = re.compile(r"xl[/\\].*|content\.xml")
_STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01")
_SPSS = re.compile(rb"\$FL[23]@")


def read_as(kind: str, read: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Run another library's reader, whose failures on a damaged file are of every type."""
    try:
        return read(*arguments, **options)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        cause = str(error).strip().split("\n")[0]
        raise ValueError(
            f"It is not a whole {kind} file, or not one that can be read ({cause}). Save it "
            "again, or as CSV."
        ) from None


def unpacked(content: bytes) -> bytes:
    for each in COMPRESSIONS.values():
        if re.match(each.start, content):
            return read_as(each.title, each.unpack, content)
    if not content.startswith(ZIP) or is_workbook(content):
        return content
    archive = _zip(content)
    # Folders, and the hidden files that macOS adds, hold no data.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if len(names) != 1:
        raise ValueError(f"It holds {len(names)} files: {listing(names)}. Unzip the one you mean.")
    return read_as("zip", archive.read, names[0])


def is_workbook(content: bytes) -> bool:
    if content.startswith(ZIP):
        return any(map(_WORKBOOK_PARTS.fullmatch, _zip(content).namelist()))
    return content.startswith(_OLD_WORKBOOK)


def typed_frame(
    content: bytes, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, Labels]] | None:
    """Of a file that states its columns' types: the table by row from 1, and its value labels."""
    stream, labels = io.BytesIO(content), dict[str, Labels]()
    if content.startswith(b"PAR1"):
        frame = read_as("Parquet", lambda: wrap_arrow(parquet.read_table(stream)))
    elif content.startswith((b"ARROW1\0", b"FEA1\0")):
        frame = read_as("Feather", lambda: wrap_arrow(feather.read_table(stream)))
    elif _STATA.match(content):
        frame, labels = _with_true_types(*read_as("Stata", _read_stata, stream))
    elif _SPSS.match(content):
        frame, about = read_as("SPSS", _spss_reader(), stream, encoding=encoding)
        frame, labels = _with_true_types(frame, about.variable_value_labels)
    else:
        return None
    frame = without_views(frame)
    levels = [name for name in frame.index.names if name not in frame.columns]
    if any(name is not None for name in levels):
        repeated = [name for name in frame.index.names if name in frame.columns]
        frame = frame.droplevel(repeated).reset_index()
    frame.columns, frame.index = frame.columns.map(cell_text), pd.RangeIndex(1, len(frame) + 1)
    return frame, labels


def _zip(content: bytes) -> zipfile.ZipFile:
    return read_as("Excel or zip", zipfile.ZipFile, io.BytesIO(content))


def _spss_reader() -> Callable[..., Any]:
    try:
        from pyreadstat import read_sav
    except ImportError:
        raise ValueError(
            "It is an SPSS file, which needs the extra 'spss': pip install 'bayes-linclass[spss]', "
            "or pip install pyreadstat."
        ) from None
    return read_sav


def _read_stata(stream: io.BytesIO) -> tuple[pd.DataFrame, dict[str, Labels]]:
    with StataReader(stream, convert_categoricals=False) as reader:
        frame, sets = reader.read(), reader.value_labels()
        # Sets of labels have names of their own, and only this list says which column has which.
        owners = zip(frame.columns, reader._lbllist, strict=True)
    return frame, {name: sets[own] for name, own in owners if own in sets}


def _with_true_types(
    frame: pd.DataFrame, labels: dict[str, Labels]
) -> tuple[pd.DataFrame, dict[str, Labels]]:
    """Stata and SPSS keep whole numbers as floats, and missing text as empty text."""
    meant: dict[str, Labels] = {}
    for name, column in frame.items():
        textual = pd.api.types.infer_dtype(column) == "string"
        if textual:
            frame[name] = column.str.strip().replace("", None)
        elif column.dtype.kind == "f" and whole_if_possible(column.dropna()).dtype.kind == "i":
            frame[name] = column.astype("Int64")
        # Dates can have labels too, but their codes are gone.
        if name in labels and (textual or column.dtype.kind in "iuf"):
            texts = {_code(code): as_seen(label) for code, label in labels[name].items()}
            meant[cell_text(name)] = {code: text for code, text in texts.items() if text}
    return frame, meant


def _code(code: Any) -> float | str:
    if isinstance(code, str):
        return code.strip()
    return int(code) if float(code).is_integer() else float(code)
