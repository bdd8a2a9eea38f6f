"""Format 3, field by field, as docs/saving.md describes it. These names are promised to stay."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass.data.design import Design
from bayes_linclass.data.formulas.empty_cells import EmptyCells
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.group_terms import GroupTerm
from bayes_linclass.data.groups.encoder import GroupedEncoder
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables.matrices import MatrixEncoder
from bayes_linclass.data.tables.states import StateEncoder
from bayes_linclass.discriminants.fisher import FisherFit
from bayes_linclass.discriminants.least_squares import LeastSquaresFit
from bayes_linclass.discriminants.perceptron import PerceptronFit
from bayes_linclass.generative.dirichlet import Dirichlets
from bayes_linclass.generative.fit import CLOSED_FORMS
from bayes_linclass.generative.gaussian import GaussianFit
from bayes_linclass.generative.naive_bayes import NaiveBayesFit
from bayes_linclass.generative.wishart import ColumnPrior
from bayes_linclass.numerics.class_moments import ClassMoments
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.maximum_likelihood import MaximumLikelihoodFit
from bayes_linclass.storage import model_layout, regression_layout, study_layout
from bayes_linclass.storage.fields import (
    POSITIVE,
    TINY,
    Choice,
    Field,
    Kinds,
    Numbers,
    Part,
    Several,
)
from bayes_linclass.storage.smooth_layout import BASIS, SMOOTH_TERM, formula_encoder

LEVELS = dict[str, list]

GROUP_TERM = Part(GroupTerm, {"grouping": list[str], "terms": list[list[str]], "correlated": bool})
FORMULA = Part(
    Formula,
    {"text": str, "aliases": dict[str, str], "response": list[str], "terms": list[list[str]]}
    | {"uses_every_column": bool, "intercept_withheld": bool}
    | {"groups": Several(GROUP_TERM).or_absent(), "smooths": Several(SMOOTH_TERM).or_absent()},
)
FORMULA_ENCODER = Part(
    formula_encoder,
    {"formula": FORMULA, "names": list[str], "levels": LEVELS, "categories": LEVELS}
    | {"text_columns": list[str], "boolean_columns": tuple | None}
    | {"state": Field(dict[str, Any], finite=True), "smooths": Several(BASIS).or_absent()},
)
ENCODERS = {
    "numbers": Part(MatrixEncoder, {"columns": list[str], "named": bool}),
    "states": Part(StateEncoder, {"levels": LEVELS, "named": bool}),
    "formula": FORMULA_ENCODER,
    "grouped": Part(
        GroupedEncoder,
        {"formula": FORMULA, "population": FORMULA_ENCODER, "effects": Several(FORMULA_ENCODER)}
        | {"group_levels": list[list]},
    ),
}
EMPTY_CELLS = Part(EmptyCells, {"factors": list[str], "levels": list[list], "cells": list[int]})
SCHEMA = Part(
    Schema,
    {
        "label": str,
        "classes": Field(np.ndarray, finite=True),
        "event": int | None,
        "intercept": bool,
    }
    | {"formula": FORMULA.or_none(), "encoder": Kinds(ENCODERS), "switches": list[str] | None}
    | {"quartiles": Field(dict[str, list[float]], finite=True), "n_rows": int, "dropped": int}
    | {"total_weight": Numbers(least=0), "missing": dict[str, int]}
    | {"reference": Field(int).or_absent(), "order": Field(tuple).or_absent()}
    | {"empty_cells": Several(EMPTY_CELLS).or_absent()}
    | {"value_labels": Field(dict[str, dict[float | str, str]]).or_absent()}
    | {"warnings": Field(tuple[str, ...]).or_absent(), "count_rows": Field(int).or_absent()}
    | {"percentiles": Field(dict[str, list[float]], finite=True).or_absent()}
    | {"survey": study_layout.SURVEY.or_absent(), "gaps": study_layout.GAPS.or_absent()}
    | {"class_counts": Field(list[float], finite=True).or_absent()}
    | {"imputer": study_layout.IMPUTER.or_absent()},
)
ROWS = Part(
    Rows,
    {"target": Numbers("row", least=0), "features": Numbers("row", "column")}
    | {"weights": Numbers("row", least=0).or_none(), "offset": Numbers("row").or_none()}
    | {"levels": Numbers("row", "grouping", least=0).or_absent()}
    | {"slopes": Numbers("row", "group_term").or_absent()}
    | {"counts": Numbers("row", "class", least=0).or_absent()},
)


def _design(schema: Schema, rows: Rows, **fields: Any) -> Design:
    sizes, levels = [len(factor.levels) for factor in schema.groups], rows.levels
    if (levels is None, rows.slopes is None) != (not sizes, not sizes) or (
        levels is not None and (levels.dtype != np.int64 or (levels >= sizes).any())
    ):
        raise ValueError("its rows do not match the model's groups")
    if bool(schema.count_rows) != (rows.counts is not None):
        raise ValueError("its rows do not match the model's counts")
    return study_layout.checked_design(Design(schema, rows, **fields))


DATA = Part(
    _design,
    {"rows": ROWS, "table": ("source", pd.DataFrame | None), "mean": Numbers("moment")}
    | {"sd": Numbers("moment"), "fingerprint": Numbers("moment").or_none()}
    | {"clusters": study_layout.CLUSTERS.or_absent()}
    | {"completions": study_layout.COMPLETIONS.or_absent()},
    needs=["schema"],
)


COLUMNS = {"centre": Numbers("column"), "scale": Numbers("column", least=TINY)}
STANDARDISED = {"standardisation": ("standardiser", Part(Standardiser, COLUMNS, ["intercept"]))}

# Generative models. Their posterior follows exactly from the prior and the statistics.
METHOD = {"method": {"name": ("method", Choice(CLOSED_FORMS)), "seed": int}}
COUNTS = Numbers("class", least=0)
CLASS_PRIOR = {"class_prior": COUNTS.or_none(), "concentration": Numbers(least=0)}
SCATTERS = {"shared": ("one", "column"), "per_class": ("class", "column"), "diagonal": ("class",)}
CLASS_MEANS = {"counts": COUNTS, "means": Numbers("class", "column")}
CLASS_MOMENTS = {
    form: Part(partial(ClassMoments, form), CLASS_MEANS | {"scatter": Numbers(*axes, "column")})
    for form, axes in SCATTERS.items()
}
WISHART = {"variances": Numbers("column", least=TINY), "degrees": POSITIVE, "strength": POSITIVE}
GAUSSIAN_PRIOR = {"prior_scale": POSITIVE, "wishart": ("column_prior", Part(ColumnPrior, WISHART))}
GAUSSIAN = METHOD | STANDARDISED | {"statistics": ("moments", Kinds(CLASS_MOMENTS, by="form"))}
GAUSSIAN |= {"prior": CLASS_PRIOR | GAUSSIAN_PRIOR}


def _states(schema: Schema, counts: Array, sizes: Array) -> Dirichlets:
    levels = [len(each) for each in schema.encoder.levels.values()]
    if sizes.tolist() != levels or counts.shape[1] != sum(levels):
        raise ValueError("its Dirichlets do not match the levels of its columns")
    return Dirichlets(counts, sizes)


def _naive_bayes(alpha: float, **fields: Any) -> NaiveBayesFit:
    if fields["method"].has_posterior and alpha <= 0:
        raise ValueError(f"'alpha' holds {alpha:g}")
    return NaiveBayesFit(alpha=alpha, **fields)


STATES = {"sizes": Numbers("column"), "counts": Numbers("class", "state", least=0)}
NAIVE_BAYES = METHOD | {
    "statistics": {"class_totals": COUNTS, "states": Part(_states, STATES, needs=["schema"])},
    "prior": CLASS_PRIOR | {"alpha": Numbers()},
}

# Discriminants.
LINEAR = STANDARDISED | {"weights": Numbers("class", "term")}
FISHER = {"directions": Numbers("direction", "column"), "projected": Numbers("three", "class")}
FISHER_FIGURES = {"threshold": Numbers().or_none(), "criterion": float}
PERCEPTRON = {"mistakes": Numbers("epoch"), "training_errors": float}
PATH = {"path": Numbers("step", "class", "term").or_none()}

# By the estimator's name: what builds its fit, and the sections that it is built from.
MODELS: dict[str, tuple[Callable, dict[str, Any]]] = {
    "LogisticRegression": (MaximumLikelihoodFit, regression_layout.MAXIMUM_LIKELIHOOD),
    "GaussianClassifier": (GaussianFit, GAUSSIAN),
    "NaiveBayes": (_naive_bayes, NAIVE_BAYES),
    "LeastSquaresClassifier": (LeastSquaresFit, LINEAR | {"diagnostics": {"rank": int}}),
    "FisherDiscriminant": (FisherFit, LINEAR | {"projection": FISHER | FISHER_FIGURES}),
    "Perceptron": (PerceptronFit, LINEAR | {"diagnostics": PERCEPTRON | PATH}),
}
# The estimators' parameters that are not plain values.
PARAMETERS = {"prior": model_layout.STATED_PRIORS, "group_prior": model_layout.STATED_GROUP_PRIOR}


def model(estimator: str, schema: Schema) -> Field:
    if estimator == "BayesianLogisticRegression":
        return regression_layout.BayesianRegression()
    if schema.groups or schema.survey or schema.gaps or schema.imputer:
        raise ValueError(f"{estimator} has no groups, survey design or imputed values")
    return Part(*MODELS[estimator], needs=["schema"])
