"""Ordered classes in a regression's twin."""

from collections.abc import Callable
from typing import Any

import pymc as pm
import pytensor.tensor as pt


class InOrder(pm.distributions.transforms.Ordered):  # type: ignore[misc]
    """One order of the cutpoints has all of the mass of every order.

    As a Potential, that constant would make PyMC warn that its draws from the prior are wrong.
    """

    def forward(self, value: Any, *inputs: Any) -> Any:
        # PyMC starts all cutpoints at their common mean. An `initval` would stop pm.do and copy.
        gaps = value[..., 1:] - value[..., :-1]
        return pt.concatenate([value[..., :1], pt.log(gaps + pt.eq(gaps, 0))], axis=-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        orders = pt.gammaln(value.shape[-1].astype("float64") + 1)
        return super().log_jac_det(value, *inputs) + orders


def centred_cutpoints(data: dict[str, Any], count: int) -> Any:
    """At the column means."""
    centre, sd = data["cutpoint_mean"], data["cutpoint_sd"]
    free = pm.Normal("centred_cutpoint", centre, sd, shape=count, transform=InOrder())
    # The transform orders them for a sampler, but not for draws from the prior.
    return pt.sort(free)


def cutpoints_and_slopes(data: dict[str, Any], count: int) -> Any:
    """The raw cutpoints, and then any slopes."""
    cutpoints = centred_cutpoints(data, count)
    if "prior_mean" not in data:
        return cutpoints
    slopes = pm.MvNormal("slope", mu=data["prior_mean"], chol=data["prior_cholesky"])
    return pt.concatenate([cutpoints + (data["column_mean"] * slopes).sum(), slopes])


def class_logits(cutpoints: Any, predictor: Any, log_odds: Callable[[Any], Any]) -> Any:
    """The (n, K) log probabilities, from the log odds of lying at or below each cutpoint."""
    odds = log_odds(cutpoints[None, :] - predictor[:, None])
    below, above = -pt.softplus(-odds), -pt.softplus(odds)
    inner = below[:, 1:] + above[:, :-1] + pt.log1mexp(odds[:, :-1] - odds[:, 1:])
    return pt.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)
