"""Student-t slopes: each is Gaussian given its own variance, which is integrated out."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bayes_linclass._dialect import option
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.logs import log_student_t
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.terms.base import ScaledTerm


@dataclass(frozen=True, eq=False)
class StudentT(ScaledTerm):
    df: float
    lacks_moments: bool = False

    kind, phrase, dims = "student_t", "a Student-t prior", {"local_variance": "slope"}
    start = np.empty(0)

    def hyper(self, h: Array) -> Array:
        return h

    def obstacle(self, method: str) -> str | None:
        if method != "ep":
            return None
        return (
            "Expectation propagation needs a prior that is Gaussian given one scale, which a "
            f"Student-t prior is not. Use {option('method', 'auto')}."
        )

    def scales(self, variables: Draws) -> Array:
        return np.sqrt(variables["local_variance"])

    def log_prior(self, variables: Draws) -> Draws:
        law = stats.invgamma(self.df / 2, scale=self.df / 2)
        return {"local_variance": law.logpdf(variables["local_variance"])}

    def variables(
        self, hyper: Array, squares: Array, n_sets: int, rng: np.random.Generator | None
    ) -> Draws:
        """The typical ones give the Gaussian that has this prior's gradient, and lies below it."""
        degrees = self.df + n_sets
        drawn = rng.chisquare(degrees, squares.shape) if rng else degrees
        return {"local_variance": (self.df + squares) / drawn}

    def log_density(self, hyper: Array, squares: Array, n_sets: int) -> Array:
        return (log_student_t(squares, self.df, n_sets) + n_sets * np.log(2 * np.pi) / 2).sum(-1)

    def tail_weight(self, n_sets: int) -> float:
        return 2 / (self.df + n_sets)

    def centring(self, share: Array) -> Array:
        """Over a scale with so long a tail, the likelihood's edge would be a wall to NUTS."""
        return np.ones(len(share))

    @property
    def constants(self) -> dict[str, Array]:
        return {"df": np.array([self.df])}
