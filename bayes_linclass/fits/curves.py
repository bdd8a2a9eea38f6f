"""A fitted regression's curves as tables, and its table of coefficients with contrasts in it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.data.columns.curves import Curve, curve_of, levels_of, value_text
from bayes_linclass.data.columns.term_labels import curve_labels
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import level_codes
from bayes_linclass.numerics.draws import with_quantiles
from bayes_linclass.numerics.laws import Combinations

FIGURES = ["mean", "sd", "lower", "upper"]


def figures_of(fit: Any, sums: Combinations, level: float) -> pd.DataFrame:
    """The `FIGURES` of sums of a regression's coefficients, with `median` and `p_direction`."""
    law, tails = fit.law_of_coefficients(sums), _checks.tails(level)
    values = with_quantiles(law.marginals, (*tails, 0.5), fit.by_quantiles)
    # What does not move is known exactly, and should not show a mixture's rounding.
    is_fixed = ~sums.factors.any(axis=1)
    values[:, is_fixed], values[1, is_fixed] = sums.constants[is_fixed], 0.0
    values[-1] = np.where(np.isnan(values[-1]), values[0], values[-1])
    table, positive = pd.DataFrame(values.T, columns=[*FIGURES, "median"]), law.above_zero()
    return table.assign(p_direction=np.maximum(positive, 1 - positive))


def contrast_figures(fit: Any, level: float) -> pd.DataFrame:
    """The same for the contrasts that stand for curved terms, class by class."""
    curves, n_sets = slopes_for_readers(fit.schema).curves, fit.schema.n_sets
    parts = [figures_of(fit, curve.sums, level) for curve in curves]
    classes = np.concatenate([np.arange(n_sets).repeat(len(curve.points)) for curve in curves])
    return pd.concat(parts, ignore_index=True).iloc[np.argsort(classes, kind="stable")]


def with_contrasts(table: pd.DataFrame, contrasts: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """From a row for each plain coefficient, a row for each that a reader sees."""
    slopes, n_sets = slopes_for_readers(schema), schema.n_sets
    each, more = len(table) // n_sets, len(contrasts) // n_sets
    first, places, names = each - schema.n_plain, list[int](), list[str]()
    for k, label in enumerate(schema.contrast_names[1 : n_sets + 1]):
        own = [*range(k * each, (k + 1) * each), *len(table) + k * more + np.arange(more)]
        places += own[:first] + [own[first + j] for j in slopes.places]
        names += [*table.index[own[:first]]]
        names += [f"{label}: {name}" if n_sets > 1 else name for name in slopes.names]
    found = pd.concat([table, contrasts[table.columns]]).iloc[places].set_axis(names)
    found.attrs = table.attrs
    return found.rename_axis(columns=table.columns.name)


def asked_curve(fit: Any, column: Any, at: Any, reference: Any, holding: Any) -> Curve:
    schema = fit.schema
    columns = (schema.by_formula or schema.encoder).columns
    if not isinstance(holding, Mapping | None):
        raise TypeError("holding maps columns to the values to hold them at, such as {'age': 30}.")
    for name in [column, *(holding or ())]:
        if not isinstance(name, str):
            raise TypeError(f"A column is given by its name, and {name!r} is not one.")
        if name in schema.encoder.columns and name not in columns:
            raise ValueError(
                f"{name!r} is only in group terms, and a curve is the population's. Use "
                "group_effects()."
            )
        if name not in columns:
            raise frames.unknown_column(name, columns, "model")
    if column in (holding or ()):
        raise ValueError(f"{column!r} is the column that varies. Remove it from holding.")
    usual, middle = usual_values(fit, column)
    at = usual if at is None else list(at) if pd.api.types.is_list_like(at) else [at]
    if not at:
        raise ValueError("at is empty. Give some values, or leave it out.")
    *at, reference = _checked(schema, column, [*at, middle if reference is None else reference])
    holding = {name: _checked(schema, name, [value])[0] for name, value in (holding or {}).items()}
    return curve_of(schema, column, at, reference, holding)


def usual_values(fit: Any, column: str) -> tuple[list[Any], Any]:
    """Some values of a column, and the one to measure them from."""
    schema = fit.schema
    if (levels := levels_of(schema, column)) is not None:
        return levels, levels[0]
    if column in (known := schema.percentiles or {}):
        return list(dict.fromkeys(known[column])), known[column][2]
    if column not in schema.encoder.names:
        return [0.0, 1.0], 0.0
    # A column that is only a term of its own: its mean, and an sd to either side.
    by, place = fit.discriminants.standardiser, schema.encoder.names.index(column)
    decimals = 1 - int(np.floor(np.log10(by.scale[place])))
    values = [round(by.centre[place] + k * by.scale[place], decimals) + 0.0 for k in (-1, 0, 1)]
    return values, values[1]


def _checked(schema: Schema, column: str, values: list[Any]) -> list[Any]:
    if column in schema.encoder.levels:
        levels = schema.encoder.levels[column]
        return [levels[k] for k in level_codes(pd.Series(values, name=column), levels)]
    values = list(map(_checks.plain, values))
    for value in values:
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ValueError(f"{column!r} holds numbers, so it needs finite ones, not {value!r}.")
    return values


def curve_table(fit: Any, curve: Curve, level: float) -> pd.DataFrame:
    schema, figures = fit.schema, figures_of(fit, curve.sums, level)
    keys = pd.concat([curve.points] * schema.n_sets).set_index(curve.column)
    taken = ["class", *FIGURES, "estimate", "se"]
    keys.columns = unique_names([*taken, *keys.columns])[len(taken) :]
    caption = [f"against {curve.column} = {value_text(curve.reference)}"]
    caption += [f"{name} = {value_text(value)}" for name, value in curve.held.items()]
    splits = list(keys.columns)
    if schema.n_sets > 1:
        baseline, *others = (schema.class_labels[k] for k in schema.contrast_order)
        keys["class"] = [label for label in others for _ in range(len(curve.points))]
        caption.append(f"each class against {schema.label} = {baseline}")
    table = keys.assign(**{name: figures[name].to_numpy() for name in FIGURES})
    about = {"reference": curve.reference, "held": curve.held, "splits": splits}
    table.attrs = {"level": level, "rows_used": schema.rows_used, "curve": about}
    if fit.link == "logit":
        # Odds ratios are given at the median, here as in every other table.
        about["medians"] = dict(zip(curve_labels(table), figures["median"], strict=True))
    return schema.captioned(table, ", ".join(caption))
