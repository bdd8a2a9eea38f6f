"""NUTS on a twin, by nutpie, in coordinates whitened by a Laplace fit."""

from dataclasses import fields
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_linclass._exclusive import exclusive
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.density_laplace import NoMaximumError, find_maximum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.twins.callbacks import Table, draw_callback, in_python
from bayes_linclass.twins.density import Density, Layout, initial_layout
from bayes_linclass.twins.kernel import kernel_of
from bayes_linclass.twins.twin import Twin
from bayes_linclass.twins.whitening import Whitening, unwhitened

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


def run_nuts(
    twin: Twin, draws: int, chains: int, tune: int, target_accept: float, seed: int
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
    # A linear change of variables has a constant Jacobian, so the target is unchanged.
    table = Table(whitening, layout.lengths, data)
    compiled = _for_nutpie(kernel.callback, table, size)
    with borrowed_threads() as threads:
        sampler = nutpie.sample(
            compiled,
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
        kept, statistics = _wait_for(sampler, table, chains * (tune + draws)).get_arrow_trace()
    flat = whitening.centre + whitening.spread(_column(kept, "z", draws).reshape(-1, size))
    free = [value.name for value in twin.model.value_vars]
    values = (
        layout.split(flat) if list(twin.outputs) == free else layout.evaluate(twin.outputs, flat)
    )
    return (
        dict(zip(twin.outputs, values, strict=True)),
        {ours: _column(statistics, theirs, draws) for theirs, ours in STATISTICS.items()},
    )


def _laplace_whitening(density: Density, start: Array) -> Whitening:
    try:
        mode = find_maximum(lambda x: density(x)[0], start, lambda x: density(x)[1])
    except NoMaximumError:
        # Whitening only speeds the sampler up; its own adaptation takes over.
        return unwhitened(start)
    return Whitening(mode.point, mode.factor.T)


def _for_nutpie(density: Any, table: Table, size: int) -> Any:
    """The record that `nutpie.compile_pymc_model` would make, with our callbacks in it."""
    with exclusive():
        keep = draw_callback()
    # The fields that sampling does not read differ between releases.
    record = dict.fromkeys(field.name for field in fields(CompiledPyMCModel)) | {
        "compiled_logp_func": density,
        "compiled_expand_func": keep,
        "initial_point_func": lambda s: OVERDISPERSION * np.random.default_rng(s).normal(size=size),
        "user_data": table.addresses,
        # The sampler holds the record, and so the arrays, for as long as a chain can read them.
        "shared_data": table,
        "shape_info": (["z"], [slice(size)], [(size,)]),
        "n_expanded": size,
        "_n_dim": size,
    }
    return CompiledPyMCModel(**record)


def _wait_for(sampler: Any, table: Table, total: int) -> Any:
    try:
        with progress_bar("NUTS", "draws", total) as progress:
            while True:
                try:
                    return sampler.wait(timeout=0.5)
                except TimeoutError:
                    progress.update(table.finished - progress.n)
    except KeyboardInterrupt:
        sampler.cancel()
        raise


def _column(chains: list[Any], name: str, draws: int) -> Array:
    """A row for each of these Arrow batches, without its tuning steps."""
    columns = [pyarrow.array(chain.column(name))[-draws:] for chain in chains]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.stack([column.to_numpy(zero_copy_only=False) for column in flat])
