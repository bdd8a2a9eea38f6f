"""Group-level terms in a regression's twin."""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.numerics.rows import Array, Rows


def group_terms(
    rows: Rows,
    sizes: Sequence[Sequence[int]],
    n_sets: int,
    data: dict[str, Array],
) -> Any:
    """Adds `group_sd`, `group_cor` and `group_effect`, in raw units, and gives the rows' effects.

    `sizes` has each factor's runs of correlated columns. `centring_f` says, for each effect of
    factor f, whether its free variable is the effect (1), the effect over its sd (0), or between.
    """
    assert rows.levels is not None and rows.slopes is not None
    given = {name: pm.Data(name, values) for name, values in data.items()}
    sd = pm.Exponential("standardised_sd", 1 / given["sd_mean"], shape=len(data["sd_mean"]))
    sds, partials = (sd[j] for j in range(len(data["sd_mean"]))), iter(())
    if "beta_shape" in data:
        # LKJ's distribution, as independent partial correlations on a vine.
        shape, count = given["beta_shape"], len(data["beta_shape"])
        share = pm.Beta("partial_share", shape, shape, shape=count)
        partials = (2 * share[j] - 1 for j in range(count))
    slopes = np.split(rows.slopes, np.cumsum([sum(each) for each in sizes])[:-1], axis=1)
    raw_sds, correlations, effects, total = [], [], [], 0
    for f, runs in enumerate(sizes):
        pairs = [
            p
            for ends in pairwise(accumulate(runs, initial=0))
            for p in combinations(range(*ends), 2)
        ]
        root = _cholesky([next(sds) for _ in range(sum(runs))], {p: next(partials) for p in pairs})
        width, centring = len(root), given[f"centring_{f}"]
        raw = (given[f"to_raw_{f}"][:, :, None] * pt.stack([pt.stack(row) for row in root])).sum(1)
        raw_sds.append(pt.sqrt((raw**2).sum(axis=1)))
        correlations += [
            (raw[i] * raw[j]).sum() / (raw_sds[f][i] * raw_sds[f][j]) for i, j in pairs
        ]
        length = data[f"centring_{f}"].size
        log_scale = centring * pt.log(pt.stack([root[j][j] for j in range(width)]))
        scale = pt.exp(log_scale).ravel()
        normals = pm.Normal(f"level_score_{f}", 0, scale, shape=length) / scale
        normals = normals.reshape((-1, n_sets, width))
        if n_sets > 1:
            # Any two classes' effects differ as much as any other two.
            between = np.linalg.cholesky((np.eye(n_sets) + 1) / 2)
            normals = (between[:, :, None] * normals[:, None]).sum(axis=2)
        own = normals * raw[0, 0] if width == 1 else (normals[:, :, None] * raw).sum(axis=3)
        effects.append(own.ravel())
    pm.Deterministic("group_sd", pt.concatenate(raw_sds), dims="sd")
    if correlations:
        pm.Deterministic("group_cor", pt.stack(correlations), dims="correlation")
    pm.Deterministic("group_effect", pt.concatenate(effects), dims="effect")
    for f, (own, columns) in enumerate(zip(effects, slopes, strict=True)):
        level = pm.Data(f"level_{f}", rows.levels[:, f], dims="row")
        values, width = pm.Data(f"slopes_{f}", columns, dims=("row", f"term_{f}")), columns.shape[1]
        by_class = [
            sum(own[(level * n_sets + k) * width + j] * values[:, j] for j in range(width))
            for k in range(n_sets)
        ]
        total += pt.stack(by_class, axis=1) if n_sets > 1 else by_class[0]
    return total


def _cholesky(sds: list[Any], partials: dict[tuple[int, int], Any]) -> list[list[Any]]:
    """The rows of the covariance's lower factor."""
    root = [[pt.zeros(()) for _ in sds] for _ in sds]
    for j, left in enumerate(sds):
        for i in range(j):
            if (i, j) in partials:
                root[j][i], left = left * partials[i, j], left * pt.sqrt(1 - partials[i, j] ** 2)
        root[j][j] = left
    return root
