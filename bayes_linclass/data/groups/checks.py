"""Groups that cannot be fitted, and groups that look like a mistake."""

from itertools import combinations

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.groups import group_labels
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.data.tables.lookalikes import grouped_by, merged_levels
from bayes_linclass.numerics.rows import Array, Rows, spread_positions

# A spread this small beside the values themselves is rounding.
ROUNDING = 1e-13
# Numbers with fewer levels, such as a few doses, are taken to be labels.
FEWEST_MEASURED = 10
# Small groups can each hold one class by chance. It is pointed out if it is less likely than this.
CHANCE = 0.01
TRIAL_ROWS = 2_000


def check_groups(encoder: GroupedEncoder, rows: Rows, frame: pd.DataFrame) -> None:
    """`rows` are the training rows, encoded from `frame`."""
    assert rows.levels is not None and rows.slopes is not None
    for name in encoder.formula.grouping_only_columns:
        _check_spellings(frame, name)
    coded, end = list(zip(encoder.factors, rows.levels.T, strict=True)), 0
    for factor, codes in coded:
        measurement = _measurement_in(encoder, factor, frame)
        if len(factor.levels) == rows.n_rows and rows.frequencies.max() < 2:
            advice = "" if measurement is None else f" {_bar_advice(measurement)}"
            raise ValueError(
                f"{factor.name!r} has a level for every row, and each row is a single trial, so "
                "its effects cannot be told from chance. Group by a column that rows share, or "
                f"remove the term.{advice}"
            )
        if measurement is not None:
            warn(
                f"{measurement!r} looks like a measurement, but each of its values is taken as a "
                f"group. {_bar_advice(measurement)} If they are labels, convert them to text.",
                DataWarning,
            )
        start, end = end, end + len(factor.terms)
        _check_slopes(factor, codes, rows.slopes[:, start:end])
        _point_out_second_intercept(factor, rows.slopes[:, start:end])
        _point_out_one_class_each(factor, codes, rows)
    for (first, codes), (second, others) in combinations(coded, 2):
        size = len(first.levels)
        if size == len(second.levels) and not _spread_within(others, codes, size):
            warn(
                f"{first.name!r} and {second.name!r} divide the rows into the same groups, so the "
                "data cannot tell their effects apart. Keep one of them.",
                DataWarning,
            )


def _measurement_in(
    encoder: GroupedEncoder, factor: GroupFactor, frame: pd.DataFrame
) -> str | None:
    """A grouping column that holds fractions, or that is x in y ~ x + (g | x)."""
    formula, population = encoder.formula, encoder.population.columns
    for name in factor.columns:
        if frame[name].dtype.kind not in "fiu" or name in encoder.levels:
            continue
        labels = np.array(factor.labels_of(name))
        if len(labels) < FEWEST_MEASURED:
            continue
        if labels.dtype.kind == "f" and (labels != labels.round()).any():
            return name
        own = [each for each in formula.groups if formula.columns_in(each.grouping) == [name]]
        slopes = formula.columns_in(f for each in own for term in each.terms for f in term)
        if name in population and not set(slopes) <= set(population):
            return name
    return None


def _bar_advice(name: str) -> str:
    return f"For a slope that varies by group, the grouping comes after the bar: ({name} | g)."


def _point_out_second_intercept(factor: GroupFactor, slopes: Array) -> None:
    runs = np.split(slopes, np.cumsum(factor.sizes[:-1]), axis=1)
    if len(runs) < 2:
        return
    spanning = [has or _spans_ones(run) for has, run in zip(factor.intercepts, runs, strict=True)]
    if sum(spanning) > 1:
        warn(
            f"The group terms of {factor.name!r} have the intercept twice: the columns of "
            f"(0 + f | {factor.name}), one for each level of a factor, add up to 1. The data "
            f"cannot tell their sds apart. Write one term, such as (1 + f | {factor.name}).",
            DataWarning,
        )


def _spans_ones(columns: Array) -> bool:
    some = columns[spread_positions(len(columns), TRIAL_ROWS)]
    weights = np.linalg.lstsq(some, np.ones(len(some)))[0]
    # A level that the sample lacks has a column of zeros there.
    weights[~some.any(axis=0)] = 1.0
    return all(np.allclose(each @ weights, 1, 0, 1e-9) for each in (some, columns))


def _point_out_one_class_each(factor: GroupFactor, codes: Array, rows: Rows) -> None:
    if _spread_within(rows.target.astype(np.int16), codes, len(factor.levels)):
        return
    counts = np.bincount(rows.target, rows.frequencies)
    repeats = counts.sum() - len(factor.levels)
    if repeats * np.log(counts.max() / counts.sum()) < np.log(CHANCE):
        warn(
            f"The label never varies within a level of {factor.name!r}, so a row's group gives its "
            "class away. Scores on known groups then look perfect, and only the prior bounds the "
            "sd. If the label belongs to the group, fit one row for each, with no group term.",
            DataWarning,
        )


def _check_slopes(factor: GroupFactor, codes: Array, slopes: Array) -> None:
    starts = np.cumsum([0, *factor.sizes[:-1]])
    fixed_within = []
    for j in np.setdiff1d(np.arange(len(factor.terms)), starts[factor.intercepts]):
        term, values = factor.terms[j], slopes[:, j]
        largest = np.abs(values).max()
        if largest > np.sqrt(np.finfo(float).max / len(values)) / 2:
            raise ValueError(f"The values of {term!r} are too large to square. Rescale them.")
        if np.ptp(values) <= ROUNDING * largest:
            raise ValueError(
                f"{term!r} is the same in every row, so it can have no slope by {factor.name!r}. "
                "Remove it from the group term."
            )
        if _spread_within(values, codes, len(factor.levels)) <= ROUNDING * largest:
            fixed_within.append(term)
    if fixed_within:
        warn(
            f"{listing(fixed_within)} never varies within a level of {factor.name!r}, so no group "
            "shows a slope of its own, and the term only lets the spread between groups depend on "
            "it. Unless that is meant, keep it outside the group term.",
            DataWarning,
        )


def _spread_within(values: Array, codes: Array, n_levels: int) -> float:
    """The farthest that any value lies from one chosen in its own level."""
    chosen = np.empty(n_levels, dtype=values.dtype)
    chosen[codes] = values
    return float(np.abs(values - chosen[codes]).max())


def _check_spellings(frame: pd.DataFrame, name: str) -> None:
    if frame[name].dtype.kind not in "OU":
        return
    labels = merged_levels(list(dict.fromkeys(group_labels.labels_in(frame, [name])[1])), name)
    alike = [each for each in grouped_by(group_labels.likeness, labels).values() if len(each) > 1]
    for first, *others in alike:
        if not all(group_labels.of_one_type(first, other) for other in others):
            raise ValueError(
                f"In column {name!r}, {listing([first, *others])} differ only in type, and would "
                "be separate groups. Convert the column to one type, as with astype(str)."
            )
    if alike:
        warn(
            f"In column {name!r}, {counted(sum(map(len, alike)), 'label')} differ from another "
            "only in case, leading zeros or the like, and are kept apart as groups. If they mean "
            "the same, make them the same.",
            DataWarning,
        )
