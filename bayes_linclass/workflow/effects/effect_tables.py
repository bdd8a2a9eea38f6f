"""The draws of some effects, as a table of summaries or as they are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.columns.term_labels import EFFECT_COLUMNS, effect_labels
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Effects:
    """`found` has (K, S) draws for each column, change, and label of each column in `by`."""

    schema: Schema
    n_rows: int
    found: list[tuple[tuple[Any, ...], Array]]
    by: list[str] = field(default_factory=list)
    scale: str = "difference"
    # Which columns these are, if not all.
    selection: str | None = None

    def table(self, level: float) -> pd.DataFrame:
        tails, draws = _checks.tails(level), self._draws()
        median, lower, upper = np.quantile(draws, [0.5, *tails], axis=1)
        figures: dict[str, Any] = {"mean": draws.mean(axis=1)}
        if self.scale != "difference":
            # As a column, so that it is still there when tables have been joined.
            figures = {"scale": self.scale, **figures, "median": median}
        table = self._keys().assign(**figures, sd=draws.std(axis=1), lower=lower, upper=upper)
        table.attrs["level"] = level
        caption = [self.selection, f"over {_checks.counted(self.n_rows, 'row')}"]
        return self.schema.captioned(table, ", ".join(filter(None, caption)))

    def draws(self) -> pd.DataFrame:
        """A column for each row of the table."""
        draws = pd.DataFrame(self._draws().T, columns=effect_labels(self._keys()))
        return self.schema.captioned(draws.rename_axis("draw"))

    def _draws(self) -> Array:
        each = [by_class[self.schema.reported_classes] for _, by_class in self.found]
        return np.vstack(each) if each else np.empty((0, 1))

    def _keys(self) -> pd.DataFrame:
        classes = [_checks.plain(self.schema.classes[k]) for k in self.schema.reported_classes]
        by = unique_names([*EFFECT_COLUMNS, *self.by])[len(EFFECT_COLUMNS) :]
        records = [(*key, label) for key, _ in self.found for label in classes]
        keys = pd.DataFrame(records, columns=["column", "change", *by, "class"]).set_index("column")
        keys.attrs |= {"rows": self.n_rows, "rows_used": self.schema.rows_used}
        return keys
