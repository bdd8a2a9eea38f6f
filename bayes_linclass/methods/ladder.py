"""From the cheapest method to the dearest: method="auto", and the cure that a verdict names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_linclass._dialect import option
from bayes_linclass._patience import CHECK_SECONDS, SOLE_SECONDS, STEP_SECONDS, unasked
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.candidates import Fitted
from bayes_linclass.checks.tolerances import GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.methods.base import RegressionMethod
from bayes_linclass.methods.chains import HamiltonianChains
from bayes_linclass.methods.ep import ExpectationPropagation
from bayes_linclass.methods.importance import Importance
from bayes_linclass.methods.laplace import Laplace
from bayes_linclass.methods.nuts import Nuts
from bayes_linclass.methods.shifted import Shifted
from bayes_linclass.regression.fit import RegressionFit, regression_of
from bayes_linclass.regression.inference.ep import EP_SWEEPS
from bayes_linclass.regression.model import Model
from bayes_linclass.twins.loading import NoCache

METHODS: dict[str, RegressionMethod] = {
    each.name: each
    for each in (
        Laplace(),
        Shifted(),
        ExpectationPropagation(),
        Importance(),
        HamiltonianChains(),
        Nuts(),
    )
}
AUTO = "auto"
# Monte Carlo errors by which draws must differ from another fit to count against it.
BEYOND_NOISE = 3


class Attempt(NamedTuple):
    """`fit` is None if the method was not run. `state` is what became of it, in a word or two."""

    method: RegressionMethod
    fit: RegressionFit | None
    state: Literal["not possible", "not run", "passed over", "kept"]
    finding: str


def attempts(
    fit: RegressionFit,
    design: Design,
    methods: Iterable[RegressionMethod],
    max_iter: int = EP_SWEEPS,
    bands: Tolerances | None = None,
) -> Iterator[Attempt]:
    """Each method in turn, run from the fit before it, and checked."""
    for method in methods:
        if not method.is_worth_trying(fit, design):
            continue
        try:
            method.require(fit.problem(design), design)
        except ValueError as obstacle:
            yield Attempt(method, None, "not possible", str(obstacle).partition(". ")[0])
            continue
        if method.takes_long(fit, design):
            yield Attempt(method, None, "not run", "It would take too long to run unasked")
        elif reason := method.ruled_out(fit, design):
            yield Attempt(method, None, "passed over", reason)
        else:
            try:
                fit = method.run(fit, design, max_iter)
            except NoCache as obstacle:
                if not fit.diagnostics["converged"]:
                    raise
                yield Attempt(method, None, "not possible", str(obstacle).rstrip("."))
                continue
            good, finding = method.check(fit, design, bands)
            yield Attempt(method, fit, "kept" if good else "passed over", finding)


def patience_for(model: Model) -> float:
    return SOLE_SECONDS if model.obstacle("laplace") else STEP_SECONDS


def automatic(start: RegressionFit, design: Design, max_iter: int) -> RegressionFit:
    """The first fit to pass its check; or else the best that there was time for, unconfirmed."""
    best, tried = start, list[Attempt]()
    with unasked(patience_for(start.model)):
        for attempt in attempts(start, design, _promising(start, design), max_iter):
            tried.append(attempt)
            if attempt.fit is not None and attempt.state == "kept":
                return replace(attempt.fit, trail=_trail(tried, attempt.fit))
            if attempt.fit is not None and _overrules(attempt.fit, best):
                best = attempt.fit
    doubts: dict[str, Any] = {"confirmed": False}
    if not_run := [each.method.name for each in tried if each.state == "not run"]:
        doubts["not_run"] = not_run
    return replace(best, trail=_trail(tried, best), diagnostics=best.diagnostics | doubts)


def _promising(fit: RegressionFit, design: Design) -> list[RegressionMethod]:
    first = list(METHODS).index(HamiltonianChains.name) if fit.problem(design).needs_chains else 0
    return list(METHODS.values())[first:]


def _overrules(later: RegressionFit, earlier: RegressionFit) -> bool:
    """Of two fits that failed their checks. Draws must differ by more than their own noise."""
    found = later.diagnostics
    if not (found["converged"] or "r_hat" in found):
        return False
    if "mean_mcse" not in found or not earlier.diagnostics["converged"]:
        return True
    (mean, sd), (own_mean, own_sd) = later.marginals(()), earlier.marginals(())
    means_differ = (np.abs(own_mean - mean) / sd).max() > BEYOND_NOISE * found["mean_mcse"]
    # Chains that fail their diagnostics can miss a tail, and so may only show an sd to be short.
    errors = np.abs(own_sd / sd - 1) if found["converged"] else 1 - own_sd / sd
    return bool(means_differ or errors.max() > BEYOND_NOISE * found["sd_mcse"])


def _trail(tried: list[Attempt], kept: RegressionFit) -> list[str]:
    lines = []
    for method, _, state, finding in tried:
        if state == "not possible" and not (kept.model.scaled or method.last_resort):
            # That EP needs two classes and rows in memory is no news.
            continue
        if state == "passed over" and method.name == kept.method.name:
            lines.append(f"{method.name}: kept, but unconfirmed; {finding}.")
        else:
            mark = ";" if state in ("kept", "passed over") else "."
            lines.append(f"{method.name}: {state}{mark} {finding}.")
    return lines


def formula_cure(agreement: Agreement) -> str | None:
    """If the probit formula is all that is wrong."""
    found, integrated = agreement.predictions, agreement.without_shortcut
    if found is None or integrated is None or agreement.coefficient_band.worst != GOOD:
        return None
    if found.errors_of(integrated).within(agreement.tolerances.probability).worst != GOOD:
        return None
    return (
        "The posterior will do; the probit formula does not. Use "
        "predict_proba(X, method='quadrature'), which is good against the same draws."
    )


def cure(agreement: Agreement, design: Design | None) -> str:
    """What to do about a fair or poor verdict. A method is tried first, if there is time."""
    assert agreement.parameters.fit is not None
    if (fit := regression_of(agreement.parameters.fit)) is None:
        return "This posterior is exact, so it is the draws that are off. Ask for more (draws=)."
    if design is None:
        return f"Refit with {option('method', AUTO)}, which checks its own result."
    if advice := formula_cure(agreement):
        return advice
    bands = agreement.tolerances
    dearer = list(METHODS.values())[list(METHODS).index(fit.method.name) + 1 :]
    if not dearer:
        return "Use a longer run from sample(draws=...) in place of the stored draws."
    with unasked(CHECK_SECONDS):
        inner, reduced, untried = fit.inner, fit.reduced(design), []
        to_try = [each for each in _promising(inner, reduced) if each in dearer[:-1]]
        # Each must pass its own check too: draws enough to condemn one fit may not clear another.
        for method, better, state, _ in attempts(inner, reduced, to_try, bands=bands):
            untried += [method] * (state == "not run")
            band = (
                agreement.of_another(Fitted(fit.around(better))).band
                if better and state == "kept"
                else None
            )
            if band is not None and band.best == GOOD:
                reason = "it passes its own check, and these draws find no fault with it"
                if band.worst == GOOD:
                    reason = "against the same draws it is good"
                return f"Refit with {option('method', method.name)}: {reason}."
    if untried:
        return f"Refit with {option('method', untried[-1].name)}: it would take long to try here."
    last = option("method", dearer[-1].name)
    return f"Refit with {last}: no cheaper method is good against these draws."
