"""All that we know of nutpie's insides: its record of a compiled model, and its raw trace.

`nutpie.compile_pymc_model` writes the number of parameters into its code, and takes seconds to do
so again for another. So we fill the record ourselves, which is why nutpie's releases are bounded.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_linclass._exclusive import exclusive
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.callbacks import Table, draw_callback

STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}


def compiled_model(density: Any, table: Table, size: int, start: Callable[[int], Array]) -> Any:
    """`start` gives a chain's first point from its seed."""
    with exclusive():
        keep = draw_callback()
    # The fields that sampling does not read differ between releases.
    record = dict.fromkeys(field.name for field in fields(CompiledPyMCModel)) | {
        "compiled_logp_func": density,
        "compiled_expand_func": keep,
        "initial_point_func": start,
        "user_data": table.addresses,
        # The sampler holds the record, and so the arrays, for as long as a chain can read them.
        "shared_data": table,
        "shape_info": (["z"], [slice(size)], [(size,)]),
        "n_expanded": size,
        "_n_dim": size,
    }
    return CompiledPyMCModel(**record)


def after_tuning(trace: Any, draws: int) -> tuple[Array, dict[str, Array]]:
    """The points with the chains end to end, and (chain, draw) statistics by ArviZ's names."""
    points, statistics = trace.get_arrow_trace()
    return (
        _column(points, "z", draws).reshape(len(points) * draws, -1),
        {ours: _column(statistics, theirs, draws) for theirs, ours in STATISTICS.items()},
    )


def _column(chains: list[Any], name: str, draws: int) -> Array:
    columns = [pyarrow.array(chain.column(name))[-draws:] for chain in chains]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.stack([column.to_numpy(zero_copy_only=False) for column in flat])
