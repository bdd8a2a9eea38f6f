"""Columns that were made from the training rows, which leaving a row out cannot unmake."""

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.numerics.rows import Array, Rows, RowSource, Terms

# Enough rows to show that most columns of an ordinary table are in use.
GLANCE = 32
# Fewer such columns than this are rare indicators, and no vocabulary.
FEWEST_WORDS = 10


def vocabulary_leak(design: Design) -> str | None:
    """A warning, if most columns are not zero in just one row."""
    rows = design.rows
    if design.schema.formula is not None or design.schema.encoder.levels and not rows.is_sparse:
        return None
    if isinstance(rows, Rows) and np.mean(_uses(rows.take(slice(0, GLANCE))) > 1) >= 0.5:
        return None
    uses = _uses(rows)
    once = int(((uses > 0) & (uses <= 1)).sum())
    if 2 * once <= len(uses) or once < FEWEST_WORDS:
        return None
    return (
        f"{once:,} of the {len(uses):,} columns occur in one row only, as when a vocabulary is "
        "learned from the training rows. A left-out row keeps its own words and a new row loses "
        "them, so leave-one-out can be far from how new rows do. Drop such columns, as with "
        "min_df=2, or score a pipeline that includes the vectoriser with cross_val_score."
    )


def _uses(rows: RowSource) -> Array:
    def count(block: Rows) -> Terms:
        return ((block.features != 0).T @ np.ceil(block.frequencies),)

    return rows.sum(count)[0]
