"""Chains from start to end: overdispersed starts, warm-up, and draws until they have mixed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass._patience import affordable
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.evidence import by_bridge
from bayes_linclass.numerics.rows import Array, Rows, spread_positions
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.chains import mixing
from bayes_linclass.regression.chains.coordinates import Coordinates
from bayes_linclass.regression.chains.density import Density
from bayes_linclass.regression.chains.ensemble import WINDOW, Ensemble
from bayes_linclass.regression.chains.metric import diagonal_metric
from bayes_linclass.regression.chains.plan import DRAWS, Plan
from bayes_linclass.regression.chains.record import Record
from bayes_linclass.regression.inference.objective import predictors_under
from bayes_linclass.regression.likelihoods.base import Likelihood
from bayes_linclass.twins.arviz_adapter import monte_carlo_error

# Chains start this many approximate sd from the centre, so that R-hat can see a failure to mix.
OVERDISPERSION = 1.5
# Single precision is used if it puts no start's log density further than this from double's.
ROUNDING = 0.005
# Unasked, they may take as long as this many other steps. In any case they stop at this many times
# the work that was expected, or at these seconds' worth if that is more.
PATIENCE, MOST_WORK, LEAST_SECONDS = 6, 30, 15.0
# How often chains that diverge, or that mix far too slowly, are tuned again from where they are.
RETUNINGS, SLOW = 3, 6.0
# Errors are brought within this share of their limits while that takes no more than these seconds.
# The share then grows as this power of the time.
LEAST_SHARE, CHEAP_SECONDS, GROWTH = 0.5, 0.5, 0.35
# Probabilities that are watched, and numbers that are screened at once.
WATCHED, STRIP_CELLS = 64, 2**20


class ChainDraws(NamedTuple):
    """The chains are end to end, those of one start together. `statistics` are ArviZ's."""

    theta: Array
    hyper: Array
    statistics: dict[str, Array]


