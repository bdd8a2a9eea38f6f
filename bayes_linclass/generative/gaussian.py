"""Gaussian class-conditional densities (Bishop 4.2.1), by maximum likelihood (4.2.2) or exactly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats

from bayes_linclass import _limits
from bayes_linclass._checks import counted, listing
from bayes_linclass._dialect import option
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.base import Discriminants
from bayes_linclass.fits.bayesian import twin_rows
from bayes_linclass.generative import wishart
from bayes_linclass.generative.densities import Gaussians, linear_weights
from bayes_linclass.generative.fit import GenerativeFit, Shared
from bayes_linclass.generative.wishart import ColumnPrior
from bayes_linclass.numerics.class_moments import ClassMoments, class_moments
from bayes_linclass.numerics.draws import AtDraws, Draws
from bayes_linclass.numerics.rank import RANK_TOLERANCE, spectrum
from bayes_linclass.numerics.rows import Array, Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.twins.twin import Twin

FORMS = {
    "shared": "one shared covariance",
    "per_class": "a covariance for each class",
    "diagonal": "a diagonal covariance for each class",
}


@dataclass(frozen=True, eq=False)
class GaussianFit(GenerativeFit):
    """`student_t` gives the twin, and only the twin, heavy-tailed classes."""

    standardiser: Standardiser
    moments: ClassMoments
    prior_scale: float
    column_prior: ColumnPrior
    student_t: float | None = None

    @property
    def model_name(self) -> str:
        return f"Gaussian classes with {FORMS[self.moments.form]}"

    @property
    def class_counts(self) -> Array:
        return self.moments.counts

    @property
    def features(self) -> list[str]:
        return unique_names(self.schema.encoder.names)

    @cached_property
    def prior(self) -> wishart.NormalInverseWishart:
        self.require_posterior()
        return self.column_prior.in_full(self.moments.form, len(self.class_counts))

    @cached_property
    def posterior(self) -> wishart.NormalInverseWishart:
        return self.prior.updated(self.moments)

    @cached_property
    def estimate(self) -> Gaussians:
        """On standardised columns: the posterior mean, or the maximum-likelihood estimate."""
        if self.method.has_posterior:
            return self.posterior.expected
        counts = self.moments.scatter_counts
        covariances = (self.moments.scatter.T / np.where(counts > 0, counts, 1.0)).T
        for group, covariance in enumerate(covariances):
            self._require_full_rank(covariance, group)
        return Gaussians(self.moments.means[None], covariances[None])

    def _require_full_rank(self, covariance: Array, group: int) -> None:
        if self.moments.form == "diagonal":
            columns = np.flatnonzero(covariance <= RANK_TOLERANCE)
        else:
            columns = spectrum(covariance, 1.0).dependent_columns
        if not len(columns):
            return
        whose, where = "The shared covariance", "within every class"
        if self.moments.form != "shared":
            size = counted(self.class_counts[group], "sample")
            label = listing(self.schema.classes[[group]])
            whose, where = f"The covariance of class {label} ({size})", "within that class"
        names = listing(self.features[j] for j in columns)
        raise ValueError(
            f"{whose} is singular: {where}, the columns {names} are constant or linearly "
            f"dependent, so maximum likelihood has no answer. Use {option('method', 'bayes')}, "
            "which needs no more rows, or remove a column."
        )

    @property
    def discriminants(self) -> Discriminants:
        if self.moments.form != "shared":
            raise AttributeError("The boundary is linear only with covariance='shared'.")
        weights = linear_weights(self.estimate, np.log(self.class_probabilities))
        return Discriminants(self.schema, self.standardiser, weights)

    def at_scale(self, scale: float) -> Self:
        prior = default_column_prior(self.moments)
        return replace(self, prior_scale=1.0, column_prior=prior).widened(scale)

    def widened(self, factor: float) -> Self:
        prior = self.column_prior._replace(variances=factor**2 * self.column_prior.variances)
        return replace(self, prior_scale=self.prior_scale * factor, column_prior=prior)

    def updated(self, design: Design) -> Self:
        """With a further batch of rows."""
        old = self.moments
        new = class_moments(design.rows, self.standardiser, len(old.counts), old.form)
        standardiser, moments = old.merged(new).restandardised(self.standardiser)
        return replace(self, standardiser=standardiser, moments=moments)

    def describe_prior(self) -> str:
        multiple = "" if self.prior_scale == 1 else f"{self.prior_scale:.3g} times "
        return (
            "Prior: a weak normal-inverse-Wishart, which expects each column's sd within a class "
            f"to be {multiple}the pooled one. {super().describe_prior()}"
        )

    @property
    def log_evidence(self) -> float:
        jacobian = float(self.class_counts.sum() * np.log(self.standardiser.scale).sum())
        return wishart.log_evidence(self.prior, self.moments) - jacobian + super().log_evidence

    @property
    def names(self) -> list[str]:
        cells = [f"{label}, {name}" for label in self.schema.class_names for name in self.features]
        spreads = self.features if self.moments.form == "shared" else cells
        return [*(f"mean[{c}]" for c in cells), *(f"sd[{c}]" for c in spreads), *super().names]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        cell, matrix = ("class", "feature"), ("class", "feature", "other_feature")
        spread = {"diagonal": cell, "shared": matrix[1:]}.get(self.moments.form, matrix)
        return {"mean": cell, self._spread: spread} | super().dims

    @property
    def _spread(self) -> str:
        return "variance" if self.moments.form == "diagonal" else "covariance"

    @property
    def coords(self) -> dict[str, list[str]]:
        features = self.features
        return {"class": self.schema.class_names, "feature": features, "other_feature": features}

    @property
    def attributes(self) -> dict[str, Any]:
        return super().attributes | ({"student_t": self.student_t} if self.student_t else {})

    @property
    def width(self) -> int:
        return self.moments.means.size

    @property
    def predictive_width(self) -> int:
        shared = self.moments.form == "shared"
        return sum(self.moments.means.shape) if shared else self.width

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        means, sds = (v * self.standardiser.scale for v in self.posterior.marginals(probabilities))
        means[np.arange(len(means)) != 1] += self.standardiser.centre
        values = np.hstack([means.reshape(len(means), -1), sds.reshape(len(sds), -1)])
        return self.with_class_marginals(values, probabilities)

    def flatten(self, draws: Draws) -> Array:
        # Sds, because in a small class a variance's tail is too heavy for its moments to settle.
        own = draws["variance"] if "variance" in draws else draws["covariance"].diagonal(0, -2, -1)
        return self.side_by_side(draws, draws["mean"], np.sqrt(own))

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        densities = (self.prior if prior else self.posterior).draw(size, rng)
        return self.in_raw_units(densities) | super().draw(size, rng, prior)

    def density_estimate(self) -> Draws:
        return self.in_raw_units(self.estimate)

    def in_raw_units(self, densities: Gaussians) -> Draws:
        means = self.standardiser.centre + densities.means * self.standardiser.scale
        spreads = densities.covariances * self._squared_units
        shared = self.moments.form == "shared"
        return {"mean": means, self._spread: spreads[:, 0] if shared else spreads}

    def density_at(self, draws: Draws) -> AtDraws:
        densities = self._standardised(draws)
        jacobian = np.log(self.standardiser.scale).sum()
        return lambda block: densities.log_density(self._columns(block), self.student_t) - jacobian

    def density_predictive(self, block: Rows) -> Array:
        if self.method.has_posterior:
            return self.posterior.log_predictive(self._columns(block))
        if self.moments.form != "shared":
            return self.estimate.log_density(self._columns(block))[:, 0]
        weights = linear_weights(self.estimate, np.zeros(len(self.class_counts)))
        return self.standardiser.at(block).apply(self.standardiser.affine(weights))

    def density_held_out(self, block: Rows) -> Array:
        x, share = self._columns(block), block.left_out_share
        return self.posterior.log_predictive_without(x, block.target, share)

    def density_gain(self, block: Rows, added: Array) -> Array:
        return self.posterior.log_gain(self._columns(block), added)

    def simulate(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows and class codes from the predictive distribution."""
        codes = rng.choice(len(self.class_counts), size, p=self.class_probabilities)
        if self.method.has_posterior:
            x = self.posterior.draw_rows(codes, rng)
        else:
            x = self.estimate.draw(codes, rng)
        return self.standardiser.centre + x * self.standardiser.scale, codes

    def pymc_model(self, design: Design) -> Any:
        rows, priors = self._twin_rows(design), (self.prior, self.label_prior)
        from bayes_linclass.twins.gaussian import gaussian_model

        return gaussian_model(rows, self.standardiser, self.coords, *priors, self.student_t)

    def twin(self, design: Design) -> Twin:
        rows = self._twin_rows(design)
        if self.student_t is None:
            from bayes_linclass.twins.flat_gaussian import gaussian_twin

            return gaussian_twin(rows, self.standardiser, self.prior, self.label_prior)
        constants = self.student_t, self.concentration, self.column_prior[1:]
        family = ("student_t", self.moments.form, self._learned, rows.weights is None, constants)
        start = {"standard_mean": self.posterior.location}
        return Twin(self.pymc_model(design), family, tuple(self.dims), start=start)

    def _twin_rows(self, design: Design) -> Rows:
        return twin_rows(design, self.moments.means.size + self.moments.scatter.size // 2)

    @property
    def prior_data(self) -> dict[str, Array]:
        scale = self.prior.scale
        return {"prior_scale": scale if self.prior.diagonal else scale[0].diagonal()}

    def further_variables(self, draws: Draws) -> Draws:
        densities = self._standardised(draws)
        free = {"standard_mean": densities.means}
        if densities.diagonal:
            return free | {"standard_variance": densities.covariances}
        root = np.linalg.cholesky(densities.roots.swapaxes(-1, -2) @ densities.roots)
        bartlett = root * np.sqrt(self.prior_data["prior_scale"])[:, None]
        free["bartlett_diagonal"] = bartlett.diagonal(0, -2, -1) ** 2
        below, left = np.tril_indices(len(self.features), -1)
        return free | ({"bartlett_below": bartlett[..., below, left]} if len(below) else {})

    def log_prior(self, draws: Draws) -> Draws:
        prior, free = self.prior, self.further_variables(draws)
        densities, degrees, strength = (
            self._standardised(draws),
            prior.degrees[0],
            prior.strength[0],
        )
        if prior.diagonal:
            variances = free["standard_variance"]
            found = {
                "standard_variance": stats.invgamma.logpdf(
                    variances, degrees / 2, 0, prior.scale / 2
                ),
                "standard_mean": stats.norm.logpdf(
                    densities.means, 0, np.sqrt(variances / strength)
                ),
            }
            return found | super().log_prior(draws)
        squares = free["bartlett_diagonal"]
        found = {
            "bartlett_diagonal": stats.chi2.logpdf(squares, degrees - np.arange(squares.shape[-1]))
        }
        if "bartlett_below" in free:
            found["bartlett_below"] = stats.norm.logpdf(free["bartlett_below"])
        # A class's mean is Gaussian around zero, so this is the density of zero around the mean.
        narrowed = Gaussians(densities.means, densities.covariances / strength)
        found["standard_mean"] = narrowed.log_density(np.zeros((1, len(self.features))))[..., 0].T
        return found | super().log_prior(draws)

    def _standardised(self, draws: Draws) -> Gaussians:
        spreads = draws[self._spread] / self._squared_units
        return Gaussians(
            (draws["mean"] - self.standardiser.centre) / self.standardiser.scale,
            spreads[:, None] if self.moments.form == "shared" else spreads,
        )

    @property
    def _squared_units(self) -> Array:
        scale = self.standardiser.scale
        return scale**2 if self.moments.form == "diagonal" else np.outer(scale, scale)

    def _columns(self, block: Rows) -> Array:
        # Column by column in memory, where NumPy's loops are long and products need no transpose.
        columns = np.subtract(block.dense(), self.standardiser.centre, order="F")
        columns *= 1 / self.standardiser.scale
        return columns


def default_column_prior(moments: ClassMoments) -> ColumnPrior:
    return wishart.weakest_prior(moments.form, moments.pooled_variance + wishart.VARIANCE_FLOOR)


def fit_gaussian(design: Design, form: str, shared: Shared) -> GaussianFit:
    n_classes = len(design.schema.classes)
    if form == "per_class":
        cure = f"Use {option('covariance', 'shared')} or {option('covariance', 'diagonal')}."
        size = n_classes * len(design.mean) ** 2
        _limits.require(size, _limits.DENSITY_PARAMETERS, "numbers in the covariances", cure)
    moments = class_moments(design.rows, design.standardiser, n_classes, form)
    statistics = design.standardiser, moments, 1.0, default_column_prior(moments)
    return GaussianFit(*shared, *statistics)
