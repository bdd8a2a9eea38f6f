"""Draws in ArviZ's own container, with values per row only where they are asked for."""

from typing import Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.data.design import Design
from bayes_linclass.inference.base import AtDraws, Draws, Inference, number_of
from bayes_linclass.mcmc.arviz_adapter import container
from bayes_linclass.solvers.likelihoods import own_class
from bayes_linclass.solvers.rows import Array, Rows, RowSource

BY_ROW = ("chain", "draw", "row")


def posterior_container(
    inference: Inference,
    design: Design | None,
    draws: Draws,
    n_chains: int,
    statistics: dict[str, Array] | None = None,
    more: dict[str, Any] | None = None,
) -> Any:
    groups: dict[str, Any] = {"posterior": _variables(inference, draws, n_chains)}
    if statistics:
        groups["sample_stats"] = {name: (BY_ROW[:2], v) for name, v in statistics.items()}
    if design is not None and isinstance(design.rows, Rows) and not more:
        groups["observed_data"] = _labels(inference, design.rows)
        if design.rows.weights is not None:
            groups["constant_data"] = {"weight": (["row"], design.rows.weights)}
    return container(groups | (more or {}), inference.coords, inference.attributes)


def rows_for_pointwise(design: Design, n_draws: int) -> Rows:
    """ArviZ knows no weights, so a row of weight 2 is given to it twice."""
    rows = design.rows.in_memory("A value for every row and draw")
    cure = "Ask for fewer draws. The model's own loo() needs no such matrix."
    _limits.require(rows.frequencies.sum() * n_draws, _limits.CELLS, "rows times draws", cure)
    if rows.weights is None:
        return rows
    if (rows.weights % 1).any():
        raise ValueError(
            "ArviZ counts each row once, so values per row need whole-number weights. "
            "The model's own loo() and posterior_predictive_check() take any weights."
        )
    repeated = rows.take(np.repeat(np.arange(rows.n_rows), rows.weights.astype(np.intp)))
    return Rows(repeated.features, repeated.target, None, repeated.offset)


def pointwise_groups(
    inference: Inference,
    rows: Rows,
    draws: Draws,
    n_chains: int,
    log_likelihood: bool,
    posterior_predictive: bool,
    seed: int,
) -> dict[str, Any]:
    groups, shape = {"observed_data": _labels(inference, rows)}, (n_chains, -1, rows.n_rows)
    width = number_of(draws) * inference.width
    if log_likelihood:
        log_joint = inference.log_joint_at(draws)
        values = rows.collect(lambda block: own_class(log_joint(block), block.target), width)
        groups["log_likelihood"] = {"y": (BY_ROW, values.reshape(shape))}
    if posterior_predictive:
        probabilities = inference.probabilities_at(draws)
        codes = rows.collect(lambda block: random_classes(probabilities(block), seed, block.start), width)
        groups["posterior_predictive"] = {"y": (BY_ROW, inference.observed(codes).reshape(shape))}
    return groups


def prior_container(inference: Inference, rows: RowSource, n_draws: int, seed: int) -> Any:
    size = rows.n_rows * n_draws * len(inference.schema.classes)
    _limits.require(size, _limits.CELLS, "probabilities", "Give fewer rows, or ask for fewer draws.")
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
        name: ((*BY_ROW[:2], *dims), draws[name].reshape(n_chains, -1, *draws[name].shape[1:]))
        for name, dims in inference.dims.items()
    }


def _labels(inference: Inference, rows: Rows) -> dict[str, Any]:
    return {"y": (["row"], inference.observed(rows.target.astype(np.int64)))}
