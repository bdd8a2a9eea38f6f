"""A grouping factor: its levels, and the effects that each level has."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing, suggestion
from bayes_linclass._dialect import numbered
from bayes_linclass._warnings import DataWarning, called_from, warn
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.tables.lookalikes import Typos, as_seen, grouped_by, note_respellings
from bayes_linclass.numerics.rows import Array

# Slips are sought among this many levels and new labels at most. More are codes, not typed names.
MOST_TYPED = 20_000
SPELLING = "case, padding, invisible characters or the like"


@dataclass(frozen=True, eq=False)
class GroupFactor:
    """All the group terms on one grouping. With several `columns`, a level is a tuple.

    `terms` names the effect columns. They fall into consecutive runs of these `sizes`, correlated
    within a run only, and `intercepts` says of each run whether it starts with the intercept.
    """

    name: str
    columns: list[str]
    levels: list[Any]
    terms: list[str]
    sizes: list[int]
    intercepts: list[bool]

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {level: j for j, level in enumerate(self.levels)}

    @cached_property
    def _alike(self) -> dict[Any, list[Any]]:
        return grouped_by(group_labels.likeness, self.levels)

    @cached_property
    def _typos(self) -> Typos:
        return Typos(filter(group_labels.has_text, self.levels))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def labels_of(self, column: str) -> list[Any]:
        """Those of one of its columns."""
        if len(self.columns) == 1:
            return self.levels
        place = self.columns.index(column)
        return list(dict.fromkeys(level[place] for level in self.levels))

    def codes(self, frame: pd.DataFrame, note: bool = False) -> Array:
        """The position of each row's level; if unseen, a negative hash. No label may be missing.

        With `note`, labels that were respelled or that may be mistakes are pointed out.
        """
        rows, labels = group_labels.labels_in(frame, self.columns)
        positions = self.positions
        codes = np.array([positions.get(label, -1) for label in labels], dtype=np.int64)
        meant, unseen = {}, []
        for j in np.flatnonzero(codes < 0).tolist():
            if not (alike := self._alike_to(labels[j])):
                unseen.append(j)
            elif ambiguity := _ambiguity(labels[j], alike):
                row = numbered([frame.index[np.argmax(rows == j)]])
                raise ValueError(
                    f"The label {labels[j]!r} of {self.name!r} (first in row {row}) {ambiguity}"
                )
            else:
                meant[labels[j]], codes[j] = alike[0], positions[alike[0]]
        if unseen:
            codes[unseen] = group_labels.unseen_codes([labels[j] for j in unseen])
        if note and meant:
            note_respellings(meant, self.name, SPELLING)
        if note and unseen:
            self._point_out_new([labels[j] for j in unseen], len(labels), len(rows))
        return codes[rows]

    def level_named(self, label: Any) -> Any:
        """The known level that a scenario means. There a new group can only be a mistake."""
        if label in self.positions:
            return self.levels[self.positions[label]]
        alike = self._alike_to(label)
        if alike and not _ambiguity(label, alike):
            note_respellings({label: alike[0]}, self.name, SPELLING)
            return alike[0]
        hint = f" Did you mean {alike[0]!r}?" if alike else ""
        if not alike and isinstance(label, str) and len(self.levels) <= MOST_TYPED:
            hint = suggestion(label, filter(group_labels.has_text, self.levels))
        raise ValueError(
            f"A scenario sets {self.name!r} to {label!r}, which is not one of its levels.{hint} "
            f"Choose among {listing(self.levels, 12)}. For a new group, pass its rows as X."
        )

    def codes_as_new(self, frame: pd.DataFrame, partition: int) -> Array:
        """Negative codes, shared by the rows of a label. A row with no label is a group alone."""
        alone = group_labels.own_codes(len(frame), partition)
        if not all(name in frame.columns for name in self.columns):
            return alone
        rows, labels = group_labels.labels_in(frame, self.columns)
        return np.where(rows < 0, alone, np.append(group_labels.unseen_codes(labels), 0)[rows])

    def _alike_to(self, label: Any) -> list[Any]:
        """The nearest levels: those that print alike, or else those of its type, or else any."""
        alike = self._alike.get(group_labels.likeness(label), [])
        same_type = [level for level in alike if group_labels.of_one_type(level, label)]
        return [lev for lev in same_type if as_seen(lev) == as_seen(label)] or same_type or alike

    def _point_out_new(self, unseen: Sequence[Any], n_labels: int, n_rows: int) -> None:
        if called_from("sklearn.model_selection"):
            # Its labels come from the training table, and GroupKFold holds out whole groups.
            return
        typed = list(filter(group_labels.has_text, unseen[:MOST_TYPED]))
        if typed and len(self.levels) <= MOST_TYPED:
            pairs = ((label, self._typos.level_near(label)) for label in typed)
            if near := [pair for pair in pairs if pair[1] is not None]:
                more = f" The same holds for {len(near) - 1:,} more." if len(near) > 1 else ""
                warn(
                    f"The label {near[0][0]!r} of {self.name!r} is taken for a new group, but is "
                    f"close to the known level {near[0][1]!r}.{more} If it is a slip, correct it.",
                    DataWarning,
                )
        if len(unseen) == n_labels and n_rows > 1:
            warn(
                f"No label of {self.name!r} in these {counted(n_rows, 'row')} is known, so all are "
                f"taken for new groups. They have {listing(unseen, 3)}, and the model knows "
                f"{listing(self.levels, 3)}. If these are known groups, label them so.",
                DataWarning,
            )


def _ambiguity(label: Any, alike: list[Any]) -> str | None:
    """Why a label cannot be taken for the first of the levels that it is like."""
    if not group_labels.of_one_type(label, alike[0]):
        return (
            f"differs from the known level {alike[0]!r} only in type, and would be taken for a "
            "new group. Convert the column to the type that it had at the fit."
        )
    if len(alike) > 1:
        return (
            f"could be any of the known levels {listing(alike)}. Spell it as the one that is "
            "meant, or give a new group a label that is unlike them."
        )
    return None
