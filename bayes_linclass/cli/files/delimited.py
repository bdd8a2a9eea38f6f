"""Delimited text as numbered rows of cells: the encoding and the separator."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import chardet

from bayes_linclass.cli.files.columns import MISSING, looks_numeric

NumberedRow = tuple[int, list[str]]

SAMPLE_ROWS = 200
SEPARATORS = ("\t", ";", ",", "|")
# charset_normalizer ranks readings as prose, and so misreads small tables. chardet does not.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# Later control characters are found in real text, as what is left of curly quotes and dashes.
_CONTROL = re.compile("[\x00-\x08]")
# Quoted names with spaces between them; or one name, and below it a row's name and a space.
_WRITE_TABLE = re.compile(r'\s*"[^"\n]*"(( "[^"\n]*")+ *[\r\n]|\r?\n"[^"\n]*" [^\s,;|])')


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
    text: str, separator: str | None, suspects: list[str]
) -> tuple[Iterator[NumberedRow], str]:
    """Once the rows have been read, `suspects` tells of any that quotation marks have joined."""
    csv.field_size_limit(2**31 - 1)
    hint = re.match(r'"?sep=(.)"?[ \t]*(?=[\r\n])', text)
    if hint:
        separator, text = separator or hint[1], text[hint.end() :]
    head = text[:1_000_000]
    if separator is None:
        separator = _separator(head)
    elif len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"The separator must be one character, not {separator!r}.")
    if separator != " ":
        return _rows(text, separator, suspects), separator
    # R's write.table puts a backslash before a quotation mark in a cell.
    text, aligned = text.replace('\\"', '""'), not _is_single_spaced(head)
    return _rows(_trimmed(text) if aligned else text, separator, suspects, aligned), separator


def _rows(
    text: str, separator: str, suspects: list[str], skip_spaces: bool = True
) -> Iterator[NumberedRow]:
    # The reader closes an open quote at the end without a word; a last line exposes that.
    end = "\x00"
    stream = io.StringIO(f"{text}\n{end}", newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=skip_spaces)
    line, long_rows, sample = 1, {}, list[list[str]]()
    for cells in reader:
        if cells == [end]:
            break
        if cells and cells[-1].endswith(end):
            raise ValueError(
                f"A quotation mark on line {line} is never closed. Close or remove it."
            )
        if reader.line_num > line:
            long_rows[line, reader.line_num] = cells
        elif len(sample) < SAMPLE_ROWS:
            sample.append(cells)
        if any(map(str.strip, cells)):
            yield line, cells
        line = reader.line_num + 1
    joined = [span for span, row in long_rows.items() if _holds_rows(row, separator, sample[1:])]
    # Where cells often hold line breaks, a few look like rows by chance.
    if joined and len(joined) >= len(long_rows) / 2:
        more = f", as are {len(joined) - 1:,} more runs of lines" * (len(joined) > 1)
        suspects.append(
            f"Lines {joined[0][0]} to {joined[0][1]} are rows that a pair of quotation marks joins "
            f"into one{more}. Remove the marks"
        )


def _holds_rows(cells: list[str], separator: str, others: Sequence[list[str]]) -> bool:
    """Whether stray quotation marks have joined several rows that are like the `others`."""
    lines = [line.split(separator) for line in _unquoted(cells, separator).split("\n") if line]
    if len(lines) < 2 or any(len(line) != len(cells) for line in lines):
        return False
    quoted = next(j for j, cell in enumerate(cells) if "\n" in cell)
    fitting = 0
    for j in {*range(len(cells))} - {quoted}:
        # The first line's start and the last line's end were outside the marks.
        inside = [line[j].strip() for line in (lines[1:] if j < quoted else lines[:-1])]
        inside = [cell for cell in inside if _is_filled(cell)]
        usual = {row[j].strip() for row in [cells, *others] if len(row) == len(cells)}
        if all(map(looks_numeric, filter(_is_filled, usual))):
            if not all(map(looks_numeric, inside)):
                return False
            fitting += len(inside)
        else:
            fitting += sum(cell in usual or looks_numeric(cell) for cell in inside)
    return fitting > 0


def _unquoted(cells: list[str], separator: str) -> str:
    return separator.join(cell if "\n" in cell else cell.replace(separator, "") for cell in cells)


def _is_filled(cell: str) -> bool:
    return cell.lower() not in ("", *MISSING)


def _sample(head: str, separator: str, skip_spaces: bool = True) -> list[list[str]]:
    rows = []
    with suppress(ValueError):
        for _, cells in islice(_rows(head, separator, [], skip_spaces), SAMPLE_ROWS):
            rows.append(cells)
    return rows


def _separator(head: str) -> str:
    """Text holds spaces too, so they separate only in R's quotes, or where nothing else does."""
    if _WRITE_TABLE.match(head):
        return " "
    samples = {separator: _sample(head, separator) for separator in SEPARATORS}
    best = max(samples, key=lambda separator: _regularity(samples[separator]))
    splits, has_header, _ = _regularity(samples[best])
    if has_header or (splits and len(samples[best][0]) > 1):
        return best
    return " " if _is_single_spaced(head) or _is_spaced(_sample(_trimmed(head), " ")) else best


def _is_spaced(rows: list[list[str]]) -> bool:
    """Not if they may be one column of phrases, such as 'New York' or '10 mg'."""
    if len(rows) < 2 or not _regularity(rows)[0]:
        return False
    if len(rows[0]) == 1 and len(rows[-1]) == 2:
        return [cells[0] for cells in rows[1:]] == [str(n) for n in range(1, len(rows))]
    return len(rows[0]) > 2 or any(looks_numeric(cell) for cells in rows for cell in cells)


def _trimmed(text: str) -> str:
    return "\n".join(line.rstrip(" ") for line in re.split(r"\r\n?|\n", text))


def _is_single_spaced(head: str) -> bool:
    """Whether every single space separates. Otherwise runs of them align the columns."""
    header, *rows = _sample(head, " ", skip_spaces=False) or [[]]
    widths = {len(cells) for cells in rows}
    regular = all(header[1:]) and widths in ({len(header)}, {len(header) + 1})
    return regular and len(header) > 2


def _regularity(rows: list[list[str]]) -> tuple[bool, bool, int]:
    """Ranks separators: most rows split alike, a header of that width among them."""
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
