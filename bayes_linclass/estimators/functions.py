"""The functions that make, rank and open estimators."""

import os
import sys
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayes_linclass import _checks, estimators
from bayes_linclass._warnings import noting
from bayes_linclass.data.design import Design
from bayes_linclass.data.formulas.formula import parse_formula
from bayes_linclass.data.formulas.turns import turn_with
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.pairing import require_same_order
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.estimators.bayesian import BayesianClassifier
from bayes_linclass.fits.base import Fit
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.storage import saving
from bayes_linclass.studies.imputation.given import tables_among
from bayes_linclass.studies.study import Study, design_of
from bayes_linclass.workflow.prediction.ranking import ranking


def fit(
    formula: str,
    data: Any,
    *,
    model: Any = None,
    weights: Any = None,
    survey: Survey | None = None,
    missing: str = "raise",
    auxiliary: str | Sequence[str] = (),
    imputations: int | None = None,
    **params: Any,
) -> Any:
    """Fit a model by formula. The result predicts from raw frames.

    Parameters
    ----------
    formula : such as "y ~ x + C(group) + bs(age, df=4)", or "cbind(successes, failures) ~ x".
    data : a pandas, Polars, Arrow or Dask table, or a mapping of columns; or a list of completed
        tables from a multiple imputation, whose posteriors are pooled.
    model : an unfitted estimator, of which a copy is fitted; by default
        `BayesianLogisticRegression()`.
    weights : how many times each row occurs, in whole numbers: a column's name or an array.
    survey : a `Survey`, for sampling or inverse-probability weights, strata and clusters.
    missing : "raise"; "drop", to leave out and count the rows with a missing value; or "impute",
        to keep those that lack only predictors. The model then predicts such rows too.
    auxiliary : columns outside the formula that help to impute.
    imputations : the number of completed tables; by default, enough for a good verdict.
    **params : set on the model, such as `link="probit"`.
    """
    caller = sys._getframe(1)
    namespace = ChainMap(dict(caller.f_locals), caller.f_globals)
    helpers: Any = list(auxiliary) if pd.api.types.is_list_like(auxiliary) else [auxiliary]
    tables = tables_among(data) or []
    study = Study(survey, missing == "impute", helpers, imputations, tables)
    with noting():
        return fit_formula(
            formula,
            tables[0] if tables else data,
            model,
            weights,
            missing,
            study,
            params,
            namespace,
        )


def fit_formula(
    text: str,
    data: Any,
    model: Any,
    weights: Any,
    missing: str,
    study: Study,
    params: dict,
    namespace: Mapping,
    value_labels: dict[str, dict[Any, str]] | None = None,
) -> Any:
    if model is not None and not isinstance(model, Classifier):
        raise TypeError(
            f"model must be one of our estimators, such as blc.NaiveBayes(), not {model!r}."
        )
    estimator = estimators.BayesianLogisticRegression() if model is None else clone(model)
    estimator.__dict__.pop("_inherited", None)
    estimator.set_params(**params)._check_parameters()
    _checks.choice("missing", missing, ("raise", "drop", "impute"))
    study.check(weights)
    if study.title and not isinstance(estimator, estimators.BayesianLogisticRegression):
        sums = " Naive Bayes sums a missing predictor out by itself." * estimator._needs().discrete
        raise ValueError(
            f"{study.title} needs the default model, BayesianLogisticRegression, not "
            f"{type(estimator).__name__}.{sums * study.imputes}"
        )
    frame = frames.as_table(data)
    if frame is None:
        raise TypeError(
            f"A formula needs a data frame, not a {type(data).__name__}. For arrays, use the "
            "estimator's own fit(X, y)."
        )
    reserved = [weights] * isinstance(weights, str) + study.columns
    formula = parse_formula(
        text, list(frame.columns), namespace, reserved, estimator._needs().intercept
    )
    needs = estimator._needs_under(formula)
    if frames.is_dask(frame):
        if study.title:
            raise ValueError(f"{study.title} needs the rows in memory. Call compute() on the data.")
        from bayes_linclass.data.partitioned import design_from_formula

        return estimator._fit_design(design_from_formula(formula, frame, weights, missing, needs))
    with turn_with(frame, formula):
        require_same_order(frame, weights=weights)
        design, table = design_of(study, formula, frame, weights, missing, needs)
    if value_labels:
        design = replace(design, schema=replace(design.schema, value_labels=value_labels))
    if study.title:
        return estimator._fit_study(study, design, table, needs)
    return estimator._fit_design(design)


def compare(models: Mapping[Any, Any]) -> pd.DataFrame:
    """Rank Bayesian models of the same rows by how well they predict left-out labels, best first.

    The columns are `elpd` and `se`; `elpd_diff` and `se_diff` against the best; the stacking
    `weight`; the number of rows `flagged` by `loo()`; and `log_evidence` and `log_bayes_factor`
    among models with the same `evidence_of`. Those two are NaN for a model with no such peer,
    or one too large for its evidence to be measured.
    """
    if not isinstance(models, Mapping):
        raise TypeError("Give the models by name, such as compare({'small': a, 'large': b}).")
    if not models:
        raise ValueError("There are no models to compare.")
    pairs: dict[Hashable, Any] = {}
    for name, model in models.items():
        if not isinstance(model, BayesianClassifier):
            raise TypeError(
                f"{name!r} is a {type(model).__name__}, which has no posterior. Compare Bayesian "
                "models here, and others with scikit-learn's cross_val_score."
            )
        pairs[name] = model._fit, model._training(f"Comparing {name!r}")
    return ranking(pairs)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model written by `save`. No code from the file is run."""
    return saving.load(path, _restored)


def _restored(name: str, params: dict[str, Any], fit: Fit, design: Design | None) -> Classifier:
    model = getattr(estimators, name)(**params)._hold(fit, design)
    # Parts that do not fit together should fail here, and not at a prediction. But an unfinished
    # partial fit by maximum likelihood rightly has nothing to show yet.
    if not isinstance(fit, BayesianFit) or fit.method.has_posterior:
        with np.errstate(all="ignore"):
            model._card()
    return model
