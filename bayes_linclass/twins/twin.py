"""What the sampler needs to know of a twin."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from bayes_linclass.numerics.rows import Array
from bayes_linclass.twins.whitening import Whitening

# The counts of the Dirichlet prior of the class probabilities, and their values if fixed.
Labels = tuple[Array, Array | None]


@dataclass(frozen=True, eq=False)
class Twin:
    """Models with equal `family` differ only in their data, so they share compiled code.

    `whitening` is of the free variables, unconstrained and end to end. Without one it is found by
    Laplace's method, from `start`.
    """

    model: Any
    family: Hashable
    outputs: tuple[str, ...]
    whitening: Whitening | None = None
    start: dict[str, Array] = field(default_factory=dict)
    # With a whitening, the length of each free variable if there are several.
    lengths: tuple[int, ...] = ()
    # Floors under the sampler's usual settings, for a posterior that is known to need them.
    least_accept: float = 0.0
    least_tune: int = 0
    # From its outputs and a generator to the fit's own draws, where the two differ.
    lifted: Callable[[dict[str, Array], Any], dict[str, Array]] | None = None
