"""Which reference a fit is checked against, and the cheapest one that gives a verdict."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from bayes_linclass import _limits
from bayes_linclass.checks.agreement import Agreement, first_settled
from bayes_linclass.checks.reference import Reference, references_for
from bayes_linclass.checks.tolerances import Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Rows

REFERENCES = ("auto", "nuts", "importance")
# Past this many rows times coefficients NUTS takes minutes, and importance sampling is at its best.
LARGE = 1_000_000
WIDE_RUNS, HOPELESS_ESS = 2, 100


class Uncheckable(ValueError):
    """No reference can be drawn for this model."""


def nuts_is_quick(fit: BayesianFit) -> bool:
    if fit.is_wide:
        # NUTS runs in the rows' space, where importance sampling seldom works.
        return len(fit.inner.names) <= _limits.TWIN_PARAMETERS
    return fit.schema.n_rows * fit.n_leading <= LARGE


def checked(
    fit: BayesianFit,
    design: Design | None,
    against: Any,
    draws: int | None,
    chains: int,
    rows: Rows,
    tolerances: Tolerances,
) -> Agreement:
    """With "auto": importance sampling; then NUTS if that does not apply, or fails and NUTS is
    quick."""
    references = partial(references_for, fit, design, draws=draws, chains=chains)
    if not (isinstance(against, str) and against == "auto"):
        return first_settled(fit, references(against), rows, tolerances)
    first = None
    with suppress(ValueError):
        first = first_settled(fit, references("importance"), rows, tolerances)
        if first.verdict_on(first.band) != "inconclusive" or not nuts_is_quick(fit):
            return first
    try:
        return first_settled(fit, _while_promising(fit, references("nuts")), rows, tolerances)
    except ValueError as obstacle:
        if first is None:
            raise Uncheckable(str(obstacle)) from obstacle
    return first


def _while_promising(fit: BayesianFit, runs: Iterable[Reference]) -> Iterator[Reference]:
    """Each run is three times as long as the last, which can mean a quarter of an hour."""
    for run in islice(runs, WIDE_RUNS if fit.is_wide else None):
        yield run
        if not run.diagnostics["ess_bulk"] >= HOPELESS_ESS:
            return
