"""The file of --test-data, read as the table that the model was fitted to."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_linclass._checks import counted, listing
from bayes_linclass.cli import inputs
from bayes_linclass.cli.files.columns import cell_text
from bayes_linclass.cli.files.reading import open_data
from bayes_linclass.data.survey import Survey
from bayes_linclass.data.tables import frames
from bayes_linclass.workflow.prediction.judged import Judged


def judged_on_test_data(options: Namespace, model: Any, training: pd.DataFrame) -> Judged:
    try:
        return _judged(Namespace(**vars(options) | {"data": options.test_data}), model, training)
    except ValueError as error:
        raise ValueError(f"In --test-data: {error}") from None


def _judged(options: Namespace, model: Any, training: pd.DataFrame) -> Judged:
    schema = model._schema
    labels = schema.formula.columns_in(schema.formula.response)
    design = [options.survey_weights, options.strata, options.clusters, options.subgroup]
    with open_data(options) as file:
        absent = [n for n in (options.weights, *design) if n and cell_text(n) not in file.columns]
        weights, *design = (None if n in absent else n for n in (options.weights, *design))
        others = {name: _texts(training[name]) for name in (*labels, weights, *design) if name}
        table = inputs.as_fitted(file, schema, options.numeric, "if present", others)
    notes = [f"The table has no column {listing(absent)}, so that was not applied."] * bool(absent)
    required = table[inputs.required_columns(model, table)]
    if (dropped := required.isna().any(axis=1)).any():
        if options.missing == "raise":
            raise frames.missing_values_error(required, "Fill them in, or pass --missing drop.")
        notes.append(f"Left out for missing values: {counted(dropped.sum(), 'row')}.")
    found = model._judged(table[~dropped], Survey(*design) if any(design) else weights or 1)
    return replace(found, notes=[*notes, *found.notes])


def _texts(column: pd.Series) -> list[str]:
    return [each for each in column.dropna().unique() if isinstance(each, str)]
