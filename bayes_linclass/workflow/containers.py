"""Draws in ArviZ's own container, with values per row only where they are asked for."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linclass import _checks, _limits
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.sampling import Run
from bayes_linclass.numerics.draws import Draws, number_of
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.twins.arviz_adapter import Variables, container

BY_ROW = ("chain", "draw", "row")
# Whether to add each row's log likelihood, and a replicated label for it.
PerRow = tuple[bool, bool]


def posterior_container(
    fit: BayesianFit, design: Design | None, draws: Draws, n_chains: int, **more: Variables
) -> Any:
    groups: dict[str, Any] = {
        "posterior": _variables(fit, draws | fit.free_variables(draws), n_chains),
        "constant_data": {n: (_axes(n, v.ndim), v) for n, v in fit.prior_data.items()},
    }
    if "observed_data" not in more and design is not None and isinstance(design.rows, Rows):
        groups["observed_data"] = _labels(fit, design.rows)
        if design.rows.weights is not None:
            groups["constant_data"]["weight"] = (["row"], design.rows.weights)
    return container(groups | more, fit.coords, fit.attributes)


def run_container(fit: BayesianFit, design: Design | None, run: Run, **more: Variables) -> Any:
    if run.statistics:
        more = {"sample_stats": {n: (BY_ROW[:2], v) for n, v in run.statistics.items()}} | more
    return posterior_container(fit, design, run.draws, run.n_chains, **more)


def _repeated(design: Design, n_draws: int) -> Rows:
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
    return rows


def _per_row(
    fit: BayesianFit, rows: Rows | None, draws: Draws, chains: int, wanted: PerRow, seed: int
) -> dict[str, Variables]:
    if rows is None:
        return {}
    groups: dict[str, Variables] = {"observed_data": _labels(fit, rows)}
    width, shape = number_of(draws) * fit.width, (chains, -1, rows.n_rows)
    if wanted[0]:
        log_joint = fit.log_joint_at(draws)
        values = rows.collect(lambda block: own_class(log_joint(block), block.target), width)
        groups["log_likelihood"] = {"y": (BY_ROW, values.reshape(shape))}
    if wanted[1]:
        chances = fit.probabilities_at(draws)
        codes = rows.collect(lambda block: random_classes(chances(block), seed, block.start), width)
        groups["posterior_predictive"] = {"y": (BY_ROW, fit.observed(codes).reshape(shape))}
    return groups


def prior_container(fit: BayesianFit, rows: RowSource, n_draws: int, seed: int) -> Any:
    size = rows.n_rows * n_draws * len(fit.schema.classes)
    _limits.require(
        size, _limits.CELLS, "probabilities", "Give fewer rows, or ask for fewer draws."
    )
    draws = fit.draw(n_draws, np.random.default_rng(seed), prior=True)
    probabilities = rows.collect(fit.probabilities_at(draws), n_draws * fit.width)
    codes = random_classes(probabilities, seed, 0)
    groups: dict[str, Any] = {
        "prior": _variables(fit, draws, 1),
        "prior_predictive": {
            "y": (BY_ROW, fit.observed(codes)[None]),
            "probability": ((*BY_ROW, "class"), probabilities.transpose(1, 2, 0)[None]),
        },
    }
    if isinstance(rows, Rows) and rows.target is not None:
        groups["observed_data"] = _labels(fit, rows)
    coords = fit.coords | {"class": fit.schema.class_names}
    return container(groups, coords, fit.attributes)


def random_classes(probabilities: Array, seed: int, first_row: int) -> Array:
    """(S, n) class codes. Each block has its own stream, so threads cannot change the result."""
    chance = np.random.default_rng([seed, 1, first_row]).random(probabilities.shape[1:])
    return (np.cumsum(probabilities[:-1], axis=0) < chance).sum(axis=0)


def _variables(fit: BayesianFit, draws: Draws, n_chains: int) -> Variables:
    dims = {name: fit.dims.get(name, _axes(name, v.ndim - 1)) for name, v in draws.items()}
    chains = {name: v.reshape(n_chains, -1, *v.shape[1:]) for name, v in draws.items()}
    return {name: ((*BY_ROW[:2], *dims[name]), chains[name]) for name in draws}


def _axes(name: str, number: int) -> list[str]:
    """ArviZ's names for the axes of a variable that has none."""
    return [f"{name}_dim_{axis}" for axis in range(number)]


def _labels(fit: BayesianFit, rows: Rows) -> dict[str, Any]:
    return {"y": (["row"], fit.observed(rows.target.astype(np.int64)))}


def drawn(
    fit: BayesianFit,
    design: Design | None,
    draws: int,
    chains: int,
    per_row: PerRow,
    seed: int,
    nuts: tuple[int, float] | None = None,
) -> Any:
    """Draws of the fitted posterior, or with `nuts` (tuning steps and acceptance) of its twin."""
    size = _checks.count("draws", draws) * _checks.count("chains", chains)
    sampling.require_room(fit, size)
    rows = _repeated(design, size) if design is not None and any(per_row) else None
    if design is None or nuts is None:
        values = fit.draw(size, np.random.default_rng(seed))
        more = _per_row(fit, rows, values, chains, per_row, seed)
        return posterior_container(fit, design, values, chains, **more)
    tune, accept = _checks.count("tune", nuts[0]), _checks.positive("target_accept", nuts[1])
    if accept >= 1:
        raise ValueError(f"target_accept must be below 1, not {nuts[1]}.")
    run = sampling.run_twin(fit, sampling.twin_of(fit, design), draws, chains, seed, accept, tune)
    if run.problems:
        warn(
            f"These draws cannot be trusted: {'; '.join(run.problems)}. Ask for more draws, "
            "or against divergences raise target_accept.",
            ConvergenceWarning,
        )
    return run_container(fit, design, run, **_per_row(fit, rows, run.draws, chains, per_row, seed))
