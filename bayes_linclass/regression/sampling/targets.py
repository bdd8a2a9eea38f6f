"""A posterior for importance sampling: of theta alone, or of h and then theta given h."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import DensePrecision
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.inference.conditional import Conditional
from bayes_linclass.regression.inference.costs import seconds_given_h, seconds_per_draw
from bayes_linclass.regression.inference.expansion import Quadratic
from bayes_linclass.regression.inference.heavy_tails import stretched
from bayes_linclass.regression.inference.laplace_error import laplace_error
from bayes_linclass.regression.inference.nested import Nested
from bayes_linclass.regression.inference.objective import Objective
from bayes_linclass.regression.model import Model, log_normal
from bayes_linclass.regression.sampling.given_h import Refactorised, Rescaled
from bayes_linclass.regression.sampling.importance import (
    PILOT_DRAWS,
    ImportanceSample,
    Sampler,
    Target,
    Weighed,
)
from bayes_linclass.regression.sampling.proposals import PairedProposal, Proposal

# From this many coefficients, a proposal uses one node alone.
MANY = 500
# Of a scale, past which it has a long tail. An exponential's is 9.
MOST_KURTOSIS = 12
# With log weights that vary this much, one draw in ten million is effective.
MOST_LOG_SD = 4.0


@dataclass(frozen=True, eq=False)
class OfTheta(Target):
    """Without hyperparameters, the scores are theta itself, but for any heavy tails."""

    objective: Objective
    model: Model
    gaussian: GaussianPosterior

    @property
    def seconds_per_draw(self) -> float:
        return seconds_per_draw(self.objective)

    def start(self, sampler: Sampler) -> ImportanceSample:
        """The proposal is refitted to its own weighted draws while that helps."""
        dimension = self.model.columns.size
        # With fewer degrees, the draws' radii would vary far more than the posterior's.
        degrees = max(30.0, dimension / 2)
        first = Proposal(self.gaussian.location, self.gaussian.precision, degrees)
        best = latest = sampler.fresh(first, PILOT_DRAWS)
        for _ in range(min(4, self.most_draws // (4 * PILOT_DRAWS))):
            # With far fewer effective draws than coefficients, a refit would change nothing.
            if _merit(best) > 0.6 or latest.ess < dimension / 100:
                break
            moved = latest.proposal.towards(latest.moments, latest.ess)
            moved = replace(moved, degrees=float(np.clip(dimension + 2, 5, degrees)))
            latest = sampler.fresh(moved, 2 * PILOT_DRAWS)
            best = max(best, latest, key=_merit)
            if best is not latest and dimension**2 > latest.size:
                # These draws can say little of the covariance, so the next refit would be alike.
                break
        return best

    def weigh(self, scores: Array, log_density: Array, sampler: Sampler, room: int) -> Weighed:
        theta, nothing = scores.copy() if self.model.has_heavy_tails else scores, scores[:, :0]
        log_joint = stretched(self.model, self.gaussian.location, theta)
        log_joint += self.model.log_density(theta, nothing) + self.objective.log_likelihood(theta)
        return Weighed(log_joint, nothing, theta, nothing)


@dataclass(frozen=True, eq=False)
class OverH(Target):
    """The scores are normal ones of h and of the coefficients. Pairs of them share their h.

    With `at_modes`, the nodes' Gaussians are Laplace's, and have yet to be moved to the means.
    """

    conditional: Conditional
    model: Model
    nested: Nested
    total_weight: float
    at_modes: bool = field(default=False, kw_only=True)

    @property
    def seconds_per_draw(self) -> float:
        return seconds_per_draw(self._objective) + seconds_given_h(self.model)

    @cached_property
    def first_guess(self) -> PairedProposal:
        (mean, root), count = self.nested.moments, self.model.columns.size
        location, spread = np.append(mean, np.zeros(count)), block_diag(root, np.eye(count))
        guess = PairedProposal(
            location, DensePrecision(spread), max(100, 2 * count), 12, n_h=len(mean)
        )
        return replace(guess, wide_every=2, wide_scale=1.5) if self.has_a_long_tail else guess

    @property
    def has_a_long_tail(self) -> bool:
        """As where a few levels are alike: rare large sds then supply most of the variance."""
        if self.model.groups is None and self.model.smooths:
            # Their nodes are too few to measure a kurtosis.
            return False
        hyper, weights = self.model.hyper(self.nested.points), self.nested.weights
        layout = self.model.layout
        hyper = np.delete(hyper, slice(layout.n_sds, layout.n_variation), axis=1)
        squares = (hyper - weights @ hyper) ** 2
        return bool((weights @ squares**2 / (weights @ squares) ** 2).max() > MOST_KURTOSIS)

    @cached_property
    def obstacle(self) -> str | None:
        centre, model = self.nested.centre, self.model
        if model.groups or min(model.columns.size, self.conditional.rows.n_rows) < MANY:
            return None
        normals = np.random.default_rng(0).standard_normal((100, model.columns.size))
        theta = centre.gaussian.location + centre.gaussian.precision.spread(normals)
        logs = self.log_likelihood(theta) + model.log_density(theta, model.hyper(centre.h))
        spread = np.std(logs - log_normal(normals))
        return f"its log weights would have an sd of {spread:.0f}" if spread > MOST_LOG_SD else None

    def start(self, sampler: Sampler) -> ImportanceSample:
        return sampler.fresh(self.first_guess, PILOT_DRAWS)

    def weigh(self, scores: Array, log_density: Array, sampler: Sampler, room: int) -> Weighed:
        _, (log_prior, hyper, theta, own) = self.proposed(scores, sampler.rng)
        return Weighed(log_prior + self.log_likelihood(theta), hyper, theta, own)

    def log_likelihood(self, theta: Array) -> Array:
        return self._objective.log_likelihood(theta)

    def proposed(self, scores: Array, rng: np.random.Generator) -> tuple[Array, Weighed]:
        """h and the rest of theta, with the log density of the scores under their prior alone.

        The effects of any smaller factors have no scores, and are drawn anew.
        """
        model, layout, size = self.model, self.model.layout, len(scores)
        of_h, of_coefficients = np.split(scores, [model.n_hyper], axis=1)
        h, log_prior = self.nested.to_h(of_h)
        half = _stratified_normals(size // 2, layout.n_effects - layout.n_own, rng)[:, None]
        normals, hyper = (half * [[1], [-1]]).reshape(size, half.shape[2]), model.hyper(h)
        pairs = np.hstack([normals, of_coefficients]).reshape(size // 2, 2, -1)
        rest, log_jacobian = self._given_h(of_h[::2], h[::2], pairs)
        coefficients, mode = rest[:, -layout.n_coefficients :], self.nested.centre.gaussian.location
        log_jacobian += stretched(model, mode[layout.n_effects :], coefficients)
        log_prior += log_jacobian + log_normal(h) - log_normal(normals)
        log_prior += model.log_density(coefficients, hyper)
        return h, Weighed(log_prior, hyper, rest, rest[:, :0])

    @cached_property
    def _objective(self) -> Objective:
        return self.conditional.at(self.nested.centre.h)

    @cached_property
    def _given_h(self) -> Refactorised | Rescaled:
        if not self.model.shares_one_scale:
            return Refactorised(self.nested, self.model)
        nodes = [self.nested.centre] if self.model.columns.size >= MANY else self.nested.nodes
        gaussians = [node.gaussian for node in nodes]
        for k, node in enumerate(nodes if self.at_modes else []):
            error = laplace_error(self.conditional.at(node.h), node.gaussian, self.total_weight)
            gaussians[k] = node.gaussian.moved(error.shift)
        return Rescaled(np.array([node.h for node in nodes]), gaussians, self.model)


@dataclass(frozen=True, eq=False)
class OverExpansion(OverH):
    """The same with a quadratic in the place of the log likelihood, so that no row is read."""

    quadratic: Quadratic

    @property
    def seconds_per_draw(self) -> float:
        return 1e-10 * self.model.columns.size**2 + seconds_given_h(self.model)

    def log_likelihood(self, theta: Array) -> Array:
        return self.quadratic.log_likelihood(theta)


def _merit(sample: ImportanceSample) -> float:
    """The effective share of the draws, marked down for a heavy tail of weights."""
    heavy = sample.heavier_than(0.4)
    return sample.ess / sample.size - (min(sample.pareto_k, 2.0) - 0.4 if heavy else 0.0)


def _stratified_normals(size: int, dimension: int, rng: np.random.Generator) -> Array:
    """Each column has one magnitude from every stretch of equal mass, which steadies its sd."""
    strata = rng.permuted(np.tile(np.arange(size), (dimension, 1)), axis=1).T
    magnitudes = ndtri((strata + 1 - rng.random(strata.shape)) / (2 * size))
    return magnitudes * rng.choice([-1.0, 1.0], strata.shape)
