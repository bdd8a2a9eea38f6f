"""Draws in ArviZ's own container, with values per row only where they are asked for."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linclass import _checks, _limits
from bayes_linclass._warnings import ConvergenceWarning, warn
from bayes_linclass.checks.reference import Reference
from bayes_linclass.data.design import Design
from bayes_linclass.fits import sampling
from bayes_linclass.fits.bayesian import CHAIN_LENGTH, BayesianFit, InChains
from bayes_linclass.fits.sampling import Run
from bayes_linclass.numerics.draws import Draws, effective_size, number_of, room_for, taken
from bayes_linclass.numerics.logs import own_class
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.likelihoods.binomial import log_orders
from bayes_linclass.twins.arviz_adapter import Variables, container

BY_ROW = ("chain", "draw", "row")
PRIOR_DRAWS = 2_000
# Numbers that are worked on at once.
LOG_PRIOR_CELLS = 2**20
# Whether to add each row's log likelihood, and a replicated label for it.
PerRow = tuple[bool, bool]


def posterior_container(
    fit: BayesianFit,
    design: Design | None,
    chains: InChains,
    n_chains: int,
    method: str,
    observed: Rows | None = None,
    **more: Variables,
) -> Any:
    """`observed` are the rows that `more` has values for, if any."""
    groups: dict[str, Any] = {
        "posterior": _variables(fit, chains.draws, n_chains),
        "constant_data": {n: (_axes(n, v.ndim), v) for n, v in fit.prior_data.items()},
    }
    if statistics := chains.statistics.items():
        groups["sample_stats"] = {n: (BY_ROW[:2], v.reshape(n_chains, -1)) for n, v in statistics}
    if design is not None and isinstance(design.rows, Rows):
        rows = design.rows.as_in_the_table() if observed is None else observed
        groups["observed_data"] = _labels(fit, rows)
        groups["constant_data"] |= _row_data(rows)
    attributes = _attributes(fit, bool(fit.schema.count_rows)) | {"method": method} | chains.figures
    return container(groups | more, fit.coords, attributes)


def reference_container(fit: BayesianFit, design: Design | None, reference: Reference) -> Any:
    """Importance draws are resampled by weight."""
    if (run := reference.run) is not None:
        chains = _of_a_run(run, reference.diagnostics["ess_bulk"])
        return posterior_container(fit, design, chains, run.n_chains, reference.method)
    positions = reference.equally_weighted()
    ess = min(reference.diagnostics["ess"], effective_size(positions))
    chains = InChains(taken(reference.draws, positions), {}, {"ess": ess})
    return posterior_container(fit, design, chains, 1, reference.method)


def _of_a_run(run: Run, ess: float) -> InChains:
    return InChains(run.draws, run.statistics, {"ess": ess})


def _of_the_prior(
    fit: BayesianFit, draws: Draws, n_chains: int, rng: np.random.Generator
) -> dict[str, Variables]:
    if not fit.knows_its_prior:
        return {}
    step, room = max(LOG_PRIOR_CELLS // fit.draw_size, 1), room_for(fit.draw_size)
    size, parts = number_of(draws), []
    for first in range(0, size, step):
        logs = fit.log_prior(taken(draws, slice(first, first + step)))
        if room < size:
            # An entry for each parameter would double the memory.
            logs = {name: v.reshape(len(v), -1).sum(axis=1) for name, v in logs.items()}
        parts.append(logs)
    logs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    prior = fit.draw(min(size, PRIOR_DRAWS, room), rng, prior=True)
    return {"prior": _variables(fit, prior, 1), "log_prior": _labelled(fit, logs, n_chains)}


def _repeated(design: Design, n_draws: int) -> Rows:
    """ArviZ knows no weights, so a row of weight 2 is given to it twice."""
    purpose = "A value for every row and draw"
    design.require_table_rows(purpose)
    rows = design.rows.in_memory(purpose).as_in_the_table()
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
    groups: dict[str, Variables] = {}
    width, shape = number_of(draws) * fit.width, (chains, -1, rows.n_rows)
    if wanted[0]:
        log_joint = fit.log_joint_at(draws)
        values = rows.collect(lambda block: _log_likelihood(log_joint(block), block.target), width)
        groups["log_likelihood"] = {"y": (BY_ROW, values.reshape(shape))}
    if wanted[1]:
        chances = fit.probabilities_at(draws)
        values = rows.collect(lambda block: _replicated(fit, chances(block), block, seed), width)
        groups["posterior_predictive"] = {"y": (BY_ROW, values.reshape(shape))}
    return groups


def _log_likelihood(logs: Array, target: Array) -> Array:
    if target.ndim == 1:
        return own_class(logs, target)
    return np.einsum("ksn,nk->sn", logs, target) + log_orders(target)


def _replicated(fit: BayesianFit, chances: Array, rows: RowSource, seed: int) -> Array:
    """(S, n) values of `y`. Each block has its own stream, so threads cannot change the result."""
    rng = np.random.default_rng([seed, 1, getattr(rows, "start", 0)])
    if _are_counts(rows):
        trials = rows.in_memory("Counts").target.sum(axis=1).astype(np.int64)
        return rng.binomial(trials, chances[_counted_class(fit)])
    return fit.observed(
        (np.cumsum(chances[:-1], axis=0) < rng.random(chances.shape[1:])).sum(axis=0)
    )


def prior_container(fit: BayesianFit, rows: RowSource, n_draws: int, seed: int) -> Any:
    if isinstance(rows, Rows):
        rows = rows.as_in_the_table()
    elif fit.schema.is_of_counts and rows.subsample(1).counts is not None:
        rows.in_memory("prior_predictive() of counts, without X,")
    size = rows.n_rows * n_draws * len(fit.schema.classes)
    _limits.require(
        size, _limits.CELLS, "probabilities", "Give fewer rows, or ask for fewer draws."
    )
    draws = fit.draw(n_draws, np.random.default_rng(seed), prior=True)
    probabilities = rows.collect(fit.probabilities_at(draws), n_draws * fit.width)
    groups: dict[str, Any] = {
        "prior": _variables(fit, draws, 1),
        "prior_predictive": {
            "y": (BY_ROW, _replicated(fit, probabilities, rows, seed)[None]),
            "probability": ((*BY_ROW, "class"), probabilities.transpose(1, 2, 0)[None]),
        },
    }
    if isinstance(rows, Rows) and rows.target is not None:
        groups["observed_data"] = _labels(fit, rows)
    if _are_counts(rows):
        groups["constant_data"] = _row_data(rows.in_memory("Counts"))
    coords = fit.coords | {"class": fit.schema.class_names}
    return container(groups, coords, _attributes(fit, _are_counts(rows)))


def _variables(fit: BayesianFit, draws: Draws, n_chains: int) -> Variables:
    return _labelled(fit, draws | fit.further_variables(draws), n_chains)


def _labelled(fit: BayesianFit, draws: Draws, n_chains: int) -> Variables:
    """A log density lacks the last axes of its variable, if those are of one joint law."""
    known, found = fit.dims | fit.further_dims, {}
    for name, values in draws.items():
        dims = known.get(name, _axes(name, values.ndim - 1))[: values.ndim - 1]
        found[name] = (*BY_ROW[:2], *dims), values.reshape(n_chains, -1, *values.shape[1:])
    return found


def _axes(name: str, number: int) -> list[str]:
    """ArviZ's names for the axes of a variable that has none."""
    return [f"{name}_dim_{axis}" for axis in range(number)]


