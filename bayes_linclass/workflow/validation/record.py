"""Everything that a report says, as plain values. The page and the JSON file both come from it."""

import json
import os
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import pandas as pd

from bayes_linclass._atomic import atomic_write, require_writable
from bayes_linclass._limits import COEFFICIENTS
from bayes_linclass._version import __version__
from bayes_linclass.checks.agreement import Agreement
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.workflow.effects.smooths import sd_places
from bayes_linclass.workflow.validation.findings import Findings

LIBRARIES = ("pymc", "arviz", "nutpie", "numpy", "scipy")
Path = str | os.PathLike[str] | None


def record_of(check: Any, agreement: Agreement, findings: Findings | None) -> dict[str, Any]:
    """Without `findings`, it speaks of the computation alone."""
    errors, parameters = check.probabilities.filter(like="error").abs().max(), agreement.parameters
    predictions = agreement.predictions
    record = {
        "verdict": check.verdict,
        "coefficient_verdict": check.coefficient_verdict,
        "prediction_verdict": check.prediction_verdict,
        "reasons": check.reasons,
        "advice": check._advice,
        "tolerances": asdict(check.tolerances),
        **_parameters(parameters.fit, check.table.rename_axis("name").reset_index()),
        "correlations": check.correlations.head(10) if parameters.n_leading <= COEFFICIENTS else [],
        "probabilities": {"rows": 0 if predictions is None else predictions.usable.sum()}
        | {f"largest_{name}": value for name, value in errors.items()},
        "reference": {"name": agreement.reference.name, **check.diagnostics},
    }
    if findings is not None:
        return _completed(record, findings)
    model = {
        "method_name": agreement.candidate.title,
        "generative": not parameters.are_coefficients,
    }
    return _as_json(record | {"model": model, "level": check._level, "versions": versions()})


def versions() -> dict[str, str]:
    own = {"bayes_linclass": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


def vouches_for_itself(fit: BayesianFit) -> bool:
    return fit.method.name == "chains" and fit.review()[1] == "good"


def unchecked_page(findings: Findings, obstacle: str, title: str | None) -> str:
    from bayes_linclass.report.page import render

    reasons = ["The posterior could not be compared with a reference."]
    if vouches_for_itself(findings.fit):
        reasons = ["The fit passes its own diagnostics, but no other method has checked it."]
    advice = [obstacle, *findings.fit.review()[0][-1:]]
    record = {"verdict": "not shown", "reasons": reasons, "advice": advice, "reference": None}
    return render(_completed(record, findings), findings, None, title)


def require_page_options(path: Path, title: str | None) -> None:
    """Called before the work starts."""
    if not (title is None or isinstance(title, str)):
        raise TypeError(f"title must be text, not {title!r}.")
    if path is not None:
        require_writable(path)


def delivered(page: str, path: Path) -> str | None:
    if path is None:
        return page
    with atomic_write(path) as stream:
        stream.write(page.encode("utf-8", "replace"))
    return None


def _completed(record: dict[str, Any], findings: Findings) -> dict[str, Any]:
    fit = findings.with_evidence
    notes = [*fit.schema.warnings, *fit.notes]
    rest = {"notes": list(dict.fromkeys(notes)), "seed": fit.seed, "versions": versions()}
    return _as_json(record | findings.record() | rest)


def _parameters(fit: BayesianFit | None, table: pd.DataFrame) -> dict[str, Any]:
    if fit is None or not fit.n_variation:
        return {"coefficients": table}
    first, last, sds = fit.n_coefficients, fit.n_leading, sd_places(fit)
    found: dict[str, Any] = {"coefficients": table[:first]}
    if fit.schema.groups:
        found["groups"] = {"text": fit.schema.describe_groups()}
        found["groups"] |= {"summary": table[first : sds.start], "effects": table[last:]}
    if fit.schema.smooths:
        found["smooths_checked"] = {"summary": table[sds], "at_knots": table[sds.stop : last]}
    return found


def _as_json(record: dict[str, Any]) -> dict[str, Any]:
    def plainly(value: Any) -> Any:
        return value.to_dict("records") if isinstance(value, pd.DataFrame) else value.tolist()

    return json.loads(json.dumps(record, default=plainly), parse_constant=lambda name: None)
