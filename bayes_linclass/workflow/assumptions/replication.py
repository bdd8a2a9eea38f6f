"""A posterior predictive check: class counts in groups of rows, against replicated labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_linclass import _checks, _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.tables.other_columns import CHECKED_ROWS
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import number_of
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Rows, Terms, spread_positions
from bayes_linclass.workflow.effects.strata import strata

# Of a matrix with more columns than a covariance is allowed, so many are checked unasked.
STRONGEST = 10


def predictive_check(
    fit: BayesianFit, design: Design, by: str | Sequence[str] | None, level: float, seed: int
) -> pd.DataFrame:
    tails, schema = _checks.tails(level), fit.schema
    rows = design.rows.in_memory("posterior_predictive_check()")
    positions = spread_positions(rows.n_rows, CHECKED_ROWS)
    if fit.is_wide and by is None and len(every := schema.encoder.columns) > _limits.COEFFICIENTS:
        by = [every[j] for j in fit.strongest_columns(STRONGEST)]
    # The training rows lie in their own space, so the fit there is all that they need.
    fit, rows = fit.inner, fit.reduced(design).rows.in_memory("A check")
    names, membership = strata(design, positions, by)
    rows = rows.take(positions)
    tallies = np.eye(len(schema.classes))[rows.target] * rows.frequencies[:, None]
    if rows.counts is not None:
        # A sample must take both outcomes of a row or neither, so its first stands for it.
        copies = rows.frequencies / own_class(rows.counts.T, rows.target)
        tallies = rows.counts * (copies := copies * rows.opens_a_row)[:, None]
        rows = replace(rows, weights=tallies.sum(axis=1).round(9))
    draws = fit.representatives(1_000)
    probabilities = fit.probabilities_at(draws)

    def counts(block: Rows) -> Terms:
        rng = np.random.default_rng([seed, block.start])
        trials = np.ceil(block.frequencies)
        replicated = rng.multinomial(trials.astype(np.int64)[:, None], probabilities(block).T)
        weighted = (
            replicated.reshape(block.n_rows, -1)
            * (block.frequencies / np.maximum(trials, 1))[:, None]
        )
        return (membership[block.span].T @ weighted,)

    n_classes = len(schema.classes)
    replicated = rows.sum(counts, number_of(draws) * fit.width)[0]
    replicated = replicated.reshape(len(names), -1, n_classes)
    observed, records = membership.T @ tallies, []
    sizes = {"rows": observed.sum(axis=1)}
    if rows.counts is not None:
        sizes = {"rows": membership.T @ copies, "trials": sizes["rows"]}
    for j in np.flatnonzero(sizes["rows"]):
        for k in schema.reported_classes:
            seen, simulated = observed[j, k], replicated[j, :, k]
            tail = min(np.mean(sign * (simulated - seen) >= -1e-9) for sign in (1, -1))
            lower, upper = np.quantile(simulated, tails)
            record = {
                "column": names[j][0],
                "group": names[j][1],
                "class": schema.class_labels[k],
            }
            record |= {name: each[j] for name, each in sizes.items()}
            record |= {"observed": seen, "expected": simulated.mean()}
            records.append(record | {"lower": lower, "upper": upper, "p_value": min(2 * tail, 1.0)})
    return schema.captioned(pd.DataFrame(records).set_index("column"))
