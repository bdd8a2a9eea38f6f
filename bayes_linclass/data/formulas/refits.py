"""Whether a model's formula still applies when it is fitted again, as scikit-learn's tools do."""

from typing import Any

import numpy as np

from bayes_linclass._checks import listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.formulas.formula import INTERCEPT, Formula
from bayes_linclass.data.tables import frames


def formula_applies(formula: Formula, X: Any) -> bool:
    """It does to any frame that has its columns. Other data may stand in only for a plain sum."""
    wanted, frame = formula.feature_columns, frames.as_table(X)
    if frame is None:
        shape = X.shape if hasattr(X, "shape") else np.shape(X)
        width, given = shape[-1] if shape else 0, set()
        cause, cure = "X has no column names", "pass a data frame"
    elif absent := [name for name in wanted if name not in frame.columns]:
        width, given = len(frame.columns), set(frame.columns)
        cause, cure = f"X has no column {listing(absent)}", "pass its columns"
    else:
        return True
    cure = f"To use the formula, {cure}; to do without it, make a new estimator."
    # A pipeline may select or combine columns. But more of them, or the label, is another model.
    extra = width > len(wanted) and not formula.uses_every_column
    if extra or given & set(formula.columns_in(formula.response)) or not _is_plain(formula):
        raise ValueError(f"{cause}, so the model's formula {formula.text!r} cannot be used. {cure}")
    if frame is not None or width != len(wanted):
        warn(
            f"{cause}, so its columns are fitted as they are, without the model's formula "
            f"{formula.text!r}. {cure}",
            DataWarning,
        )
    return False


def _is_plain(formula: Formula) -> bool:
    """Whether it says no more than which columns to use."""
    has_intercept = INTERCEPT in formula.terms or formula.intercept_withheld
    additive = all(len(term) == 1 for term in formula.terms)
    return has_intercept and additive and not (formula.computed_factors or formula.groups)
