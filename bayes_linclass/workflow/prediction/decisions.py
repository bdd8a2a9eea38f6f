"""Decisions of least expected loss, with the option to reject (Bishop 1.5.2, 1.5.3)."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.numerics.rows import Array


def decisions(
    probabilities: Array,
    classes: Array,
    loss: Any,
    reject_cost: float | None,
    index: pd.Index | None,
) -> pd.DataFrame:
    expected = probabilities @ _loss_matrix(loss, classes)
    codes, least = expected.argmin(axis=1), expected.min(axis=1)
    cost = np.inf if reject_cost is None else _checks.positive("reject_cost", reject_cost)
    rejected = least > cost
    decision = pd.Categorical.from_codes(np.where(rejected, -1, codes), classes)
    columns = {"decision": decision, "rejected": rejected, "expected_loss": np.minimum(least, cost)}
    return pd.DataFrame(columns, index=index)


def _loss_matrix(loss: Any, classes: Array) -> Array:
    size = len(classes)
    if loss is None:
        return 1 - np.eye(size)
    if isinstance(loss, pd.DataFrame):
        loss = loss.reindex(index=classes, columns=classes)
    try:
        matrix = np.array(loss, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise ValueError(
            f"loss must be a {size} by {size} matrix of finite numbers: a row for each true class "
            f"and a column for each decision, both in the order {_checks.listing(classes)}."
        )
    return matrix
