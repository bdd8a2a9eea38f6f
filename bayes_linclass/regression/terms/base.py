"""What a term must say: the prior of its part of theta, given its own hyperparameters.

The solvers work with h, which is standard normal under the prior: each hyperparameter is its
prior's quantile there. In h the posterior has Gaussian tails even if a scale may be zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import log_ndtr

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array

# Nearer to zero, a scale would make a covariance singular.
LEAST_SCALE = 1e-10
STEP = 1e-7


class Term(ABC):
    """`kind` names its twin and its place in a saved file. A fit's title calls it `phrase`."""

    kind: ClassVar[str]
    phrase: ClassVar[str]

    @property
    @abstractmethod
    def start(self) -> Array:
        """The h at which the search for the mode begins."""

    @property
    def information(self) -> Array:
        """A guess at the posterior precision of each entry of h, for the search's first step."""
        return np.full(len(self.start), 2.0)

    @abstractmethod
    def hyper(self, h: Array) -> Array:
        """From (..., H) normal scores, its hyperparameters in the units that are reported."""

    def obstacle(self, method: str) -> str | None:
        """Why that method cannot fit it, and the cure."""
        return None


@dataclass(frozen=True, eq=False)
class ScaledTerm(Term):
    """It multiplies the prior sds of some `columns`, whose slopes are independent around zero.

    A column's scale serves all classes, so that none is special. `dims` has its variables in the
    twin, which are positive: each is "shared" by the columns, or has an entry for each "slope",
    unless the term says otherwise in `lengths`.
    Below, `squares` are the columns' squared slopes in units of those sds, summed over `n_sets`.
    """

    columns: Array

    dims: ClassVar[dict[str, str]]
    # Whether NUTS needs small steps for it.
    is_hard = False
    # Whether the posterior may have no finite variance.
    lacks_moments = False

    @property
    def lengths(self) -> list[int]:
        return [1 if dim == "shared" else len(self.columns) for dim in self.dims.values()]

    @abstractmethod
    def scales(self, variables: Draws) -> Array:
        """The (..., 1) or (..., columns) multiples of the sds."""

    @abstractmethod
    def log_prior(self, variables: Draws) -> Draws:
        """Of each entry of its variables."""

    def variables(
        self, hyper: Array, squares: Array, n_sets: int, rng: np.random.Generator | None
    ) -> Draws:
        """By name. Any that it integrates out are drawn, or without `rng` are typical ones."""
        parts = np.split(hyper, np.cumsum(self.lengths)[:-1], axis=-1)
        return dict(zip(self.dims, parts, strict=True))

    @property
    def pieces(self) -> Sequence["ScaledTerm"]:
        """Terms that make it up, in the order of h. Chains move each one's slopes together."""
        return [self]

    def scales_with_gradient(self, logs: Array) -> tuple[Array, Callable[[Array], Array]]:
        """From (H, S) logarithms of its hyperparameters, the (1 or columns, S) scales; and from a
        gradient in their logarithms, the one in `logs`. Unless a term knows better, by differences.
        """
        steps = STEP * np.eye(len(logs) + 1, len(logs), -1)[:, None]
        hyper, squares = np.exp(logs.T + steps), np.zeros(len(self.columns))
        scales = self.scales(self.variables(hyper, squares, 0, None))
        slopes = np.log(scales[1:] / scales[0]) / STEP
        return scales[0].T.astype(logs.dtype), partial(np.einsum, "hsc,cs->hs", slopes)

    def log_density(self, hyper: Array, squares: Array, n_sets: int) -> Array:
        """Of its slopes, less the log normaliser that they have where every scale is 1."""
        scales = self.scales(self.variables(hyper, squares, n_sets, None))
        logs = n_sets * len(self.columns) * np.log(scales).mean(axis=-1)
        return -np.einsum("...c,...c->...", squares, scales**-2.0) / 2 - logs

    def tail_weight(self, n_sets: int) -> float:
        """Zero if its slopes are Gaussian given h. Otherwise, with g the gradient of one column's
        log density, the curvature is less than its typical Gaussian's by this times g @ g.T."""
        return 0.0

    def centring(self, share: Array) -> Array:
        """Whether the twin's free variable is each slope (1), that over its scale (0), or between.

        NUTS does best with the `share` of the slope's prior variance that the rows remove.
        """
        return share

    def stand_in(self, slopes_at: Callable[[float], tuple[Array, Array]]) -> "ScaledTerm":
        """One that Laplace's method can fit, to start chains from. `slopes_at` fits the model with
        one scale for all columns, and gives each slope's size over its prior and posterior sd."""
        return self

    @property
    def constants(self) -> dict[str, Array]:
        """What its twin is told."""
        return {}


@dataclass(frozen=True, eq=False)
class Frozen(ScaledTerm):
    """Fixed scales in the place of a term's, with the `typical` variables that give them."""

    fixed: Array
    typical: Draws
    own_centring: Array

    start = np.empty(0)

    def hyper(self, h: Array) -> Array:
        return h

    def scales(self, variables: Draws) -> Array:
        return self.fixed

    def log_prior(self, variables: Draws) -> Draws:
        return {}

    def variables(
        self, hyper: Array, squares: Array, n_sets: int, rng: np.random.Generator | None
    ) -> Draws:
        return {n: np.tile(v, (*squares.shape[:-1], 1)) for n, v in self.typical.items()}

    def centring(self, share: Array) -> Array:
        return self.own_centring


def exponential_at(h: Array) -> Array:
    """The quantile of an exponential with mean 1, at these normal scores."""
    return np.maximum(-log_ndtr(-h), LEAST_SCALE)
