"""Opening a data file of any supported kind."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.cli.files import formats
from bayes_linclass.cli.files.columns import Notation, cell_text, decimal_mark
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.cli.files.delimited import decode, split_rows
from bayes_linclass.cli.files.grid import read_grid
from bayes_linclass.cli.files.json_rows import is_json, json_grid
from bayes_linclass.cli.files.suspect_rows import mean_in, second_header_in, totals_in
from bayes_linclass.cli.files.workbooks import sheet_rows

_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}


@contextmanager
def open_data(options: Namespace) -> Iterator[DataFile]:
    """What the options leave unsaid is worked out from the file, and shown as notes at the end."""
    notes, joined_rows = list[str](), list[str]()
    try:
        file = _read(options, notes, joined_rows)
        if not options.keep_suspect_rows:
            _refuse_suspect_rows(file, joined_rows)
    except ValueError as error:
        # What was assumed on the way, such as the sheet, may be the cause.
        raise ValueError(" ".join([f"Cannot read {options.data}. {error}", *notes])) from None
    try:
        yield file
    finally:
        # Before a later error too, for the same reason.
        for note in notes:
            warn(note, DataWarning)


def _refuse_suspect_rows(file: DataFile, joined_rows: list[str]) -> None:
    cells, decimal = file.cells, file.notation.decimal or "."
    found = next(iter(joined_rows), None) or second_header_in(cells)
    if found := found or totals_in(cells, decimal) or mean_in(cells, decimal):
        raise ValueError(f"{found}, or if the file is right as it is, pass --keep-suspect-rows.")


def _read(options: Namespace, notes: list[str], joined_rows: list[str]) -> DataFile:
    """The kind of file is told from its content, since names are often wrong."""
    content = formats.unpacked(Path(options.data).read_bytes())
    markers = options.na_values and [cell_text(marker) for marker in options.na_values]
    if typed := formats.typed_frame(content, options.encoding):
        frame, labels = typed
        return DataFile(frame, True, Notation(options.decimal, True, markers), notes, labels)
    separator = ","
    if formats.is_workbook(content):
        grid = read_grid(sheet_rows(content, options.sheet, notes), options.header_line, notes)
    elif is_json(text := decode(content, options.encoding, notes)):
        grid = json_grid(text)
    else:
        given = _NAMED_SEPARATORS.get(options.separator, options.separator)
        rows, separator = split_rows(text, given, joined_rows)
        del text
        grid = read_grid(rows, options.header_line, notes)
    decimal = options.decimal or decimal_mark(grid)
    return DataFile(grid, False, Notation(decimal, separator in ", ", markers), notes)
