"""Delimited text as numbered rows of cells: the encoding and the separator."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice

NumberedRow = tuple[int, list[str]]

SEPARATORS = ("\t", ";", ",", "|")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def decode(content: bytes, encoding: str | None, notes: list[str]) -> str:
    chosen = encoding or _guess_encoding(content)
    try:
        text = content.decode(chosen)
    except LookupError:
        raise ValueError(f"{chosen!r} is not an encoding. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise ValueError(
            f"It is not text in {chosen}. Name its encoding with --encoding, or save it as UTF-8."
        ) from None
    if _CONTROL.search(text):
        raise ValueError("It is neither text, Parquet nor Excel, or it is damaged. Save it as CSV.")
    if chosen == "cp1252" and encoding is None:
        notes.append("The file is not UTF-8 and was read as Windows-1252; --encoding changes that.")
    return unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a")


def _guess_encoding(content: bytes) -> str:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return name
    head = content[:4096]
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        content.decode("utf-8")
    except UnicodeError:
        return "cp1252"
    return "utf-8"


def split_rows(text: str, separator: str | None) -> tuple[Iterator[NumberedRow], str]:
    hint = re.match(r'"?sep=(.)"?[ \t]*(?=[\r\n])', text)
    if hint:
        separator, text = separator or hint[1], text[hint.end() :]
    if separator is None:
        head = text[:1_000_000]
        separator = max(SEPARATORS, key=lambda candidate: _regularity(head, candidate))
    elif len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"The separator must be one character, not {separator!r}.")
    return _rows(text, separator), separator


def _rows(text: str, separator: str) -> Iterator[NumberedRow]:
    # The reader closes an open quote at the end without a word; a last line exposes that.
    end = "\x00"
    stream = io.StringIO(f"{text}\n{end}", newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells == [end]:
                return
            if cells and cells[-1].endswith(end):
                break
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        pass
    raise ValueError(f"A quotation mark on line {line} is never closed. Close or remove it.")


def _regularity(head: str, separator: str) -> tuple[bool, bool, int]:
    """Ranks separators: most rows split alike, a header of that width among them."""
    rows = []
    try:
        for _, cells in islice(_rows(head, separator), 200):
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
