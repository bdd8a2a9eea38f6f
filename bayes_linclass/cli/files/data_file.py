"""An opened file, whose cells become the columns that a model asks for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_linclass.cli.files import spellings
from bayes_linclass.cli.files.columns import TEXT, Notation, cell_text, convert, decimal_mark
from bayes_linclass.cli.files.value_labels import Labels, as_categories, level_names
from bayes_linclass.data.tables.frames import as_printed, select

# Of text that spells numbers, in a file that could have held them as numbers.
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

    def codes(self, name: str) -> pd.Series:
        """A column's cells, less those that --na-values lists by their code or by its label."""
        cells, markers = _widened(self.named([name])[name]), self.notation.markers or ()
        labels = self.labels.get(cell_text(name), {})
        names = level_names(labels, ())
        marked = [cell_text(c) for c in labels if labels[c] in markers or names[c] in markers]
        return _without(cells, [*markers, *marked])

    def with_columns(self, columns: Mapping[str, pd.Series]) -> "DataFile":
        cells = self.cells.copy(deep=False)
        for name, column in columns.items():
            cells[cell_text(name)] = column
        return replace(self, cells=cells)

    def table(
        self,
        columns: Sequence[str],
        as_text: Mapping[str, Collection[Any]],
        codes: Collection[str] = (),
        slopes: Collection[str] = (),
        numeric: Collection[str] = (),
    ) -> pd.DataFrame:
        """Those in `as_text` are text, and the levels given there are never read as missing.

        Numbers in `codes` will serve only as categories, and those in `slopes` as they stand.
        Those in `numeric` are known to be numbers.
        """
        converted = {}
        for name, cells in self.named(list(dict.fromkeys(columns))).items():
            levels = as_text.get(name)
            if not self.typed:
                values = self._from_text(cells, levels, name in codes, name in slopes)
            else:
                values = _typed(_without(_widened(cells), self.notation.markers or ()), levels)
                doubted = name in slopes and levels is None
                if infer_dtype(values) == "string" and (name in numeric or doubted):
                    values = self._stored_as_text(values, doubted)
            converted[name] = spellings.as_levels(values, levels, self.notes) if levels else values
        return pd.DataFrame(converted, index=self.cells.index)

    def _from_text(
        self, cells: pd.Series, levels: Collection[Any] | None, code: bool, slope: bool
    ) -> pd.Series:
        values = convert(cells, self.notation, levels and list(map(cell_text, levels)), self.notes)
        if values.dtype.kind in "if" and code:
            return spellings.as_codes(cells, values, self.notes)
        if values.dtype.kind == "i" and slope:
            spellings.refuse_codes(cells[values.notna()])
        return values

    def _stored_as_text(self, texts: pd.Series, slope: bool) -> pd.Series:
        """Numbers, if a text file would give them. A few different texts are categories."""
        if slope and texts.nunique() <= MOST_CATEGORIES:
            return texts
        cells = texts.astype(TEXT).str.strip().fillna("")
        notation = replace(
            self.notation, decimal=self.notation.decimal or decimal_mark(cells.to_frame())
        )
        attempt = replace(self, notation=notation, notes=[])
        values = attempt._from_text(cells, None, False, slope)
        if values.dtype.kind not in "if":
            return texts
        self.notes.extend(attempt.notes)
        return values


def _widened(cells: pd.Series) -> pd.Series:
    """Single precision as a text file would hold it, so that `dose <= 0.2` is true of 0.2."""
    if cells.dtype not in (np.float32, pd.Float32Dtype()):
        return cells
    numbers = as_printed(cells.to_numpy(np.float32, na_value=np.nan))
    return pd.Series(numbers, cells.index, name=cells.name)


def _without(cells: pd.Series, markers: Collection[str]) -> pd.Series:
    if not markers or not (marked := _texts(cells).isin(markers)).any():
        return cells
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_categories(cells[marked].unique().tolist())
    return (cells.convert_dtypes() if cells.dtype.kind in "iub" else cells).mask(marked)


def _typed(cells: pd.Series, levels: Collection[Any] | None) -> pd.Series:
    """Text is composed as that of a text file is. A categorical keeps its order."""
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if levels is None and infer_dtype(cells.cat.categories if categorical else cells) != "string":
        return cells
    if levels or not categorical:
        return _texts(cells)
    order = _texts(cells.cat.categories.to_series()).unique()
    return _texts(cells).astype(pd.CategoricalDtype(order, cells.cat.ordered))


def _texts(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    texts = np.array([*map(cell_text, distinct.tolist()), None], dtype=object)
    return pd.Series(texts[codes], cells.index, object, cells.name)
