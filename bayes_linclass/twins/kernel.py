"""A twin's log density and gradient, compiled by Numba once for each family of models."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.compile import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import PatternNodeRewriter, in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, io_toposort
from pytensor.tensor.rewriting.math import local_mul_specialize
from pytensor.tensor.sort import SortOp

from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.callbacks import density_callback
from bayes_linclass.twins.density import Layout, stabilised
from bayes_linclass.twins.evaluation import without_advice, without_c

# A Bernoulli's log density works out both outcomes for every row, and then picks one.
ONE_OUTCOME = PatternNodeRewriter(
    (pt.switch, "label", (pt.neg, (pt.softplus, "yes")), (pt.neg, (pt.softplus, "no"))),
    (pt.neg, (pt.softplus, (pt.switch, "label", "yes", "no"))),
    allow_multiple_clients=True,
)


@node_rewriter([SortOp])
def already_sorted(graph: Any, node: Any) -> list[Any]:
    """A twin sorts only cutpoints, which their transform has put in order. Numba would take a
    quarter of a minute to compile it."""
    return [node.inputs[0]]


@dataclass(frozen=True, eq=False)
class Kernel:
    """`prepare` turns the model's data called `names` into the arrays that `callback` reads."""

    callback: Any
    prepare: Any
    names: list[str]
    dtypes: list[str]

    @without_c()
    def arrays(self, model: Any) -> list[Array]:
        sources = {**model.dim_lengths, **model.named_vars}
        prepared = self.prepare(*(sources[name].get_value(borrow=True) for name in self.names))
        # The callback reads bare memory, so the types must be the ones that it was compiled for.
        return [np.asarray(a, dtype, "C") for a, dtype in zip(prepared, self.dtypes, strict=True)]


_kernels: dict[Hashable, Kernel] = {}


@without_c()
def kernel_of(layout: Layout, family: Hashable) -> Kernel:
    """The data are arguments of the compiled code, and so is the length of a free vector."""
    key = family, tuple(shape for shape in layout.shapes if len(shape) != 1)
    if key not in _kernels:
        with without_advice():
            _kernels[key] = _compiled(layout)
    return _kernels[key]


def _compiled(layout: Layout) -> Kernel:
    values = dict(zip(layout.model.value_vars, layout.shapes, strict=True))
    free = [value if value.ndim == 1 else pt.dvector() for value in values]
    swaps = {
        value: value.type.filter_variable(vector.reshape(values[value]))
        for value, vector in zip(values, free, strict=True)
        if vector is not value
    }
    log_density = _lean(clone_replace(layout.model.logp(), swaps))
    outputs = [log_density, *pt.grad(log_density, free)]
    shared = [v for v in graph_inputs(outputs) if isinstance(v, SharedVariable)]
    fixed = _of_the_data_alone(outputs, free, shared)
    function = _function([*free, *fixed], outputs, "NUMBA")
    kinds = [(each.dtype, each.ndim) for each in fixed]
    callback = density_callback(function.vm.jit_fn, len(free), kinds)
    prepare = _function(shared, fixed, "FAST_COMPILE")
    return Kernel(callback, prepare, [each.name for each in shared], [each.dtype for each in fixed])


def _lean(log_density: Any) -> Any:
    # A twin's parameters are valid by construction, and checking them is a pass over the rows.
    unchecked = in2out(local_remove_check_parameter, already_sorted)
    log_density = stabilised(rewrite_graph(log_density, include=(), custom_rewrite=unchecked))
    # The first of these writes PyMC 5's factor of -1 as the negation that the second looks for.
    shorter = in2out(local_mul_specialize, ONE_OUTCOME)
    return rewrite_graph(log_density, include=(), custom_rewrite=shorter)


def _function(inputs: list[Any], outputs: list[Any], mode: str) -> Any:
    """Its inputs may be data, or any other part of the graph."""
    arguments = [each.type() for each in inputs]
    outputs = clone_replace(outputs, dict(zip(inputs, arguments, strict=True)))
    return pytensor.function(arguments, outputs, mode=mode, on_unused_input="ignore")


def _of_the_data_alone(outputs: list[Any], free: list[Any], data: list[Any]) -> list[Any]:
    """The largest such parts of the graph. NumPy works them out once for each run, so Numba need
    not compile them, nor the sampler repeat them."""
    moving, known, found = set(free), set(data), []
    for node in io_toposort([*free, *data], outputs):
        if not moving.isdisjoint(node.inputs):
            moving.update(node.outputs)
            found += [_untransposed(each) for each in node.inputs if each in known]
        elif not known.isdisjoint(node.inputs):
            known.update(node.outputs)
    return list(dict.fromkeys(found + [each for each in outputs if each in known]))


def _untransposed(variable: Any) -> Any:
    """Worked out ahead, a transpose would be a second copy of the rows."""
    while variable.owner and getattr(variable.owner.op, "new_order", None) == (1, 0):
        variable = variable.owner.inputs[0]
    return variable
