"""How many chains to run, and what they should cost. It all follows from sizes, and no clock."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.rows import Rows
from bayes_linclass.regression.chains.kernels import kind_of
from bayes_linclass.regression.chains.parts import has_many_levels
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.model import Model

# The chains, where one chain's gradient takes up to so many seconds.
SIZES = ((128, 2e-6), (64, 4e-5), (32, 2e-4), (16, np.inf))
# Shorter products gain nothing from a second thread, which must wait for the interpreter.
WORTH_A_THREAD = 1.5e-3
# Transitions of each chain to warm up, and of all together to be kept.
WARM_UP, DRAWS = 45, 3_500


@dataclass(frozen=True)
class Plan:
    """Seconds are rough ones on two cores. A gradient is that of every chain."""

    n_chains: int
    n_teams: int
    seconds_per_gradient: float
    expected_gradients: float

    @property
    def seconds(self) -> float:
        return self.seconds_per_gradient * self.expected_gradients


def plan_for(model: Model, rows: Rows, likelihood: Likelihood) -> Plan:
    size = model.layout.size + model.n_hyper
    products = _seconds_of_products(model, rows, likelihood)
    each = products + 1e-9 * size * (25 if model.terms else 15)
    n_chains = next(count for count, most in SIZES if each <= most)
    n_teams = 1 + (n_chains * products > WORTH_A_THREAD)
    overhead = 7e-5 + 1.2e-4 * (len(list(model.by_piece())) + len(model.layout.factors))
    seconds = n_teams * overhead + n_chains * each / (1.7 if n_teams > 1 else 1)
    steps = (4 if any(term.is_hard for term in model.scaled) else 1.9) * size**0.25
    transitions = WARM_UP + DRAWS * (2 if model.n_hyper else 1) / n_chains
    return Plan(n_chains, n_teams, seconds, steps * transitions)


def _seconds_of_products(model: Model, rows: Rows, likelihood: Likelihood) -> float:
    """For one chain: the rows' products and likelihood, and the coordinates' dense matrices."""
    layout = model.layout
    entries = 0.06 * layout.standardiser.size
    if rows.is_sparse:
        entries = min(entries, 0.8 * rows.features.nnz / rows.n_rows)
    slots = sum(factor.width for factor in layout.factors)
    of_a_row = layout.n_sets * (kind_of(likelihood).nanoseconds + entries + 0.5 * slots)
    dense = layout.size - layout.n_own * has_many_levels(layout)
    if model.obstacle("laplace"):
        dense -= sum(len(term.columns) for term in model.scaled) * layout.n_sets
    return 1e-9 * (rows.n_rows * of_a_row + 0.06 * dense**2)
