"""What a clone knows of its original: its formula, and the labels that scikit-learn gives it.

`cross_val_predict`, voting, stacking and bagging replace each label by its position among the
sorted classes before they call `fit`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.classes.roles import Asked, are_classes
from bayes_linclass.data.formulas.formula import INTERCEPT, Formula
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames


@dataclass(frozen=True, eq=False)
class Inheritance:
    """From an unfitted original it is empty. `declared` is the order that the labels declared."""

    formula: Formula | None = None
    classes: np.ndarray | None = None
    declared: pd.CategoricalDtype | None = None
    imputes: bool = False
    had_a_survey: bool = False


def inheritance_from(schema: Schema, asked: Asked) -> Inheritance:
    # An order that came from an argument must go if a search changes that argument.
    listed = schema.classes[schema.contrast_order].tolist()
    declared = None if asked.named else pd.CategoricalDtype(listed, ordered=bool(schema.order))
    return Inheritance(
        schema.formula,
        schema.classes,
        declared,
        schema.imputer is not None,
        schema.survey is not None,
    )


def roles_for(y: Any, asked: Asked, inherited: Inheritance | None, alike: bool) -> Asked:
    """`inherited` is None unless this is a clone. `alike` says that no prediction depends on
    which class is the event or the baseline."""
    if inherited is None and not asked.named:
        return asked
    codes = _as_codes(y)
    if inherited is not None and inherited.classes is not None:
        known, asked = inherited.classes.tolist(), asked._replace(declared=inherited.declared)
        recoded = len(codes) <= len(known) and not set(codes) <= set(known)
        if recoded and are_classes(asked.named, known):
            return asked._replace(decoded=inherited.classes)
    if not codes or are_classes(asked.named, codes):
        return asked
    if asked.ordered:
        return _decoded_by_order(asked, codes, remark=inherited is None)
    if inherited is None:
        return asked
    if not alike:
        raise ValueError(
            f"The labels are scikit-learn's codes {listing(codes)}, which do not say which of them "
            f"is {listing(asked.named)}, and under this link or prior that changes the "
            "predictions. Fit the model once before you pass it on: its clones then know the "
            "classes."
        )
    return asked._replace(event=None, reference=None)


def _decoded_by_order(asked: Asked, codes: list[int], remark: bool) -> Asked:
    """With fewer codes than the order has classes, there is no telling which class is absent."""
    if len(codes) != len(asked.named) or are_classes(codes, asked.named):
        return asked
    decoded = np.sort(np.array(asked.named))
    if remark:
        meaning = ", ".join(f"{code} is {name!r}" for code, name in enumerate(decoded.tolist()))
        warn(
            f"The labels are taken for scikit-learn's codes of the sorted classes: {meaning}. If "
            "they were numbered in another way, give the order in those numbers.",
            DataWarning,
        )
    return asked._replace(decoded=decoded)


def _as_codes(y: Any) -> list[int]:
    """0 up to the largest label, if scikit-learn could have made these labels. Otherwise none."""
    coded = isinstance(y, np.ndarray) and y.dtype == np.intp and y.size and y.min() >= 0
    return list(range(y.max() + 1)) if coded and y.max() < y.size else []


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
    more = formula.computed_factors or formula.groups or formula.smooths
    return has_intercept and additive and not more
