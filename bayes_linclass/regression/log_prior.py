"""The log prior of each of the twin's free variables, as `pm.compute_log_prior` gives it.

It is worked out here so that draws need neither the training rows nor any compiling.
"""

import numpy as np
from scipy import stats
from scipy.special import gammaln

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.cutpoints import Cutpoints
from bayes_linclass.regression.terms.groups import Groups
from bayes_linclass.regression.twin_space import TwinSpace, score_scale


def of_coefficients(space: TwinSpace, coefficients: Array, free: Draws) -> Draws:
    model, found = space.model, {}
    columns, base = model.columns, model.base
    if ordered := isinstance(columns, Cutpoints):
        count = columns.n_fixed
        law = stats.norm(base.mean[:count], base.precision.sd[:count])
        found["centred_cutpoint"] = law.logpdf(coefficients[:, :count])
    if not model.scaled:
        jacobian = columns.n_sets * np.log(columns.standardiser.scale).sum()
        whole = base.log_normaliser + base.log_kernel(coefficients) + jacobian
        if not ordered:
            return {"w": whole}
        of_cutpoints = found["centred_cutpoint"].sum(axis=1) + gammaln(columns.n_fixed + 1)
        return found | ({"slope": whole - of_cutpoints} if "slope" in free else {})
    if "intercept_score" in free:
        found["intercept_score"] = stats.norm.logpdf(free["intercept_score"])
    for term in model.scaled:
        found |= term.log_prior(free)
    sds = model.by_column(model.scales(free)) ** space.centring[model.layout.n_effects :]
    scores = free["slope_score"]
    return found | {"slope_score": stats.norm.logpdf(scores, 0, sds.reshape(len(scores), -1))}


def of_intercepts(groups: Groups, sds: Array, effects: Draws) -> Draws:
    found = {"group_sd": stats.expon.logpdf(sds, scale=groups.sd_means)}
    for sd, (name, values) in zip(sds.T, effects.items(), strict=True):
        found[name] = stats.norm.logpdf(values, 0, sd[:, None])
    return found


def of_scores(space: TwinSpace, groups: Groups, roots: list[Array], free: Draws) -> Draws:
    found = {"standardised_sd": stats.expon.logpdf(free["standardised_sd"], scale=groups.sd_means)}
    if len(shapes := groups.beta_shapes):
        found["partial_share"] = stats.beta.logpdf(free["partial_share"], shapes, shapes)
    for f, root in enumerate(roots):
        sds = score_scale(groups.layout, space.centring, f, root).reshape(len(root), -1)
        found[f"level_score_{f}"] = stats.norm.logpdf(free[f"level_score_{f}"], 0, sds)
    return found