def _are_counts(rows: RowSource) -> bool:
    return isinstance(rows, Rows) and np.ndim(rows.target) == 2


def _counted_class(fit: BayesianFit) -> int:
    return int(fit.observed(np.arange(2)).argmax())


def _labels(fit: BayesianFit, rows: Rows) -> dict[str, Any]:
    target = rows.target.astype(np.int64)
    values = target[:, _counted_class(fit)] if _are_counts(rows) else fit.observed(target)
    return {"y": (["row"], values)}


def _row_data(rows: Rows) -> dict[str, Any]:
    trials = rows.target.sum(axis=1).astype(np.int64) if _are_counts(rows) else None
    given = {"weight": rows.weights, "trials": trials}
    return {name: (["row"], values) for name, values in given.items() if values is not None}


def _attributes(fit: BayesianFit, of_counts: bool) -> dict[str, Any]:
    if not of_counts:
        return fit.attributes
    return fit.attributes | {
        "y": f"the {'successes' if _counted_class(fit) else 'failures'} in a row"
    }


def drawn(
    fit: BayesianFit,
    design: Design | None,
    draws: int | None,
    n_chains: int,
    per_row: PerRow,
    seed: int,
    nuts: tuple[int, float] | None = None,
) -> Any:
    """Draws of the fitted posterior, or with `nuts` (tuning steps and acceptance) of its twin."""
    if nuts is not None:
        fit.require_meaning("sample")
    if any(per_row):
        fit.require_meaning("per_row")
    length = CHAIN_LENGTH if draws is None else _checks.count("draws", draws)
    size, rng = length * _checks.count("chains", n_chains), np.random.default_rng(seed)
    sampling.require_room(fit, size)
    rows = _repeated(design, size) if design is not None and any(per_row) else None
    if design is None or nuts is None:
        chains, method = fit.in_chains(draws, n_chains, rng), fit.method.name
    else:
        chains, method = _by_nuts(fit, design, length, n_chains, seed, *nuts), "nuts"
    more = _of_the_prior(fit, chains.draws, n_chains, rng)
    more |= _per_row(fit, rows, chains.draws, n_chains, per_row, seed)
    return posterior_container(fit, design, chains, n_chains, method, rows, **more)


def _by_nuts(
    fit: BayesianFit, design: Design, draws: int, chains: int, seed: int, tune: int, accept: float
) -> InChains:
    tune, accept = _checks.count("tune", tune), _checks.positive("target_accept", accept)
    if accept >= 1:
        raise ValueError(f"target_accept must be below 1, not {accept}.")
    run = sampling.run_twin(fit, sampling.twin_of(fit, design), draws, chains, seed, accept, tune)
    if run.problems:
        warn(
            f"These draws cannot be trusted: {'; '.join(run.problems)}. Ask for more draws, "
            "or against divergences raise target_accept.",
            ConvergenceWarning,
        )
    return _of_a_run(run, run.summary["ess_bulk"])
