"""What a table's rows are of: a class, or for ordered classes one and all above it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array


class Outcome(NamedTuple):
    label: Any
    classes: list[int]
    is_cumulative: bool = False

    def of(self, by_class: Array) -> Array:
        """From values with the classes on their first axis."""
        return by_class[self.classes].sum(axis=0)

    def of_the_rest(self, by_class: Array) -> Array:
        return np.delete(by_class, self.classes, axis=0).sum(axis=0)

    def captioned(self, schema: Schema, table: pd.DataFrame, *more: str | None) -> pd.DataFrame:
        return schema.captioned(
            table, *more, outcome=f"{schema.label} {self.label}" * self.is_cumulative
        )


def outcomes_of(schema: Schema, at_least: Any = None) -> list[Outcome]:
    labels = schema.class_labels
    if at_least is None:
        return [Outcome(labels[k], [k]) for k in schema.reported_classes]
    if not schema.order:
        raise ValueError(
            "at_least needs ordered classes. Fit the model with order=, or leave it out."
        )
    above = [labels[k] for k in schema.order[1:]]
    if isinstance(at_least, list) or at_least not in above:
        raise ValueError(
            f"at_least must be a class above the lowest, one of {listing(above, 12)}; "
            f"not {at_least!r}."
        )
    first = above.index(at_least)
    return [Outcome(f"at least {above[first]}", list(schema.order[first + 1 :]), True)]
