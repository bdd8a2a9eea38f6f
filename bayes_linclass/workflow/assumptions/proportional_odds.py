"""Whether ordered classes share their slopes at every cutpoint, as their model assumes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linclass import _limits
from bayes_linclass._checks import listing
from bayes_linclass._dialect import spelled
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.departures import LEVEL
from bayes_linclass.report.cards import Card, Displayed

# Below this many rows in a class, the chi-squared distribution is a rough guide.
FEW_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class ProportionalOdds(Displayed):
    """The result of `proportional_odds()`.

    Attributes
    ----------
    table : a row per slope: the `shared` one, about what it would be at each cutpoint if it alone
        were free to differ, and the `p_value` of a score test that it does not.
    sd : how uncertain each of those slopes is.
    differing : the slopes that are shown to differ, at 5% for all of the tests together.
    """

    table: pd.DataFrame
    sd: pd.DataFrame
    differing: list[str]
    _lines: list[str]
    _notes: list[str]

    def _card(self) -> Card:
        return Card("Proportional odds", self._lines, self.table, self._notes)


def obstacle(fit: BayesianFit) -> str | None:
    """Why the check does not apply, if it does not."""
    schema = fit.schema
    if len(schema.order) < 3:
        return "needs three or more ordered classes. Fit the model with order=."
    if reason := fit.refusal("proportional_odds"):
        return reason
    if fit.is_wide:
        return (
            "needs more rows than columns. Check a model with fewer columns, or set this one "
            "against the unordered one with blc.compare."
        )
    return None if schema.n_plain else "needs a slope to check, and the model has none."


def proportional_odds(fit: BayesianFit, design: Design) -> ProportionalOdds:
    if reason := obstacle(fit):
        raise ValueError(f"proportional_odds() {reason}")
    schema, rows = fit.schema, design.rows.in_memory("proportional_odds()")
    count, standardiser = len(schema.order) - 1, design.standardiser
    cells = rows.n_rows * max(count**2, standardiser.size)
    _limits.require(cells, _limits.CELLS, "cells", "Check a fit to a sample of the rows.")
    names = schema.plain_coefficient_names[count:]
    departures, variances, p_values = fit.departures(design)
    mean, sd = fit.leading(())[1][:, count : fit.n_coefficients, None]
    scale = standardiser.scale[: len(names), None]
    *columns, last = unique_names(["shared", *schema.coefficient_names[:count], "p_value"])
    table = pd.DataFrame(mean + departures / scale, names, columns)
    sds = pd.DataFrame(np.sqrt(sd**2 + variances / scale**2), names, columns)
    table[last] = p_values
    differing = _by_holm(table[last])
    counts = np.bincount(rows.target, rows.frequencies)
    notes = [*_cautions(fit, counts), schema.describe_classes(), schema.describe_rows()]
    return ProportionalOdds(table, sds, differing, _finding(table, differing), notes)


def _by_holm(p_values: pd.Series) -> list[str]:
    rising = p_values.sort_values(kind="stable")
    passed = np.logical_and.accumulate(rising.to_numpy() * np.arange(len(rising), 0, -1) <= LEVEL)
    return list(rising.index[passed])


def _finding(table: pd.DataFrame, differing: list[str]) -> list[str]:
    assumed = "The model gives each column one slope, shared by all of the cutpoints."
    if not differing:
        shown = "No slope is shown to differ between them, which does not show that none does."
        return [f"{assumed} {shown}"]
    first = table.loc[differing[0]].iloc[1:-1]
    low, high = (f"{first[at]:.3g} at {at}" for at in (first.idxmin(), first.idxmax()))
    whose = "Its slope" if len(differing) == 1 else "The slope of the first"
    compare = spelled("set this model against the unordered one with blc.compare", "omit --order")
    return [
        f"{assumed} The rows speak against that for {listing(differing)}. {whose} runs from about "
        f"{low} to {high}.",
        "With many rows even a slight difference shows. If this one matters, look for a missing "
        f"term, or {compare}.",
    ]


def _cautions(fit: BayesianFit, counts: Array) -> list[str]:
    notes = ["Each line frees one slope. A small p-value, from a score test, says that it differs."]
    if (tests := fit.schema.n_plain) > 1:
        notes.append(
            f"With {tests:,} tests, none counts unless the least is below {LEVEL / tests:.3g} "
            f"(Holm's rule, at {LEVEL:.0%})."
        )
    if fit.schema.gaps is not None:
        notes.append("It is of one completed table, and so is less likely to show a difference.")
    if fit.schema.smooths:
        notes.append("Of a smooth, only the slope of its straight line is tested.")
    if few := [fit.schema.class_labels[k] for k in fit.schema.order if counts[k] < FEW_ROWS]:
        which = "the class" if len(few) == 1 else "each of the classes"
        notes.append(f"The test is rough: under {FEW_ROWS} rows are of {which} {listing(few)}.")
    return notes
