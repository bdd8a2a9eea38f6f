"""How many chains to run, and what they should cost. It all follows from sizes, and no clock."""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.rows import Rows
from bayes_linclass.regression.chains.coordinates import FEW_EFFECTS
from bayes_linclass.regression.chains.kernels import kind_of
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.model import Model

# The chains, where one chain's gradient takes up to so many seconds.
SIZES = ((128, 2e-6), (64, 4e-5), (32, 2e-4), (16, np.inf))
# Shorter gradients gain nothing from a second thread, which must wait for the interpreter.
WORTH_A_THREAD = 8e-4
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
    layout, n_sets = model.layout, model.layout.n_sets
    entries = 0.06 * layout.standardiser.size
    entries = min(entries, 0.8 * rows.features.nnz / rows.n_rows) if rows.is_sparse else entries
    slots = sum(factor.width for factor in layout.factors)
    of_rows = rows.n_rows * n_sets * (kind_of(likelihood).nanoseconds + entries + 0.5 * slots)
    dense = layout.size - layout.n_own * (layout.n_own > FEW_EFFECTS)
    if model.obstacle("laplace"):
        dense -= sum(len(term.columns) for term in model.scaled) * n_sets
    each = 1e-9 * (
        of_rows + (30 if model.terms else 10) * (layout.size + model.n_hyper) + 0.06 * dense**2
    )
    n_chains = next(size for size, most in SIZES if each <= most)
    n_teams = 1 + (n_chains * each > WORTH_A_THREAD)
    overhead = 6e-5 + 8e-5 * (len(model.scaled) + len(layout.factors))
    seconds = n_teams * overhead + n_chains * each / (1.7 if n_teams > 1 else 1)
    steps = 1.7 * (layout.size + model.n_hyper) ** 0.25
    return Plan(
        n_chains, n_teams, seconds, steps * (WARM_UP + DRAWS * (1 + bool(model.n_hyper)) / n_chains)
    )
