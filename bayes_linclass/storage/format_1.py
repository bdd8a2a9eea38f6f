"""Format 1 as format 2. Plain values go in and come out, so no later change of code alters this."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

# What format 1 left to the code that read it.
PREDICTIVES = {"laplace": "probit", "ep": "quadrature"}
MEAN_STRENGTH = VARIANCE_FLOOR = 0.01
ENCODERS = {"matrix_encoder": "numbers", "state_encoder": "states", "formula_encoder": "formula"}

Fields = dict[str, Any]


def upgraded(content: Fields) -> Fields:
    fit, params, data = content["fit"], content["params"], content["data"]
    if isinstance(prior := params.get("prior"), dict):
        params = params | {"prior": {"kind": "gaussian"} | _only(prior, "mean cov")}
    if data is not None:
        rows = {"rows": _only(data["rows"], "target features weights offset")}
        data = rows | {"table": data["source"]} | _only(data, "mean sd fingerprint")
    model = {"schema": _schema(fit["schema"]), "model": MODELS[content["estimator"]](fit)}
    return {"estimator": content["estimator"], "params": params, "data": data} | model


def _only(record: Fields, names: str) -> Fields:
    return {name: record.get(name) for name in names.split()}


def _schema(schema: Fields) -> Fields:
    encoder = dict(schema["encoder"])
    encoder["kind"] = ENCODERS[encoder.pop("record")]
    if "formula" in encoder:
        encoder = {"boolean_columns": ()} | encoder | {"formula": _formula(encoder["formula"])}
    plain = "label classes event intercept switches n_rows dropped total_weight missing"
    parts = {"encoder": encoder, "formula": schema["formula"] and _formula(schema["formula"])}
    return _only(schema, plain) | parts | {"quartiles": {}}


def _formula(formula: Fields) -> Fields:
    later = {"on_floats": False, "intercept_withheld": False}
    return _only(formula, "text aliases response terms uses_every_column") | later


def _standardised(record: Fields) -> Fields:
    return {"standardisation": _only(record["standardiser"], "centre scale")}


def _posterior(old: Fields) -> Fields:
    new = {"location": old["location"], "spread": {"kind": "covariance", "factor": old["factor"]}}
    drawn = old["draws"] is not None
    return new | ({"kind": "draws", "draws": old["draws"]} if drawn else {"kind": "gaussian"})


def _regression(fit: Fields, first: str) -> Fields:
    predictors = {"kind": "columns"} | _standardised(fit[first])
    return {"link": fit["link"], "predictors": predictors, first: _posterior(fit[first])}


def _bayesian(fit: Fields) -> Fields:
    spread, error = {"kind": "precision", "root": fit["prior"]["root"]}, fit["error"]
    prior = {"distribution": {"kind": "gaussian", "mean": fit["prior"]["mean"], "spread": spread}}
    method = {"name": fit["method"], "predictive": PREDICTIVES.get(fit["method"], "monte_carlo")}
    if error is not None:
        error = _only(error, "shift mean_error sd_error") | {"sees_tails": False}
    found = {"log_evidence": fit["evidence"], "n_iter": fit["n_iter"], "laplace_error": error}
    said = {"figures": fit["diagnostics"], "tried": fit["trail"], "remarks": []}
    return _regression(fit, "posterior") | {
        "prior": prior | {"description": fit["prior_text"], "prior_scale": fit["prior_scale"]},
        "method": method | _only(fit, "seed batches"),
        "diagnostics": found | said,
    }


def _maximum_likelihood(fit: Fields) -> Fields:
    found = "log_likelihood rank converged n_iter unidentified problems path losses"
    return _regression(fit, "estimate") | {"diagnostics": _only(fit, found)}


def _generative(fit: Fields, statistics: Fields, prior: Fields) -> Fields:
    prior = prior | _only(fit, "class_prior") | {"concentration": float(fit["method"] == "bayes")}
    method = {"name": fit["method"], "seed": fit["seed"]}
    return {"method": method, "statistics": statistics, "prior": prior}


def _gaussian(fit: Fields) -> Fields:
    moments = {"kind": fit["moments"]["form"]} | _only(fit["moments"], "counts means scatter")
    diagonal, scatter = moments["kind"] == "diagonal", moments["scatter"]
    squares = scatter if diagonal else scatter.diagonal(0, 1, 2)
    with np.errstate(all="ignore"):
        pooled = squares.sum(axis=0) / moments["counts"].sum()
        variances = float(fit["prior_scale"]) ** 2 * (pooled + VARIANCE_FLOOR)
    degrees = 3.0 if diagonal else len(pooled) + 2.0
    wishart = {"variances": variances, "degrees": degrees, "strength": MEAN_STRENGTH}
    prior = {"prior_scale": fit["prior_scale"], "wishart": wishart}
    return _generative(fit, moments, prior) | _standardised(fit)


def _naive_bayes(fit: Fields) -> Fields:
    counts = {"class_totals": fit["class_totals"], "states": _only(fit["states"], "sizes counts")}
    return _generative(fit, counts, _only(fit, "alpha"))


def _linear(section: str, names: str, fit: Fields) -> Fields:
    return _standardised(fit) | {"weights": fit["weights"], section: _only(fit, names)}


MODELS: dict[str, Callable[[Fields], Fields]] = {
    "BayesianLogisticRegression": _bayesian,
    "LogisticRegression": _maximum_likelihood,
    "GaussianClassifier": _gaussian,
    "NaiveBayes": _naive_bayes,
    "LeastSquaresClassifier": partial(_linear, "diagnostics", "rank"),
    "FisherDiscriminant": partial(
        _linear, "projection", "directions projected threshold criterion"
    ),
    "Perceptron": partial(_linear, "diagnostics", "mistakes training_errors path"),
}
