"""The fields of a regression with group-level terms that other regressions do not have."""

from typing import Any

import numpy as np

from bayes_linclass.data.groups.limits import require_few_effects
from bayes_linclass.data.schema import Schema
from bayes_linclass.grouped.layout import Factor, Layout
from bayes_linclass.grouped.posterior import Drawn, Mixture
from bayes_linclass.grouped.precision import BlockedPrecision
from bayes_linclass.grouped.stated import LKJ_RANGE, GroupPrior
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.parts import columns_of
from bayes_linclass.storage.fields import Kinds, Numbers, Part, Several


def layout(schema: Schema, standardiser: Standardiser, effects_to_raw: Array) -> Layout:
    factors, first = [], 0
    for group in schema.groups:
        own = slice(first, first := first + len(group.terms))
        factors.append(Factor(len(group.levels), group.sizes, effects_to_raw[own, own]))
    if np.tril(effects_to_raw, -1).any() or (effects_to_raw.diagonal() <= 0).any():
        raise ValueError("'effects_to_raw' is no standardisation")
    n_columns = len(schema.coefficient_names) // schema.n_sets
    require_few_effects(schema.groups, n_columns, schema.n_sets)
    return Layout(columns_of(schema, standardiser), factors)


def _mixture(predictors: Layout, precisions: tuple, **fields: Any) -> Mixture:
    weights, owners = fields["weights"], fields["owners"]
    counted = owners.dtype.kind == "i" and len(owners) > 0 and owners.max() < len(weights)
    if not (counted and len(precisions) == len(weights) and abs(weights.sum() - 1) < 1e-9):
        raise ValueError("its nodes do not match one another")
    _require_possible(predictors, fields["variation"], fields["at_nodes"])
    return Mixture(predictors, precisions=list(precisions), **fields)


def _drawn(predictors: Layout, **fields: Any) -> Drawn:
    if not 0 < len(fields["theta"]) <= len(fields["variation"]):
        raise ValueError("its draws do not match one another")
    _require_possible(predictors, fields["variation"])
    return Drawn(predictors, **fields)


def _require_possible(predictors: Layout, *variations: Array) -> None:
    sds, correlations = np.split(np.vstack(variations), [predictors.n_sds], axis=1)
    if (sds < 0).any() or (np.abs(correlations) > 1 + 1e-9).any():
        raise ValueError("it holds an impossible sd or correlation")


STATED_PRIOR = Part(GroupPrior, {"sd": float | dict, "lkj": float | dict})
SCALING = {"effects_to_raw": Numbers("group_term", "group_term")}
PRIOR = {
    "sd_means": Numbers("group_term", least=5e-324),
    "lkj": Numbers("grouping", least=LKJ_RANGE[0]),
}
NODE = Part(
    BlockedPrecision,
    {"root": Numbers("level", "of_a_level", "of_a_level"), "regression": Numbers("own", "rest")}
    | {"cholesky": Numbers("rest", "rest")},
)
VARIATION = {"variation": Numbers("draw", "variation")}
MIXTURE = {"weights": Numbers("node", least=0), "locations": Numbers("node", "theta")}
MIXTURE |= {"at_nodes": Numbers("node", "variation"), "owners": Numbers("draw", least=0)}
DRAWS = {"theta": Numbers("whole_draw", "theta"), "coefficients": Numbers("draw", "coefficient")}
POSTERIORS = Kinds(
    {
        "mixture": Part(
            _mixture, MIXTURE | VARIATION | {"precisions": Several(NODE)}, ["predictors"]
        ),
        "draws": Part(_drawn, DRAWS | VARIATION, ["predictors"]),
    }
)
