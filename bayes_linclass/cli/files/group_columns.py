"""Columns that say which group a row is in. Their labels are codes, whatever they look like."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_linclass.cli.files.columns import MISSING_NUMBER, NUMBER, TEXT, as_floats, recoded
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.data.groups.group_labels import blanks_as_missing, kind_of, likeness
from bayes_linclass.data.tables.lookalikes import grouped_by, in_other_precision


def labels_to_fit(file: DataFile, cells: pd.Series) -> pd.Series:
    """Numbers if all of them are and nothing is lost by it, and otherwise text."""
    attempt = replace(file, notes=[])
    try:
        labels = attempt.as_values(cells, "codes")
    except ValueError:
        # Among measurements, '12b' would be a mistake.
        return file.as_text(cells)
    if labels.dtype.kind == "f":
        texts = replace(file, notes=[]).as_text(cells)[labels.notna()]
        # As numbers, the classes 1.1 and 1.10 would be one.
        if len(set(map(likeness, texts.unique()))) > labels.nunique():
            return file.as_text(cells)
    file.notes.extend(attempt.notes)
    return labels


def labels_to_predict(file: DataFile, cells: pd.Series, known: Collection[Any]) -> pd.Series:
    """Each cell as the known label that it spells, or else as text, whatever the others hold."""
    words = [label for label in known if isinstance(label, str)]
    name = str(cells.name)
    texts = blanks_as_missing(file.as_text(cells, words).to_frame(), [name])[name]
    others = [label for label in known if not isinstance(label, str)]
    if not others:
        return texts
    numeric = not words and all(kind_of(label) == "number" for label in others)
    if numeric and file.notation.markers is None:
        texts = texts.mask(texts.astype(TEXT).str.lower().isin(MISSING_NUMBER))
    alike, stored = grouped_by(likeness, others), in_other_precision(others)
    meant = {}
    for text, value in _values(set(texts.dropna().unique()) - set(words), file).items():
        if matches := alike.get(likeness(stored.get(value, value))):
            meant[text] = matches[0]
    return recoded(texts, lambda text: meant.get(text, text))


def _values(distinct: Collection[str], file: DataFile) -> dict[str, Any]:
    """Numbers in the file's notation. Long ones stay text, since a float would round them."""
    texts, decimal = pd.Series(list(distinct), dtype=TEXT), file.notation.decimal or "."
    numeric = texts[texts.str.fullmatch(NUMBER[decimal]) & ~texts.str.fullmatch("-?[0-9]{16,}")]
    numbers = dict(zip(numeric, as_floats(numeric, decimal).tolist(), strict=True))
    return {text: numbers.get(text, text) for text in distinct}