class Chains:
    """`figures` are the diagnostics of the draws so far."""

    def __init__(
        self,
        coordinates: Coordinates,
        rows: Rows,
        likelihood: Likelihood,
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.likelihood, self.plan = coordinates.model, likelihood, plan
        count = max(WATCHED // likelihood.n_predictors, 4)
        self.watched = rows.take(spread_positions(rows.n_rows, count))
        centre, sds = coordinates.start
        normals = rng.standard_normal((len(centre), mixing.STARTS))
        starts = centre[:, None] + OVERDISPERSION * sds[:, None] * normals
        size = plan.n_chains // plan.n_teams
        with borrowed_threads(), np.errstate(all="ignore"):
            self.density = Density(coordinates, rows, likelihood, size, np.float64)
            single = Density(coordinates, rows, likelihood, size, np.float32)
            errors = (
                single(starts.astype(np.float32)).log_density - self.density(starts).log_density
            )
            if np.ptp(errors) <= ROUNDING and not self.model.lacks_moments:
                self.density = single
            dtype = self.density.dtype
            point = self.density(
                starts.astype(dtype).repeat(plan.n_chains // mixing.STARTS, axis=1)
            )
        self.ensemble = Ensemble(
            self.density, point, diagonal_metric(sds, dtype), rng, plan.n_teams
        )
        self.record, self.figures = self._new_record(), dict[str, Any]()
        most = max(MOST_WORK * plan.expected_gradients, LEAST_SECONDS / plan.seconds_per_gradient)
        self.most_gradients = affordable(plan.seconds_per_gradient / PATIENCE, int(most))

    @property
    def problems(self) -> list[str]:
        return mixing.mixing_problems(self.figures)

    def run(self, draws: int | None = None) -> "Chains":
        """For that many draws in all, or else until they have mixed or their time is spent."""
        ensemble, n_chains = self.ensemble, self.plan.n_chains
        with self._working():
            ensemble.warm_up(WINDOW, self.most_gradients / 3)
            if draws is not None:
                self._extend(max(-(-draws // n_chains), 8))
                return self._judged()
            for attempt in range(1, RETUNINGS + 1):
                if self._mixed(may_stop=ensemble.gradients < self.most_gradients / 4):
                    return self
                if self._diverges:
                    ensemble.acceptance = (3 + ensemble.acceptance) / 4
                ensemble.warm_up(WINDOW * 2**attempt, self.most_gradients / 2)
                self.record = self._new_record()
            self._mixed(may_stop=False)
        return self

    def can_grow(self, factor: int) -> bool:
        """Whether there is the time, and whether that would leave more or better draws."""
        gradients = factor * self.record.length * self.ensemble.n_steps
        return gradients <= self.most_gradients and not self._is_full

    def lengthened(self, factor: int) -> "Chains":
        with self._working():
            self._extend(factor * self.record.length)
            return self._judged()

    def draws(self) -> ChainDraws:
        n_hyper = self.model.n_hyper
        h, theta = (self.record.by_chain(part) for part in (slice(n_hyper), slice(n_hyper, None)))
        theta = theta.reshape(-1, theta.shape[2])
        hyper = self.density.quantiles.hyper(h.reshape(len(theta), -1).astype(np.float64))
        pairs = zip(("diverging", "energy"), zip(*self.record.statistics, strict=True), strict=True)
        return ChainDraws(
            theta, hyper, {name: np.array(values).T.ravel() for name, values in pairs}
        )

    def log_evidence(self) -> tuple[float, float]:
        """By a bridge from the latest draws, with its standard error."""
        scores, logs = (
            np.concatenate(each, axis=-1) for each in zip(*self.record.latest, strict=True)
        )
        density, size = self.density, self.plan.n_chains

        def log_joint(points: Array) -> Array:
            parts = np.array_split(points.T.astype(density.dtype), -(-len(points) // size), axis=1)
            with np.errstate(all="ignore"):
                return np.concatenate([density(np.ascontiguousarray(p)).log_density for p in parts])

        by_chain = np.arange(len(logs)).reshape(-1, size).T
        with borrowed_threads():
            draws = scores.T.astype(np.float64)[by_chain]
            return by_bridge(log_joint, draws, logs[by_chain], np.random.default_rng(0))

    @contextmanager
    def _working(self) -> Iterator[None]:
        with borrowed_threads(), progress_bar("Running chains", "transitions") as progress:
            self.ensemble.tick = progress.update
            yield
        self.ensemble.tick = None

    def _new_record(self) -> Record:
        size, n_chains = self.ensemble.point.scores.shape
        return Record(size, n_chains, self.model.n_hyper, self.density.position)

    @property
    def _diverges(self) -> bool:
        transitions = self.record.length * self.plan.n_chains
        return self.record.divergences > mixing.MOST_DIVERGENT / 2 * transitions

    @property
    def _is_full(self) -> bool:
        """Each draw that is kept is as good as new, so only more memory would help."""
        return self.record.every > 1 and self.figures["mean_mcse"] ** -2 > self.figures["draws"] / 2

    def _mixed(self, may_stop: bool) -> bool:
        """Draw until there is no need or no time. False if it stopped to be tuned again."""
        ensemble, plan = self.ensemble, self.plan
        each = ensemble.n_steps * plan.seconds_per_gradient
        length = int(
            np.clip(CHEAP_SECONDS / each, DRAWS / 1.5 / plan.n_chains, 3 * DRAWS / plan.n_chains)
        )
        self._extend(max(length, 40))
        while not (may_stop and self._diverges):
            length = self.record.length

            def share(factor: float) -> float:
                seconds = max(factor * length * each / CHEAP_SECONDS, 1.0)  # noqa: B023
                return min(LEAST_SHARE * seconds**GROWTH, 1.0)

            worst = self._screened()
            if mixing.shortfall(self.figures, share(1)) <= 1:
                self._judged(worst)
            needs = [
                f for f in 1.25 ** np.arange(20) if mixing.shortfall(self.figures, share(f)) <= f
            ]
            factor, left = (
                min(needs, default=np.inf),
                (self.most_gradients - ensemble.gradients) / ensemble.n_steps,
            )
            if may_stop and factor > SLOW:
                return False
            if (
                factor == 1
                or left < length / 10
                or (self._is_full and mixing.shortfall(self.figures, 1.0) <= 1)
            ):
                return bool("r_hat" in self.figures or self._judged(worst))
            self._extend(int(min(min(1.1 * factor, 4) * length, length + left)))
        return False

    def _extend(self, length: int) -> None:
        self.record.make_room(length)
        while self.record.length < length:
            self.record.add(self.ensemble.move())

    def _screened(self) -> Array:
        """Work out the errors, and return the figures that look worst."""
        record, n_chains, robust = self.record, self.plan.n_chains, self.model.lacks_moments
        h, theta = np.split(record.by_chain(slice(None)), [self.model.n_hyper], axis=2)
        worst = mixing.suspects(self._reported(h, theta))
        self.figures = {
            "chains": n_chains,
            "draws": n_chains * len(record.values),
            "transitions": n_chains * record.length,
            "divergences": record.divergences,
            **mixing.errors_of(worst, robust),
            "probability_mcse": self._error_of_probabilities(theta),
        }
        # A scale need not have an sd, but it must have mixed.
        return np.concatenate([worst, mixing.suspects([h], 1)]) if h.size else worst

    def _judged(self, worst: Array | None = None) -> "Chains":
        worst = self._screened() if worst is None else worst
        self.figures |= mixing.convergence_of(worst)
        return self

    def _reported(self, h: Array, theta: Array) -> Iterator[Array]:
        """Strips of the raw coefficients, of any groups' variation, and of their effects."""
        model, layout, shape = self.model, self.model.layout, theta.shape[:2]
        figures = [model.columns.to_raw(theta[..., layout.n_effects :])]
        if layout.factors:
            variation = self.density.quantiles.hyper(h.astype(np.float64))[
                ..., : layout.n_variation
            ]
            figures += [variation, layout.raw_effects(theta)]
        step = max(STRIP_CELLS // (shape[0] * shape[1]), 16)
        for values in figures:
            yield from (
                values[..., first : first + step] for first in range(0, values.shape[2], step)
            )

    def _error_of_probabilities(self, theta: Array) -> float:
        at_draws = predictors_under(self.model.predictors, theta.reshape(-1, theta.shape[2]))
        chances = self.likelihood.probabilities(at_draws(self.watched))
        chances = chances.reshape(len(chances), *theta.shape[:2], -1)
        errors = chances.mean(axis=2).std(axis=1)
        classes, rows = np.unravel_index(
            np.argsort(-errors, None)[: 2 * mixing.SUSPECTS], errors.shape
        )
        return float(np.nan_to_num(monte_carlo_error(chances[classes, :, :, rows], "mean")).max())
