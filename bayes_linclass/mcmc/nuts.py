"""NUTS on a twin, by nutpie, in coordinates whitened by a Laplace fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_linclass._progress import Progress
from bayes_linclass.mcmc.arviz_adapter import group_of
from bayes_linclass.mcmc.density import Density, Layout, compiled_density, initial_layout
from bayes_linclass.mcmc.twin import Twin
from bayes_linclass.solvers.density_laplace import NoMaximumError, find_maximum
from bayes_linclass.solvers.rows import Array
from bayes_linclass.solvers.threads import borrowed_threads

# Chains start this many approximate sd from the centre, so that R-hat can see a failure to mix.
OVERDISPERSION = 2.0
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True, eq=False)
class Chains:
    """Arrays by name, each beginning (chain, draw)."""

    variables: dict[str, Array]
    statistics: dict[str, Array]


def run_nuts(
    twin: Twin, draws: int, chains: int, tune: int, target_accept: float, seed: int
) -> Chains:
    if twin.whitening is None:
        layout, point = initial_layout(twin.model)
        density = compiled_density(layout, (twin.family, tuple(layout.shapes)))
        start = np.concatenate([np.ravel(twin.start.get(name, v)) for name, v in point.items()])
        centre, factor = _laplace_whitening(density, start)
    else:
        centre, factor = twin.whitening
        layout = Layout(twin.model, [centre.shape])
        density = compiled_density(layout, twin.family)
    transposed = np.ascontiguousarray(factor.T)

    def whitened(z: Array) -> tuple[float, Array]:
        # A linear change of variables has a constant Jacobian, so the target is unchanged.
        value, gradient = density(centre + z.dot(transposed))
        return value, transposed.dot(gradient)

    size = len(centre)
    compiled = from_pyfunc(
        size,
        lambda: whitened,
        lambda *seeds: lambda z: {"z": z},
        [np.dtype("float64")],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda s: OVERDISPERSION * np.random.default_rng(s).normal(size=size),
    )
    with borrowed_threads():
        trace = _sample(compiled, draws, chains, tune, target_accept, seed)
    flat = centre + trace["posterior"]["z"].to_numpy().reshape(-1, size) @ transposed
    free = [value.name for value in twin.model.value_vars]
    values = [flat] if list(twin.outputs) == free else layout.evaluate(twin.outputs, flat)
    statistics: Any = group_of(trace, "sample_stats")
    return Chains(
        {n: v.reshape(chains, draws, *v.shape[1:]) for n, v in zip(twin.outputs, values, strict=True)},
        {ours: statistics[theirs].to_numpy() for theirs, ours in STATISTICS.items()},
    )


def _laplace_whitening(density: Density, start: Array) -> tuple[Array, Array]:
    try:
        mode = find_maximum(lambda x: density(x)[0], start, lambda x: density(x)[1])
    except NoMaximumError:
        # Whitening only speeds the sampler up; its own adaptation takes over.
        return start, np.eye(len(start))
    return mode.point, mode.factor


def _sample(compiled: Any, draws: int, chains: int, tune: int, target_accept: float, seed: int) -> Any:
    finished = [0]

    def note(states: Any) -> None:
        finished[0] = sum(state.finished_draws for state in states)

    sampler = nutpie.sample(
        compiled,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=1,
        seed=seed,
        target_accept=target_accept,
        save_warmup=False,
        progress_bar=False,
        progress_callback=note,
        # Blocking, nutpie answers Ctrl-C with a shorter run that looks complete.
        blocking=False,
    )
    shown = 0
    try:
        with Progress("NUTS", "draws", chains * (tune + draws)) as progress:
            while True:
                try:
                    return sampler.wait(timeout=0.5)
                except TimeoutError:
                    progress.advance(finished[0] - shown)
                    shown = finished[0]
    except KeyboardInterrupt:
        sampler.cancel()
        raise
