"""A posterior predictive check: class counts in groups of rows, against replicated labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_linclass import _checks
from bayes_linclass._checks import plain
from bayes_linclass.data import frames
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.draws import number_of
from bayes_linclass.numerics.rows import Array, Rows, Terms, spread_positions

MOST_ROWS = 20_000
QUANTILE_GROUPS = 4


def predictive_check(
    fit: BayesianFit, design: Design, by: str | Sequence[str] | None, level: float, seed: int
) -> pd.DataFrame:
    tails, schema = _checks.tails(level), fit.schema
    rows = design.rows.in_memory("posterior_predictive_check()")
    positions = spread_positions(rows.n_rows, MOST_ROWS)
    columns = schema.encoder.columns if by is None else [by] if isinstance(by, str) else by
    names, membership = _groups(frames.select(design.raw_rows(positions), columns))
    rows = rows.take(positions)
    draws = fit.representatives(1_000)
    probabilities = fit.probabilities_at(draws)

    def counts(block: Rows) -> Terms:
        rng = np.random.default_rng([seed, block.start])
        trials = np.ceil(block.frequencies)
        replicated = rng.multinomial(trials.astype(np.int64)[:, None], probabilities(block).T)
        weighted = replicated.reshape(block.n_rows, -1) * (block.frequencies / trials)[:, None]
        return (membership[block.span].T @ weighted,)

    n_classes = len(schema.classes)
    replicated = rows.sum(counts, number_of(draws) * fit.width)[0]
    replicated = replicated.reshape(len(names), -1, n_classes)
    observed = membership.T @ (np.eye(n_classes)[rows.target] * rows.frequencies[:, None])
    records = []
    for name, seen, simulated in zip(names, observed, replicated, strict=True):
        for k in schema.reported_classes:
            tail = min(np.mean(sign * (simulated[:, k] - seen[k]) >= -1e-9) for sign in (1, -1))
            lower, upper = np.quantile(simulated[:, k], tails)
            record = {"column": name[0], "group": name[1], "class": plain(schema.classes[k])}
            record |= {"rows": seen.sum(), "observed": seen[k], "expected": simulated[:, k].mean()}
            records.append(record | {"lower": lower, "upper": upper, "p_value": min(2 * tail, 1.0)})
    return pd.DataFrame(records).set_index("column")


def _groups(frame: pd.DataFrame) -> tuple[list[tuple[str, str]], Array]:
    """The names of the groups, and a sparse (n, groups) matrix of who is in which."""
    names, places = [("(all)", "all rows")], [np.zeros(len(frame), dtype=np.intp)]
    for name, column in frame.items():
        if frames.is_numeric(column) and column.nunique() > QUANTILE_GROUPS:
            column = pd.qcut(frames.as_numbers(column), QUANTILE_GROUPS, duplicates="drop")
        codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
        places.append(codes + len(names))
        names += [(str(name), str(level)) for level in levels]
    cells = np.column_stack(places)
    entries = np.ones(cells.size), cells.ravel(), np.arange(len(frame) + 1) * cells.shape[1]
    return names, sparse.csr_array(entries, (len(frame), len(names)))
