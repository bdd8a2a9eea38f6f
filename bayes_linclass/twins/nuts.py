"""NUTS on a twin, by nutpie, in coordinates whitened by a Laplace fit."""

from typing import Any

import numpy as np
import nutpie

from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.density_laplace import NoMaximumError, find_maximum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.callbacks import Table, in_python
from bayes_linclass.twins.density import Density, Layout, initial_layout
from bayes_linclass.twins.kernel import kernel_of
from bayes_linclass.twins.nutpie_adapter import after_tuning, compiled_model
from bayes_linclass.twins.twin import Twin
from bayes_linclass.twins.whitening import Whitening, unwhitened

# Chains start this many approximate sd from the centre, so that R-hat can see a failure to mix.
OVERDISPERSION = 2.0


def run_nuts(
    twin: Twin, draws: int, chains: int, tune: int, target_accept: float, seed: int, threads: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The twin's outputs with the chains end to end, and (chain, draw) sampler statistics."""
    if twin.whitening is None:
        layout, point = initial_layout(twin.model)
    else:
        layout = Layout(twin.model, [(n,) for n in twin.lengths or twin.whitening.centre.shape])
    kernel, size = kernel_of(layout, twin.family), layout.size
    data, whitening = kernel.arrays(twin.model), twin.whitening
    if whitening is None:
        start = np.concatenate([np.ravel(twin.start.get(name, v)) for name, v in point.items()])
        table = Table(unwhitened(np.zeros(size)), layout.lengths, data)
        whitening = _laplace_whitening(in_python(kernel.callback, table), start)

    def first_point(stream: int) -> Array:
        return OVERDISPERSION * np.random.default_rng(stream).normal(size=size)

    # A linear change of variables has a constant Jacobian, so the target is unchanged.
    table = Table(whitening, layout.lengths, data)
    sampler = nutpie.sample(
        compiled_model(kernel.callback, table, size, first_point),
        draws=draws,
        tune=tune,
        chains=chains,
        cores=min(threads, chains),
        seed=seed,
        target_accept=target_accept,
        progress_bar=False,
        return_raw_trace=True,
        # Blocking, nutpie answers Ctrl-C with a shorter run that looks complete.
        blocking=False,
    )
    normals, statistics = after_tuning(wait_for(sampler, table, chains * (tune + draws)), draws)
    flat = whitening.centre + whitening.spread(normals)
    free = [value.name for value in twin.model.value_vars]
    values = (
        layout.split(flat) if list(twin.outputs) == free else layout.evaluate(twin.outputs, flat)
    )
    return dict(zip(twin.outputs, values, strict=True)), statistics


def _laplace_whitening(density: Density, start: Array) -> Whitening:
    try:
        mode = find_maximum(lambda x: density(x)[0], start, lambda x: density(x)[1])
    except NoMaximumError:
        # Whitening only speeds the sampler up; its own adaptation takes over.
        return unwhitened(start)
    return Whitening(mode.point, mode.factor.T)


def wait_for(sampler: Any, table: Table | None = None, total: int | None = None) -> Any:
    """Without a table that counts the draws, the bar shows only the time."""
    try:
        with progress_bar("NUTS", "draws", total) as progress:
            while True:
                try:
                    return sampler.wait(timeout=0.5)
                except TimeoutError:
                    progress.update(0 if table is None else table.finished - progress.n)
    except KeyboardInterrupt:
        sampler.cancel()
        raise
