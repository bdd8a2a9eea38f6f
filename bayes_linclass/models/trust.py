"""What a logistic posterior can say of its own accuracy, before any validation."""

from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.inference.logistic import LogisticInference
from bayes_linclass.validation.tolerances import BANDS, GOOD, Tolerances

CURES = {
    "ep": "Raise max_iter, or use method='auto'.",
    "importance": "Use method='nuts'.",
    "nuts": "Use a narrower prior, or examine a longer run from sample().",
}


def warn_if_unsound(inference: LogisticInference) -> None:
    if not inference.diagnostics["converged"] and inference.method in CURES:
        warn(_failure(inference), ConvergenceWarning)


def trust_in(inference: LogisticInference) -> tuple[str | None, list[str]]:
    """A band, where one can be given, and sentences."""
    notes = [f"Tried {step}" for step in inference.trail]
    if inference.batches > 1:
        notes.append(f"Fitted in {inference.batches} batches; what follows is of the last alone.")
    if not inference.diagnostics["converged"]:
        return "poor", [*notes, _failure(inference)]
    if inference.trail:
        return "good", notes
    if inference.method == "laplace":
        band, text = _laplace(inference)
        return band, [*notes, text]
    if inference.method == "ep":
        text = (
            "It converged, which is no proof of accuracy: validate(against='importance') checks it."
        )
        return None, [*notes, text]
    return "good", [*notes, f"Its diagnostics pass: {_figures(inference)}."]


def _laplace(inference: LogisticInference) -> tuple[str | None, str]:
    if inference.error is None:
        return None, "The Laplace error is unknown, because the training rows have changed. Refit."
    errors = inference.error.mean_error
    band = sum(errors.max() > limit for limit in Tolerances().mean)
    text = (
        f"The Laplace approximation looks {BANDS[band]}: its largest estimated error is "
        f"{errors.max():.2f} sd, in {inference.names[errors.argmax()]!r}."
    )
    if band != GOOD:
        return BANDS[band], f"{text} Refit with method='auto' for a better posterior."
    if inference.error.sd_error.max() > 0.2:
        return None, f"{text} But the rows are too few to vouch for its sds: run validate()."
    return BANDS[band], f"{text} validate() checks that against MCMC."


def _failure(inference: LogisticInference) -> str:
    if inference.method == "laplace":
        return "Newton's method did not converge. Raise max_iter, or use a narrower prior."
    if inference.method == "ep":
        cause = f"Expectation propagation did not converge in {inference.n_iter} sweeps"
    else:
        cause = f"The draws fail their diagnostics ({_figures(inference)})"
    return f"{cause}, so this posterior cannot be trusted. {CURES[inference.method]}"


def _figures(inference: LogisticInference) -> str:
    found = inference.diagnostics
    if inference.method == "importance":
        return f"Pareto k {found['pareto_k']:.2f}, effective size {found['ess']:,.0f}"
    ess = min(found["ess_bulk"], found["ess_tail"])
    return f"R-hat {found['r_hat']:.3f}, ESS {ess:,.0f}, {found['divergences']} divergences"
