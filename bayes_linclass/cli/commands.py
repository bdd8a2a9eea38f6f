"""What each command does."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_linclass import _checks, estimators
from bayes_linclass._atomic import atomic_write, require_writable
from bayes_linclass._warnings import noting
from bayes_linclass.cli import inputs
from bayes_linclass.cli.files.writing import write_table
from bayes_linclass.cli.other_table import judged_on_test_data
from bayes_linclass.cli.priors import stated_priors
from bayes_linclass.data.schema import unique_names
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.estimators.functions import fit_formula, load
from bayes_linclass.studies.study import Study
from bayes_linclass.workflow.prediction.performance import performance_of
from bayes_linclass.workflow.validation.checking import Uncheckable
from bayes_linclass.workflow.validation.record import delivered

MODELS = {
    "logistic": estimators.BayesianLogisticRegression,
    "gaussian": estimators.GaussianClassifier,
    "naive-bayes": estimators.NaiveBayes,
    "least-squares": estimators.LeastSquaresClassifier,
    "fisher": estimators.FisherDiscriminant,
    "perceptron": estimators.Perceptron,
}


def report(options: Namespace) -> None:
    _require_outputs([options.data, options.test_data], [options.output, options.json])
    estimator = _estimator(options)
    if not hasattr(estimator, "validate") or options.method == "ml":
        raise ValueError(
            "A report checks a posterior, and this model has none. Use --model logistic, gaussian "
            "or naive-bayes without --method ml, or use the fit command."
        )
    model, training = _fitted(estimator, options)
    other = options.test_data and judged_on_test_data(options, model, training)
    try:
        check = model.validate(options.against)._beside(other)
    except Uncheckable as obstacle:
        given = model._design, other, options.title, 0.95, model._seed(None)
        delivered(model._unchecked_page(obstacle, *given), options.output)
        summary, record = "Verdict: not shown", {"verdict": "not shown", "reasons": [str(obstacle)]}
    else:
        check.to_html(options.output, title=options.title)
        summary, record = str(check), check.to_dict()
    if options.json is not None:
        with atomic_write(options.json) as stream:
            stream.write(json.dumps(record, indent=1, allow_nan=False).encode())
    print(summary)
    if other:
        print(performance_of(other, 0.95).round(3), *other.notes, sep="\n")
    print(f"Wrote {options.output}")


def fit(options: Namespace) -> None:
    _require_outputs([options.data], [options.output])
    model = _fitted(_estimator(options), options)[0]
    model.save(options.output, include_data=options.include_data)
    print(f"{model.describe()}\nWrote {options.output}")


def predict(options: Namespace) -> None:
    _require_outputs([options.data, options.model], [options.output])
    model = load(options.model)
    schema = model._schema
    if options.new_groups and not schema.groups:
        raise ValueError("--new-groups does not apply: the model has no groups. Leave it out.")
    table, kept = inputs.rows_to_predict(options, schema)
    complete = table.dropna(subset=(required := inputs.required_columns(model, table)))
    if len(complete) < len(table) and options.missing == "raise":
        raise frames.missing_values_error(table[required], "Fill them in, or pass --missing blank.")
    if schema.groups:
        result = model.predict_table(complete, new_groups=options.new_groups)
    elif hasattr(model, "predict_table"):
        result = model.predict_table(complete)
    else:
        result = pd.DataFrame({"class": model.predict(complete)}, index=complete.index)
    new = {factor.name: result[f"new_{factor.name}"].sum() for factor in schema.groups}
    result["class"] = result["class"].convert_dtypes()
    result = pd.concat([result.reindex(table.index), kept], axis=1)
    names = unique_names(list(result.columns))
    first = len(names) - len(options.keep)
    write_table(result.set_axis(names, axis=1)[names[first:] + names[:first]], options.output)
    blank = len(table) - len(complete)
    remark = f", {blank:,} of them blank for missing values" if blank else ""
    print(schema.describe_classes())
    if schema.imputer is not None and (imputed := complete.isna().any(axis=1).sum()):
        print(f"Averaged over missing predictors in {_checks.counted(imputed, 'row')}.")
    for name, count in new.items():
        print(f"In a new group of {name}: {_checks.counted(count, 'row')} (column new_{name}).")
    print(f"Wrote {_checks.counted(len(table), 'row')} to {options.output}{remark}")


def _estimator(options: Namespace) -> Any:
    maximum_likelihood = options.model == "logistic" and options.method == "ml"
    estimator = (estimators.LogisticRegression if maximum_likelihood else MODELS[options.model])()
    given = {
        name: getattr(options, name) for name in (*inputs.ROLES, "method", "link", "covariance")
    }
    params = {name: value for name, value in given.items() if value is not None}
    if maximum_likelihood:
        del params["method"]
    for name in params.keys() - estimator.get_params().keys():
        raise ValueError(f"--{name} does not apply to --model {options.model}. Leave it out.")
    params |= stated_priors(options, "group_prior" in estimator.get_params())
    if "random_state" in estimator.get_params():
        params["random_state"] = _checks.count("--seed", options.seed, least=0)
    estimator.set_params(**params)._check_parameters()
    return estimator


def _fitted(estimator: Any, options: Namespace) -> tuple[Any, pd.DataFrame]:
    with noting():
        parts = options.survey_weights, options.strata, options.clusters, options.subgroup
        survey = None if parts == (None,) * 4 else Survey(*parts)
        study = Study(survey, options.missing == "impute", options.auxiliary, options.imputations)
        study.check(options.weights)
        text, table, roles, labels = inputs.rows_to_fit(options, estimator._needs().discrete)
        given = options.weights, options.missing, study, roles
        return fit_formula(text, table, estimator, *given, {}, labels), table


def _require_outputs(sources: list[str | None], outputs: list[str | None]) -> None:
    taken = [Path(path).resolve() for path in sources if path is not None]
    for path in outputs:
        if path is not None:
            require_writable(path)
            if Path(path).resolve() in taken:
                raise ValueError(
                    f"{path} is named twice, and would be overwritten. Choose another name."
                )
            taken.append(Path(path).resolve())
