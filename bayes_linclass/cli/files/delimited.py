"""Delimited text as numbered rows of cells: the encoding and the separator."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import chardet

NumberedRow = tuple[int, list[str]]

SEPARATORS = ("\t", ";", ",", "|")
# charset_normalizer ranks readings as prose, and so misreads small tables. chardet does not.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def decode(content: bytes, encoding: str | None, notes: list[str]) -> str:
    options: Any = {"include_encodings": ENCODINGS, "max_bytes": 2**62, "compat_names": False}
    found = encoding or chardet.detect(content.rstrip(b"\x1a"), **options)["encoding"]
    chosen = found or "utf-8"
    try:
        text = content.decode(chosen)
    except LookupError:
        raise ValueError(f"{chosen!r} is not an encoding. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise ValueError(
            f"It is neither text in {chosen} nor another kind of file that --help lists. Name its "
            "encoding with --encoding, or save it as UTF-8."
        ) from None
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise ValueError(
            "It is neither text nor another kind of file that --help lists, or it is damaged: "
            f"line {line} holds the control character {control[0]!r}. Save it as CSV."
        )
    if chosen == "cp1252" and encoding is None:
        notes.append("The file is not UTF-8 and was read as Windows-1252; --encoding changes that.")
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a")


def split_rows(
    text: str, separator: str | None, notes: list[str]
) -> tuple[Iterator[NumberedRow], str]:
    csv.field_size_limit(2**31 - 1)
    hint = re.match(r'"?sep=(.)"?[ \t]*(?=[\r\n])', text)
    if hint:
        separator, text = separator or hint[1], text[hint.end() :]
    if separator is None:
        head = text[:1_000_000]
        separator = max(SEPARATORS, key=lambda candidate: _regularity(head, candidate))
    elif len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"The separator must be one character, not {separator!r}.")
    return _rows(text, separator, notes), separator


def _rows(text: str, separator: str, notes: list[str]) -> Iterator[NumberedRow]:
    # The reader closes an open quote at the end without a word; a last line exposes that.
    end = "\x00"
    stream = io.StringIO(f"{text}\n{end}", newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line, long_rows, merged = 1, 0, list[str]()
    for cells in reader:
        if cells == [end]:
            break
        if cells and cells[-1].endswith(end):
            raise ValueError(
                f"A quotation mark on line {line} is never closed. Close or remove it."
            )
        if reader.line_num > line:
            long_rows += 1
            if _holds_whole_rows(cells, separator):
                merged.append(f"{line} to {reader.line_num}")
        if any(map(str.strip, cells)):
            yield line, cells
        line = reader.line_num + 1
    # Where cells often hold line breaks, a few look like rows by chance.
    if merged and len(merged) >= long_rows / 2:
        more = f" (as were {len(merged) - 1:,} more runs of lines)" if len(merged) > 1 else ""
        notes.append(
            f"Lines {merged[0]} were read as one row{more}, because a quotation mark opens on the "
            "first and closes on the last. Each looks like a row of its own: if so, remove the "
            "marks, or those rows are lost."
        )


def _holds_whole_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell runs from its column on one line to the same column on a later one."""
    for cell in cells:
        breaks = len(re.findall(r"\n+", cell))
        if breaks and cell.count(separator) == breaks * (len(cells) - 1):
            return True
    return False


def _regularity(head: str, separator: str) -> tuple[bool, bool, int]:
    """Ranks separators: most rows split alike, a header of that width among them."""
    rows = []
    try:
        for _, cells in islice(_rows(head, separator, []), 200):
            rows.append(cells)
    except ValueError:
        pass
    if not rows:
        return False, False, 0
    width, count = Counter(map(len, rows[::-1])).most_common(1)[0]
    splits = width > 1 and count >= len(rows) / 2
    # Decimal commas split rows regularly too, but never the header.
    first = next(
        cells for cells in rows if len(cells) in (width, width - 1) and len(cells) >= min(width, 2)
    )
    header = all(not cell.strip()[:1].isdigit() for cell in first[1:])
    return splits, splits and header, count * splits
