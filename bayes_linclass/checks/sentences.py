"""A verdict in plain sentences: what is off, by how much, and what to do."""

import numpy as np
import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import option
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.checks.candidates import Sampled
from bayes_linclass.checks.tolerances import BANDS, Band
from bayes_linclass.regression.fit import BY_QUANTILES

MEANING = {
    "good": "agrees with {reference}: its coefficients and probabilities can be used as they are",
    "fair": "is near {reference}: it will do for a first look, but not for figures to report",
    "poor": "is far from {reference}: do not rely on it",
    "inconclusive": "could not be judged against {reference}",
}
# In sd, and as a ratio.
FAR_MEAN, FAR_SD = 5, 10
TO_JUDGE_THEM = (
    "If they come from an approximation, such as ADVI, have them judged instead: "
    "blc.compare_posteriors(model, {'mine': draws})."
)


def headline(agreement: Agreement, verdict: str) -> str:
    subject, reference = agreement.candidate.title, agreement.reference.name
    subject = f"the fit by {subject}" if subject.endswith("chains") else subject
    reference = "a second run of itself" if agreement.is_of_itself else reference
    reference += f" and with {agreement.second}" if agreement.second else ""
    meaning = MEANING[verdict].format(reference=reference)
    if verdict == "fair" and not agreement.band.settled:
        meaning = f"is near {reference}, but was not shown to be good"
    elif verdict == "poor" and not agreement.band.settled:
        meaning = f"is off {reference}, and was not shown to be even fair"
    if agreement.predictions is None:
        meaning = meaning.replace(" and probabilities", "")
    if not agreement.parameters.are_coefficients:
        meaning = meaning.replace("coefficients", "parameters")
    return f"{subject[0].upper()}{subject[1:]} {meaning}."


def no_verdict(agreement: Agreement) -> list[str]:
    reference, predictions = agreement.reference, agreement.predictions
    other = option("against", "nuts" if agreement.candidate.title.endswith("chains") else "chains")
    if agreement.doubt:
        return [agreement.doubt, TO_JUDGE_THEM]
    if reference.problems:
        cause = f"The reference fails its own diagnostics: {'; '.join(reference.problems)}."
    elif predictions is not None and not predictions.usable.any():
        return ["Every row is too far from the data for draws to check it. Give other rows."]
    elif agreement.lacks_a_second:
        cause = "A second run would share any fault of the first, so it cannot clear it."
        return [f"{cause} Use {other}, on rows in memory."]
    else:
        return [close_call(agreement)]
    if reference.run is None:
        return [cause, f"Its weights cannot be trusted here. Use {other}."]
    cure = "Run longer chains (draws=), or give the model a narrower prior."
    return [cause, f"{cure} {TO_JUDGE_THEM}" if reference.is_given else cure]


def close_call(agreement: Agreement) -> str:
    best, worst = (BANDS[band] for band in agreement.band)
    candidate, reference = agreement.candidate, agreement.reference
    whose, size = "The reference's", len(reference.weights)
    cure = "Give more draws" if reference.is_given else "Ask for more (draws=)"
    if isinstance(candidate, Sampled) and (
        agreement.as_it_stands.band.settled or len(candidate.sample.weights) < size
    ):
        whose, size, cure = "Its own", len(candidate.sample.weights), "Give more of them"
    return f"{whose} {size:,} draws are too noisy to tell {best} from {worst}. {cure} to settle it."


def far_off(agreement: Agreement) -> list[str]:
    """For draws that are further off than an approximation of this posterior is likely to be."""
    ratios = np.abs(np.log(np.maximum(agreement.sds.value + 1, 1e-300)))
    if np.abs(agreement.means.value).max() < FAR_MEAN and ratios.max() < np.log(FAR_SD):
        return []
    return [
        "With errors this large, check that the draws are of this model and these rows, that they "
        "are in raw units and not standardised ones, and that their optimiser has converged."
    ]


def findings(agreement: Agreement, table: pd.DataFrame, predictions: pd.DataFrame) -> list[str]:
    limits = agreement.tolerances
    centres, spreads = "Means", "Standard deviations"
    if agreement.parameters.by_quantiles:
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
    of_rows = [_probabilities(agreement, predictions)] if len(predictions) else []
    return [means, sds, *of_rows, *_conclusions(table)]


def scope(agreement: Agreement) -> list[str]:
    """What was compared, where that is not the mean and sd of every parameter."""
    if (fit := agreement.parameters.fit) is None:
        return []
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
    assert agreement.predictions is not None
    (good, fair), usable = agreement.tolerances.probability, agreement.predictions.usable
    text = (
        f"Probabilities are {_judged(agreement.prediction_band)}. Over "
        f"{counted(usable.sum(), 'row')} the largest error is "
        f"{abs(worst['error']):.4f} ± {worst['mcse']:.4f}; good is up to {good:g} and fair up to "
        f"{fair:g}."
    )
    if "formula_error" in predictions:
        formula, posterior = predictions[["formula_error", "posterior_error"]].abs().max()
        text += (
            f" The probit formula alone errs by up to {formula:.4f}, and the Laplace "
            f"approximation alone by up to {posterior:.4f}."
        )
    if not usable.all():
        outliers = counted((~usable).sum(), "outlying row")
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
