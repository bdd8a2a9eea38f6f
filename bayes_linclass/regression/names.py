"""What a model's variables are called, and their draws by those names."""

import re
from itertools import product

import numpy as np

from bayes_linclass._checks import all_as_written
from bayes_linclass.data.schema import Schema, unique_names
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.layout import Layout
from bayes_linclass.regression.model import Model

OF_GROUPS = ("group_sd", "group_cor", "group_effect")


def dims_of(model: Model) -> dict[str, tuple[str, ...]]:
    layout, dims = model.layout, {"w": "coefficient"}
    if layout.factors:
        dims["group_sd"] = "sd"
        dims |= {"group_cor": "correlation"} if layout.n_variation > layout.n_sds else {}
        dims["group_effect"] = "effect"
    dims |= {name: dim for term in model.scaled for name, dim in term.dims.items()}
    dims |= {"reference_effect": "reference"} if model.columns.standardiser.n_omitted else {}
    return {name: (dim,) for name, dim in dims.items()}


def coords_of(schema: Schema, model: Model) -> dict[str, list[str]]:
    coords = {dim: _labels(dim, schema, model) for (dim,) in dims_of(model).values()}
    for axes in groupings_of(schema).values():
        coords |= axes
    return coords


def _labels(dim: str, schema: Schema, model: Model) -> list[str]:
    omitted = list(model.columns.standardiser.omitted_names)
    match dim:
        case "coefficient":
            return schema.coefficient_names
        case "sd":
            return sd_names(schema)
        case "correlation":
            return correlation_names(schema, model.layout)
        case "effect":
            return effect_names(schema)
        case "smooth":
            return schema.smooth_names
        case "reference":
            return unique_names(by_class(schema, omitted))
        case "slope":
            slopes = unique_names([*schema.column_names[schema.intercept :], *omitted])
            term = next(term for term in model.scaled if dim in term.dims.values())
            return [slopes[j] for j in term.columns]
    return ["all slopes"]


def named(model: Model, theta: Array, hyper: Array, rng: np.random.Generator) -> Draws:
    """In raw units. `rng` draws any variables that the posterior has integrated out."""
    layout, columns = model.layout, model.columns
    coefficients = columns.admissible(theta[:, layout.n_effects :])
    draws = {"w": columns.to_raw(coefficients)} | model.variables(hyper, theta, rng)
    if layout.factors:
        variation = np.split(hyper[:, : layout.n_variation], [layout.n_sds], axis=1)
        draws |= zip(OF_GROUPS, [*variation, layout.raw_effects(theta)], strict=True)
    if columns.standardiser.n_omitted:
        draws["reference_effect"] = columns.omitted_slopes(coefficients)
    return {name: draws[name] for name in dims_of(model)}


def unnamed(model: Model, draws: Draws) -> tuple[Array, Array]:
    """Theta and the hyperparameters. Only those that predictions need are required."""
    theta = model.columns.from_raw(draws["w"], draws.get("reference_effect"))
    names = [*OF_GROUPS[:2], *(name for t in model.scaled if len(t.start) for name in t.dims)]
    hyper = np.hstack([theta[:, :0], *(draws[name] for name in names if name in draws)])
    if model.layout.factors:
        theta = np.hstack([model.layout.standardised_effects(draws["group_effect"]), theta])
    return theta, hyper


def groupings_of(schema: Schema) -> dict[str, dict[str, list[str]]]:
    """Each grouping's own variable, with the labels of its dimensions."""
    # PyMC and netCDF read these characters as scopes.
    titles = unique_names([re.sub("/|::|__", "_", group.name) for group in schema.groups])
    found = {}
    for title, group in zip(titles, schema.groups, strict=True):
        axes = {f"{title}_level": unique_names([level_text(level) for level in group.levels])}
        axes |= {"compared_class": schema.contrast_names[1:]} if schema.n_sets > 1 else {}
        axes |= {f"{title}_term": unique_names(group.terms)} if len(group.terms) > 1 else {}
        found[f"effect_{title}"] = axes
    return found


def sd_names(schema: Schema) -> list[str]:
    return unique_names([f"sd({term} | {g.name})" for g in schema.groups for term in g.terms])


def correlation_names(schema: Schema, layout: Layout) -> list[str]:
    pairs = zip(schema.groups, layout.factors, strict=True)
    names = [f"cor({g.terms[i]}, {g.terms[j]} | {g.name})" for g, f in pairs for i, j in f.pairs]
    return unique_names(names)


def by_class(schema: Schema, names: list[str]) -> list[str]:
    if schema.n_sets == 1:
        return names
    return [f"{label}: {name}" for label, name in product(schema.contrast_names[1:], names)]


def effect_names(schema: Schema) -> list[str]:
    return unique_names(
        [
            f"{term} | {group.name} = {level}"
            for group in schema.groups
            for level, term in product(map(level_text, group.levels), by_class(schema, group.terms))
        ]
    )


def level_text(level: object) -> str:
    return ":".join(map(str, all_as_written(level))) if isinstance(level, tuple) else str(level)
