"""Leave-one-out prediction of each row's label from its features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array
from bayes_linclass.report.cards import Card, Displayed


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Displayed):
    """The result of `loo()`.

    Attributes
    ----------
    elpd, se : the summed log probability of each label with its row left out, and its error.
    pointwise : that log probability for each row. A row of weight 2 enters `elpd` twice.
    flagged : for each row, whether its value is unreliable.
    probabilities : (n, K) left-out class probabilities, in the order of `classes_`.
    index : the rows' labels in the training data.
    method : how they were worked out.
    """

    elpd: float
    se: float
    pointwise: Array
    flagged: Array
    probabilities: Array
    index: pd.Index
    method: str
    _schema: Schema
    _target: Array
    _weights: Array
    _caution: str | None

    def _card(self) -> Card:
        lines = [f"elpd {self.elpd:.2f} ± {self.se:.2f}, by {self.method}."]
        if self.flagged.any():
            lines.append(
                f"Unreliable in {counted(self.flagged.sum(), 'row')}: "
                f"{listing(self.index[self.flagged])}. Such a row moves the posterior much, and "
                "could not be refitted here. Use cross_val_score to be sure."
            )
        else:
            lines.append("No row is flagged as unreliable.")
        return Card("Leave-one-out", lines, None, self._notes)

    @property
    def _notes(self) -> list[str]:
        schema = self._schema
        return [*filter(None, [self._caution]), schema.describe_classes(), schema.describe_rows()]


def leave_one_out(fit: BayesianFit, design: Design) -> LeaveOneOut:
    held_out = fit.held_out(design)
    target, weights = design.rows.collect(lambda b: np.stack([b.target, b.frequencies]))
    target = target.astype(np.intp)
    pointwise = own_class(held_out.log_probabilities, target)
    return LeaveOneOut(
        *total_and_error(pointwise, weights),
        pointwise,
        held_out.flagged.copy(),
        np.exp(held_out.log_probabilities).T,
        design.index,
        held_out.method,
        design.schema,
        target,
        weights,
        fit.method.caution(fit, design),
    )


def total_and_error(values: Array, weights: Array) -> tuple[float, float]:
    total, n = weights @ values, weights.sum()
    squares = weights @ (values - total / n) ** 2
    return float(total), float(np.sqrt(squares * n / max(n - 1, 1)))
