"""The draws of some averages or effects, as a table of summaries or as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.columns.term_labels import EFFECT_COLUMNS, effect_labels
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.effects.subgroups import Subgroups
from bayes_linclass.workflow.outcomes import Outcome

# Draws that differ by less than this share of their size differ by rounding alone.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Effects:
    """`found` has draws by name, subgroup and outcome. A name is a column and its change.

    Plain averages have the one name ().
    """

    schema: Schema
    n_rows: int
    names: list[tuple[str, ...]]
    found: Array
    outcomes: list[Outcome]
    by: Subgroups | None = None
    scale: str = "difference"
    # Which columns these are, if not all.
    selection: str | None = None

    def table(self, level: float) -> pd.DataFrame:
        tails, draws = _checks.tails(level), self._draws
        median, lower, upper = np.quantile(draws, [0.5, *tails], axis=1)
        figures: dict[str, Any] = {"mean": draws.mean(axis=1)}
        if self.scale != "difference":
            # As a column, so that it is still there when tables have been joined.
            figures = {"scale": self.scale, **figures, "median": median}
        figures |= {"sd": draws.std(axis=1), "lower": lower, "upper": upper}
        table = self._keys().assign(**figures, **self._of_subgroups())
        table.attrs["level"] = level
        caption = [self.selection, f"over {_checks.counted(self.n_rows, 'row')}"]
        return self.outcomes[0].captioned(self.schema, table, ", ".join(filter(None, caption)))

    def draws(self) -> pd.DataFrame:
        """A column for each row of the table."""
        draws = pd.DataFrame(self._draws.T, columns=effect_labels(self._keys()))
        return self.outcomes[0].captioned(self.schema, draws.rename_axis("draw"))

    @property
    def _draws(self) -> Array:
        return self.found.reshape(-1, self.found.shape[-1])

    def _keys(self) -> pd.DataFrame:
        columns, labels = ([], [()]) if self.by is None else (self.by.columns, self.by.labels)
        by = unique_names([*EFFECT_COLUMNS, *columns])[len(EFFECT_COLUMNS) :]
        records = [
            (*name, *label, each.label)
            for name in self.names
            for label in labels
            for each in self.outcomes
        ]
        if self.names == [()]:
            keys = pd.DataFrame(records, columns=[*by, "class"])
            keys = keys.set_index(by) if by else keys.set_axis(["all rows"] * len(keys))
        else:
            keys = pd.DataFrame(records, columns=["column", "change", *by, "class"])
            keys = keys.set_index("column")
        keys.attrs |= {"rows": self.n_rows, "rows_used": self.schema.rows_used}
        return keys

    def _of_subgroups(self) -> dict[str, Array]:
        if (by := self.by) is None:
            return {}
        figures = {"rows": by.sizes[:, None]}
        if by.tallies is not None:
            figures["events"] = np.column_stack([each.of(by.tallies) for each in self.outcomes])
        figures = {
            name: own if (own % 1).any() else own.astype(int) for name, own in figures.items()
        }
        if len(by.labels) > 1:
            figures["p_differs"] = self._chance_of_differing(by.weights)
        return {
            name: np.broadcast_to(own, self.found.shape[:3]).ravel()
            for name, own in figures.items()
        }

    def _chance_of_differing(self, weights: Array) -> Array:
        """A subgroup lies on the same side of the others' weighted mean as of everyone's."""
        own, shares = self.found, weights[:, None, None]
        if self.scale != "difference":
            # By precision, or a subgroup with hardly any events would count in full.
            own = np.log(np.maximum(own, 1e-300))
            shares = 1 / np.maximum(own.var(axis=-1, keepdims=True), 1e-100)
        shares = np.broadcast_to(shares, own.shape)
        gaps = own - np.average(own, axis=1, weights=shares, keepdims=True)
        signs = np.sign(gaps) * (np.abs(gaps) > ROUNDING * np.abs(own))
        return (1 + np.abs(signs.mean(axis=-1))) / 2
