"""Which group a row is in when a scenario sets some of its columns.

A row keeps its group unless the scenario names another in full. So no answer depends on how units
are numbered: with (1 | arm:unit), unit 1 of one arm does not become unit 1 of the other.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.schema import Schema


def named_groupings(
    schema: Schema, given: Collection[str], changed: Collection[str]
) -> list[GroupFactor]:
    """Those of which the `given` columns name a level.

    A column with a term of its own names none if it is `changed`, since then the question is the
    effect of that term. It does as part of a level that another column completes.
    """
    complete = [each for each in schema.groups if set(each.columns) <= set(given)]
    if not complete:
        return []
    in_terms = set(schema.columns_in_terms)
    labelled = {c for each in complete if set(each.columns) - in_terms for c in each.columns}
    effects = (in_terms & set(changed)) - labelled
    return [each for each in complete if effects.isdisjoint(each.columns)]


def require_whole_groups(schema: Schema, given: Collection[str], cure: str) -> None:
    """A column that only labels groups would otherwise be set to no effect."""
    used = {name for each in named_groupings(schema, given, ()) for name in each.columns}
    for factor in schema.groups:
        for name in factor.columns:
            if name in given and name not in used and name not in schema.columns_in_terms:
                absent = [other for other in factor.columns if other not in given]
                raise ValueError(
                    f"{name!r} names a group of {factor.name!r} only together with "
                    f"{listing(absent)}. {cure}"
                )


def with_known_levels(
    schema: Schema, settings: Mapping[str, Any], changed: Collection[str]
) -> dict[str, Any]:
    """The settings, with each group that they name spelled as the model has it."""
    known = dict(settings)
    for factor in named_groupings(schema, settings, changed):
        for name in factor.columns:
            value = known[name]
            if callable(value) or np.ndim(value) or pd.isna(value):
                raise ValueError(f"A scenario takes one label for {name!r}, not {value!r}.")
        row = pd.DataFrame({name: [known[name]] for name in factor.columns})
        level = factor.level_named(group_labels.labels_in(row, factor.columns)[1][0])
        known |= zip(factor.columns, level if len(row.columns) > 1 else [level], strict=True)
    return known
