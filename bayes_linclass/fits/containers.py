"""Draws in ArviZ's own container, with values per row only where they are asked for."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import Draws, Inference, number_of
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.twins.arviz_adapter import container

BY_ROW = ("chain", "draw", "row")


class Pointwise(NamedTuple):
    """The rows for which values are wanted, and which values."""

    rows: Rows
    log_likelihood: bool
    posterior_predictive: bool


def posterior_container(
    inference: Inference,
    design: Design | None,
    draws: Draws,
    n_chains: int,
    statistics: dict[str, Array] | None = None,
    wanted: Pointwise | None = None,
    seed: int = 0,
) -> Any:
    groups: dict[str, Any] = {
        "posterior": _variables(inference, draws | inference.free_variables(draws), n_chains),
        "constant_data": {n: (_axes(n, v.ndim), v) for n, v in inference.prior_data.items()},
    }
    if statistics:
        groups["sample_stats"] = {name: (BY_ROW[:2], v) for name, v in statistics.items()}
    if wanted is not None:
        groups |= _pointwise_groups(inference, wanted, draws, n_chains, seed)
    elif design is not None and isinstance(design.rows, Rows):
        groups["observed_data"] = _labels(inference, design.rows)
        if design.rows.weights is not None:
            groups["constant_data"]["weight"] = (["row"], design.rows.weights)
    return container(groups, inference.coords, inference.attributes)


def pointwise(design: Design, n_draws: int, log_likelihood: bool, predictive: bool) -> Pointwise:
    """ArviZ knows no weights, so a row of weight 2 is given to it twice."""
    rows = design.rows.in_memory("A value for every row and draw")
    cure = "Ask for fewer draws. The model's own loo() needs no such matrix."
    _limits.require(rows.frequencies.sum() * n_draws, _limits.CELLS, "rows times draws", cure)
    if rows.weights is not None:
        if (rows.weights % 1).any():
            raise ValueError(
                "ArviZ counts each row once, so values per row need whole-number weights. "
                "The model's own loo() and posterior_predictive_check() take any weights."
            )
        copies = np.repeat(np.arange(rows.n_rows), rows.weights.astype(np.intp))
        rows = replace(rows.take(copies), weights=None)
    return Pointwise(rows, log_likelihood, predictive)


def _pointwise_groups(
    inference: Inference, wanted: Pointwise, draws: Draws, n_chains: int, seed: int
) -> dict[str, Any]:
    rows, width = wanted.rows, number_of(draws) * inference.width
    groups, shape = {"observed_data": _labels(inference, rows)}, (n_chains, -1, rows.n_rows)
    if wanted.log_likelihood:
        log_joint = inference.log_joint_at(draws)
        values = rows.collect(lambda block: own_class(log_joint(block), block.target), width)
        groups["log_likelihood"] = {"y": (BY_ROW, values.reshape(shape))}
    if wanted.posterior_predictive:
        chances = inference.probabilities_at(draws)
        codes = rows.collect(lambda block: random_classes(chances(block), seed, block.start), width)
        groups["posterior_predictive"] = {"y": (BY_ROW, inference.observed(codes).reshape(shape))}
    return groups


def prior_container(inference: Inference, rows: RowSource, n_draws: int, seed: int) -> Any:
    size = rows.n_rows * n_draws * len(inference.schema.classes)
    _limits.require(
        size, _limits.CELLS, "probabilities", "Give fewer rows, or ask for fewer draws."
    )
    draws = inference.draw(n_draws, np.random.default_rng(seed), prior=True)
    probabilities = rows.collect(inference.probabilities_at(draws), n_draws * inference.width)
    codes = random_classes(probabilities, seed, 0)
    groups: dict[str, Any] = {
        "prior": _variables(inference, draws, 1),
        "prior_predictive": {
            "y": (BY_ROW, inference.observed(codes)[None]),
            "probability": ((*BY_ROW, "class"), probabilities.transpose(1, 2, 0)[None]),
        },
    }
    if isinstance(rows, Rows) and rows.target is not None:
        groups["observed_data"] = _labels(inference, rows)
    coords = inference.coords | {"class": inference.schema.class_names}
    return container(groups, coords, inference.attributes)


def random_classes(probabilities: Array, seed: int, first_row: int) -> Array:
    """(S, n) class codes. Each block has its own stream, so threads cannot change the result."""
    chance = np.random.default_rng([seed, 1, first_row]).random(probabilities.shape[1:])
    return (np.cumsum(probabilities[:-1], axis=0) < chance).sum(axis=0)


def _variables(inference: Inference, draws: Draws, n_chains: int) -> dict[str, Any]:
    return {
        name: (
            (*BY_ROW[:2], *inference.dims.get(name, _axes(name, values.ndim - 1))),
            values.reshape(n_chains, -1, *values.shape[1:]),
        )
        for name, values in draws.items()
    }


def _axes(name: str, number: int) -> list[str]:
    """ArviZ's names for the axes of a variable that has none."""
    return [f"{name}_dim_{axis}" for axis in range(number)]


def _labels(inference: Inference, rows: Rows) -> dict[str, Any]:
    return {"y": (["row"], inference.observed(rows.target.astype(np.int64)))}
