"""One sheet of a workbook as numbered rows of text."""

import io
import zipfile
from collections.abc import Iterator

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from bayes_linclass._checks import listing
from bayes_linclass.cli.files.columns import ERRORS, cell_text
from bayes_linclass.cli.files.delimited import NumberedRow
from bayes_linclass.cli.files.formats import ZIP, read_as

_ERROR_CELL, _TEXT_CELL = b' t="e"', b' t="str"'
_NO_VALUE = frozenset(["", "#n/a", *ERRORS])


def sheet_rows(content: bytes, sheet: str | None, notes: list[str]) -> Iterator[NumberedRow]:
    """Without `sheet`, the first that is not empty; a hidden one only if there is no other."""
    book = read_as("Excel", lambda: CalamineWorkbook.from_filelike(_showing_errors(content)))
    names = book.sheet_names
    if sheet is not None and sheet not in names:
        raise ValueError(f"It has no sheet {sheet!r}, only {listing(names)}.")
    hidden = [
        each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible
    ]
    for name in sorted(names, key=hidden.__contains__) if sheet is None else [sheet]:
        rows = read_as("Excel", lambda n=name: book.get_sheet_by_name(n).to_python(False))
        if rows:
            if sheet is None and len(names) > 1:
                unseen = f" (hidden: {listing(hidden)})" if hidden else ""
                notes.append(
                    f"Sheet {name!r} of {listing(names)} was read{unseen}; --sheet chooses another."
                )
            return _filled([list(map(cell_text, row)) for row in rows], notes)
    return iter(())


def _filled(rows: list[list[str]], notes: list[str]) -> Iterator[NumberedRow]:
    failed = []
    for line, cells in enumerate(rows, start=1):
        if not all(cell.strip().lower() in _NO_VALUE for cell in cells):
            yield line, cells
        elif any(map(str.strip, cells)):
            failed.append(line)
    if failed:
        notes.append(
            f"Line {listing(failed)} holds nothing but spreadsheet errors such as #DIV/0!, and was "
            "left out. Correct the formulas there, or empty the cells."
        )


def _showing_errors(content: bytes) -> io.BytesIO:
    """calamine gives an error cell as an empty one, so in an .xlsx file we mark it as text."""
    if not content.startswith(ZIP):
        return io.BytesIO(content)
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    failed = [
        n for n in parts if "/worksheets/" in n and n.endswith(".xml") and _ERROR_CELL in parts[n]
    ]
    if not failed:
        return io.BytesIO(content)
    parts |= {name: parts[name].replace(_ERROR_CELL, _TEXT_CELL) for name in failed}
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, part)
    copy.seek(0)
    return copy
