"""Importance sampling (Bishop 11.1.4): weighted draws, their diagnostics, and the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_linclass._patience import affordable
from bayes_linclass.numerics.batches import Moments, moments_of
from bayes_linclass.numerics.draws import DRAW_CELLS, ESS_FLOOR, room_for
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.dense import of_covariance
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.sampling.proposals import Proposal

# Log ratios in; normalised, smoothed log weights and Pareto k out.
Smoother = Callable[[Array], tuple[Array, float]]

PILOT_DRAWS, MOST_DRAWS = 2_000, 300_000
TERM_CELLS, TERM_ESS = 6_000_000, 1_000
# Above this Pareto k the weights' variance is infinite: the proposal misses a posterior tail.
HEAVY_K = 0.5
K_LIMIT = 0.7
# The Monte Carlo error of a mean, in sd, or of an sd, that is about a third of the good band.
MOST_NOISE = 0.035
# In the log likelihood, where the effects of groups are summed out.
QUADRATURE_LIMIT = 0.25
# When a proposal is all but exact, any few weights above the rest look like a heavy tail to Pareto
# k. So weights are accepted as nearly equal, whatever k is, if this share of the draws is effective
# and no weight is above this multiple of the average.
EVEN_SHARE, EVEN_WEIGHT = 0.7, 10.0


class Weighed(NamedTuple):
    """`own` is of the largest factor's effects, for as many of the first draws as there is room."""

    log_joint: Array
    hyper: Array
    rest: Array
    own: Array


class Target(ABC):
    """A posterior as a density of scores, from which theta and h follow."""

    model: Model
    # Draws come in multiples of this.
    batch = 2

    @abstractmethod
    def start(self, sampler: "Sampler") -> "ImportanceSample":
        """A first sample, from a proposal that has been adapted."""

    @abstractmethod
    def weigh(
        self, scores: Array, log_density: Array, sampler: "Sampler", room: int
    ) -> Weighed: ...

    @property
    @abstractmethod
    def seconds_per_draw(self) -> float: ...

    @property
    def cells(self) -> int:
        """The numbers that a sample's scores may fill."""
        return TERM_CELLS if self.model.terms else DRAW_CELLS

    @property
    def least_ess(self) -> int:
        """The effective size that is worth drawing for."""
        return TERM_ESS if self.model.terms else ESS_FLOOR // 10

    @property
    def most_draws(self) -> int:
        return affordable(self.seconds_per_draw, MOST_DRAWS)

    @property
    def obstacle(self) -> str | None:
        """Why it would fail, if a few draws are enough to show it."""
        return None

    @property
    def figures(self) -> dict[str, float]:
        """Diagnostics of its own."""
        return {}


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    model: Model
    proposal: Proposal
    scores: Array
    log_ratios: Array
    values: Weighed
    of_the_target: dict[str, float]
    weights: Array = field(default_factory=lambda: np.empty(0))
    pareto_k: float = np.nan

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def coefficients(self) -> Array:
        return self.values.rest[:, -self.model.columns.size :]

    @property
    def ess(self) -> float:
        return float(1 / np.sum(self.weights**2))

    @property
    def figures(self) -> dict[str, float]:
        return weight_figures(self.log_ratios, self.weights, self.pareto_k) | self.of_the_target

    @property
    def trustworthy(self) -> bool:
        return not weight_problems(self.figures)

    def heavier_than(self, pareto_k: float) -> bool:
        return self.pareto_k > pareto_k and not nearly_equal(self.figures)

    @property
    def misses_a_tail(self) -> bool:
        """Whether its proposal suits the bulk, and has only to be wider."""
        return self.heavier_than(HEAVY_K) and self.ess >= self.size / 2

    @property
    def moments(self) -> tuple[Array, Array]:
        return weighted_moments(self.scores, self.weights)

    @property
    def leading(self) -> Array:
        return self.model.leading(self.model.columns.to_raw(self.coefficients), self.values.hyper)

    @cached_property
    def leading_moments(self) -> Moments:
        return moments_of(self.leading, self.weights)

    def log_evidence(self) -> tuple[float, float]:
        """The estimate and its standard error; a mirrored pair counts as one observation."""
        top = self.log_ratios.max()
        pairs = np.exp(self.log_ratios - top).reshape(-1, 2).mean(axis=1)
        error = pairs.std(ddof=1) / np.sqrt(len(pairs)) / pairs.mean()
        return float(top + np.log(pairs.mean())), float(error)


def nearly_equal(figures: Mapping[str, float]) -> bool:
    effective = figures["ess"] >= EVEN_SHARE * figures["draws"]
    return effective and figures["largest_weight"] <= EVEN_WEIGHT


def weight_figures(log_ratios: Array, weights: Array, pareto_k: float) -> dict[str, float]:
    """The largest weight is a multiple of the average, before any smoothing."""
    size, share = len(weights), float(np.exp(log_normalise(log_ratios).max()))
    ess = float(1 / np.sum(weights**2))
    return {"draws": size, "ess": ess, "pareto_k": pareto_k, "largest_weight": share * size}


