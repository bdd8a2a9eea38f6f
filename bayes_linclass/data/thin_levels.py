"""Levels with too few rows for a coefficient each, and those in which a class never occurs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_linclass._checks import counted, listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables.lookalikes import level_codes
from bayes_linclass.numerics.rows import Array, Rows

MOST_NAMED = 5
# With m rows for each of many levels, other log odds ratios come out about m / (m - 1) too large.
MANY_LEVELS, FEW_ROWS = 10, 8


def point_out_tiny_levels(schema: Schema) -> None:
    """For a regression whose prior, if any, does not pool the levels."""
    encoder: Any = getattr(schema.encoder, "population", schema.encoder)
    categories = getattr(encoder, "categories", {})
    terms = list(filter(None, encoder.formula.variable_terms)) if categories else []
    for term in terms if len(terms) > 1 else ():
        if len(term) > 1 or term[0] not in categories:
            continue
        size = len(categories[term[0]])
        if size >= MANY_LEVELS and schema.total_weight <= FEW_ROWS * size:
            name = encoder.formula.column_of(term[0]) or encoder.formula.spelled_out(term[0])
            warn(
                f"{name!r} has a coefficient for each of {size:,} levels, with "
                f"{schema.total_weight / size:.2g} rows for each on average. That makes the other "
                "coefficients too large: in pairs, their log odds ratios double. For clusters, use "
                f"the group term (1 | {name}) in its place. Matched sets need conditional logistic "
                "regression, which is not offered here.",
                DataWarning,
            )


def describe_thin_levels(design: Design) -> str | None:
    """A remark that names them, if there are any."""
    found = dict(_of_categories(design))
    # An indicator column repeats what its level has said.
    said = {counts.round(6).tobytes() for counts in found.values()}
    found |= {n: c for n, c in _of_two_valued(design) if c.round(6).tobytes() not in said}
    if not found:
        return None
    classes, parts = np.array(design.schema.class_labels, dtype=object), []
    for name, counts in list(found.items())[:MOST_NAMED]:
        rows = counted(counts.sum(), "row") if counts.sum() >= 1 else "less than a row"
        word, which = ("all", counts > 0) if design.schema.order else ("none", counts == 0)
        parts.append(f"{name} ({rows}, {word} of them {listing(classes[which])})")
    more = f"; and {len(found) - MOST_NAMED:,} more" if len(found) > MOST_NAMED else ""
    return (
        f"Some levels have only one outcome or lack a class: {'; '.join(parts)}{more}. The data "
        "bounds such an effect on one side only, so its size comes from the prior. Merge rare "
        "levels, or see prior_sensitivity() before reporting it."
    )


def _of_categories(design: Design) -> Iterator[tuple[str, Array]]:
    """From the raw columns, because a reference level has no column of its own."""
    rows, n_classes = design.rows, len(design.schema.classes)
    if design.source is None or not isinstance(rows, Rows):
        return
    # The effects in a group term are bounded by one another.
    encoder = getattr(design.schema.encoder, "population", design.schema.encoder)
    for name, levels in encoder.levels.items():
        cells = level_codes(design.source[name], levels).astype(np.intp) * n_classes
        tally = np.bincount(cells + rows.target, rows.frequencies, len(levels) * n_classes)
        counts = tally.reshape(-1, n_classes)
        for j in np.flatnonzero(_lacking(counts, design.schema)):
            yield f"{name!r} = {levels[j]!r}", counts[j]


def _of_two_valued(design: Design) -> Iterator[tuple[str, Array]]:
    (columns, values, counts), names = design.two_valued, design.schema.encoder.names
    counts = counts.transpose(2, 0, 1)
    for j, side in np.argwhere(_lacking(counts, design.schema)):
        value = round(values[side, j] / np.ptp(values[:, j]), 9) * np.ptp(values[:, j]) + 0.0
        yield f"{names[columns[j]]!r} = {value:.6g}", counts[j, side]


def _lacking(counts: Array, schema: Schema) -> Array:
    """Which of (..., levels, K) counts have rows, but none of a class that other levels have.

    Ordered classes share a slope, which any row outside the first or the last class bounds.
    """
    if schema.order:
        seen = counts[..., list(schema.order)] > 0
        return (seen.sum(axis=-1) == 1) & (seen[..., 0] | seen[..., -1])
    absent = (counts == 0) & counts.any(axis=-2, keepdims=True)
    return absent.any(axis=-1) & counts.any(axis=-1)
