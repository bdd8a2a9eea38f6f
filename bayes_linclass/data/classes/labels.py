"""Class labels and frequency weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from bayes_linclass import _limits
from bayes_linclass._checks import counted, listing, plain
from bayes_linclass._dialect import numbered
from bayes_linclass._warnings import warn
from bayes_linclass.data.tables.frames import in_pandas, places_among
from bayes_linclass.data.tables.lookalikes import merged_levels, point_out_lookalikes, respellings

COLUMN_VECTOR = (
    "A column-vector y was passed when a 1d array was expected. It is read as one label per row."
)


def as_labels(y: Any, n_rows: int) -> Any:
    """A one-dimensional NumPy or pandas array of the right length."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    y = in_pandas(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        warn(COLUMN_VECTOR, DataConversionWarning)
        y = y.iloc[:, 0]
    if isinstance(y, pd.Series | pd.Index | pd.Categorical):
        labels = y.to_numpy() if isinstance(y.dtype, np.dtype) else getattr(y, "array", y)
    else:
        labels = np.asarray(y)
        if isinstance(y, list | tuple) and labels.dtype.kind == "U":
            # NumPy would turn a number or a NaN among strings into text.
            labels = np.asarray(y, dtype=object)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warn(COLUMN_VECTOR, DataConversionWarning)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of class labels, but has shape {labels.shape}.")
    if len(labels) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {counted(n_rows, 'row')} and y "
            f"has {counted(len(labels), 'label')}. Give one label per row."
        )
    return labels


def as_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    try:
        values = np.array(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError("Weights must be numbers: how many times each row counts.") from None
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise ValueError(f"Give one weight per row: {n_rows:,}, not the shape {values.shape}.")
    bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(bad):
        row = numbered(weights.index[bad[:1]]) if isinstance(weights, pd.Series) else bad[0]
        raise ValueError(
            f"Weights must be finite and not negative, but row {row} has {values[bad[0]]}."
        )
    return values


def distinct_labels(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """The code of each label and the distinct labels, in order of appearance."""
    codes, seen = pd.factorize(labels)
    missing = np.flatnonzero(codes < 0)
    if len(missing):
        raise ValueError(
            f"The label y is missing (NaN) in {counted(len(missing), 'row')}, first in row "
            f"{missing[0]}. Remove them, or use blc.fit(..., missing='drop')."
        )
    if not isinstance(seen, np.ndarray):
        seen = pd.Series(seen.tolist()).to_numpy()
    return codes, np.asarray(seen)


def classes_among(labels: np.ndarray, name: str) -> np.ndarray:
    """The sorted classes, checked to be what a classifier can be fitted to."""
    if labels.dtype == object:
        values = [plain(value) for value in labels]
        if not all(isinstance(value, str) for value in values):
            if not all(isinstance(value, int | float) for value in values):
                raise ValueError(
                    f"Unknown label type: {name!r} holds {listing(values)}. Labels must be all "
                    "text, all whole numbers or all booleans."
                )
            labels = np.array(values)
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError(
            f"Unknown label type: continuous. {name!r} holds fractions or infinity, not classes. "
            "For proportions, give the counts: 'cbind(successes, failures) ~ ...'."
        )
    if labels.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: {labels.dtype}. Convert {name!r} to text.")
    classes = np.unique(labels)
    if classes.dtype.kind in "UO":
        classes = classes[np.isin(classes, merged_levels(classes.tolist(), name))]
    if len(classes) < 2:
        raise ValueError(
            f"{name!r} has only one class, {listing(classes)}, in the rows used. A classifier "
            "needs rows of at least two."
        )
    cure = "Is this the right column? If it is, merge the rare classes."
    _limits.require(len(classes), _limits.CLASSES, f"classes in {name!r}", cure)
    point_out_lookalikes(classes.tolist(), f"the labels of {name!r}")
    return classes


def class_codes(codes: np.ndarray, seen: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    meant = respellings(seen.tolist(), classes)
    places, new = places_among([meant.get(label, label) for label in seen.tolist()], classes)
    if new:
        raise ValueError(f"The label {listing(new)} is not among the classes {listing(classes)}.")
    return places.astype(np.uint8)[codes]


def declared_order(labels: Any) -> pd.CategoricalDtype | None:
    """The type of a categorical, whose categories are in the user's own order."""
    dtype = getattr(labels, "dtype", None)
    return dtype if isinstance(dtype, pd.CategoricalDtype) else None
