"""All that we ask of ArviZ, the same on 0.23 and on 1.x."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass._exclusive import exclusive
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.loading import importing

NEW_GENERATION = int(version("arviz").split(".")[0]) >= 1
RANK_DRAWS = 1_000

# A variable's dimensions and its values.
Variables = Mapping[str, tuple[Sequence[str], Array]]


class Axis(NamedTuple):
    """Of a variable, after chain and draw. One with no `name` has no `labels` either."""

    name: str | None
    length: int
    labels: Sequence[str] = ()


@cache
def _arviz() -> Any:
    with importing():
        import arviz

    return arviz


def _array_stats() -> Any:
    """The part of ArviZ that a default fit uses. It loads sooner, and writes no cache."""
    with exclusive():
        from arviz_stats.base import array_stats

    return array_stats


def container(
    groups: Mapping[str, Variables],
    coords: Mapping[str, Sequence[Any]],
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """The installed ArviZ's own container: `InferenceData` or a `DataTree`."""
    import xarray as xr

    datasets = {}
    for group, variables in groups.items():
        dataset = xr.Dataset({name: (list(d), values) for name, (d, values) in variables.items()})
        labels = {d: coords.get(str(d), np.arange(size)) for d, size in dataset.sizes.items()}
        datasets[group] = dataset.assign_coords(labels).assign_attrs(attrs or {})
    if NEW_GENERATION:
        return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs)} | datasets)
    return _arviz().InferenceData(attrs=dict(attrs or {}), **datasets)


def group_of(draws: Any, name: str) -> Any:
    try:
        group = draws[name]
    except (KeyError, TypeError, IndexError):
        return None
    return group.to_dataset() if hasattr(type(group), "children") else group


def stated_seconds(draws: Any) -> float:
    """The time that `pm.sample` notes in its container, or NaN."""
    attributes = getattr(group_of(draws, "posterior"), "attrs", {})
    return float(attributes.get("sampling_time", np.nan))


def smooth_log_weights(log_ratios: Array) -> tuple[Array, float]:
    """Pareto-smoothed log weights that sum to one, and the tail's shape k."""
    log_ratios = log_ratios - log_ratios.max()
    raw = log_ratios - np.log(np.exp(log_ratios).sum())
    tail = np.sort(log_ratios)[-int(min(len(raw) / 5, 3 * np.sqrt(len(raw)))) :]
    if tail[len(tail) // 4] > -1e-8:
        # The largest weights are equal, so they are bounded and there is no tail to fit.
        return raw, -np.inf
    with exclusive(), np.errstate(all="ignore"):
        # It expects log likelihoods, and negates them.
        smoothed, shape = _array_stats().psislw(-log_ratios)
    if not np.isfinite(shape) or np.isnan(smoothed).any():
        return raw, np.inf
    return np.asarray(smoothed), float(shape)


def chain_diagnostics(draws: Array) -> dict[str, Array]:
    """R-hat, effective sizes and the mean's MCSE for (chain, draw, parameter) values."""
    import xarray as xr

    # ArviZ takes values that span less than 1e-15 for constants, whatever their units.
    sd = np.maximum(draws.std(axis=(0, 1)), np.finfo(np.float64).tiny)
    dataset = xr.Dataset({"x": (["chain", "draw", "parameter"], draws / sd)})
    if len(draws) == 1:
        halves = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
        return chain_diagnostics(halves)
    with exclusive(), np.errstate(all="ignore"):
        return {
            "r_hat": _arviz().rhat(dataset, method="rank")["x"].to_numpy(),
            "ess_bulk": _arviz().ess(dataset, method="bulk")["x"].to_numpy(),
            "ess_tail": _arviz().ess(dataset, method="tail", prob=(0.05, 0.95))["x"].to_numpy(),
            "mcse_mean": _arviz().mcse(dataset, method="mean")["x"].to_numpy() * sd,
        }


def short_chain_diagnostics(values: Array, n_starts: int) -> dict[str, Array]:
    """The nested R-hat (Margossian et al., 2024) and effective sizes of (parameter, chain, draw)
    values. Chains that share a start are next to one another."""
    starts, stats = np.arange(values.shape[1]) * n_starts // values.shape[1], _array_stats()
    with exclusive(), np.errstate(all="ignore"):
        values = values / values.std(axis=(1, 2), keepdims=True)
        return {
            "r_hat": stats.rhat_nested(values, starts),
            "ess_bulk": stats.ess(values, method="bulk"),
            "ess_tail": stats.ess(values, method="tail", prob=(0.05, 0.95)),
        }


def monte_carlo_error(values: Array, of: str | float) -> Array:
    """Of the "mean", the "sd" or a quantile, of (parameter, chain, draw) values."""
    method, level = (of, None) if isinstance(of, str) else ("quantile", of)
    with exclusive(), np.errstate(all="ignore"):
        return _array_stats().mcse(values, method=method, prob=level)


def bfmi(energy: Array) -> Array:
    return np.asarray(_array_stats().bfmi(energy))


def rank_figure(draws: Array, names: Sequence[str]) -> Any:
    """ArviZ's rank plot of (chain, draw, parameter) values, a panel for each."""
    # On 1.x its envelope takes seconds for each thousand draws.
    draws = draws[:, :: -(-draws.shape[1] // RANK_DRAWS)]
    variables = {f"p{j}": (["chain", "draw"], draws[..., j]) for j in range(len(names))}
    data, columns = container({"posterior": variables}, {}), min(len(names), 3)
    rows = -(-len(names) // columns)
    size = (3.2 * columns, 2.4 * rows)
    if NEW_GENERATION:
        options = {"figsize": size, "layout": "constrained"}
        plot = _arviz().plot_rank(
            data, backend="matplotlib", col_wrap=columns, figure_kwargs=options
        )
    else:
        plot = _arviz().plot_rank(data, grid=(rows, columns), figsize=size, show=False)
    figure = _figure(plot)
    for axes, name in zip(figure.axes, names, strict=False):
        axes.set_title(name, fontsize=10)
        axes.tick_params(labelsize=9)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(9)
    figure.set_layout_engine("constrained")
    return figure


def energy_figure(energy: Array) -> Any:
    data = container({"sample_stats": {"energy": (["chain", "draw"], energy)}}, {})
    if NEW_GENERATION:
        options = {"figsize": (8, 3), "layout": "constrained"}
        return _figure(_arviz().plot_energy(data, backend="matplotlib", figure_kwargs=options))
    return _figure(_arviz().plot_energy(data, figsize=(8, 3), textsize=10, show=False))


def _figure(plot: Any) -> Any:
    return plot.viz["figure"].item() if NEW_GENERATION else np.ravel(plot)[0].figure
