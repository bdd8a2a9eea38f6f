"""A check against the user's own draws, which are first shown to be from this posterior."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from bayes_linclass.checks.agreement import Agreement, first_settled
from bayes_linclass.checks.candidates import Fitted, Sampled
from bayes_linclass.checks.reference import GIVEN, from_run, references_for
from bayes_linclass.checks.tolerances import BANDS, GOOD, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.given import given_run
from bayes_linclass.fits.sampling import CHAINS
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.workflow.validation.checking import samplers, sparing

# Draws are refused if, beyond all noise, they are off by a third of what a good fit may be.
FAITHFUL = Tolerances((0.033, 0.033), ((0.967, 1.033),) * 2, (0.0033, 0.0033))
# Their probabilities show wrong correlations, and a few rows are enough for that.
ROWS, MOST_RUNS = 200, 2
UNCHECKED = "The given draws could not be checked against this posterior"


def against_given(
    fit: BayesianFit, design: Design | None, given: Any, rows: Rows, tolerances: Tolerances
) -> Agreement:
    reference = from_run(GIVEN, given_run(fit, given), True)
    (found,) = first_settled([Fitted(fit)], [reference], rows, tolerances)
    if reference.problems:
        return found
    if fit.generative:
        # The fit is exact, so it is the measure.
        return replace(found, doubt=_fault(replace(found, tolerances=FAITHFUL), "the exact one"))
    if design is not None and (measured := _against_ours(found, fit, design, rows)):
        return replace(found, doubt=_fault(measured, measured.reference.name))
    cause = "the model holds no rows" if design is None else "our own samplers could not draw it"
    is_trusted = fit.review()[1] == BANDS[GOOD]
    if is_trusted and found.band.worst == GOOD:
        return found
    assert reference.run is not None
    if "diverging" not in reference.run.statistics:
        return replace(found, doubt=f"{UNCHECKED}, because {cause}, and they show no sign of MCMC.")
    if is_trusted and found.band.best != GOOD:
        return replace(found, doubt=f"{UNCHECKED}, because {cause}, and the fit passed its checks.")
    return replace(found, caveat=f"{UNCHECKED}, because {cause}. They are taken on trust, as MCMC.")


def _against_ours(
    found: Agreement, fit: BayesianFit, design: Design, rows: Rows
) -> Agreement | None:
    """The given draws against the cheapest sound ones of our own that need no compiling."""
    candidate = Sampled(GIVEN, found.parameters, found.reference)
    for name in (name for name in samplers(fit, design) if name != "nuts"):
        with suppress(ValueError), sparing(fit, design, name):
            for ours in islice(references_for(fit, design, name, None, CHAINS), MOST_RUNS):
                if not ours.problems:
                    return first_settled([candidate], [ours], rows.subsample(ROWS), FAITHFUL)[0]
    return None


def _fault(measured: Agreement, measure: str) -> str | None:
    if measured.band.best == GOOD:
        return None
    names, means, sds = measured.parameters.names, measured.means, measured.sds
    if measured.sd_band.best != GOOD:
        ratio = 1 + sds.value[sds.largest]
        ratio = ratio if measured.is_of_draws else 1 / ratio
        fault = f"their sd of {names[sds.largest]!r} is {ratio:.2f} times as large"
    elif measured.mean_band.best != GOOD:
        error = abs(means.value[means.largest])
        fault = f"their mean of {names[means.largest]!r} is off by {error:.2f} sd"
    else:
        assert measured.predictions is not None
        error = np.abs(measured.predictions.errors.value).max()
        fault = f"their probabilities are off by up to {error:.3f}"
    return f"The given draws are not from this posterior: against {measure}, {fault}."
