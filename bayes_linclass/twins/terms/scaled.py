"""Terms that scale their columns' priors, in a regression's twin."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.twins.terms.cutpoints import centred_cutpoints


class Arcsinh(pm.distributions.transforms.Transform):  # type: ignore[misc]
    """It turns a power-law tail, in which NUTS diverges, into an exponential one."""

    name = "arcsinh"

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arcsinh(value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.sinh(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.softplus(2 * value) - value - np.log(2)


def _ridge(data: dict[str, Any]) -> Any:
    return pm.Exponential("prior_scale", 1.0, shape=1, dims="shared")[0]


def _student_t(data: dict[str, Any]) -> Any:
    half = data["df"][0] / 2
    return pt.sqrt(pm.InverseGamma("local_variance", half, half, dims="slope"))


def _horseshoe(data: dict[str, Any]) -> Any:
    overall = pm.HalfCauchy("global_scale", data["global_width"][0], shape=1, dims="shared")[0]
    slab = data["slab_sd"][0] ** 2 * pm.InverseGamma("slab_share", 2, 2, shape=1, dims="shared")[0]
    free = (overall * pm.HalfCauchy("local_scale", 1.0, dims="slope")) ** 2
    return pt.sqrt(slab * free / (slab + free))


def _smooths(data: dict[str, Any]) -> Any:
    return pm.Exponential("smooth_sd", 1 / data["smooth_sd_mean"], dims="smooth")[data["smooth_of"]]


# By kind: a function of the data that adds the term's variables, and gives its scales.
SCALES = {"ridge": _ridge, "student_t": _student_t, "horseshoe": _horseshoe, "smooths": _smooths}


def scaled_coefficients(
    terms: dict[str, bool], data: dict[str, Any], n_classes: int, intercept: bool
) -> Any:
    """The raw coefficients, any cutpoints first.

    `terms` are kinds, and whether each has heavy tails. `scale_of` has each column's place among a
    1 and their scales. `centring` says whether a free variable is its slope (1), that over its
    scale (0), or between.
    """
    ordered, n_slopes = "cutpoint_mean" in data, len(data["centring"].get_value())
    n_sets, first = 1 if ordered else n_classes - 1, None
    if ordered:
        first = centred_cutpoints(data, n_classes - 1)
    elif intercept:
        first = pm.Normal("intercept_score", shape=n_sets)[:, None]

    log_scale, *others = (pt.log(SCALES[kind](data)) for kind in terms)
    if "scale_of" in data:
        parts = map(pt.atleast_1d, [log_scale, *others])
        log_scale = pt.concatenate([np.zeros(1), *parts])[data["scale_of"]]
    own = pt.concatenate([pt.exp(data["centring"] * log_scale)] * n_sets)
    warp = Arcsinh() if any(terms.values()) else None
    scores = pm.Normal("slope_score", 0, own, shape=n_sets * n_slopes, default_transform=warp)
    scaled = scores.reshape((n_sets, n_slopes)) * pt.exp((1 - data["centring"]) * log_scale)
    if "prior_root" in data:
        return _correlated(first, scaled, data, ordered)
    return _independent(first, scaled, data, ordered, n_sets)


def _correlated(first: Any, scaled: Any, data: dict[str, Any], ordered: bool) -> Any:
    """Under a Gaussian prior of the user's, or that of ordered classes, for the other columns."""
    if first is not None and not ordered:
        scaled = pt.concatenate([first, scaled], axis=1)
    raw = data["prior_mean"] + (data["prior_root"] * scaled.ravel()).sum(axis=1)
    return pt.concatenate([first + (raw * data["column_mean"]).sum(), raw]) if ordered else raw


def _independent(first: Any, scaled: Any, data: dict[str, Any], ordered: bool, n_sets: int) -> Any:
    between = np.linalg.cholesky((np.eye(n_sets) + 1) / 2)

    def by_class(scores: Any) -> Any:
        """Any two classes' coefficients differ as much as any other two."""
        return scores if n_sets == 1 else (between[:, :, None] * scores[None]).sum(axis=1)

    if first is not None and not ordered:
        first = data["intercept_mean"][0] + data["intercept_sd"][0] * by_class(first)
    slopes = by_class(scaled) * data["slope_sd"]
    if first is not None:
        at_the_means = (slopes * data["column_mean"]).sum(axis=1, keepdims=True)
    if "omitted" in data:
        # The last columns are the reference levels', which are combinations of the others.
        count = data["omitted"].get_value().shape[1]
        pm.Deterministic("reference_effect", slopes[:, -count:].ravel(), dims="reference")
        slopes = slopes[:, :-count] + (slopes[:, None, -count:] * data["omitted"]).sum(axis=2)
    if first is None:
        return slopes.ravel()
    if ordered:
        return pt.concatenate([first + at_the_means[0, 0], slopes[0]])
    return pt.concatenate([first - at_the_means, slopes], axis=1).ravel()