def weight_problems(
    figures: Mapping[str, float], k_limit: float = K_LIMIT, least_ess: float = ESS_FLOOR
) -> list[str]:
    """Why weights with these figures cannot be trusted. Written so that NaN fails."""
    found, shape, ess = [], figures["pareto_k"], figures["ess"]
    if not (shape <= k_limit or nearly_equal(figures)):
        found.append(f"Pareto k is {shape:.2f} (the limit is {k_limit})")
    if not ess >= least_ess:
        found.append(f"the ESS is {ess:,.0f} (at least {least_ess:,.0f} is needed)")
    if not (error := figures.get("quadrature_error", 0.0)) <= QUADRATURE_LIMIT:
        found.append(f"quadrature errs by {error:.2f} (the limit is {QUADRATURE_LIMIT})")
    return found


def weighted_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ values
    scaled = (values - mean) * np.sqrt(weights)[:, None]
    return mean, scaled.T @ scaled


@dataclass(frozen=True, eq=False)
class Sampler:
    """Without `smooth`, the weights are left as they are and Pareto k is NaN.

    `room` is the number of draws for which the largest factor's effects are kept. It draws no
    more than a pilot that does not promise `least_ess`, or the target's own least.
    """

    target: Target
    smooth: Smoother | None
    rng: np.random.Generator
    room: int = 2**62
    least_ess: int = 0

    def sample(self, ess: float) -> ImportanceSample:
        """One of about that effective size, whose figures have little Monte Carlo error."""
        sample = self.grow(self.target.start(self), ess)
        if not sample.misses_a_tail:
            # The further draws can still show one.
            sample = self._quietened(sample)
        if sample.misses_a_tail:
            sample = self._quietened(self._widened(sample, ess))
        # It is kept with the fit, and the scores serve only to draw more.
        return replace(sample, scores=np.empty((sample.size, 0)))

    def fresh(self, proposal: Proposal, size: int) -> ImportanceSample:
        return self._weighed(self._drawn(proposal, size, self.room))

    def extend(self, sample: ImportanceSample, total: int) -> ImportanceSample:
        size = -(-(total - sample.size) // self.target.batch) * self.target.batch
        more = self._drawn(sample.proposal, size, self.room - sample.size)
        scores = np.concatenate([sample.scores, more.scores])
        pairs = zip(sample.values, more.values, strict=True)
        # Where the scores are theta itself, one copy serves.
        values = Weighed(
            *(scores if a is sample.scores else np.concatenate([a, b]) for a, b in pairs)
        )
        log_ratios = np.concatenate([sample.log_ratios, more.log_ratios])
        return self._weighed(replace(sample, scores=scores, log_ratios=log_ratios, values=values))

    def grow(self, sample: ImportanceSample, ess: float) -> ImportanceSample:
        """Draw more until the effective size is near `ess`, or the draws would fill memory."""
        most = self._most(sample, ess)
        if sample.ess * most < max(self.least_ess, self.target.least_ess) * sample.size:
            return sample
        if self.least_ess and sample.heavier_than(K_LIMIT) and sample.ess < sample.size / 10:
            # With such a tail, the pilot overstates the effective share.
            return sample
        while sample.ess < 0.9 * ess and sample.size < most:
            sample = self.extend(sample, min(2 * int(sample.size * ess / sample.ess / 2), most))
        return sample

    def _most(self, sample: ImportanceSample, least: float) -> int:
        room = max(self.target.cells // sample.scores.shape[1], int(least))
        return min(self.target.most_draws, room) // 2 * 2

    def _quietened(self, sample: ImportanceSample) -> ImportanceSample:
        """Draw more while a figure's own error is too large, as where it rests on a long tail."""
        model = self.target.model
        most = min(self._most(sample, 0), room_for(model.layout.size))
        while sample.trustworthy and sample.size < most and not model.lacks_moments:
            if (excess := max(sample.leading_moments.noise.values()) / MOST_NOISE) <= 1:
                break
            sample = self.extend(sample, int(min(1.5 * excess**2 * sample.size, most)))
        return sample

    def _widened(self, sample: ImportanceSample, ess: float) -> ImportanceSample:
        """A new sample, from a wider proposal.

        It takes the first one's place whatever its own k is: choosing by k would flatter k.
        """
        mean, covariance = sample.moments
        wider = replace(sample.proposal, location=mean, precision=of_covariance(covariance))
        wider = replace(
            wider, degrees=float(np.clip(len(mean), 10, 30)), wide_every=4, wide_scale=2.0
        )
        return self.grow(self.fresh(wider, PILOT_DRAWS), ess)

    def _drawn(self, proposal: Proposal, size: int, room: int) -> ImportanceSample:
        target, (scores, log_density) = self.target, proposal.draw(size, self.rng)
        values = target.weigh(scores, log_density, self, room)
        log_ratios = values.log_joint - log_density
        return ImportanceSample(target.model, proposal, scores, log_ratios, values, target.figures)

    def _weighed(self, raw: ImportanceSample) -> ImportanceSample:
        raw = replace(raw, weights=np.exp(log_normalise(raw.log_ratios)), pareto_k=np.nan)
        if self.smooth is None:
            return raw
        log_weights, pareto_k = self.smooth(raw.log_ratios)
        # Smoothing by a tail that is not there would only bias them.
        weights = raw.weights if nearly_equal(raw.figures) else np.exp(log_weights)
        return replace(raw, weights=weights, pareto_k=pareto_k)
