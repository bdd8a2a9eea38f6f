"""What the twin is told of such a prior, and its free variables as functions of ours."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.protocols import PredictorMap
from bayes_linclass.shrinkage.posterior import Mixture
from bayes_linclass.shrinkage.priors import ScaleMixture, StudentT
from bayes_linclass.shrinkage.problem import Typical
from bayes_linclass.twins.whitening import Whitening

# About the posterior sd of the logarithm of a scale that the rows say little of.
LOG_SD = 0.7


@dataclass(frozen=True, eq=False)
class TwinSpace:
    """Its variables are any intercept or cutpoints, the hyperparameters, and the slopes' scores."""

    prior: ScaleMixture
    predictors: PredictorMap
    centring: Array

    @property
    def is_ordered(self) -> bool:
        return self.prior.base.kind == "ordered"

    @property
    def data(self) -> dict[str, Array]:
        prior, by, count = self.prior, self.predictors.standardiser, self.prior.n_fixed
        data = {"slope_sd": prior.spread.sds[count:] / by.scale, "centring": self.centring}
        if count:
            name = "cutpoint" if self.is_ordered else "intercept"
            data[f"{name}_mean"], data[f"{name}_sd"] = (
                prior.base.mean[:count],
                prior.spread.sds[:count],
            )
            data["column_mean"] = by.centre
        return data | prior.constants

    @property
    def lengths(self) -> tuple[int, ...]:
        prior, n_sets = self.prior, self.prior.spread.n_sets
        return tuple(
            filter(None, [prior.n_fixed * n_sets, *prior.lengths, prior.n_slopes * n_sets])
        )

    def variables(self, theta: Array, hyper: Array) -> Draws:
        prior, size = self.prior, len(theta)
        fixed, slopes = np.split(prior.whitened(theta), [prior.n_fixed], axis=2)
        free = {"intercept_score": fixed.reshape(size, -1)} if prior.n_fixed else {}
        if self.is_ordered:
            free = {"centred_cutpoint": theta[:, : prior.n_fixed]}
        scores = slopes * (prior.scales(hyper) ** (self.centring - 1))[:, None]
        return free | prior.named(hyper) | {"slope_score": scores.reshape(size, -1)}

    def flat(self, theta: Array, hyper: Array) -> Array:
        """On their unconstrained scale, end to end."""
        free = self.variables(theta, hyper) | self.prior.named(np.log(hyper))
        if self.is_ordered:
            free["centred_cutpoint"] = self.predictors.unconstrained(theta)[:, : self.prior.n_fixed]
        if isinstance(self.prior, StudentT):
            free["slope_score"] = np.arcsinh(free["slope_score"])
        return np.hstack(list(free.values()))

    def bridged(self, theta: Array, hyper: Array) -> Array:
        """Coordinates in which the posterior is not far from Gaussian, for bridge sampling."""
        return np.hstack([theta * self._factors(hyper), np.log(hyper)])

    def unbridged(self, points: Array) -> tuple[Array, Array]:
        """Theta, and the log prior density of the points."""
        scaled, logs = np.split(points, [len(self.prior.base.mean)], axis=1)
        factors = self._factors(hyper := np.exp(logs))
        theta = scaled / factors
        return theta, self.prior.log_density(theta, hyper) - np.log(factors).sum(axis=1)

    def whitening(self, typical: Typical, mixture: Mixture | None) -> Whitening:
        mode, hyper, step = typical.gaussian.location, typical.hyper[None], 1e-6
        centre, moves = (
            self.flat(mode[None], hyper),
            typical.gaussian.precision.spread(np.eye(len(mode))),
        )
        of_theta = (self.flat(mode + step * moves, hyper.repeat(len(mode), axis=0)) - centre) / step
        if mixture is None:
            before = self.prior.n_fixed * self.prior.spread.n_sets
            of_hyper = block_diag(np.zeros((0, before)), LOG_SD * np.eye(hyper.size))
            of_hyper = np.pad(of_hyper, ((0, 0), (0, centre.size - of_hyper.shape[1])))
        else:
            points = self.flat(np.array([c.location for c in mixture.components]), mixture.hyper)
            logs = np.log(mixture.hyper[:, 0]) - mixture.weights @ np.log(mixture.hyper[:, 0])
            of_hyper = mixture.weights * logs @ points / np.sqrt(mixture.weights @ logs**2)
        return Whitening(centre[0], np.vstack([of_theta, of_hyper]))

    def _factors(self, hyper: Array) -> Array:
        factors = self.prior.per_entry(self.prior.scales(hyper) ** (self.centring - 1))
        return np.tile(factors, self.prior.spread.n_sets)
