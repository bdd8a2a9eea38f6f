"""Logistic, probit and softmax regression as a PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass._exclusive import exclusive
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.twins.twin import add_repeats


@exclusive()
def logistic_model(
    rows: Rows,
    intercept: bool,
    names: Sequence[str],
    link: str,
    n_classes: int,
    prior_mean: Array,
    prior_cholesky: Array,
) -> Any:
    """`w` holds the raw coefficients; `prior_cholesky` is the lower factor of their covariance."""
    design = np.column_stack([np.ones((rows.n_rows, int(intercept))), rows.dense()])
    with pm.Model(coords={"coefficient": list(names)}) as model:
        X = pm.Data("X", design, dims=("row", "column"))
        label = pm.Data("label", rows.target.astype(np.int64), dims="row")
        offset = None if rows.offset is None else pm.Data("offset", rows.offset, dims="row")
        weights = None if rows.weights is None else pm.Data("weight", rows.weights, dims="row")
        mean, chol = pm.Data("prior_mean", prior_mean), pm.Data("prior_cholesky", prior_cholesky)
        w = pm.MvNormal("w", mu=mean, chol=chol, dims="coefficient")
        # The shape follows X, so that pm.set_data can predict any number of rows.
        observe = {"observed": label, "shape": X.shape[0], "dims": "row"}
        if n_classes > 2:
            scores = X @ w.reshape((n_classes - 1, -1)).T
            logits = pt.concatenate([pt.zeros((X.shape[0], 1)), scores], axis=1)
            y = pm.Categorical("y", logit_p=logits, **observe)
        else:
            predictor = X @ w if offset is None else X @ w + offset
            y = pm.Bernoulli("y", logit_p=_log_odds(predictor, link), **observe)
        if weights is not None:
            add_repeats("y", y, label, weights)
    return model


def _log_odds(predictor: Any, link: str) -> Any:
    if link == "logit":
        return predictor
    # The normal CDF itself rounds to one at 9, and the log density to minus infinity.
    normal = pm.Normal.dist()
    return pm.logcdf(normal, predictor) - pm.logcdf(normal, -predictor)
