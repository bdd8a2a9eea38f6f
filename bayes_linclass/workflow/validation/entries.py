"""The posteriors that a comparison sets side by side: our methods', other fits, and draws."""

from collections.abc import Hashable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from bayes_linclass._checks import listing
from bayes_linclass._warnings import quietly
from bayes_linclass.checks.candidates import Candidate, Fitted, Parameters, Sampled
from bayes_linclass.checks.reference import Reference
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.sampling import Run
from bayes_linclass.methods.fitting import Fitter
from bayes_linclass.methods.ladder import METHODS
from bayes_linclass.regression.fit import RegressionFit, regression_of


class Entry(NamedTuple):
    """`seconds` is NaN if the time is not known."""

    candidate: Candidate
    seconds: float


def seconds_of(design: Design | None) -> float:
    """The time of the fit that holds these rows, if it was made in this process."""
    return np.nan if design is None else design.worked_out.get("seconds", np.nan)


def of_the_methods(
    fit: BayesianFit, design: Design, names: list[str]
) -> tuple[dict[str, Entry], list[str]]:
    """With a note on each that cannot run. The fit itself stands for its own method."""
    own = Entry(Fitted(fit), seconds_of(design))
    if (regression := regression_of(fit)) is None:
        return {"exact": own}, []
    entries, notes = {}, []
    for name in METHODS:
        if name in names:
            try:
                entries[name] = _refitted(regression, design, name)
            except ValueError as obstacle:
                notes.append(f"Not run: {name}. {str(obstacle).partition('. ')[0].rstrip('.')}.")
        if name == fit.method.name:
            # The first time may include the checks of "auto", and the loading of libraries.
            entries[name] = own._replace(seconds=entries.get(name, own).seconds)
    return entries, notes


def _refitted(fit: RegressionFit, design: Design, name: str) -> Entry:
    """From nothing, so that no method's time is shortened by another's work."""
    problem = fit.inner.problem(reduced := fit.reduced(design))
    METHODS[name].require(problem, reduced)
    if name == "importance" and not problem.can_sample:
        raise ValueError("There are too many rows, or effects of each level, to sum them out.")
    began = perf_counter()
    # The table says more than their warnings would.
    with quietly():
        refit = Fitter(name, fit.max_iter).widened(fit, design, 1.0)
    return Entry(Fitted(refit), perf_counter() - began)


def of_draws(name: Hashable, parameters: Parameters, run: Run, seconds: float) -> Entry:
    even = np.full(len(run.values), 1 / len(run.values))
    sample = Reference(str(name), run.draws, run.values, even, {}, [], run)
    return Entry(Sampled(f"the approximation {name!r}", parameters, sample), seconds)


def of_another_fit(fit: BayesianFit, other: BayesianFit, design: Design | None) -> Entry:
    other.require_posterior()
    if difference := _difference(fit.whole, other):
        raise ValueError(
            f"It is a fit of another model: {difference}. Posteriors can be compared only for the "
            "same model, prior and rows. To rank different models, use blc.compare."
        )
    return Entry(Fitted(other.checked_like(fit)), seconds_of(design))


def _difference(fit: BayesianFit, other: BayesianFit) -> str | None:
    if fit.model_name != other.model_name:
        return f"it is {other.model_name}, not {fit.model_name}"
    if _classes(fit) != _classes(other):
        return f"its classes differ. {other.schema.describe_classes().rstrip('.')}"
    if fit.names != other.names:
        return f"its parameters are {listing(other.names)}, not {listing(fit.names)}"
    if not np.isclose(fit.schema.total_weight, other.schema.total_weight):
        return f"it has {other.schema.total_weight:,.0f} rows, not {fit.schema.total_weight:,.0f}"
    if not other.knows_its_prior:
        return None
    # With one seed, equal priors give equal draws, whatever their kind and size.
    ours, theirs = (each.draw(4, np.random.default_rng(0), prior=True) for each in (fit, other))
    if ours.keys() == theirs.keys() and all(np.allclose(ours[n], theirs[n]) for n in ours):
        return None
    return "its prior differs, or the rows that the prior's scales come from"


def _classes(fit: BayesianFit) -> tuple[list[str], list[str]]:
    return fit.schema.class_names, [] if fit.generative else fit.schema.contrast_names
