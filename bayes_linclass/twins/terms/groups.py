"""Group-level terms in a regression's twin.

`centring_f` says, for each effect of factor f, whether NUTS moves the effect itself (1), the effect
over its sd (0), or something between.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.numerics.rows import Array, Rows

# The name and the dimensions of each grouping's own variable.
Groupings = dict[str, tuple[str, ...]]


class Centring(pm.distributions.transforms.Transform):  # type: ignore[misc]
    """Of a normal variable around zero: it is divided by its sd to the power `1 - share`."""

    name = "centring"

    def __init__(self, share: Array) -> None:
        self.share = share

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value * pt.exp(-self.log_jac_det(value, *inputs))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * pt.exp(self.log_jac_det(value, *inputs))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (1 - self.share) * pt.log(inputs[-1])


def group_terms(
    rows: Rows,
    sizes: Sequence[Sequence[int]],
    n_sets: int,
    groupings: Groupings,
    data: dict[str, Array],
    by_scores: bool,
) -> Any:
    """Adds `group_sd`, `group_cor`, `group_effect` and the `groupings`, all in raw units, and gives
    the rows' effects. `sizes` has each factor's runs of correlated columns."""
    assert rows.levels is not None and rows.slopes is not None
    if by_scores:
        given = {name: pm.Data(name, values) for name, values in data.items()}
        parts = _from_scores(sizes, n_sets, groupings, given)
    else:
        parts = _intercepts(groupings, data)
    # The rows see the effects only through these variables, so that pm.do can set any of them.
    effects = pt.concatenate([part.ravel() for part in parts])
    effects = pm.Deterministic("group_effect", effects, dims="effect")
    widths, first, total = [sum(runs) for runs in sizes], 0, 0
    for f, columns in enumerate(np.split(rows.slopes, np.cumsum(widths)[:-1], axis=1)):
        level = pm.Data(f"level_{f}", rows.levels[:, f], dims="row")
        values, width = pm.Data(f"slopes_{f}", columns, dims=("row", f"term_{f}")), widths[f]
        own = effects[first : (first := first + data[f"centring_{f}"].size)]
        by_class = [
            sum(own[(level * n_sets + k) * width + j] * values[:, j] for j in range(width))
            for k in range(n_sets)
        ]
        total += pt.stack(by_class, axis=1) if n_sets > 1 else by_class[0]
    return total


def _intercepts(groupings: Groupings, data: dict[str, Array]) -> list[Any]:
    """Where a level has one effect, the variables that are reported can be the free ones.

    A transform holds only constants, so compiled code could not be shared with other rows.
    """
    sd = pm.Exponential("group_sd", 1 / pm.Data("sd_mean", data["sd_mean"]), dims="sd")
    return [
        pm.Normal(name, 0, sd[f], dims=dims, transform=Centring(data[f"centring_{f}"][:, 0]))
        for f, (name, dims) in enumerate(groupings.items())
    ]


def _from_scores(
    sizes: Sequence[Sequence[int]], n_sets: int, groupings: Groupings, given: dict[str, Any]
) -> list[Any]:
    """The prior is of the effects on standardised columns, which `to_raw_f` turns into raw ones."""
    widths = [sum(runs) for runs in sizes]
    sd = pm.Exponential("standardised_sd", 1 / given["sd_mean"], shape=sum(widths))
    sds, partials = (sd[j] for j in range(sum(widths))), iter(())
    if "beta_shape" in given:
        # LKJ's distribution, as independent partial correlations on a vine.
        shape, count = given["beta_shape"], len(given["beta_shape"].get_value())
        share = pm.Beta("partial_share", shape, shape, shape=count)
        partials = (2 * share[j] - 1 for j in range(count))
    raw_sds, correlations, unit_effects = [], [], []
    for f, (runs, width) in enumerate(zip(sizes, widths, strict=True)):
        pairs = [
            p
            for ends in pairwise(accumulate(runs, initial=0))
            for p in combinations(range(*ends), 2)
        ]
        root = _cholesky([next(sds) for _ in range(width)], {p: next(partials) for p in pairs})
        raw = (given[f"to_raw_{f}"][:, :, None] * pt.stack([pt.stack(row) for row in root])).sum(1)
        raw_sds.append(pt.sqrt((raw**2).sum(axis=1)))
        unit, centring = raw / raw_sds[f][:, None], given[f"centring_{f}"]
        correlations += [(unit[i] * unit[j]).sum() for i, j in pairs]
        scale = pt.exp(centring * pt.log(pt.stack([root[j][j] for j in range(width)]))).ravel()
        normals = pm.Normal(f"level_score_{f}", 0, scale, shape=centring.get_value().size) / scale
        normals = normals.reshape((-1, n_sets, width))
        if n_sets > 1:
            # Any two classes' effects differ as much as any other two.
            between = np.linalg.cholesky((np.eye(n_sets) + 1) / 2)
            normals = (between[:, :, None] * normals[:, None]).sum(axis=2)
        unit_effects.append(normals if width == 1 else (normals[:, :, None] * unit).sum(axis=3))
    sd = pm.Deterministic("group_sd", pt.concatenate(raw_sds), dims="sd")
    if correlations:
        pm.Deterministic("group_cor", pt.stack(correlations), dims="correlation")
    spans, parts = pairwise(accumulate(widths, initial=0)), []
    for (name, dims), own, (first, last) in zip(
        groupings.items(), unit_effects, spans, strict=True
    ):
        shape = (-1, *(length for length in (n_sets, last - first) if length > 1))
        parts.append(pm.Deterministic(name, (own * sd[first:last]).reshape(shape), dims=dims))
    return parts


def _cholesky(sds: list[Any], partials: dict[tuple[int, int], Any]) -> list[list[Any]]:
    """The rows of the covariance's lower factor."""
    root = [[pt.zeros(()) for _ in sds] for _ in sds]
    for j, left in enumerate(sds):
        for i in range(j):
            if (i, j) in partials:
                root[j][i], left = left * partials[i, j], left * pt.sqrt(1 - partials[i, j] ** 2)
        root[j][j] = left
    return root
