"""A start for chains where no matrix can be factorised: each coefficient is taken by itself."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.diagonal import DiagonalPrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.conditional import Conditional, Node
from bayes_linclass.regression.inference.nested import Nested, around

# About the curvature of one row's log likelihood, once the model has learned something.
CURVATURE = 0.1
ROUNDS, STEPS = 4, 20
# The values of h among which the scale's is looked for.
SCORES = np.linspace(-4, 8, 1_201)[:, None]


def diagonal_start(conditional: Conditional) -> Nested:
    """For one shared scale, which is re-estimated as in Bishop 3.92. It gives no evidence."""
    model, (term,) = conditional.model, conditional.model.scaled
    scales = term.scales(model.variables(model.hyper(SCORES)))[:, 0]
    h, theta, total = model.start, None, conditional.rows.n_rows
    for _ in range(ROUNDS):
        node = by_diagonal(conditional, h, theta)
        theta, prior_sds = node.state, model.coefficients_given(h).precision.sd
        shares = 1 - (node.gaussian.precision.sd / prior_sds)[model.places(term)] ** 2
        determined = np.clip(shares.sum(), 1.0, model.columns.n_sets * total)
        scale = np.sqrt(model.squares(theta)[term.columns].sum() / determined)
        h = np.interp([scale], scales, SCORES[:, 0])
    return around(node, np.full((1, 1), determined**-0.5), False)


def by_diagonal(conditional: Conditional, h: Array, start: Array | None, *_: object) -> Node:
    """Near the mode at h, with the diagonal of a rough precision."""
    columns, objective = conditional.model.columns, conditional.at(h)
    rows, by = conditional.rows.in_memory("A fit by chains"), columns.standardiser
    total = rows.frequencies.sum()
    squares = rows.frequencies @ sparse.csr_array(by.at(rows).shifted).power(2)
    of_slopes = np.maximum(squares - total * by.remainder**2, 0.0) / by.scale**2
    of_rows = CURVATURE * np.append(np.full(columns.n_fixed, total), of_slopes)
    precision = DiagonalPrecision(
        (objective.prior.precision.sds**-2 + of_rows) ** -0.5, columns.n_sets
    )
    origin = objective.origin() if start is None else start

    def loss(moves: Array) -> tuple[float, Array]:
        value, gradient, _ = objective(origin + precision.sd * moves, False)
        return -value, -precision.sd * gradient

    found = minimize(loss, 0 * origin, jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
    theta = origin + precision.sd * found.x
    return Node(h, 0.0, h[:0], theta, False, 0, GaussianPosterior(columns, theta, precision))
