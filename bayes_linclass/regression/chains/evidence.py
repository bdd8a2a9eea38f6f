"""The evidence, by Meng and Wong's bridge between a Gaussian and the posterior.

Where the two hardly overlap, chains are annealed from each to the other (Neal, 2001), and the
bridge joins the weights that they gather on the way (Bennett, 1976).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayes_linclass._progress import progress_over
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.chains.ensemble import Ensemble
from bayes_linclass.regression.chains.hamiltonian import Point, in_teams

# The standard error that needs no annealing.
ENOUGH = 0.1
# Temperatures for each unit of the log ratio's variance, and the fewest.
PER_VARIANCE, FEWEST = 2.0, 10


@dataclass(frozen=True, eq=False)
class Path:
    """From a Gaussian with the chains' metric, at a `share` of 0, to the posterior at 1."""

    ensemble: Ensemble
    centre: Array
    rng: np.random.Generator

    def drawn(self) -> Array:
        like = self.ensemble.point.scores
        return self.centre + self.ensemble.metric.spread(
            self.rng.standard_normal(like.shape, like.dtype)
        )

    def gaussian(self, scores: Array) -> tuple[Array, Array]:
        """Its log density and gradient."""
        metric = self.ensemble.metric
        normals = metric.whiten(scores - self.centre)
        squares = (normals * normals).sum(axis=0, dtype=np.float64) + len(scores) * np.log(
            2 * np.pi
        )
        return -squares / 2 - metric.log_volume, -metric.momentum(normals) / metric.scales

    def log_ratios(self, scores: Array) -> Array:
        ratios = self.ensemble.density(scores, True).log_density - self.gaussian(scores)[0]
        return np.nan_to_num(ratios, nan=-1e100, neginf=-1e100)

    def annealed(self, scores: Array, shares: Array) -> Array:
        """Each chain's mean log ratio on its way through those shares."""
        ensemble, total = self.ensemble, self.log_ratios(scores)
        for share in progress_over(shares[1:-1].tolist(), "Annealing for the evidence", "steps"):

            def density(at: Array, with_value: bool, share: float = share) -> Point:
                point, (value, gradient) = ensemble.density(at, with_value), self.gaussian(at)
                value += share * (point.log_density - value)
                return Point(at, value, gradient + share * (point.gradient - gradient), point.theta)

            n_steps = int(
                np.ceil(min(ensemble.n_steps, 1.5 / ensemble.step) * self.rng.uniform(0.7, 1.3))
            )
            settings = ensemble.metric, ensemble.step, n_steps, self.rng.spawn(ensemble.n_teams)
            scores = in_teams(density, density(scores, True), *settings).point.scores
            total += self.log_ratios(scores)
        return total / (len(shares) - 1)


def log_evidence(ensemble: Ensemble, latest: list[Array], most_steps: int) -> tuple[float, float]:
    """With its standard error, from the scores of some transitions."""
    half = len(latest) // 2
    centre = np.mean(latest[:half], axis=(0, 2))[:, None]
    path = Path(ensemble, centre, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        from_posterior = np.array([path.log_ratios(scores) for scores in latest[half:]])
        from_gaussian = np.array([path.log_ratios(path.drawn()) for _ in from_posterior])
        found = bridged(from_gaussian, from_posterior)
        if found[1] <= ENOUGH:
            return found
        # The gap between the two means is the log ratio's variance, averaged along the path.
        variance = np.median(from_posterior) - np.median(from_gaussian)
        shares = np.linspace(0, 1, int(np.clip(PER_VARIANCE * variance, FEWEST, most_steps)) + 1)
        forward, back = path.annealed(path.drawn(), shares), path.annealed(latest[-1], shares[::-1])
        return min(found, bridged(forward[None], back[None]), key=lambda each: each[1])


def bridged(from_gaussian: Array, from_posterior: Array) -> tuple[float, float]:
    """From (draws, chains) log weights at each end. Only different chains count as independent."""
    low, high = (
        min(from_gaussian.max(), from_posterior.min()),
        max(from_gaussian.max(), from_posterior.max()),
    )
    low -= 50
    for _ in range(80):
        estimate = (low + high) / 2
        above, below = expit(from_gaussian - estimate), expit(estimate - from_posterior)
        low, high = (estimate, high) if above.sum() > below.sum() else (low, estimate)
    means = above.mean(axis=0), below.mean(axis=0)
    variance = sum(each.var(ddof=1) / each.mean() ** 2 / len(each) for each in means)
    # With less than one draw's worth of overlap, the ends of the bridge do not meet.
    return float(estimate), float(np.sqrt(variance)) if above.sum() >= 1 else np.inf
