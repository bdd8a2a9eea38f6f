"""What each model predicts along a column, as plain records, and what to call those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass.data.columns.curves import value_text
from bayes_linclass.data.columns.group_scenarios import with_known_levels
from bayes_linclass.data.formulas.empty_cells import point_out_reached, reached
from bayes_linclass.data.formulas.extrapolation import rows_beyond
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames
from bayes_linclass.numerics.rows import Array, spread_positions
from bayes_linclass.plot._data import MOST_POINTS, Inputs, class_text, columns_read, last_step
from bayes_linclass.plot._group_average import GroupAverage
from bayes_linclass.plot._scenarios import Scenarios
from bayes_linclass.plot._series import distinct, joined, numbers_of
from bayes_linclass.plot._style import literal

MOST_HELD, LINE = 10, 32


class Curve(NamedTuple):
    """`split` and `outcome` are the texts of its level of `by`, if any, and of its class."""

    split: str
    outcome: str
    probability: Array
    band: tuple[Array, Array] | None


class Prediction(NamedTuple):
    """One model's curves. `beyond` marks the values at which a spline has left its data.

    `identity` tells whether two calls drew the same model, and `rug` has the rows' values and
    whether each was an event. `averaged` says which groupings the curves are averaged over, if any,
    and `unset` are the columns that have no one value for that reason.
    """

    name: Any
    identity: tuple[int, str]
    scenarios: Scenarios
    held: dict[str, Any]
    averaged: str
    unset: set[str]
    curves: list[Curve]
    beyond: Array
    rug: tuple[Array, Array] | None


def predicted(
    name: Any, model: Any, inputs: Inputs, scenarios: Scenarios, level: float
) -> Prediction:
    rows, shape = scenarios.rows(inputs.frame.columns), (len(scenarios.splits), -1)
    with rows_beyond() as masks:
        classifier, seen = last_step(model, inputs.like_the_data(rows, model))
        schema = classifier._schema
        named = _named_groupings(schema, scenarios, rows, seen)
        averaged = [factor for factor in schema.groups if factor not in named]
        if averaged:
            observed = last_step(model, inputs.like_the_data(inputs.frame, model))[1]
            average = GroupAverage(classifier._fit, frames.as_frame(observed), averaged)
            table = average.table(frames.as_frame(seen), scenarios, level)
        else:
            table = classifier.predict_table(seen, level=level)
    masks = [np.zeros(len(rows), bool), *(mask for mask in masks if mask.shape == (len(rows),))]
    beyond = np.any(masks, axis=0).reshape(shape).any(axis=0)
    cells = reached(schema.encoder, schema.empty_cells, seen)
    point_out_reached(schema.encoder, schema.empty_cells, cells, "The figure shows")
    unseen = [each.codes(frames.as_frame(seen)) < 0 for each in named]
    new = np.any([np.zeros(len(rows), bool), *unseen], axis=0).reshape(shape).all(axis=1)

    names, shown, curves = schema.class_names, schema.reported_classes, []
    for k in shown:
        outcome = class_text(schema, classifier.classes_[k])
        parts = [part for end in ("p", "lower", "upper") if (part := f"{end}_{names[k]}") in table]
        values = table[parts].to_numpy().T.reshape(len(parts), *shape)
        for j, split in enumerate(scenarios.splits):
            text = "" if scenarios.by is None else _setting(scenarios.by, split)
            text = joined(text, "(a new group)" if new[j] else "", by=" ")
            band = (values[1, j], values[2, j]) if len(parts) > 1 else None
            curves.append(Curve(text, outcome, values[0, j], band))

    rug = None
    if inputs.labels is not None and len(shown) == 1 and not scenarios.discrete:
        some = spread_positions(len(inputs.labels), MOST_POINTS)
        x = frames.as_numbers(inputs.frame[scenarios.column]).to_numpy()
        rug = x[some], inputs.labels[some] == classifier.classes_[shown[0]]
    unset = {name for each in averaged for name in each.columns}
    unset -= {*scenarios.chosen, *schema.columns_in_terms}
    read = set(columns_read(model, rows)) - unset
    held = {column: value for column, value in scenarios.held.items() if column in read}
    identity = id(classifier._fit), getattr(schema.formula, "text", "")
    over = "".join(f"\n  {literal(factor.name, 30)}" for factor in averaged)
    over = f"averaged over the groups of{over}" if averaged else ""
    return Prediction(name, identity, scenarios, held, over, unset, curves, beyond, rug)


def _named_groupings(
    schema: Schema, scenarios: Scenarios, rows: pd.DataFrame, seen: Any
) -> list[GroupFactor]:
    """`seen` are the `rows` as the classifier gets them, which in a pipeline may be relabelled."""
    columns = [name for factor in schema.groups for name in factor.columns]
    if made := [name for name in columns if name not in rows]:
        raise ValueError(
            f"The pipeline makes the grouping column {made[0]!r}, so there is no telling which "
            "group a curve is for. Draw its last step, with the transformed table as X."
        )
    chosen = (name for name in scenarios.chosen if name in columns)
    with_known_levels(schema, {name: seen[name].iloc[0] for name in chosen}, ())
    return scenarios.named(schema)


def described(predictions: Sequence[Prediction]) -> tuple[list[str], str]:
    """A label for each, with the held values that set it apart; and those that all share."""
    shared: dict[str, Any] = {}
    differing: set[str | None] = set()
    for column, value in (item for each in predictions for item in each.held.items()):
        if shared.setdefault(column, value) != value:
            differing.add(column)
    # What one call holds and another varies is not true of the whole figure.
    differing |= {c for each in predictions for c in (each.scenarios.by, each.scenarios.column)}
    models = numbers_of([each.identity for each in predictions])
    several_columns = len({each.scenarios.column for each in predictions}) > 1
    averages = {each.averaged for each in predictions}
    differing |= {column for each in predictions for column in each.unset}
    labels = []
    for each, k in zip(predictions, models, strict=True):
        name = f"model {k + 1}" * any(models) if each.name is None else literal(each.name, LINE)
        along = f"along {literal(each.scenarios.column, LINE)}" * several_columns
        own = _settings({c: value for c, value in each.held.items() if c in differing}, 3)
        labels.append(joined(name, along, *own, each.averaged * (len(averages) > 1), by="\n"))
    if len(labels) > 1:
        labels = distinct([label or "model 1" for label in labels])
    common = _settings({c: value for c, value in shared.items() if c not in differing}, MOST_HELD)
    over = averages.pop() if len(averages) == 1 else ""
    return labels, joined("held at" * bool(common), *common, over, by="\n")


def _settings(values: dict[str, Any], most: int) -> list[str]:
    lines = [_setting(column, value) for column, value in list(values.items())[:most]]
    return lines + [f"and {len(values) - most:,} more"] * (len(values) > most)


def _setting(column: str, value: Any) -> str:
    name, text = literal(column, 30), literal(value_text(value), 30)
    return f"{name} = {text}" if len(name + text) <= LINE else f"{name} =\n  {text}"
