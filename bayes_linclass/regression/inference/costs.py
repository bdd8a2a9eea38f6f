"""Rough seconds on two cores for a regression's units of work, fitted to timings of each."""

from bayes_linclass.numerics.rows import Rows
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.model import Model


def seconds_per_draw(objective: Objective) -> float:
    """Of importance sampling: every row's likelihood, and the draw itself."""
    likelihood, size = objective.likelihood, len(objective.prior.mean)
    links = min(likelihood.n_predictors, 3) if likelihood.ordered else likelihood.n_predictors
    products = likelihood.n_sets * _entries(objective) * (0.3 if objective.rows.is_sparse else 0.03)
    return 1e-9 * (objective.rows.n_rows * (6 * links + products) + 300 + 25 * size + 0.1 * size**2)


def seconds_given_h(model: Model) -> float:
    """What a draw of the coefficients adds, where each h needs a factorisation of its own."""
    size = model.columns.size * (model.n_hyper > 0 and not model.shares_one_scale)
    return 1e-9 * (5 * size**2 + 0.01 * size**3)


def seconds_per_sweep(objective: Objective) -> float:
    """Of EP: a Gram product, each row's variance and site, and a factorisation."""
    products = _entries(objective) ** 2 * (5.0 if objective.rows.is_sparse else 0.06)
    return 1e-9 * (objective.rows.n_rows * (300 + products) + 0.02 * len(objective.prior.mean) ** 3)


def _entries(objective: Objective) -> float:
    """In an average row."""
    rows = objective.rows
    if isinstance(rows, Rows) and rows.is_sparse:
        return float(rows.features.nnz / rows.n_rows)
    return objective.predictors.standardiser.size
