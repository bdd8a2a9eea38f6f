"""Format 2 as format 3. Plain values go in and come out, so no later change of code alters this."""

from typing import Any

import numpy as np

from bayes_linclass.storage.earlier_formulas import without_on_floats

Fields = dict[str, Any]

HYPER_DRAWS = 4_096
FAR_ROWS = (
    "It was saved with an estimate of the Laplace error that can miss a far row. Refit it, or run "
    "validate()."
)


def upgraded(content: Fields) -> Fields:
    model = content["model"]
    if content["estimator"] == "BayesianLogisticRegression":
        model = _bayesian(model, content["params"]["max_iter"], content["data"] is not None)
    elif content["estimator"] == "LogisticRegression":
        model = model | {"estimate": _moments(model["estimate"])}
    schema = without_on_floats(content["schema"])
    if quartiles := schema["quartiles"]:
        # Only the quartiles are known, so a curved term is shown as the upper against the lower.
        schema["percentiles"] = {n: [q[0]] * 3 + [q[1]] * 2 for n, q in quartiles.items()}
    return content | {"schema": schema, "model": model}


def _bayesian(old: Fields, max_iter: int, has_rows: bool) -> Fields:
    if old.get("form") == "wide":
        space = old["space"] | {"standardisation": old["predictors"]["standardisation"]}
        wide = {"space": space | {"exempt": np.empty(0, np.int64)}} | old["posterior"]
        return _bayesian(old["inner"], max_iter, has_rows) | {"wide": wide}
    prior, predictors = dict(old["prior"]), dict(old["predictors"])
    base, scaled, groups = dict(prior.pop("distribution")), [], None
    if predictors["kind"] == "groups":
        groups, base = base, base.pop("coefficients")
        groups["effects_to_raw"] = predictors.pop("effects_to_raw")
        predictors["kind"] = "cutpoints" if base["kind"] == "ordered" else "columns"
    elif old.get("form") == "shrunk":
        term, base = base, base.pop("base")
        scaled = [term | {"columns": np.arange(len(predictors["standardisation"]["scale"]))}]
    posterior = _of_groups(old["posterior"]) if groups else _of_columns(old["posterior"], scaled)
    return {
        "link": old["link"],
        "terms": {"predictors": predictors, "base": base, "scaled": scaled, "groups": groups},
        "prior": prior,
        "method": {"max_iter": max_iter, "batches": 1, "centring": np.empty(0)} | old["method"],
        "posterior": posterior,
        "diagnostics": _diagnostics(old["diagnostics"], old["method"]["name"], has_rows),
    }


def _moments(gaussian: Fields) -> Fields:
    return {"location": gaussian["location"], "spread": gaussian["spread"]}


def _of_columns(old: Fields, scaled: list[Fields]) -> Fields:
    if old["kind"] == "draws":
        # A Student-t's variances follow from the slopes, and are now drawn when they are wanted.
        has_hyper = scaled and scaled[0]["kind"] != "student_t"
        hyper = old["hyper"] if has_hyper else np.empty((len(old["draws"]), 0))
        draws = {"draws": old["draws"], "theta": old["draws"], "hyper": hyper}
        return {"kind": "draws", "moments": _moments(old)} | draws
    if old["kind"] == "gaussian":
        old = {"weights": np.ones(1), "components": [old], "hyper": np.empty((1, 0))}
    size = HYPER_DRAWS if len(old["weights"]) > 1 else 1
    owners = np.searchsorted(np.cumsum(old["weights"])[:-1], (np.arange(size) + 0.5) / size)
    nodes = {"nodes": list(map(_moments, old["components"])), "at_nodes": old["hyper"]}
    draws = {"owners": owners, "hyper": old["hyper"][owners]}
    return {"kind": "mixture", "weights": old["weights"]} | nodes | draws


def _of_groups(old: Fields) -> Fields:
    new = {"kind": old["kind"], "hyper": old["variation"]}
    if old["kind"] == "mixture":
        pairs = zip(old["locations"], old["precisions"], strict=True)
        nodes = [{"location": mean, "spread": {"kind": "blocked"} | own} for mean, own in pairs]
        return (
            new | {"nodes": nodes} | {name: old[name] for name in ("weights", "at_nodes", "owners")}
        )
    draws = old["coefficients"]
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(draws.T, ddof=0)))
    spread = {"kind": "covariance", "factor": axes * np.sqrt(np.maximum(values, 0.0))}
    moments = {"location": draws.mean(axis=0), "spread": spread}
    return new | {"draws": draws, "theta": old["theta"], "moments": moments}


def _diagnostics(old: Fields, method: str, has_rows: bool) -> Fields:
    new = dict(old)
    if method == "importance":
        new["figures"] = old["figures"] | {
            "largest_weight": old["figures"].get("largest_weight", np.nan)
        }
    if old["laplace_error"] is None:
        return new
    new["laplace_error"] = dict(old["laplace_error"])
    if new["laplace_error"].pop("sees_tails"):
        return new
    if has_rows:
        # It is worked out again when it is shown.
        new["laplace_error"] = None
    if method == "laplace" and not has_rows or old["tried"] and method in ("laplace", "ep"):
        new["figures"] = new["figures"] | {"confirmed": False}
        new["remarks"] = [*old["remarks"], FAR_ROWS]
    return new
