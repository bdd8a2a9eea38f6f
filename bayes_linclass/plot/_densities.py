"""Densities: of the classes, of Fisher's projection, and beside a Laplace approximation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import norm

from bayes_linclass.numerics.rows import Array
from bayes_linclass.plot import _style
from bayes_linclass.plot._data import Inputs, inputs_of
from bayes_linclass.plot._style import INK, PALE, axes_for, dashed, legend, literal, padded


def class_densities(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """A `GaussianClassifier`'s classes on one feature, or on two by their 50% and 95% contours."""
    inputs = inputs_of([model], X, y)
    points = inputs.points((1, 2))
    if np.shape(getattr(model, "means_", []))[1:] != points.shape[1:]:
        raise ValueError("This figure needs a GaussianClassifier on one or two plain columns.")
    ax, means, covariances = axes_for(ax), model.means_, model.covariances_
    if points.shape[1] == 1:
        sds = np.sqrt(covariances[:, 0, 0])
        _curves(ax, inputs, points[:, 0], model.classes_, model.class_prior_, means[:, 0], sds)
        ax.set_xlabel(literal(inputs.frame.columns[0]))
    else:
        inputs.scatter(ax, points, model.classes_)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            _style.ellipses(ax, mean, covariance, k, None)
    legend(ax)
    return ax


def fisher_projection(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The rows on Fisher's direction, with each class's Gaussian and the threshold (4.1.4).

    With more than two classes, the rows on the two leading directions.
    """
    if not hasattr(model, "directions_"):
        raise ValueError("This figure needs a fitted FisherDiscriminant.")
    inputs, ax = inputs_of([model], X, y), axes_for(ax)
    projected = np.asarray(model.transform(inputs.like_the_data(inputs.frame, model)))
    if projected.shape[1] > 1:
        inputs.scatter(ax, projected[:, :2], model.classes_)
        ax.set(xlabel="first direction", ylabel="second direction")
    else:
        _curves(ax, inputs, projected[:, 0], model.classes_, *model._fit.projected)
        if len(model.classes_) == 2:
            ax.axvline(model.threshold_, color=INK, label=f"threshold {model.threshold_:.3g}")
        ax.set_xlabel("projection on Fisher's direction")
    legend(ax)
    return ax


def laplace(approximation: Any, *, width: float = 4.0, ax: Axes | None = None) -> Axes:
    """A density of one or two variables with what `blc.laplace` made of it, to `width` sd."""
    mean, sd, names = approximation.mean, approximation.sd, approximation.names
    if len(mean) > 2:
        raise ValueError(f"This figure needs a density of one or two variables, not {len(mean)}.")
    ax, steps = axes_for(ax), np.linspace(-1, 1, 401 if len(mean) == 1 else 81)
    mesh = np.meshgrid(*(mean[:, None] + width * sd[:, None] * steps))
    with np.errstate(all="ignore"):
        logs = np.array(
            [approximation._log_density(p) for p in np.reshape(mesh, (len(mean), -1)).T]
        )
    height = np.nan_to_num(np.exp(logs - np.nanmax(logs))).reshape(mesh[0].shape)
    if len(mean) == 1:
        x = mesh[0]
        ax.fill_between(x, height / np.trapezoid(height, x), color=PALE, label="density")
        ax.plot(x, norm.pdf(x, mean[0], sd[0]), label="Laplace", **dashed(0))
        ax.set(xlabel=literal(names[0]), ylabel="density", ylim=(0, None))
    else:
        mass_contours(ax, mesh, height, "density")
        _style.ellipses(ax, mean, approximation.cov, 0, "Laplace")
        ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    legend(ax)
    return ax


def mass_levels(height: Array) -> Array:
    """The heights above which 95% and half of a gridded density lie."""
    ordered = np.sort(height.ravel())
    return ordered[np.searchsorted(np.cumsum(ordered) / ordered.sum(), [0.05, 0.5])]


def mass_contours(ax: Axes, mesh: Any, height: Array, label: str) -> None:
    levels = np.unique([*mass_levels(height), 1.01 * height.max()])
    ax.contourf(*mesh, height, levels, colors=["#e4e4e4", "#b4b4b4"])
    ax.fill([], [], color="#b4b4b4", label=f"{label}: 50% and 95%")


def _curves(
    ax: Axes, inputs: Inputs, values: Array, classes: Array, shares: Array, means: Array, sds: Array
) -> None:
    x, edges = np.linspace(*padded(values, 0.15), 300), np.histogram_bin_edges(values, 30)
    for k, label in enumerate(classes):
        if inputs.labels is not None:
            counts = np.histogram(values[inputs.labels == label], edges)[0]
            height = shares[k] * counts / max(counts.sum(), 1) / np.diff(edges)
            ax.stairs(height, edges, fill=True, color=_style.colour(k), alpha=0.25)
        if sds[k] > 0:
            curve = shares[k] * norm.pdf(x, means[k], sds[k])
            ax.plot(x, curve, label=literal(label), **dashed(k))
    ax.set(ylabel="density × class probability", ylim=(0, None))
