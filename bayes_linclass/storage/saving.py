"""A fit to a file of the current format, and a file of any format back to a fit."""

import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables.states import StateEncoder
from bayes_linclass.fits.base import Fit
from bayes_linclass.regression.priors.default import StatedPrior
from bayes_linclass.regression.priors.groups import GroupPrior
from bayes_linclass.storage import archive, format_1, format_2, layout
from bayes_linclass.storage.earlier_counts import with_table_rows
from bayes_linclass.storage.values import Section

# A parameter's name joins those of a class, a column and a level, so each is written many times.
MOST_TEXT, MOST_TEXT_PER_NAME = 2**25, 200
# From each earlier format to the next.
UPGRADES = {1: format_1.upgraded, 2: format_2.upgraded}


def save(
    path: str | os.PathLike[str], name: str, params: dict[str, Any], fit: Fit, design: Design | None
) -> None:
    fit.schema.require_saveable()
    if design is not None:
        design.rows.in_memory("include_data")
    if isinstance(params.get("random_state"), np.random.Generator | np.random.RandomState):
        params["random_state"] = getattr(fit, "seed", None)
    if hasattr(params.get("order"), "__len__"):
        params["order"] = list(params["order"])
    for key, field in layout.PARAMETERS.items():
        if isinstance(params.get(key), StatedPrior | GroupPrior):
            params[key] = field.write(params[key])
    content = Section(estimator=name, params=params, schema=layout.SCHEMA.write(fit.schema))
    content["model"] = layout.model(name, fit.schema).write(fit)
    content["data"] = design and layout.DATA.write(design)
    archive.write(path, content)


def load(path: str | os.PathLike[str], restore: Callable[..., Any]) -> Any:
    """`restore` makes the estimator, from its name, its parameters, its fit and its rows."""

    def restored(version: int, content: Any) -> Any:
        for earlier in range(version, archive.FORMAT):
            content = UPGRADES[earlier](content)
        return restore(*_read(**content))

    return archive.read(path, restored)


def _read(estimator: str, params: dict[str, Any], schema: Any, model: Any, data: Any) -> tuple:
    schema = layout.SCHEMA.read("schema", schema, {})
    classes, columns = len(schema.classes), len(schema.encoder.names)
    usable = schema.classes.ndim == 1 and 1 < classes <= _limits.CLASSES
    usable &= all(len(each) == 5 for each in (schema.percentiles or {}).values())
    usable &= len(schema.class_counts or schema.classes) == classes
    if not (usable and _has_possible_roles(schema, "order" in params) and _is_brief(schema)):
        raise ValueError("its Schema does not match any model")
    schema.require_saveable()
    terms, discrete = columns + schema.intercept, isinstance(schema.encoder, StateEncoder)
    # Every size must be the schema's, or a few bytes could ask for gigabytes.
    known = {"class": classes, "column": columns, "term": terms, "one": 1, "three": 3}
    known |= {"given": columns, "moment": 0 if discrete else columns}
    known |= {
        "grouping": len(schema.groups),
        "smooth": len(schema.smooths),
        "group_term": sum(len(g.terms) for g in schema.groups),
    }
    known |= {"schema": schema, "intercept": schema.intercept}
    design = None if data is None else layout.DATA.read("data", data, known)
    if design is not None and schema.lost_its_table_rows:
        design = with_table_rows(design)
        schema = known["schema"] = design.schema
    fit = layout.model(estimator, schema).read("model", model, known)
    for key, field in layout.PARAMETERS.items():
        if isinstance(params.get(key), dict):
            params = params | {key: field.read(key, params[key], known)}
    return estimator, params, fit, design


def _has_possible_roles(schema: Schema, regression: bool) -> bool:
    codes, order = range(len(schema.classes)), schema.order
    if schema.event not in (codes if len(codes) == 2 else [None]):
        return False
    if not order:
        return schema.reference is None or (regression and schema.reference in codes[1:])
    whole = all(type(code) is int for code in order) and sorted(order) == list(codes)
    return whole and regression and schema.intercept and schema.event in (None, order[1])


def _is_brief(schema: Schema) -> bool:
    """Whether the names of the parameters can be written out in little more room than they take."""
    encoder, labels = schema.encoder, schema.class_names
    lengths = [len(name) for name in encoder.names]
    if isinstance(encoder, StateEncoder):
        lengths = [len(n) + len(str(v)) for n, levels in encoder.levels.items() for v in levels]
    # Equal names are told apart by ever more primes.
    primes = sum(n * (n - 1) // 2 for n in Counter(encoder.names).values())
    text = len(labels) * (sum(lengths) + primes) + len(lengths) * sum(map(len, labels))
    for factor in schema.groups:
        # A correlation's name joins those of two effects and the grouping.
        longest = 2 * max(map(len, factor.terms)) + len(factor.name) + max(map(len, labels))
        text += len(labels) * longest * sum(size * (size + 1) // 2 for size in factor.sizes)
    for formula in filter(None, [schema.formula, getattr(encoder, "formula", None)]):
        # An expression is parsed, and spelled out with the names of its columns.
        growth = max([MOST_TEXT_PER_NAME, *map(len, formula.aliases.values())])
        text += growth * max(map(len, [*formula.every_factor, *formula.response]), default=0) // 4
    return text <= MOST_TEXT + MOST_TEXT_PER_NAME * len(labels) * len(lengths)
