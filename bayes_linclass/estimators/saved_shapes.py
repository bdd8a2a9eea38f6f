"""A saved record's sizes must be those of its schema, or a few bytes could ask for gigabytes."""

from collections import Counter
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.states import StateEncoder
from bayes_linclass.estimators.fisher import FisherFit
from bayes_linclass.estimators.linear import Discriminants
from bayes_linclass.estimators.logistic import LogisticFit
from bayes_linclass.generative.dirichlet import Dirichlets
from bayes_linclass.generative.fit import GenerativeInference
from bayes_linclass.generative.naive_bayes import NaiveBayesInference
from bayes_linclass.numerics.class_moments import ClassMoments
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.laplace_error import LaplaceError
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.priors.gaussian import Prior

# None stands for any length.
Shape = tuple[int | None, ...]

# A parameter's name joins those of a class, a column and a level, so each is written many times.
MOST_TEXT, MOST_TEXT_PER_NAME = 2**25, 200


def require_shapes(record: Any, schema: Schema) -> None:
    """Of a record and all those within it."""
    for name, shape in _shapes(record, schema).items():
        array = getattr(record, name)
        if array is not None and not _has_shape(array, shape):
            raise ValueError(f"{name!r} does not match the model's columns and classes")
    if not _agrees(record, schema):
        raise ValueError(f"its {type(record).__name__} does not match the model")
    for field in fields(record):
        if is_dataclass(part := getattr(record, field.name)):
            require_shapes(part, schema)


def _shapes(record: Any, schema: Schema) -> dict[str, Shape]:
    classes, columns = len(schema.classes), len(schema.encoder.names)
    size = columns + schema.intercept
    coefficients = (classes - 1) * size
    vector, square = (coefficients,), (coefficients, coefficients)
    match record:
        case Standardiser():
            return {"centre": (columns,), "scale": (columns,)}
        case Posterior():
            return {"location": vector, "factor": square, "draws": (None, coefficients)}
        case Prior():
            return {"mean": vector, "root": square}
        case LaplaceError():
            return dict.fromkeys(["shift", "mean_error", "sd_error"], vector)
        case LogisticFit():
            return {"unidentified": vector, "path": (None, coefficients), "losses": (None,)}
        case FisherFit():
            return {
                "weights": (classes, size),
                "directions": (None, columns),
                "projected": (3, classes),
            }
        case Discriminants():
            return {"weights": (classes, size)}
        case NaiveBayesInference():
            return {"class_prior": (classes,), "class_totals": (classes,)}
        case GenerativeInference():
            return {"class_prior": (classes,)}
        case ClassMoments(form=form):
            groups = 1 if form == "shared" else classes
            scatter = (groups, columns) if form == "diagonal" else (groups, columns, columns)
            return {"counts": (classes,), "means": (classes, columns), "scatter": scatter}
        case Dirichlets():
            return {"counts": (classes, sum(_sizes(schema))), "sizes": (columns,)}
        case Design():
            return dict.fromkeys(["mean", "sd"], (0,) if _is_discrete(schema) else (columns,))
        case Rows(target=target):
            rows = (len(target),)
            return {"features": (*rows, columns), "target": rows, "weights": rows, "offset": rows}
    return {}


def _has_shape(array: Any, shape: Shape) -> bool:
    if not (isinstance(array, np.ndarray) or sparse.issparse(array)):
        return False
    lengths = zip(array.shape, shape, strict=False)
    alike = array.ndim == len(shape) and all(want in (None, have) for have, want in lengths)
    return alike and array.dtype.kind in "biuf"


def _agrees(record: Any, schema: Schema) -> bool:
    match record:
        case Schema(classes=classes, event=event):
            events = (0, 1) if len(classes) == 2 else (None,)
            usable = classes.ndim == 1 and 1 < len(classes) <= _limits.CLASSES
            return usable and event in events and _is_brief(record)
        case Standardiser():
            return record.intercept == schema.intercept
        case Dirichlets():
            return record.sizes.tolist() == _sizes(schema)
        case Design():
            return isinstance(record.rows, Rows)
    return True


def _is_brief(schema: Schema) -> bool:
    """Whether the names of the parameters can be written out in little more room than they take."""
    encoder, labels = schema.encoder, schema.class_names
    lengths = [len(name) for name in encoder.names]
    if _is_discrete(schema):
        lengths = [
            len(n) + len(str(level)) for n, levels in encoder.levels.items() for level in levels
        ]
    # Equal names are told apart by ever more primes.
    primes = sum(n * (n - 1) // 2 for n in Counter(encoder.names).values())
    text = len(labels) * (sum(lengths) + primes) + len(lengths) * sum(map(len, labels))
    for formula in filter(None, [schema.formula, getattr(encoder, "formula", None)]):
        # An expression is parsed, and spelled out with the names of its columns.
        growth = max([MOST_TEXT_PER_NAME, *map(len, formula.aliases.values())])
        text += growth * max(map(len, [*formula.factors, *formula.response]), default=0) // 4
    return text <= MOST_TEXT + MOST_TEXT_PER_NAME * len(labels) * len(lengths)


def _is_discrete(schema: Schema) -> bool:
    return isinstance(schema.encoder, StateEncoder)


def _sizes(schema: Schema) -> list[int]:
    return [len(levels) for levels in schema.encoder.levels.values()]
