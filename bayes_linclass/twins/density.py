"""A PyMC model's log density and gradient as a function of one flat vector."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.rewriting.math import log1p_neg_sigmoid

from bayes_linclass._checks import listing
from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.evaluation import Evaluator, without_c

Density = Callable[[Array], tuple[float, Array]]
# About how often a Laplace approximation asks for values, and for each variable for gradients.
VALUES, GRADIENTS = 6_000, 20


@dataclass(frozen=True, eq=False)
class Layout:
    """The model's free variables, on their unconstrained scale, laid end to end."""

    model: Any
    shapes: list[tuple[int, ...]]

    @property
    def lengths(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    @property
    def size(self) -> int:
        return sum(self.lengths)

    def split(self, flat: Any) -> list[Any]:
        """Of an array or a tensor, along its last axis."""
        ends = np.cumsum([0, *self.lengths])
        parts = (flat[..., first:last] for first, last in itertools.pairwise(ends))
        lead = tuple(flat.shape[:-1]) if flat.ndim > 1 else ()
        return [p.reshape((*lead, *shape)) for p, shape in zip(parts, self.shapes, strict=True)]

    def names(self) -> list[str]:
        names = []
        for rv, value, shape in zip(
            self.model.free_RVs, self.model.value_vars, self.shapes, strict=True
        ):
            dims = self.model.named_vars_to_dims.get(rv.name) or (None,) * len(shape)
            labels = [
                self.model.coords.get(dim) or range(n) for dim, n in zip(dims, shape, strict=False)
            ]
            for index in np.ndindex(shape):
                where = ", ".join(str(labels[axis][i]) for axis, i in enumerate(index))
                names.append(f"{value.name}[{where}]" if shape else value.name)
        return names

    @without_c()
    def evaluate(self, names: Sequence[str], flat: Array) -> list[Array]:
        """Named variables at each of (S, size) points."""
        outputs = self.model.replace_rvs_by_values([self.model[name] for name in names])
        stacks = [pt.tensor(shape=(None, *value.type.shape)) for value in self.model.value_vars]
        batched = vectorize_graph(outputs, dict(zip(self.model.value_vars, stacks, strict=True)))
        function = pytensor.function(stacks, batched, mode="FAST_COMPILE", on_unused_input="ignore")
        return function(*self.split(flat))


@without_c()
def initial_layout(model: Any, start: Any = None) -> tuple[Layout, dict[str, Array]]:
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise ValueError(
            f"The model's free variables must all be continuous, and {listing(discrete)} is not. "
            "Sum it out, as with pm.Mixture, or fix it with pm.do."
        )
    if not model.free_RVs:
        raise ValueError("The model has no free variable, so it has no posterior. Add a prior.")
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        for name in start or {}:
            if name not in model.named_vars:
                raise ValueError(f"The start names {name!r}, which is no variable of the model.")
        point = make_initial_point_fn(model=model, overrides=start, return_transformed=True)(0)
    return Layout(model, [point[value.name].shape for value in model.value_vars]), point


def _of_a_point(layout: Layout, outputs: list[Any]) -> tuple[Any, list[Any]]:
    flat = pt.dvector("flat")
    parts = zip(layout.model.value_vars, layout.split(flat), strict=True)
    swaps = {value: value.type.filter_variable(part.astype(value.dtype)) for value, part in parts}
    return flat, graph_replace(outputs, swaps, strict=False)


@without_c()
def interpreted(layout: Layout, outputs: list[Any]) -> Callable[[Array], list[Array]]:
    """Outputs that depend on the value variables, as a function of one point."""
    flat, outputs = _of_a_point(layout, outputs)
    return Evaluator([flat], outputs, VALUES)


@without_c()
def interpreted_log_density(layout: Layout) -> Callable[[Array], float]:
    function = interpreted(layout, [stabilised(layout.model.logp())])
    return lambda point: float(function(point)[0])


@without_c()
def interpreted_density(layout: Layout) -> Density:
    flat, (log_density,) = _of_a_point(layout, [layout.model.logp()])
    log_density = stabilised(log_density)
    function = Evaluator([flat], [log_density, pt.grad(log_density, flat)], GRADIENTS * layout.size)

    def density(point: Array) -> tuple[float, Array]:
        value, gradient = function(point)
        return float(value), gradient

    return density


def stabilised(log_density: Any) -> Any:
    """In the form whose gradient is to be taken."""
    # PyMC 5 makes this rewrite too late, and a row with log odds past 37 gets a NaN gradient.
    stable = rewrite_graph(log_density, include=(), custom_rewrite=in2out(log1p_neg_sigmoid))
    return rewrite_pregrad(stable)
