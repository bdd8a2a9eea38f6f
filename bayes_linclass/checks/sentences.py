"""A verdict in plain sentences: what is off, by how much, and what to do."""

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import option
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.tolerances import BANDS, Band
from bayes_linclass.regression.fit import BY_QUANTILES

MEANING = {
    "good": "agrees with {reference}: its coefficients and probabilities can be used as they are",
    "fair": "is near {reference}: it will do for a first look, but not for figures to report",
    "poor": "is far from {reference}: do not rely on it",
    "inconclusive": "could not be judged against {reference}",
}


def headline(agreement: Agreement, verdict: str) -> str:
    subject, reference = agreement.fit.method_title, agreement.reference.name
    subject = f"the fit by {subject}" if subject.endswith("chains") else subject
    reference = "a second run of itself" if agreement.is_of_itself else reference
    reference += f" and with {agreement.second}" if agreement.second else ""
    meaning = MEANING[verdict].format(reference=reference)
    if verdict == "fair" and not agreement.band.settled:
        meaning = f"is near {reference}, but was not shown to be good"
    elif verdict == "poor" and not agreement.band.settled:
        meaning = f"is off {reference}, and was not shown to be even fair"
    if agreement.fit.generative:
        meaning = meaning.replace("coefficients", "parameters")
    return f"{subject[0].upper()}{subject[1:]} {meaning}."


def no_verdict(agreement: Agreement) -> list[str]:
    other = option("against", "nuts" if agreement.fit.method.name == "chains" else "chains")
    reference = agreement.reference
    if reference.problems:
        cause = f"The reference fails its own diagnostics: {'; '.join(reference.problems)}."
    elif not agreement.usable.any():
        return ["Every row is too far from the data for draws to check it. Give other rows."]
    elif agreement.lacks_a_second:
        cause = "A second run would share any fault of the first, so it cannot clear it."
        return [f"{cause} Use {other}, on rows in memory."]
    else:
        return [close_call(agreement)]
    if reference.run is None:
        return [cause, f"Its weights cannot be trusted here. Use {other}."]
    return [cause, "Run longer chains (draws=), or give the model a narrower prior."]


def close_call(agreement: Agreement) -> str:
    best, worst = (BANDS[band] for band in agreement.band)
    cure = "Give more draws" if agreement.reference.given is not None else "Ask for more (draws=)"
    return (
        f"The reference's {len(agreement.reference.weights):,} draws are too noisy to tell {best} "
        f"from {worst}. {cure} to settle it."
    )


def findings(agreement: Agreement, table: pd.DataFrame, predictions: pd.DataFrame) -> list[str]:
    limits = agreement.tolerances
    centres, spreads = "Means", "Standard deviations"
    if agreement.fit.by_quantiles:
        centres, spreads = "Medians", "Spreads between quantiles"
    worst = table.iloc[agreement.means.largest]
    means = (
        f"{centres} are {_judged(agreement.mean_band)}. The largest error is "
        f"{abs(worst['mean_error']):.2f} ± {worst['mean_error_mcse']:.2f} sd, in {worst.name!r} "
        f"({worst['mean']:.4g} against {worst['reference_mean']:.4g}); good is up to "
        f"{limits.mean[0]:g} and fair up to {limits.mean[1]:g}."
    )
    worst = table.iloc[agreement.sds.largest]
    sds = (
        f"{spreads} are {_judged(agreement.sd_band)}. The furthest off is "
        f"{worst['sd_ratio']:.2f} ± {worst['sd_ratio_mcse']:.2f} times the reference's, in "
        f"{worst.name!r}; good is {limits.sd[0][0]:g} to {limits.sd[0][1]:g}."
    )
    return [means, sds, _probabilities(agreement, predictions), *_conclusions(table)]


def scope(agreement: Agreement) -> list[str]:
    """What was compared, where that is not the mean and sd of every parameter."""
    fit = agreement.fit
    if not fit.unchecked:
        return [BY_QUANTILES] * fit.by_quantiles
    return [
        f"The check covers the {len(fit.names):,} coefficients that are furthest from zero in sd, "
        f"and not the other {fit.unchecked:,}."
    ]


def _judged(band: Band) -> str:
    if band.settled:
        return BANDS[band.best]
    if band.worst - band.best > 1:
        return "too noisy to judge"
    return f"too close to call between {BANDS[band.best]} and {BANDS[band.worst]}"


def _probabilities(agreement: Agreement, predictions: pd.DataFrame) -> str:
    """The row is not named: its label may be a person's, and reports are passed on."""
    worst = predictions.iloc[int(np.argmax(predictions["error"].abs()))]
    good, fair = agreement.tolerances.probability
    text = (
        f"Probabilities are {_judged(agreement.prediction_band)}. Over "
        f"{counted(agreement.usable.sum(), 'row')} the largest error is "
        f"{abs(worst['error']):.4f} ± {worst['mcse']:.4f}; good is up to {good:g} and fair up to "
        f"{fair:g}."
    )
    if "formula_error" in predictions:
        formula, posterior = predictions[["formula_error", "posterior_error"]].abs().max()
        text += (
            f" The probit formula alone errs by up to {formula:.4f}, and the Laplace "
            f"approximation alone by up to {posterior:.4f}."
        )
    if not agreement.usable.all():
        outliers = counted((~agreement.usable).sum(), "outlying row")
        text += f" The draws cannot speak for {outliers}, which were left out."
    return text


def _conclusions(table: pd.DataFrame) -> list[str]:
    changed = table[table["conclusion_changes"]]
    covers = (changed["lower"] <= 0) & (changed["upper"] >= 0)
    wordings = (
        (changed[covers], "covers zero, and the reference's does not"),
        (changed[~covers], "excludes zero, and the reference's does not agree"),
    )
    return [
        f"A conclusion changes: the interval of {listing(rows.index)} {wording}."
        for rows, wording in wordings
        if len(rows)
    ]
