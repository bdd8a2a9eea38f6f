"""Finding the table among a file's rows: its header, and its cells by line."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd

from bayes_linclass.cli.files.columns import TEXT, looks_numeric
from bayes_linclass.cli.files.delimited import NumberedRow

CHUNK_CELLS = 1_000_000


def read_grid(
    rows: Iterator[NumberedRow], header_line: int | None, notes: list[str]
) -> pd.DataFrame:
    """A frame of stripped text, indexed by line."""
    head = list(islice(rows, 200 + (header_line or 0)))
    if not head:
        raise ValueError("It is empty.")
    position = _find_header(head, header_line)
    line, header = head[position]
    if position and header_line is None:
        notes.append(f"The header was found on line {line}; --header-line changes that.")
    names = [" ".join(name.split()) for name in header]
    body = head[position + 1 :]
    if not body:
        raise ValueError(f"It has a header on line {line} but no rows below it.")
    # R's write.table gives the column of row names no heading at all.
    one_wider = all(len(cells) == len(names) + 1 for _, cells in body)
    one_wider = one_wider and any(cells[-1].strip() for _, cells in body)
    if one_wider and names[0] and len({cells[0] for _, cells in body}) == len(body):
        names.insert(0, "")

    remaining, chunks = chain(body, rows), []
    while chunk := list(islice(remaining, max(CHUNK_CELLS // len(names), 1))):
        cells = [row if len(row) == len(names) else _padded(n, row, names) for n, row in chunk]
        chunks.append(pd.DataFrame(cells, [n for n, _ in chunk], dtype=TEXT))
    grid = pd.concat(chunks).apply(lambda column: column.str.strip())
    repeats = (grid == pd.Series(names, dtype=TEXT)).all(axis=1)
    if repeats.any():
        raise ValueError(f"Line {repeats.idxmax()} repeats the header. Remove that line.")
    return _name_columns(grid, names, notes)


def _find_header(head: list[NumberedRow], header_line: int | None) -> int:
    if header_line is not None:
        lines = [line for line, _ in head]
        if header_line not in lines:
            raise ValueError(f"Line {header_line}, given as the header, is empty or past the end.")
        return lines.index(header_line)
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    usual = Counter(filled[::-1]).most_common(1)[0][0]
    wide = [i for i, n in enumerate(filled) if n >= max(usual - 1, min(usual, 2))]
    position = wide[0]
    # R writes one column as its name, and below that the rows' names beside the values.
    if filled[:2] == [1, usual] == [1, 2] and any(map(looks_numeric, head[1][1])):
        return 0
    # A line such as "Exported by, someone" is as wide as R's header, but a header follows it.
    for later in wide[1:6]:
        cells = head[later][1]
        if filled[position] >= usual or any(map(looks_numeric, cells)):
            break
        if filled[later] >= usual and any(any(map(looks_numeric, c)) for _, c in head[later + 1 :]):
            position = later
    line, cells = head[position]
    numbers = [cell for cell in cells if looks_numeric(cell)]
    below = [
        cell for _, row in head[position + 1 : position + 2] for cell in row if looks_numeric(cell)
    ]
    if numbers and len(numbers) >= len(below) and not all(n.strip().isdigit() for n in numbers):
        raise ValueError(
            f"Line {line} holds numbers, not column names. Add a header, or if this is it, say so "
            f"with --header-line {line}."
        )
    return position


def _padded(line: int, cells: list[str], names: list[str]) -> list[str]:
    named = max((j + 1 for j, name in enumerate(names) if name), default=0)
    if len(cells) < named or any(cell.strip() for cell in cells[len(names) :]):
        if any("\n" in cell for cell in cells):
            raise ValueError(
                f"A quotation mark on line {line} joins it to the next, and the row has "
                f"{len(cells)} cells where the header has {len(names)}. Close or remove the mark."
            )
        raise ValueError(
            f"Line {line} has {len(cells)} cells where the header has {len(names)}: it begins "
            f"{cells[0][:30]!r}. Complete or remove the line, and quote any text that holds the "
            "separator. If the separator or header was misjudged, use --separator or --header-line."
        )
    return (cells + [""] * len(names))[: len(names)]


def _name_columns(grid: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    kept: dict[int, str] = {}
    for j, name in enumerate(names):
        unnamed = name in ("", "Unnamed: 0", "...1")
        if unnamed and (grid[j] == "").all():
            continue
        if unnamed and not kept and grid[j].is_unique:
            notes.append("The unnamed first column was taken for row names and left out.")
        else:
            kept[j] = name or f"column {j + 1}"
    return grid[list(kept)].set_axis(list(kept.values()), axis=1)
