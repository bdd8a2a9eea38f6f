"""How far a Laplace posterior is from the true one, estimated in one pass without sampling.

The approximation replaces each row's log likelihood by a quadratic. For most rows the next
derivatives tell what that misses. The few whose predictors are uncertain go to `uncertain_rows`.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linclass.numerics.rows import Array, Rows, Terms
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.inference.sketch import PROBES, sketched
from bayes_linclass.regression.inference.uncertain_rows import UncertainRows, condensed, corrections
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.regression.likelihoods.quadrature import normal_rule
from bayes_linclass.regression.protocols import Linear

# Estimated errors within which Laplace is taken as it is: a margin inside the "good" band.
SMALL_MEAN_ERROR, SMALL_SD_ERROR = 0.08, 0.05
# The variance of a predictor past which the third derivative no longer speaks for its row.
WIDE = 0.25
# A row is left to that derivative if its risk is below this, were every row a copy of it.
NEGLIGIBLE = 1e-3
# Numbers held for the wide rows, at most; the rows most at risk come first.
CELLS = 2**22
# An error, in sd, that is poor beyond doubt, and the operations spent on refining such a one.
PLAINLY_POOR, EFFORT = 0.7, 2e7
# Up to this variance a screening pass does not follow which sds a row affects, and charges all.
SLIGHT = 0.08
# Columns of a product of two large matrices that are held at once.
STRIP = 400


@dataclass(frozen=True, eq=False)
class LaplaceError:
    """`shift` moves the mode towards the mean. The errors are per raw coefficient, in its sd.

    `gap_error` is the worst among the gaps between cutpoints. A rare class's probability rests on
    its gap, which can be far surer than either cutpoint.
    """

    shift: Array
    mean_error: Array
    sd_error: Array
    gap_error: float | None = None

    @property
    def worst_mean(self) -> float:
        return float(np.maximum(self.mean_error.max(), self.gap_error or 0.0))

    @property
    def is_small(self) -> bool:
        return self.worst_mean <= SMALL_MEAN_ERROR and self.sd_error.max() <= SMALL_SD_ERROR


def laplace_error(
    objective: Objective,
    laplace: GaussianPosterior,
    total_weight: float,
    rough: bool = False,
    at_the_mode: bool = True,
) -> LaplaceError:
    """`rough` is for screening many rows: it costs about two gradients, and no Gram product.

    Off the mode, the shift includes the step that the gradient there calls for.
    """
    source, likelihood = objective.rows, objective.likelihood
    moments = sketched(laplace, source) if rough else laplace.predictor_moments(source)
    predictors, precision = laplace.predictors, laplace.precision
    size, length = likelihood.n_predictors, len(laplace.location)
    each = size * max(normal_rule(min(size, 2))[0].shape[1], length)
    quota = CELLS / each / source.n_rows
    width = 2 * PROBES * size if rough else laplace.width(source.is_sparse)

    def of_each_row(part: Rows) -> Array:
        mean, covariance = moments(part)
        pull = likelihood.skew(mean, part.target, covariance) / 2
        steepness = likelihood.steepness(mean, part.target) ** 2
        variance = np.einsum("kkn->kn", covariance).max(axis=0) * steepness
        risk = _risk(likelihood, mean, covariance, steepness, np.flatnonzero(variance > WIDE / 4))
        return np.vstack([mean, pull, variance, risk])

    def terms(block: Rows) -> Terms:
        # A Gram product wants long blocks, and the covariances of many classes want short ones.
        at, figures = predictors.at(block), block.alone().collect(of_each_row, width)
        mean, pull, (variance, risk) = figures[:size], figures[size:-2], figures[-2:]
        wide = np.flatnonzero(risk * total_weight > NEGLIGIBLE)
        wide = wide[np.argsort(-block.weighted(risk)[wide])[: int(quota * block.n_rows) + 1]]
        found, pull[:, wide] = [(block.take(wide), mean[:, wide].T)] if len(wide) else [], 0.0
        if not at_the_mode:
            pull += likelihood.slope(mean, block.target)
        # The fourth derivative is of the order of the second, so averaging a row's curvature over
        # the posterior changes it by about half its predictor's variance, at most. Quadrature
        # sees to that in wide rows, but not to how they act in pairs with more than two classes.
        variance[wide] = np.minimum(variance[wide], 2.0) * (1 - 1 / size) / 2
        if not rough:
            return at.gradient(pull), found, change_of_curvature(block, mean, variance)
        rest = np.flatnonzero(variance > SLIGHT)
        excess = block.take(rest), mean[:, rest], variance[rest] - SLIGHT
        return at.gradient(pull), found, change_of_curvature(*excess) if len(rest) else 0.0

    def change_of_curvature(rows: Rows, mean: Array, variance: Array) -> Array:
        bend = likelihood.compact_curvature(mean, rows.target)
        return predictors.at(rows).curvature(bend * (variance / 2))

    pull, found, bound = source.sum(terms, objective.width)
    if not at_the_mode:
        pull = pull + objective.prior.gradient(laplace.location)
    mean, sd_error, sd = precision.loadings(pull), np.zeros(len(laplace.sd)), laplace.sd
    if found:
        loadings = precision.row_loadings(predictors)
        parts = (
            (
                rows.target,
                rows.frequencies,
                at_mode,
                loadings(predictors.at(rows)).transpose(2, 0, 1),
            )
            for rows, at_mode in found
        )
        wide = UncertainRows(*map(np.concatenate, zip(*parts, strict=True)))
        few, wide, unseen = condensed(likelihood, wide)
        mean, sd_error = _refined(few, wide, mean + unseen, lambda z: laplace.raw.spread(z) / sd)
    sd_error += rough * SLIGHT / 4
    if np.ndim(bound):
        # For sparse rows it has been worked out already.
        kept = precision.kept_covariance if source.is_sparse else precision.covariance
        response = predictors.to_raw(kept)
        response /= sd
        for strip in np.array_split(np.arange(len(sd)), length // STRIP + 1):
            part = response[:, strip[0] : strip[-1] + 1]
            sd_error[strip] += np.einsum("ij,ij->j", bound @ part, part) / 2
    shift, gap_error = precision.spread(mean), None
    if likelihood.ordered and size > 1:
        of_gaps = precision.transformed(lambda each: np.diff(each[..., :size])).sd
        gap_error = float(np.max(np.abs(np.diff(shift[:size])) / of_gaps))
    return LaplaceError(shift, np.abs(laplace.raw.spread(mean)) / sd, sd_error, gap_error)


def _refined(
    likelihood: Likelihood, rows: UncertainRows, pull: Array, unit: Linear
) -> tuple[Array, Array]:
    """The whitened mean and each sd's relative error. `unit` gives raw coefficients in sd."""
    # A sweep multiplies the loadings by a factor, and evaluates each predictor at many nodes.
    cost = (
        rows.loadings.size * len(pull)
        + rows.predictors.size * 30 * normal_rule(likelihood.n_predictors)[0].shape[1]
    )
    for sweep, (mean, precision) in enumerate(corrections(likelihood, rows, pull), start=1):  # noqa: B007
        if sweep * cost > EFFORT and np.abs(unit(mean)).max() > PLAINLY_POOR:
            break
    ratio = precision.transformed(unit).sd
    return mean, np.maximum(ratio, 1 / ratio) - 1


def _risk(
    likelihood: Likelihood, mean: Array, covariance: Array, steepness: Array, rows: Array
) -> Array:
    """For those rows, the chance of a pair of classes whose contrast is wide. Elsewhere 0."""
    risk = np.zeros(len(steepness))
    if not len(rows):
        return risk
    if len(rows) < len(risk):
        mean, covariance = mean[:, rows], covariance.take(rows, axis=2)
    chance, spread = likelihood.chances_and_contrasts(mean, covariance)
    spread *= steepness[rows].astype(spread.dtype)
    spread *= spread > WIDE
    pairs = np.einsum("kjn,jn->kn", np.minimum(spread, 4.0, out=spread), chance)
    risk[rows] = (chance * pairs).sum(axis=0)
    return risk
