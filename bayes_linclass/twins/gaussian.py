"""Gaussian (or Student-t) class-conditional densities as a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.twins.pieces import add_repeats, assembled, observe_labels
from bayes_linclass.twins.twin import Labels


def gaussian_model(
    rows: Rows, units: Standardiser, coords: dict, prior: Any, labels: Labels, student_t: Any
) -> Any:
    """The prior, a `NormalInverseWishart`, is on standardised columns; the rest is in raw units."""
    with pm.Model(coords=coords) as model:
        X = pm.Data("X", rows.dense(), dims=("row", "feature"))
        weights = None if rows.weights is None else pm.Data("weight", rows.weights, dims="row")
        label = observe_labels(rows.target, weights, *labels)
        centre, scale = pm.Data("centre", units.centre), pm.Data("scale", units.scale)
        build = _independent_features if prior.diagonal else _correlated_features
        x = build(X, label, centre, scale, prior, student_t)
        if weights is not None:
            add_repeats("x", x, X, weights)
    return model


def _independent_features(
    X: Any, label: Any, centre: Any, scale: Any, prior: Any, student_t: float | None
) -> Any:
    dims = ("class", "feature")
    half_scale = pm.Data("prior_scale", prior.scale) / 2
    variance = pm.InverseGamma("standard_variance", prior.degrees[0] / 2, half_scale, dims=dims)
    standard = pm.Normal("standard_mean", 0, pt.sqrt(variance / prior.strength[0]), dims=dims)
    mean = pm.Deterministic("mean", centre + scale * standard, dims=dims)
    sigma = pt.sqrt(pm.Deterministic("variance", scale**2 * variance, dims=dims))[label]
    options = {"mu": mean[label], "sigma": sigma, "observed": X, "dims": ("row", "feature")}
    return (
        pm.Normal("x", **options) if student_t is None else pm.StudentT("x", student_t, **options)
    )


def _correlated_features(
    X: Any, label: Any, centre: Any, scale: Any, prior: Any, student_t: float | None
) -> Any:
    """Bartlett's construction: the precision is root @ root.T, with a lower triangular root."""
    groups, d = prior.scale.shape[:2]
    axis, (below, left) = np.arange(d), np.tril_indices(d, -1)
    squares = pm.ChiSquared("bartlett_diagonal", prior.degrees[0] - axis, shape=(groups, d))
    places = np.arange(groups * d * d).reshape(groups, d, d)
    pieces = [(pt.sqrt(squares), places[:, axis, axis])]
    if d > 1:
        normals = pm.Normal("bartlett_below", shape=(groups, len(below)))
        pieces.append((normals, places[:, below, left]))
    bartlett = assembled(pieces, places.shape, 0.0)
    root = bartlett / pt.sqrt(pm.Data("prior_scale", prior.scale[0].diagonal()))[:, None]
    root = root[0] if groups == 1 else root

    shape, cell, known = prior.location.shape, ("class", "feature"), np.sqrt(prior.strength[0])
    options: Any = {"degrees": None, "shape": shape, "dims": cell}
    standard = _elliptical("standard_mean", pt.zeros(shape), root * known, **options)
    mean = pm.Deterministic("mean", centre + scale * standard, dims=cell)
    inverse = pt.linalg.inv(root) * scale
    dims = ("class",) * (groups > 1) + ("feature", "other_feature")
    pm.Deterministic("covariance", inverse.mT @ inverse, dims=dims)
    raw_root = root / scale[:, None]
    by_row = raw_root if groups == 1 else raw_root[label]
    return _elliptical("x", mean[label], by_row, student_t, observed=X, dims=("row", "feature"))


def _elliptical(name: str, mean: Any, root: Any, degrees: float | None, **options: Any) -> Any:
    """A normal or Student-t vector given the root of its precision, so nothing is factorised."""

    def logp(value: Any, mean: Any, root: Any) -> Any:
        d = value.shape[-1]
        distance = (((value - mean)[..., None] * root).sum(axis=-2) ** 2).sum(axis=-1)
        log_determinant = pt.log((root * pt.eye(d)).sum(axis=-1)).sum(axis=-1)
        if degrees is None:
            return log_determinant - (distance + d * np.log(2 * np.pi)) / 2
        constant = pt.gammaln((degrees + d) / 2) - pt.gammaln(np.float64(degrees / 2))
        constant -= d * np.log(degrees * np.pi) / 2
        return log_determinant + constant - (degrees + d) / 2 * pt.log1p(distance / degrees)

    def random(mean: Array, root: Array, rng: Any = None, size: Any = None) -> Array:
        shape = mean.shape if size is None else (*size, mean.shape[-1])
        noise = rng.standard_normal(shape)
        if degrees is not None:
            noise /= np.sqrt(rng.chisquare(degrees, (*shape[:-1], 1)) / degrees)
        return mean + np.linalg.solve(root.swapaxes(-1, -2), noise[..., None])[..., 0]

    def support_point(rv: Any, size: Any, mean: Any, root: Any) -> Any:
        return mean

    functions = {"logp": logp, "random": random, "support_point": support_point}
    return pm.CustomDist(name, mean, root, signature="(d),(d,d)->(d)", **functions, **options)
