"""Draws that the user brings. Other names, shapes or scales are explained, never guessed at."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_linclass._checks import listing
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.fits.sampling import Run
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.arviz_adapter import Axis, group_of

FEWEST_DRAWS = 8
# The least and the most that each of our bounded variables can be.
BOUNDS = {
    "group_cor": (-1.0, 1.0),
    "class_probability": (0.0, 1.0),
    "state_probability": (0.0, 1.0),
}
BOUNDS |= dict.fromkeys(["group_sd", "variance"], (0.0, np.inf))
OTHER_SCALE = "They may be on a transformed scale. Give them in the model's own units."


def given_run(fit: BayesianFit, given: Any) -> Run:
    """From an ArviZ container, or an array of coefficients."""
    axes = {
        name: [Axis(dim, len(fit.coords[dim]), fit.coords[dim]) for dim in dims]
        for name, dims in fit.dims.items()
    }
    if isinstance(given, np.ndarray) and not (fit.generative or fit.schema.groups):
        chains = {"w": _checked("w", given[None] if given.ndim == 2 else given, axes["w"])}
    else:
        chains = chains_of(given, axes)
    for name, values in chains.items():
        low, high = BOUNDS.get(name, (-np.inf, np.inf))
        # Rounding can take a correlation just past one.
        if values.min() < low - 1e-9 or values.max() > high + 1e-9:
            raise ValueError(
                f"The draws of {name!r} run from {values.min():.3g} to {values.max():.3g}, and "
                f"must lie between {low:g} and {high:g}. {OTHER_SCALE}"
            )
    if (count := len(fit.schema.cutpoint_names)) and (np.diff(chains["w"][..., :count]) < 0).any():
        raise ValueError(f"The draws of the cutpoints in 'w' are out of order. {OTHER_SCALE}")
    return run_of(given, chains, fit.flatten)


def posterior_of(given: Any) -> Any:
    posterior = group_of(given, "posterior")
    if not hasattr(posterior, "data_vars"):
        is_variational = type(given).__module__.startswith("pymc.variational")
        cure = " Call its sample(4000) to get them." if is_variational else ""
        raise TypeError(
            "Draws must be what sample() or pm.sample() returns, with a posterior group, "
            f"not a {type(given).__name__}.{cure}"
        )
    return posterior


def chains_of(given: Any, axes: Mapping[str, Sequence[Axis]]) -> Draws:
    """(chain, draw, ...) values of these variables, with labelled axes in the model's order."""
    posterior = posterior_of(given)
    return {
        name: _checked(name, _variable(posterior, name, own), own) for name, own in axes.items()
    }


def run_of(given: Any, chains: Draws, flatten: Callable[[Draws], Array]) -> Run:
    container = None if isinstance(given, np.ndarray) else given
    stats = group_of(container, "sample_stats")
    names = [name for name in ("diverging", "energy") if stats is not None and name in stats]
    draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in chains.items()}
    statistics = {name: stats[name].to_numpy() for name in names}
    return Run(draws, flatten(draws), len(next(iter(chains.values()))), statistics, container)


def _variable(posterior: Any, name: str, axes: Sequence[Axis]) -> Array:
    if name not in posterior:
        missing = f"The draws have no variable {name!r}, only {listing(posterior.data_vars)}."
        if any(str(n).startswith(f"{name}_") and str(n).endswith("__") for n in posterior):
            raise ValueError(
                f"{missing} They are on PyMC's transformed scale: give {name!r} itself."
            )
        raise ValueError(
            f"{missing} Draw them from this model, or from its to_pymc(), and keep the "
            "deterministic variables."
        )
    if not {"chain", "draw"} <= set(posterior[name].dims):
        raise ValueError(
            f"The draws of {name!r} have the dimensions {listing(posterior[name].dims)}, and need "
            "'chain' and 'draw' among them."
        )
    variable, dims = posterior[name].transpose("chain", "draw", ...), [axis.name for axis in axes]
    if set(dims) == set(variable.dims[2:]):
        variable = variable.transpose("chain", "draw", *dims)
    for dim, axis in zip(variable.dims[2:], axes, strict=False):
        theirs = variable[dim].to_numpy()
        labels, ours = [str(label) for label in theirs.tolist()], list(axis.labels)
        if labels == ours or not ours or _is_a_count(theirs, dim, axis):
            continue
        if sorted(labels) != sorted(ours):
            raise ValueError(
                f"The draws are of another model: their {dim!r} is {listing(labels)}, and this "
                f"model's is {listing(ours)}."
            )
        places = {label: place for place, label in enumerate(labels)}
        variable = variable.isel({dim: [places[label] for label in ours]})
    return variable.to_numpy()


def _is_a_count(labels: Array, dim: str, axis: Axis) -> bool:
    """ArviZ numbers an axis that has no labels, and those numbers say nothing of the order."""
    numbered = labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))
    return numbered and not (dim == axis.name and sorted(map(str, labels)) == sorted(axis.labels))


def _checked(name: str, values: Array, axes: Sequence[Axis]) -> Array:
    shape = tuple(axis.length for axis in axes)
    if values.ndim < 2 or values.shape[2:] != shape or values.shape[1] < FEWEST_DRAWS:
        raise ValueError(
            f"The draws of {name!r} have shape {values.shape}. This model needs chains, at "
            f"least {FEWEST_DRAWS} draws in each, and then {shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"The draws of {name!r} hold NaN or infinite values. Sample again.")
    return values.astype(np.float64, copy=False)
