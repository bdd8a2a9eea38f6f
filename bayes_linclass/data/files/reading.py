"""Opening a data file of any supported kind."""

import gzip
import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from bayes_linclass._checks import listing
from bayes_linclass.data.files.columns import convert, decimal_mark
from bayes_linclass.data.files.delimited import NumberedRow, decode, split_rows
from bayes_linclass.data.files.grid import read_grid
from bayes_linclass.data.frames import select

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class ReadOptions:
    """What is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    na_values: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class DataFile:
    """Cells are converted on request, so that a column which no model uses can hold anything."""

    cells: pd.DataFrame
    typed: bool
    decimal: str | None
    na_values: Sequence[str] | None
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def table(self, columns: Sequence[str], as_text: Mapping[str, Collection[Any]]) -> pd.DataFrame:
        """The named columns, indexed by their line in the file (by row, for Parquet).

        Those in `as_text` are categories, and the levels given there are never read as missing.
        """
        chosen = select(self.cells, list(dict.fromkeys(columns)))
        converted = {}
        for name, cells in chosen.items():
            if not self.typed:
                cells = convert(cells, self.decimal, self.na_values, as_text.get(name), self.notes)
            elif name in as_text:
                cells = cells.astype(object).map(_cell_text, na_action="ignore")
            converted[name] = cells
        return pd.DataFrame(converted, index=chosen.index)


def open_data(path: str | Path, options: ReadOptions) -> DataFile:
    """The kind of file is told from its content, since names are often wrong."""
    content, notes = Path(path).read_bytes(), list[str]()
    try:
        if content.startswith(b"\x1f\x8b"):
            content = _foreign(lambda: gzip.decompress(content), "gzip")
        if content.startswith(b"PAR1"):
            frame = _foreign(lambda: pd.read_parquet(io.BytesIO(content)), "Parquet")
            frame = frame.reset_index(drop=all(name is None for name in frame.index.names))
            frame.columns, frame.index = frame.columns.map(str), frame.index + 1
            return DataFile(frame, True, None, None, notes)
        if content.startswith(_WORKBOOKS):
            rows, separator = _sheet_rows(content, options.sheet, notes), ","
        else:
            rows, separator = split_rows(
                decode(content, options.encoding, notes), options.separator
            )
        grid = read_grid(rows, options.header_line, notes)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    decimal = options.decimal or decimal_mark(grid, separator)
    return DataFile(grid, False, decimal, options.na_values, notes)


def _foreign(read: Any, kind: str) -> Any:
    """Run another library's reader, whose failures on a damaged file are of every type."""
    try:
        return read()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        cause = str(error).split("\n")[0]
        raise ValueError(f"It is not a whole {kind} file ({cause}). Save it again.") from None


def _sheet_rows(content: bytes, sheet: str | None, notes: list[str]) -> Iterator[NumberedRow]:
    book = _foreign(lambda: CalamineWorkbook.from_filelike(io.BytesIO(content)), "Excel")
    if sheet is not None and sheet not in book.sheet_names:
        raise ValueError(f"It has no sheet {sheet!r}, only {listing(book.sheet_names)}.")
    for name in book.sheet_names if sheet is None else [sheet]:
        rows = _foreign(lambda n=name: book.get_sheet_by_name(n).to_python(False), "Excel")
        if rows:
            if sheet is None and len(book.sheet_names) > 1:
                notes.append(
                    f"Sheet {name!r} of {listing(book.sheet_names)} was read; see --sheet."
                )
            texts = enumerate(([_cell_text(cell) for cell in row] for row in rows), start=1)
            return ((line, cells) for line, cells in texts if any(map(str.strip, cells)))
    return iter(())


def _cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    # A fourth decimal keeps a true number such as 1.234 from being taken for a thousand.
    return repr(cell) + "0" * (len(repr(cell).partition(".")[2]) == 3 and "e" not in repr(cell))
