"""Columns and effects as a reader would name them, with the reference levels among them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass._checks import as_written
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.data.columns.curves import contrast_labels
from bayes_linclass.data.schema import Schema, unique_names

EFFECT_COLUMNS = ["column", "change", "class", "scale", "mean", "median", "sd", "lower", "upper"]
EFFECT_COLUMNS += ["rows", "events", "p_differs"]
BASELINE = " (baseline)"
_QUOTED = re.compile(r"(?:^|(?<=, )|(?<= vs ))(')(.*?)\1(?=, | vs |$)")
_DECLARED = re.compile(r"C\(([^,()]+)(,.*)?\)", re.DOTALL)


class Line(NamedTuple):
    """`name` is the column's own. A reference level has no column, and so None.

    `like` is the name of a column of the same term: its own, but for a reference level or a
    contrast that stands for a curved term.
    """

    label: str
    name: str | None
    like: str


def lines_of(schema: Schema) -> list[Line]:
    """One for each column but the intercept: "race: black" for C(race)[T.black], and so on."""
    slopes = slopes_for_readers(schema)
    names = slopes.names
    if schema.formula is None and not schema.encoder.levels:
        return [Line(name, name, name) for name in names]
    pieces, references = _levels(getattr(schema.encoder, "population", schema.encoder), names)
    lines = []
    for name in names:
        if name in slopes.like:
            lines.append(Line(name, name, slopes.like[name]))
            continue
        if name in references:
            lines.append(Line(references[name], None, name))
        label = " × ".join(_parts(name, pieces))
        # Without an intercept a factor has a column for every level, and none is a comparison.
        own_level = name in pieces and name.endswith("]") and "[T." not in name and label != name
        lines.append(Line(label + BASELINE * own_level, name, name))
    labels = unique_names([line.label for line in lines])
    return [line._replace(label=label) for line, label in zip(lines, labels, strict=True)]


def reference_levels(schema: Schema) -> dict[str, Any]:
    """Of each raw column that has one: the level that its coefficients are set against."""
    shown = {line.label for line in lines_of(schema) if line.name is None}
    levels = schema.encoder.levels.items()
    return {name: each for name, own in levels for each in own if f"{name}: {each}" in shown}


def _levels(encoder: Any, names: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The label of each factor and level; and that of a reference, by its term's first column."""
    formula, present = encoder.formula, {name: place for place, name in enumerate(names)}
    pieces, references = dict[str, str](), dict[str, str]()
    for factor in formula.variable_factors:
        spelled = formula.spelled_out(factor)
        declared = _DECLARED.fullmatch(spelled)
        title = declared[1] if declared else spelled
        levels = encoder.categories.get(factor, [])
        treated = {f"{spelled}[T.{level}]": f"{title}: {level}" for level in levels}
        pieces |= {spelled: title} | treated
        # Other codings have names of this form too, for columns that are no level's indicator.
        if not (declared and declared[2]):
            pieces |= {f"{spelled}[{level}]": f"{title}: {level}" for level in levels}
        absent = [name for name in treated if name not in present]
        if len(absent) == 1 < len(treated):
            references[min(treated.keys() - absent, key=present.__getitem__)] = treated[absent[0]]
    return pieces, references


def _parts(name: str, pieces: dict[str, str]) -> list[str]:
    """A colon joins the factors of an interaction, but may also be part of a level."""
    if name in pieces:
        return [pieces[name]]
    for colon in (place for place, character in enumerate(name) if character == ":"):
        before, after = name[:colon], name[colon + 1 :]
        if before in pieces or before.partition("[")[0] in pieces and before.endswith("]"):
            return [pieces.get(before, before), *_parts(after, pieces)]
    return [name]


def effect_labels(table: pd.DataFrame) -> list[str]:
    """One for each row of a table of effects, such as "rx: drug vs placebo, sex = m"."""
    if "change" not in table:
        return _average_labels(table)
    by = [name for name in table.columns if name not in EFFECT_COLUMNS]
    several, labels = table["class"].nunique() > 1, []
    for column, change, label, *levels in table[["change", "class", *by]].itertuples():
        # Where tables were joined, a row that was not split by a column has no level of it.
        pairs = zip(by, levels, strict=True)
        within = (f", {name} = {as_written(level)}" for name, level in pairs if not pd.isna(level))
        change = _QUOTED.sub(r"\2", change)
        labels.append(f"{column}: {change}{''.join(within)}" + f" → {label}" * several)
    return unique_names(labels)


def are_averages(table: pd.DataFrame) -> bool:
    return {"class", "mean"} <= set(table) and "change" not in table and not is_a_curve(table)


def _average_labels(table: pd.DataFrame) -> list[str]:
    several, labels = table["class"].nunique() > 1, []
    for levels, label in zip(
        table.index.to_frame().itertuples(index=False), table["class"], strict=True
    ):
        pairs = zip(table.index.names, levels, strict=True)
        within = ", ".join(f"{name} = {level}" if name else str(level) for name, level in pairs)
        labels.append(within + f" → {label}" * several)
    return unique_names(labels)


def is_a_curve(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and "curve" in table.attrs


def curve_labels(table: pd.DataFrame) -> list[str]:
    """One for each row of the table of a curve, such as "age: 50 vs 40, sex = f"."""
    about = table.attrs["curve"]
    labels = contrast_labels(table[about["splits"]], about["reference"], about["held"])
    if "class" not in table:
        return labels
    return [f"{label} → {own}" for label, own in zip(labels, table["class"], strict=True)]


def as_contrasts(table: pd.DataFrame) -> pd.DataFrame:
    """The table of a curve by those labels, with odds ratios if it holds log odds."""
    labels, medians = curve_labels(table), table.attrs["curve"].get("medians")
    found = table.drop(columns=[*table.attrs["curve"]["splits"], "class"], errors="ignore")
    found = found.set_axis(unique_names(labels))
    found.attrs = {name: value for name, value in table.attrs.items() if name != "curve"}
    found.attrs["contrasts"] = True
    if medians is None:
        return found
    logs = {"odds_ratio": [medians.get(label, np.nan) for label in labels]}
    logs |= {f"odds_ratio_{end}": found[end] for end in ("lower", "upper")}
    with np.errstate(over="ignore"):
        return found.assign(**{name: np.exp(values) for name, values in logs.items()})


def effect_scale(table: pd.DataFrame) -> str | None:
    """That of a table of effects, and None for any other table."""
    if "change" not in table:
        return None
    scales = set(table["scale"].fillna("difference")) if "scale" in table else set()
    if len(scales) > 1:
        raise ValueError(f"This table mixes the scales {sorted(scales)}. Give one at a time.")
    return scales.pop() if scales else "difference"
