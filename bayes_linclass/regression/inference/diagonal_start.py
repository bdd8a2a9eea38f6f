"""A start for chains where no matrix can be factorised: each coefficient is taken by itself."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.conditional import Conditional, Node
from bayes_linclass.regression.inference.nested import Nested, around
from bayes_linclass.regression.inference.objective import Objective

# About the curvature of one row's log likelihood, once the model has learned something.
CURVATURE = 0.1
ROUNDS, STEPS = 6, 12
# The values of h among which the scale's is looked for.
SCORES = np.linspace(-4, 8, 1_201)[:, None]


def diagonal_start(conditional: Conditional) -> Nested:
    """For one shared scale, which is re-estimated as in Bishop 3.92. It gives no evidence."""
    model, rows = conditional.model, conditional.rows.in_memory("A fit by chains")
    by, (term,), total = model.columns.standardiser, model.scaled, rows.frequencies.sum()
    columns = sparse.csr_array(by.at(rows).shifted)
    squares = np.maximum(rows.frequencies @ columns.power(2) - total * by.remainder**2, 0.0)
    of_rows = CURVATURE * np.append(np.full(model.columns.n_fixed, total), squares / by.scale**2)
    scales = term.scales(model.variables(model.hyper(SCORES)))[:, 0]
    h, theta = model.start, conditional.at(model.start).origin()
    for _ in range(ROUNDS):
        objective = conditional.at(h)
        sds = (objective.prior.precision.sds**-2 + of_rows) ** -0.5
        precision, fitted = DiagonalPrecision(sds, model.columns.n_sets), h
        theta = _towards_the_mode(objective, theta, precision)
        shares = (of_rows * sds**2)[model.columns.n_fixed + term.columns]
        determined = max(model.columns.n_sets * min(shares.sum(), total), 1.0)
        scale = np.sqrt(model.squares(theta)[term.columns].sum() / determined)
        h = np.interp([scale], scales, SCORES[:, 0])
    node = Node(
        fitted, 0.0, h[:0], theta, False, 0, GaussianPosterior(model.columns, theta, precision)
    )
    return around(node, np.full((1, 1), determined**-0.5), False)


def _towards_the_mode(objective: Objective, start: Array, precision: DiagonalPrecision) -> Array:
    def loss(moves: Array) -> tuple[float, Array]:
        value, gradient, _ = objective(start + precision.sd * moves, False)
        return -value, -precision.sd * gradient

    found = minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
    return start + precision.sd * found.x
