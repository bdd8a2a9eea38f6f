"""Which reference a fit is checked against, and the cheapest one that gives a verdict."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice

from bayes_linclass import _limits
from bayes_linclass._dialect import option
from bayes_linclass._patience import CHECK_SECONDS, unasked
from bayes_linclass.checks.agreement import Agreement, first_settled
from bayes_linclass.checks.candidates import Fitted
from bayes_linclass.checks.reference import Reference, references_for
from bayes_linclass.checks.tolerances import BANDS, GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.regression.fit import regression_of

REFERENCES = ("auto", "nuts", "chains", "importance")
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


def require_another_method(fit: BayesianFit) -> None:
    if (own := regression_of(fit)) and own.inner.model.is_large:
        raise Uncheckable(
            "With so many rows and columns, chains are the only method, so no other can check "
            "them. Read their diagnostics in describe(), and judge the model on held-out rows."
        )


def checked(
    fit: BayesianFit,
    design: Design,
    against: str,
    draws: int | None,
    chains: int,
    rows: Rows,
    tolerances: Tolerances,
) -> Agreement:
    """With "auto", the cheapest other method than the fit's own that gives a verdict."""

    def judged(against: str, draws: int | None, is_asked: bool = False) -> Agreement:
        references = references_for(fit, design, against, draws, chains)
        if not is_asked and against == "nuts":
            references = while_promising(fit, references)
        with nullcontext() if is_asked else sparing(fit, design, against):
            return first_settled([Fitted(fit)], references, rows, tolerances)[0]

    require_another_method(fit)
    if against != "auto":
        found = judged(against, draws, True)
        if not (found.lacks_a_second and found.band.worst == GOOD and not found.reference.problems):
            return found
        if "chains" not in _affordable(fit, design):
            return found
        second = judged("chains", None)
        is_good = second.verdict == BANDS[GOOD]
        return replace(found, second=second.reference.name) if is_good else second
    last, obstacle = None, None
    for name in _affordable(fit, design):
        # A close call is worth chains, since importance sampling was given only as long as those.
        is_judged = last is not None and last.verdict != "inconclusive"
        if name == "nuts" and last is not None and (is_judged or not nuts_is_quick(fit)):
            break
        try:
            last = judged(name, draws)
        except ValueError as error:
            obstacle = str(error)
            continue
        if last.band.settled and not last.reference.problems:
            break
    if last is None:
        cure = f"Ask for it with {option('against', 'nuts')}."
        raise Uncheckable(obstacle or f"Only NUTS could check it, and that takes long. {cure}")
    return last


def _affordable(fit: BayesianFit, design: Design) -> list[str]:
    """The other methods that can be run without being asked for by name, cheapest first."""
    # Of Dask data there is no other, and a second run can at least show a fault.
    return [name for name in samplers(fit, design) if design.partitioned or name != fit.method.name]


def samplers(fit: BayesianFit, design: Design) -> list[str]:
    if (regression := regression_of(fit)) is None:
        return ["nuts"]
    if design.partitioned:
        return ["importance"]
    problem = regression.inner.problem(fit.reduced(design))
    with unasked(CHECK_SECONDS):
        possible = {
            "importance": problem.sampling_comes_first,
            "chains": problem.budget.allows_chains,
        }
    # Under the horseshoe it takes ten times as long as the fit, or more.
    possible["nuts"] = not any(term.is_hard for term in problem.model.scaled)
    return [name for name, can in possible.items() if can]


@contextmanager
def sparing(fit: BayesianFit, design: Design, against: str) -> Iterator[None]:
    with ExitStack() as limits:
        limits.enter_context(unasked(CHECK_SECONDS))
        if against == "importance" and (regression := regression_of(fit)):
            limits.enter_context(
                regression.inner.problem(fit.reduced(design)).budget.for_importance()
            )
        yield


def while_promising(fit: BayesianFit, runs: Iterable[Reference]) -> Iterator[Reference]:
    """Each run is three times as long as the last, which can mean a quarter of an hour."""
    for run in islice(runs, WIDE_RUNS if fit.is_wide else None):
        yield run
        if not run.diagnostics["ess_bulk"] >= HOPELESS_ESS:
            return
