"""The fields of a survey design and of imputed values."""

from typing import Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.gaps.imputer import Imputer
from bayes_linclass.data.gaps.margins import Margin, Nominal, Ranked, Regression
from bayes_linclass.data.gaps.record import Completions, GapCounts
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.survey import FEWEST_DEGREES, Clusters, SurveyCounts
from bayes_linclass.numerics.rows import Array
from bayes_linclass.storage.fields import POSITIVE, Field, Kinds, Known, Numbers, Part, Several
from bayes_linclass.studies.pooling import Moments, Pooling


class Apart(Field):
    """A part whose axes have their own lengths, and not those of its like."""

    def __init__(self, part: Field) -> None:
        self.part = part

    def write(self, value: Any) -> Any:
        return self.part.write(value)

    def read(self, name: str, value: Any, known: Known) -> Any:
        return self.part.read(name, value, {})


def _survey(**fields: Any) -> SurveyCounts:
    if fields["degrees"] < FEWEST_DEGREES:
        raise ValueError("its survey has too few degrees of freedom")
    return SurveyCounts(**fields)


def _ranked(**fields: Any) -> Ranked:
    found = Ranked(**fields)
    if (
        len(found.values) != 2 * len(found.normal_scores) + 2
        or not len(found.knots)
        or (np.diff(found.values) < 0).any()
    ):
        raise ValueError("its knots do not rise")
    return found


def _nominal(values: Array) -> Nominal:
    if len(values) < 2 or (np.diff(values) <= 0).any():
        raise ValueError("its values do not rise")
    return Nominal(values)


COUNTS = dict.fromkeys(["n_strata", "n_clusters", "degrees", "outside"], int)
SURVEY = Part(_survey, {"weighted": bool} | COUNTS)
GAPS = Part(GapCounts, {"rows": int, "by_column": dict[str, int], "auxiliary": list[str] | None})
RANKED = {"values": Numbers("value"), "normal_scores": Numbers("knot"), "is_skewed": bool}
RANKED |= {"centre": Numbers(), "scale": POSITIVE}
MARGIN = Kinds(
    {
        "ranked": Part(_ranked, RANKED),
        "nominal": Part(_nominal, {"values": Numbers("level")}),
    }
)
REGRESSION = Part(
    Regression,
    {
        "coefficients": Numbers("outcome", "regressor"),
        "sd": Numbers(least=0),
        "scores": Numbers("score"),
    },
)
IMPUTER = Part(
    Imputer, {"margins": Several(Apart(MARGIN)), "regressions": Several(Apart(REGRESSION))}
)
MOMENTS = Part(Moments, {"mean": Numbers("raw"), "covariance": Numbers("raw", "raw")})
POOLING = Part(
    Pooling,
    {"n_tables": int, "noise": Numbers(least=0)}
    | {"between": MOMENTS, "complete_rows": MOMENTS.or_none()},
)
CLUSTERS = Part(
    Clusters,
    {"of_rows": Numbers("row", least=0), "strata": Numbers("cluster", least=0)}
    | {"sizes": Numbers("stratum", least=0)},
)
COMPLETIONS = Part(
    Completions, {"missing": Numbers("table_row", "predictor"), "values": Numbers("table", "gap")}
)


def require_imputer_to_match(schema: Schema) -> None:
    if (imputer := schema.imputer) is None:
        if schema.gaps is not None:
            raise ValueError("it has imputed values and no imputer")
        return
    names, levels, width = schema.columns_in_terms, schema.encoder.levels, imputer.width
    shapes = [(*np.shape(each.coefficients), len(each.scores)) for each in imputer.regressions]
    matches = shapes == [
        (each.n_predictors, 1 + width, len(each.values) * isinstance(each, Ranked))
        for each in imputer.margins
    ]
    matches &= len(names) == len(shapes) and width <= 2 * _limits.IMPUTING_COLUMNS
    pairs = zip(names, imputer.margins, strict=False)
    if not (matches and schema.formula and all(_are_codes(m, levels.get(n)) for n, m in pairs)):
        raise ValueError("its imputer does not match the model's columns")


def _are_codes(margin: Margin, levels: list[Any] | None) -> bool:
    return levels is None or bool(np.isin(margin.values, np.arange(len(levels))).all())


def checked_design(design: Design) -> Design:
    schema, clusters, filled = design.schema, design.clusters, design.completions
    matches = (schema.survey is None, schema.gaps is None) == (clusters is None, filled is None)
    if clusters is not None:
        matches &= all(each.dtype.kind == "i" for each in vars(clusters).values())
        matches &= np.array_equal(np.unique(clusters.of_rows), np.arange(len(clusters.strata)))
        matches &= bool(clusters.strata.max() < len(clusters.sizes))
    if filled is not None:
        matches &= filled.missing.shape == (schema.rows_used, len(schema.columns_in_terms))
        matches &= filled.missing.dtype == bool and filled.missing.sum() == filled.values.shape[1]
    if not matches:
        raise ValueError("its rows do not match the model's survey design or imputed values")
    return design
