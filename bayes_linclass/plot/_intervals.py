"""The rows of a forest plot, from a model or from a table of estimates, effects or hypotheses."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing, suggestion
from bayes_linclass.data.columns.curved_terms import slopes_for_readers
from bayes_linclass.data.columns.term_labels import (
    Line,
    are_averages,
    as_contrasts,
    effect_labels,
    effect_scale,
    is_a_curve,
    lines_of,
)
from bayes_linclass.data.columns.term_names import by_coefficient
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.plot._data import classifier_of

ODDS_RATIOS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]
ENDS = ["point", "lower", "upper"]
ESTIMATE = "estimate"
_SCALES = {"difference": "change in probability", "ratio": "risk ratio", "odds_ratio": "odds ratio"}


@dataclass(frozen=True, eq=False)
class Intervals:
    """`rows` is indexed by label, and has the `ENDS`, and `reference` and `intercept` as flags.

    Its `name` and `column` are what `terms` can call a row: with several sets of slopes, the name
    with and without its class. `vocabulary` is the model's schema, or what a table shows of one.
    """

    rows: pd.DataFrame
    what: str
    ratios: bool
    vocabulary: Any
    level: float | None
    outcome: str


def intervals_of(source: Any, odds_ratios: bool, level: float) -> Intervals:
    if isinstance(source, pd.DataFrame):
        return _of_table(as_contrasts(source) if is_a_curve(source) else source, odds_ratios)
    model = classifier_of(source)
    takes = inspect.signature(model.summary).parameters if hasattr(model, "summary") else {}
    if "level" not in takes:
        raise ValueError(
            f"A {type(model).__name__} has no intervals. Give a logistic or a Bayesian model, or "
            "a table with the columns mean, lower and upper."
        )
    if "odds_ratios" in takes:
        table = model._summary_for_readers(level, odds_ratios)
        return _of_regression(table, model._schema, odds_ratios, level, _step_names(source))
    if odds_ratios:
        raise ValueError(
            f"The parameters of a {type(model).__name__} are not log odds. Leave out odds_ratios, "
            "or draw its contrast(..., scale='odds_ratio')."
        )
    return _of_table(model.summary(level=level), False)


def chosen(
    found: Sequence[Intervals], terms: Any, intercept: bool
) -> tuple[list[Intervals], list[str]]:
    """Each with only the rows asked for, and all of their labels in the order to draw them."""
    if terms is None:
        picks = [[each.rows["intercept"] <= intercept for each in found]]
    else:
        terms = [terms] if isinstance(terms, str) else list(terms)
        if not terms:
            raise ValueError("terms is empty. Name at least one, or leave it out to draw them all.")
        picks = [[each.rows["intercept"] & intercept for each in found]]
        for term in terms:
            picks.append([_named_by(term, each) for each in found])
            if not any(mask.any() for mask in picks[-1]):
                known = list(dict.fromkeys(name for each in found for name in each.rows["column"]))
                raise ValueError(
                    f"There is no term or coefficient {term!r} to draw.{suggestion(term, known)} "
                    f"Name a whole term of the formula, or one of {listing(known, 12)}."
                )
    labels = list(dict.fromkeys(row for masks in picks for m in masks for row in m.index[m]))
    kept = [np.any(masks, axis=0) for masks in zip(*picks, strict=True)]
    return [replace(e, rows=e.rows[mask]) for e, mask in zip(found, kept, strict=True)], labels


def _named_by(term: Any, found: Intervals) -> pd.Series:
    rows = found.rows
    exact = (rows["name"] == term) | (rows["column"] == term)
    if exact.any():
        return exact & ~rows["reference"] | (rows.index == term)
    names = list(by_coefficient({term: None}, found.vocabulary))
    whole = rows["name"].isin(names) | rows["column"].isin(names)
    # As the figure itself labels a row: "race: black", which is of the term race.
    labelled = rows.index.str.startswith(f"{term}: ") & ~rows.index.str.contains(" × ")
    return whole if whole.any() else whole | labelled | (rows.index == term)


def _of_regression(
    table: pd.DataFrame, schema: Schema, odds_ratios: bool, level: float, renamed: dict[str, str]
) -> Intervals:
    # With several sets of slopes, each column has a coefficient for each class but the baseline.
    classes = schema.contrast_names[1:] if schema.n_sets > 1 else [""]
    width = len(table) // len(classes)
    slopes, like = (found := slopes_for_readers(schema)).names, found.like
    leading = (schema.cutpoint_names or ["Intercept"])[: width - len(slopes)]
    place = {name: j for j, name in enumerate([*leading, *slopes])}
    lines = [Line(name, name, like.get(name, name)) for name in (leading if odds_ratios else place)]
    lines += lines_of(schema) if odds_ratios else []
    labels, records = [], []
    values = table[ODDS_RATIOS if odds_ratios else _ends_of(table)].to_numpy()
    for k, label in enumerate(classes):
        for line in lines:
            j, text = place[line.name or line.like], renamed.get(line.label, line.label)
            if schema.n_sets > 1:
                text = f"{text} → {label}" if odds_ratios else f"{label}: {text}"
            ends = (1.0, np.nan, np.nan) if line.name is None else values[k * width + j]
            names = table.index[k * width + j], renamed.get(line.like, line.like)
            labels.append(text)
            records.append((*ends, *names, line.name is None, j < len(leading)))
    fields = [*ENDS, "name", "column", "reference", "intercept"]
    rows = pd.DataFrame(records, unique_names(labels), fields)
    if not odds_ratios:
        return Intervals(rows, ESTIMATE, False, schema, None, schema.outcome)
    against = f" against {schema.contrast_names[0]}" if schema.n_sets > 1 else ""
    what = "odds ratio of a higher class" if schema.order else f"odds ratio{against}"
    return Intervals(rows, what, True, schema, level, schema.outcome)


def _step_names(source: Any) -> dict[str, str]:
    """What a pipeline calls the columns that reach its classifier as a plain array."""
    encoder = classifier_of(source)._schema.encoder
    if encoder.named or len(getattr(source, "steps", ())) < 2:
        return {}
    try:
        return dict(zip(encoder.names, source[:-1].get_feature_names_out(), strict=True))
    except (AttributeError, ValueError):
        return {}


def _of_table(table: pd.DataFrame, odds_ratios: bool) -> Intervals:
    names = labels = [str(name) for name in table.index]
    has_ratios, scale = set(ODDS_RATIOS) <= set(table.columns), effect_scale(table)
    if has_ratios and (odds_ratios or "lower" not in table):
        ends, what, ratios = ODDS_RATIOS, "odds ratio", True
    elif odds_ratios and scale != "odds_ratio":
        raise ValueError(
            "This table holds no odds ratios. Make it with summary(odds_ratios=True) or with "
            "scale='odds_ratio', or leave out odds_ratios."
        )
    elif "change" in table:
        labels, ratios = effect_labels(table), scale in ("ratio", "odds_ratio")
        ends = ["median", "lower", "upper"] if ratios else _ends_of(table)
        what = _SCALES[scale or "difference"]
    elif are_averages(table):
        labels, ratios, ends, what = (
            effect_labels(table),
            False,
            _ends_of(table),
            "mean probability",
        )
    else:
        ends, ratios = _ends_of(table), False
        what = "left side less right" if "probability" in table else ESTIMATE
    index = pd.Index(unique_names(labels), dtype=object)
    rows = pd.DataFrame(table[ends].to_numpy(float), index, ENDS).assign(name=names, column=names)
    rows["reference"] = ratios & (rows["point"] == 1) & rows["lower"].isna() & rows["upper"].isna()
    cutpoints = rows["name"].isin(table.attrs.get("cutpoints", []))
    rows["intercept"] = cutpoints | index.str.fullmatch("(.*: )?Intercept").astype(bool)
    if "probability" in table and not ratios:
        rows["probability"] = table["probability"].to_numpy()
    known = SimpleNamespace(
        column_names=names, coefficient_names=names, contrast_names=[], n_sets=1
    )
    level = table.attrs.get("level") if ratios else None
    return Intervals(rows, what, ratios, known, level, table.attrs.get("outcome", ""))


def _ends_of(table: pd.DataFrame) -> list[str]:
    ends = ["mean" if "mean" in table else "estimate", "lower", "upper"]
    if not set(ends) <= set(table.columns):
        raise ValueError(
            "This table has no intervals: it needs the columns mean or estimate, lower and upper. "
            "Make it from a logistic or a Bayesian model."
        )
    return ends
