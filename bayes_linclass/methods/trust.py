"""What a logistic posterior can say of its own accuracy, before any validation."""

from bayes_linclass._dialect import option
from bayes_linclass._warnings import ApproximationWarning, ConvergenceWarning, warn
from bayes_linclass.checks.tolerances import BANDS, GOOD, POOR, Tolerances
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import METHOD_NAMES, Inference
from bayes_linclass.regression.fit import LogisticInference
from bayes_linclass.regression.importance import nearly_equal
from bayes_linclass.regression.laplace_error import LaplaceError, laplace_error
from bayes_linclass.regression.newton import WARM_START_ROWS

CURES = {
    "ep": ("Raise max_iter, or use {}.", "auto"),
    "importance": ("Use {}.", "nuts"),
    "nuts": ("Use a narrower prior, or examine a longer run from sample().", ""),
}
# Effective draws with which Monte Carlo error stays well inside the good band.
SAFE_ESS = 2_000
# A rough estimate clears a fit of being poor only if it could be this many times larger.
ROUGH_MARGIN = 1.4


def screened(laplace: LogisticInference, design: Design) -> LogisticInference:
    """With its error, unless the rows are many and a rough look shows that it is not poor."""
    if design.schema.n_rows >= WARM_START_ROWS:
        objective, total = laplace.objective(design), design.schema.total_weight
        rough = laplace_error(objective, laplace.laplace, total, rough=True)
        if _band(rough, ROUGH_MARGIN) != POOR:
            return laplace
    return laplace.with_error(design)


def warn_if_unsound(inference: LogisticInference) -> None:
    if not inference.diagnostics["converged"]:
        if inference.method in CURES:
            warn(_failure(inference), ConvergenceWarning)
    elif inference.method == "laplace" and inference.error and _band(inference.error) == POOR:
        warn(_laplace(inference)[1], ApproximationWarning)
    if not inference.diagnostics.get("confirmed", True):
        warn(_unconfirmed(inference), ApproximationWarning)


def trust_in(inference: LogisticInference) -> tuple[str | None, list[str]]:
    """A band, where one can be shown, and sentences."""
    notes = [f"Tried {step}" for step in inference.trail]
    band, text = _own_check(inference)
    if inference.batches > 1:
        notes.append(
            f"Fitted in {inference.batches} batches. Earlier batches' errors remain and are not "
            "known, so the accuracy of the whole is not shown."
        )
        if band in (None, BANDS[GOOD]):
            return None, notes
    return band, [*notes, *filter(None, [text])]


def gap_to_predictions(inference: Inference) -> str | None:
    """A caution for figures that are of the true posterior, if the fitted one is not close."""
    if not isinstance(inference, LogisticInference):
        return None
    band = _own_check(inference)[0]
    if band == BANDS[GOOD] or (band is None and inference.diagnostics.get("confirmed", True)):
        return None
    state = "is unconfirmed" if band is None else f"looks {band}"
    cure = "fewer columns or a narrower prior" if inference.trail else option("method", "auto")
    return (
        f"These figures are of the model's true posterior. The fitted one {state}, so "
        f"predict_proba() can score worse than they say. Refit with {cure}, or score the fit "
        "itself with cross_val_score."
    )


def _own_check(inference: LogisticInference) -> tuple[str | None, str]:
    found, error = inference.diagnostics, inference.error
    if not found["converged"]:
        return "poor", _failure(inference)
    if not found.get("confirmed", True):
        return None, _unconfirmed(inference)
    if inference.method in ("importance", "nuts"):
        passed = f"Its diagnostics pass: {_figures(inference)}."
        if _effective_size(inference) < SAFE_ESS:
            return None, f"{passed} But showing it to be good takes an ESS of {SAFE_ESS:,}."
        return "good", "" if inference.trail else passed
    if error and not error.sees_tails and (inference.trail or _band(error) == GOOD):
        return None, (
            "Its accuracy is not shown: it was saved with an estimate of its error that can miss "
            "a far row. Refit it, or run validate()."
        )
    if inference.trail:
        return "good", ""
    if inference.method == "laplace":
        return _laplace(inference)
    return None, (
        "It converged, which is no proof of accuracy: validate(against='importance') checks it."
    )


def _band(error: LaplaceError, margin: float = 1.0) -> int:
    limits = Tolerances()
    mean, sd = margin * error.mean_error.max(), margin * error.sd_error.max()
    # Written so that NaN is poor.
    return sum(
        not (mean <= m and 1 + sd <= s[1]) for m, s in zip(limits.mean, limits.sd, strict=True)
    )


def _laplace(inference: LogisticInference) -> tuple[str | None, str]:
    error, names = inference.error, inference.names
    if error is None:
        return None, "The Laplace error is unknown, because the training rows have changed. Refit."
    band, means, sds = _band(error), error.mean_error, error.sd_error
    text = (
        f"The Laplace approximation looks {BANDS[band]}: its largest estimated error is "
        f"{means.max():.2f} sd, in {names[means.argmax()]!r}."
    )
    if 1 + sds.max() > Tolerances().sd[0][1]:
        text += f" The sd of {names[sds.argmax()]!r} may be off by {sds.max():.0%}."
    if inference.trail:
        # "auto" has been tried, and its own warning gives the cure.
        return BANDS[band], text
    if band != GOOD:
        return BANDS[band], f"{text} Refit with {option('method', 'auto')} for a better posterior."
    return BANDS[band], f"{text} validate() checks that against MCMC."


def _unconfirmed(inference: LogisticInference) -> str:
    return (
        f"This posterior, by {METHOD_NAMES[inference.method]}, is unconfirmed: no check showed it "
        "to be good, and NUTS cannot be run on this data. diagnostics_['tried'] has the details. "
        "Use fewer columns or a narrower prior, and rows in memory."
    )


def _failure(inference: LogisticInference) -> str:
    if inference.method == "laplace":
        return "Newton's method did not converge. Raise max_iter, or use a narrower prior."
    if inference.method == "ep":
        cause = f"Expectation propagation did not converge in {inference.n_iter} sweeps"
    else:
        cause = f"The draws fail their diagnostics ({_figures(inference)})"
    cure, other = CURES[inference.method]
    return f"{cause}, so this posterior cannot be trusted. {cure.format(option('method', other))}"


def _effective_size(inference: LogisticInference) -> float:
    found = inference.diagnostics
    return found["ess"] if "ess" in found else min(found["ess_bulk"], found["ess_tail"])


def _figures(inference: LogisticInference) -> str:
    found, ess = inference.diagnostics, _effective_size(inference)
    if inference.method == "importance":
        return describe_weights(found)
    return f"R-hat {found['r_hat']:.3f}, ESS {ess:,.0f}, {found['divergences']} divergences"


def describe_weights(found: dict[str, float]) -> str:
    text = f"Pareto k {found['pareto_k']:.2f}, ESS {found['ess']:,.0f}"
    if "largest_weight" not in found or not nearly_equal(found):
        return text
    return (
        f"{text}, and the weights are nearly equal: none is above {found['largest_weight']:.1f} "
        "times the average"
    )
