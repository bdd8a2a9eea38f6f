"""Regression as a PyMC model, made of a prior's twin and a link's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.numerics.rows import Rows
from bayes_linclass.twins.pieces import add_repeats
from bayes_linclass.twins.terms.cutpoints import class_logits, cutpoints_and_slopes
from bayes_linclass.twins.terms.scaled import scaled_coefficients


def _probit(predictor: Any) -> Any:
    # The normal CDF itself rounds to one at 9, and the log density to minus infinity.
    normal = pm.Normal.dist()
    return pm.logcdf(normal, predictor) - pm.logcdf(normal, -predictor)


def _cloglog(predictor: Any) -> Any:
    # Below -30 the log odds are the predictor itself, and far below it the hazard would underflow.
    hazard = pt.exp(pt.clip(predictor, -30, 300))
    return hazard + pt.log1mexp(-hazard) + pt.minimum(predictor + 30, 0)


LOG_ODDS = {"logit": lambda predictor: predictor, "probit": _probit, "cloglog": _cloglog}


def regression_model(
    rows: Rows,
    intercept: bool,
    coords: dict[str, list[str]],
    link: str,
    n_classes: int,
    terms: dict[str, bool],
    data: dict,
    more: Callable[[], Any] | None = None,
) -> Any:
    """`w` holds the raw coefficients, under the prior and scaled `terms` that `data` describes.

    `more` adds further variables to the model, and gives what they add to the predictors.
    """
    ordered = "cutpoint_mean" in data
    design = np.column_stack([np.ones((rows.n_rows, int(intercept and not ordered))), rows.dense()])
    with pm.Model(coords=coords) as model:
        X = pm.Data("X", design, dims=("row", "column"))
        target, counts = rows.target.astype(np.int64), rows.target.ndim == 2
        label = pm.Data("label", target[:, 1] if counts else target, dims="row")
        offset = None if rows.offset is None else pm.Data("offset", rows.offset, dims="row")
        weights = None if rows.weights is None else pm.Data("weight", rows.weights, dims="row")
        given = {name: pm.Data(name, values) for name, values in data.items()}
        # The rows see the coefficients only through `w`, so that pm.do can set them.
        if terms:
            w = scaled_coefficients(terms, given, n_classes, intercept)
            w = pm.Deterministic("w", w, dims="coefficient")
        elif ordered:
            w = cutpoints_and_slopes(given, n_classes - 1)
            w = pm.Deterministic("w", w, dims="coefficient")
        else:
            w = pm.MvNormal(
                "w", given["prior_mean"], chol=given["prior_cholesky"], dims="coefficient"
            )
        if ordered:
            cutpoints = w[: n_classes - 1]
            predictor = X @ w[n_classes - 1 :] if design.shape[1] else pt.zeros(X.shape[0])
        else:
            predictor = X @ (w.reshape((n_classes - 1, -1)).T if n_classes > 2 else w)
        predictor = predictor if offset is None else predictor + offset
        predictor = predictor if more is None else predictor + more()
        # The shape follows X, so that pm.set_data can predict any number of rows.
        observe = {"observed": label, "shape": X.shape[0], "dims": "row"}
        if counts:
            trials = pm.Data("trials", target.sum(axis=1), dims="row")
            odds = (
                -LOG_ODDS[link](cutpoints[0] - predictor) if ordered else LOG_ODDS[link](predictor)
            )
            y = pm.Binomial("y", trials, logit_p=odds, **observe)
        elif ordered:
            logits = class_logits(cutpoints, predictor, LOG_ODDS[link])
            y = pm.Categorical("y", logit_p=logits, **observe)
        elif n_classes > 2:
            logits = pt.concatenate([pt.zeros((X.shape[0], 1)), predictor], axis=1)
            y = pm.Categorical("y", logit_p=logits, **observe)
        else:
            y = pm.Bernoulli("y", logit_p=LOG_ODDS[link](predictor), **observe)
        if weights is not None:
            add_repeats("y", y, label, weights)
    return model
