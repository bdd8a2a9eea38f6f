"""The regularised horseshoe (Piironen and Vehtari, 2017)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import gammainccinv, ndtr

from bayes_linclass._dialect import option
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD
from bayes_linclass.regression.terms.base import Frozen, ScaledTerm

# The shape and scale of the inverse-gamma prior of the slab.
SLAB = 2.0


@dataclass(frozen=True, eq=False)
class Horseshoe(ScaledTerm):
    """`width` is that of the global scale's prior."""

    width: float

    kind, phrase, is_hard = "horseshoe", "a horseshoe prior", True
    dims = {"global_scale": "shared", "slab_share": "shared", "local_scale": "slope"}

    @property
    def start(self) -> Array:
        return np.zeros(sum(self.lengths))

    def hyper(self, h: Array) -> Array:
        overall, slab, local = np.split(ndtr(h), [1, 2], axis=-1)
        overall, local = np.tan(np.pi / 2 * overall), np.tan(np.pi / 2 * local)
        return np.concatenate([self.width * overall, SLAB / gammainccinv(SLAB, slab), local], -1)

    def obstacle(self, method: str) -> str | None:
        if method in ("chains", "nuts"):
            return None
        return (
            f"{option('method', method)} rests on a Gaussian, but the horseshoe gives each slope a "
            f"spike at zero and a long tail, which no Gaussian is near. Use "
            f"{option('method', 'auto')}, or a ridge prior."
        )

    def scales(self, variables: Draws) -> Array:
        overall, slab, local = (variables[name] for name in self.dims)
        return 1 / np.hypot(1 / (overall * local), 1 / (DEFAULT_SD * np.sqrt(slab)))

    def log_prior(self, variables: Draws) -> Draws:
        laws = stats.halfcauchy(0, self.width), stats.invgamma(SLAB, 0, SLAB), stats.halfcauchy()
        return {n: law.logpdf(variables[n]) for n, law in zip(self.dims, laws, strict=True)}

    def scales_with_gradient(self, logs: Array) -> tuple[Array, Callable[[Array], Array]]:
        of_spike, of_slab = np.exp(-2 * (logs[0] + logs[2:])), np.exp(-logs[1]) / DEFAULT_SD**2
        variances = np.reciprocal(of_spike + of_slab)

        def back(gradient: Array) -> Array:
            local = gradient * of_spike * variances
            overall = local.sum(axis=0, keepdims=True)
            return np.concatenate([overall, (gradient.sum(axis=0) - overall) / 2, local])

        return np.sqrt(variances), back

    def stand_in(self, slopes_at: Callable[[float], tuple[Array, Array]]) -> ScaledTerm:
        """Slopes that are clear under a wide prior are large, and the others small."""
        sizes, scores = slopes_at(DEFAULT_SD)
        centring = np.clip((scores - 3) / 3, 0, 1)
        values = np.array([self.width]), np.ones(1), np.maximum(centring * sizes / self.width, 1.0)
        typical = dict(zip(self.dims, values, strict=True))
        return Frozen(self.columns, self.scales(typical), typical, centring)

    @property
    def constants(self) -> dict[str, Array]:
        return {"global_width": np.array([self.width]), "slab_sd": np.array([DEFAULT_SD])}
