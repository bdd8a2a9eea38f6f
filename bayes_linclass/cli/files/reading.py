"""Opening a data file of any supported kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bayes_linclass.cli.files import formats
from bayes_linclass.cli.files.columns import Notation, decimal_mark
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.cli.files.delimited import decode, split_rows
from bayes_linclass.cli.files.grid import read_grid
from bayes_linclass.cli.files.json_rows import is_json, json_grid
from bayes_linclass.cli.files.suspect_rows import mean_in, second_header_in, totals_in
from bayes_linclass.cli.files.workbooks import sheet_rows


@dataclass(frozen=True)
class ReadOptions:
    """What is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    na_values: Sequence[str] | None = None
    keep_suspect_rows: bool = False


def open_data(path: str | Path, options: ReadOptions) -> DataFile:
    """The kind of file is told from its content, since names are often wrong."""
    content, notes, suspects = Path(path).read_bytes(), list[str](), list[str]()
    try:
        file = _read(formats.unpacked(content), options, notes, suspects)
        if not options.keep_suspect_rows:
            _refuse_suspect_rows(file, suspects)
    except ValueError as error:
        # What was assumed on the way, such as the sheet, may be the cause.
        raise ValueError(" ".join([f"Cannot read {path}. {error}", *notes])) from None
    return file


def _refuse_suspect_rows(file: DataFile, joined: list[str]) -> None:
    cells, decimal = file.cells, file.notation.decimal or "."
    found = next(iter(joined), None) or second_header_in(cells)
    if found := found or totals_in(cells, decimal) or mean_in(cells, decimal):
        raise ValueError(f"{found}, or if the file is right as it is, pass --keep-suspect-rows.")


def _read(content: bytes, options: ReadOptions, notes: list[str], suspects: list[str]) -> DataFile:
    if typed := formats.typed_frame(content, options.encoding):
        frame, labels = typed
        return DataFile(
            frame, True, Notation(options.decimal, True, options.na_values), notes, labels
        )
    separator = ","
    if formats.is_workbook(content):
        grid = read_grid(sheet_rows(content, options.sheet, notes), options.header_line, notes)
    elif is_json(text := decode(content, options.encoding, notes)):
        grid = json_grid(text)
    else:
        rows, separator = split_rows(text, options.separator, suspects)
        del text
        grid = read_grid(rows, options.header_line, notes)
    decimal = options.decimal or decimal_mark(grid)
    return DataFile(grid, False, Notation(decimal, separator in ", ", options.na_values), notes)
