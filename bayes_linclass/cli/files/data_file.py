"""An opened file, whose cells become the columns that a model asks for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_linclass.cli.files import spellings
from bayes_linclass.cli.files.columns import (
    TEXT,
    Notation,
    cell_text,
    convert,
    decimal_mark,
    recoded,
)
from bayes_linclass.cli.files.value_labels import Labels, as_categories, level_names
from bayes_linclass.data.tables.frames import as_printed, select

# A column's numbers serve only as categories, or each get a slope as they stand, or are known to
# be numbers. None says nothing of them.
Use = Literal["codes", "slope", "numbers"] | None
# A typed file could have held numbers as such, so this few texts that spell them are categories.
MOST_CATEGORIES = 6


@dataclass(frozen=True, eq=False)
class DataFile:
    """Cells are converted on request, so that a column which no model uses can hold anything.

    They are indexed by their line in the file, or by row from 1 if they are `typed` and not text.
    A column that has `labels` holds their codes.
    """

    cells: pd.DataFrame
    typed: bool
    notation: Notation
    notes: list[str]
    labels: Mapping[str, Labels] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def named(self, columns: Sequence[str]) -> pd.DataFrame:
        """These columns' cells, however the accents in their names are encoded."""
        absent = {cell_text(name): name for name in columns if name not in self.cells.columns}
        names = [n if n in columns else absent.get(cell_text(n), n) for n in self.columns]
        return select(self.cells.set_axis(names, axis=1) if absent else self.cells, columns)

    def shown(self, columns: Sequence[str]) -> pd.DataFrame:
        """Their cells, with labels in place of codes."""
        cells = self.named(columns)
        for j, name in enumerate(columns):
            if labels := self.labels.get(cell_text(name)):
                cells.isetitem(j, as_categories(cells.iloc[:, j], labels))
        return cells

    def codes(self, cells: pd.Series) -> pd.Series:
        """A column's cells, less those that --na-values lists by their code or by its label."""
        markers, labels = self.notation.markers or (), self.labels.get(cell_text(cells.name), {})
        names = level_names(labels, ())
        marked = [cell_text(c) for c in labels if labels[c] in markers or names[c] in markers]
        return _without(_widened(cells), [*markers, *marked])

    def as_text(self, cells: pd.Series, levels: Collection[Any] = ()) -> pd.Series:
        """Whatever they look like. A model's `levels` are spelled its way, and never missing."""
        if self.typed:
            texts = self._typed(cells, levels)
        else:
            texts = convert(cells, self.notation, list(map(cell_text, levels)), self.notes)
        return spellings.as_levels(texts, levels, self.notes) if levels else texts

    def as_values(self, cells: pd.Series, use: Use = None) -> pd.Series:
        """Numbers, booleans or text, whichever the cells hold."""
        if not self.typed:
            return self._parsed(cells, use)
        values = self._typed(cells, None)
        if use not in ("slope", "numbers") or infer_dtype(values) != "string":
            return values
        if use == "slope" and values.nunique() <= MOST_CATEGORIES:
            return values
        return self._numbers_stored_as_text(values, use)

    def _parsed(self, cells: pd.Series, use: Use) -> pd.Series:
        values = convert(cells, self.notation, None, self.notes)
        if values.dtype.kind in "if" and use == "codes":
            return spellings.as_codes(cells, values, self.notes)
        if values.dtype.kind == "i" and use == "slope":
            spellings.refuse_codes(cells[values.notna()])
        return values

    def _numbers_stored_as_text(self, texts: pd.Series, use: Use) -> pd.Series:
        """Numbers, if a text file would give them."""
        cells = texts.astype(TEXT).str.strip().fillna("")
        decimal = self.notation.decimal or decimal_mark(cells.to_frame())
        attempt = replace(self, notation=replace(self.notation, decimal=decimal), notes=[])
        values = attempt._parsed(cells, use)
        if values.dtype.kind not in "if":
            return texts
        self.notes.extend(attempt.notes)
        return values

    def _typed(self, cells: pd.Series, levels: Collection[Any] | None) -> pd.Series:
        """Text is composed as that of a text file is. A categorical keeps its order."""
        cells = _without(_widened(cells), self.notation.markers or ())
        categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        distinct = cells.cat.categories if categorical else cells
        if levels is None and infer_dtype(distinct) != "string":
            return cells
        texts = recoded(cells, cell_text)
        if levels or not categorical:
            return texts
        order = list(dict.fromkeys(map(cell_text, distinct.tolist())))
        return texts.astype(pd.CategoricalDtype(order, cells.cat.ordered))


def _widened(cells: pd.Series) -> pd.Series:
    """Single precision as a text file would hold it, so that `dose <= 0.2` is true of 0.2."""
    if cells.dtype not in (np.float32, pd.Float32Dtype()):
        return cells
    numbers = as_printed(cells.to_numpy(np.float32, na_value=np.nan))
    return pd.Series(numbers, cells.index, name=cells.name)


def _without(cells: pd.Series, markers: Collection[str]) -> pd.Series:
    if not markers or not (marked := recoded(cells, cell_text).isin(markers)).any():
        return cells
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_categories(cells[marked].unique().tolist())
    return (cells.convert_dtypes() if cells.dtype.kind in "iub" else cells).mask(marked)
