"""Columns that say which group a row is in. Their labels are codes, whatever they look like."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass.cli.files.columns import MISSING_NUMBER, NUMBER, TEXT, as_floats
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.data.groups.group_labels import blanks_as_missing, kind_of, likeness
from bayes_linclass.data.tables.lookalikes import grouped_by, in_other_precision


def labels_to_fit(file: DataFile, name: str) -> pd.Series:
    """Numbers if all of them are and nothing is lost by it, and otherwise text."""
    attempt = replace(file, notes=[])
    try:
        labels = attempt.table([name], {}, codes=[name])[name]
    except ValueError:
        # Among measurements, '12b' would be a mistake.
        return file.table([name], {name: ()})[name]
    if labels.dtype.kind == "f":
        texts = replace(file, notes=[]).table([name], {name: ()})[name][labels.notna()]
        # As numbers, the classes 1.1 and 1.10 would be one.
        if len(set(map(likeness, texts.unique()))) > labels.nunique():
            return file.table([name], {name: ()})[name]
    file.notes.extend(attempt.notes)
    return labels


def labels_to_predict(file: DataFile, name: str, known: Collection[Any]) -> pd.Series:
    """Each cell as the known label that it spells, or else as text, whatever the others hold."""
    words = [label for label in known if isinstance(label, str)]
    texts = blanks_as_missing(file.table([name], {name: words}), [name])[name]
    others = [label for label in known if not isinstance(label, str)]
    if not others:
        return texts
    numeric = not words and all(kind_of(label) == "number" for label in others)
    if numeric and file.notation.markers is None:
        texts = texts.mask(texts.astype(TEXT).str.lower().isin(MISSING_NUMBER))
    codes, distinct = pd.factorize(texts)
    spelled, alike, stored = set(words), grouped_by(likeness, others), in_other_precision(others)
    labels = np.full(len(distinct) + 1, None)
    for j, (text, value) in enumerate(zip(distinct, _values(distinct, file), strict=True)):
        meant = None if text in spelled else alike.get(likeness(stored.get(value, value)))
        labels[j] = meant[0] if meant else text
    return pd.Series(labels[codes], texts.index, object, name)


def _values(distinct: pd.Index, file: DataFile) -> list[Any]:
    """Numbers in the file's notation. Long ones stay text, since a float would round them."""
    texts, decimal = pd.Series(distinct, dtype=TEXT), file.notation.decimal or "."
    long = texts.str.fullmatch("-?[0-9]{16,}")
    numeric = (texts.str.fullmatch(NUMBER[decimal]) & ~long).to_numpy(bool)
    values = texts.to_numpy(object, copy=True)
    values[numeric] = as_floats(texts[numeric], decimal).tolist()
    return list(values)
