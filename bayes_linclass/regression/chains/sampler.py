"""Chains from start to end: overdispersed starts, warm-up, and draws until they have mixed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass._patience import affordable
from bayes_linclass._progress import progress_bar
from bayes_linclass.numerics.rows import Array, Rows, spread_positions
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.chains import mixing, stopping
from bayes_linclass.regression.chains.coordinates import Coordinates
from bayes_linclass.regression.chains.density import Density
from bayes_linclass.regression.chains.ensemble import WINDOW, Ensemble
from bayes_linclass.regression.chains.evidence import log_evidence
from bayes_linclass.regression.chains.metric import diagonal_metric
from bayes_linclass.regression.chains.plan import Plan
from bayes_linclass.regression.chains.record import Record
from bayes_linclass.regression.likelihoods.base import Likelihood

# Chains start this many approximate sd from the centre, so that R-hat can see a failure to mix.
OVERDISPERSION = 1.5
# How far below the centre a start's log density may lie, for each score. A Gaussian's is about 1.
DEEPEST = 100.0
# The step size is tuned to these. The curvature changes with a learned scale, and smaller steps
# keep chains from sticking in its tail.
ACCEPTANCE, ACCEPTANCE_WITH_SCALES = 0.8, 0.87
# Single precision is used if it puts no start's log density further than this from double's.
ROUNDING = 0.005
# Unasked, they may take as long as this many other steps. In any case they stop at this many times
# the work that was expected, or at these seconds' worth if that is more.
PATIENCE, MOST_WORK, LEAST_SECONDS = 6, 30, 15.0
# How often chains that diverge, or whose first draws leave a mean with this error in sd, are tuned
# again from where they are.
RETUNINGS, SLOW = 3, 0.09
# The draws before the first look: in all, as the time allows, and the fewest of each chain.
FIRST_DRAWS, FEWEST_EACH = (2_400, 10_000), 50
# They give up if they would need this many times the work that is left to them.
FUTILE = 3
# Probabilities whose Monte Carlo error is watched.
WATCHED = 64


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
        self.watched = self.model.predictors.at(rows.take(spread_positions(rows.n_rows, count)))
        self.origin = coordinates.near.centre.gaussian.location
        (centre, sds), size = coordinates.start, plan.n_chains // plan.n_teams
        with borrowed_threads(), np.errstate(all="ignore"):
            double = Density(coordinates, rows, likelihood, size, np.float64)
            single = Density(coordinates, rows, likelihood, size, np.float32)
            starts = _starts(double, centre, sds, rng)
            errors = single(starts.astype(np.float32)).log_density - double(starts).log_density
            is_enough = np.ptp(errors) <= ROUNDING and not self.model.lacks_moments
            self.density = density = single if is_enough else double
            point = density(starts.astype(density.dtype).repeat(plan.n_chains // mixing.STARTS, 1))
        metric = diagonal_metric(sds, density.dtype)
        acceptance = ACCEPTANCE_WITH_SCALES if self.model.n_hyper else ACCEPTANCE
        self.ensemble = Ensemble(density, point, metric, rng, plan.n_teams, acceptance)
        self.record, self.figures = self._new_record(), dict[str, Any]()
        most = max(MOST_WORK * plan.expected_gradients, LEAST_SECONDS / plan.seconds_per_gradient)
        self.most_gradients = affordable(plan.seconds_per_gradient / PATIENCE, int(most))

    @property
    def problems(self) -> list[str]:
        return mixing.mixing_problems(self.figures)

    def run(self, draws: int | None = None) -> "Chains":
        """For that many draws in all, or else until they have mixed or their time is spent."""
        ensemble = self.ensemble
        draw = self._mixed if draws is None else partial(self._drawn, draws)
        with self._working():
            ensemble.warm_up(WINDOW, self.most_gradients / 3)
            for attempt in range(1, RETUNINGS + 1):
                if draw(may_stop=ensemble.gradients < self.most_gradients / 4):
                    return self
                if self._diverges:
                    ensemble.acceptance = (3 + ensemble.acceptance) / 4
                ensemble.warm_up(WINDOW * 2**attempt, self.most_gradients / 2)
                self.record = self._new_record()
            draw(may_stop=False)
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
        theta = self.record.by_chain(lambda h, theta: theta, self.density.dtype)
        hyper = self.record.by_chain(lambda h, theta: self.density.quantiles.hyper(h), np.float64)
        theta, hyper = (
            each.reshape(self.figures["draws"], each.shape[2]) for each in (theta, hyper)
        )
        pairs = zip(("diverging", "energy"), zip(*self.record.statistics, strict=True), strict=True)
        return ChainDraws(
            theta, hyper, {name: np.array(values).T.ravel() for name, values in pairs}
        )

    def log_evidence(self) -> tuple[float, float]:
        """With its standard error. It takes at most about half as long as the chains did."""
        with borrowed_threads():
            return log_evidence(self.ensemble, list(self.record.latest), self.record.length // 2)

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
        figures = self.figures
        ess = min(
            figures["mean_mcse"] ** -2, figures.get("ess_bulk", 0), figures.get("ess_tail", 0)
        )
        return self.record.every > 1 and ess > figures["draws"] / 2

    def _drawn(self, draws: int, may_stop: bool) -> bool:
        """False if they are to be tuned again."""
        self._extend(max(-(-draws // self.plan.n_chains), 8))
        if may_stop and self._diverges:
            return False
        self._judged()
        return True

    def _mixed(self, may_stop: bool) -> bool:
        """Draw until there is no need or no time. False if it stopped to be tuned again."""
        ensemble, plan, record = self.ensemble, self.plan, self.record
        seconds = ensemble.n_steps * plan.seconds_per_gradient
        draws = np.clip(stopping.CHEAP_SECONDS / seconds * plan.n_chains, *FIRST_DRAWS)
        self._extend(max(int(draws) // plan.n_chains, FEWEST_EACH))
        while not (may_stop and self._diverges):
            worst, spent = self._screened(), ensemble.gradients * plan.seconds_per_gradient
            if stopping.times_as_long(self.figures, spent) == 1 or record.every > 1:
                self._judged(worst)
            factor = stopping.times_as_long(self.figures, spent)
            if may_stop and not self.figures["mean_mcse"] <= SLOW:
                return False
            room = 1 + (self.most_gradients - ensemble.gradients) / ensemble.n_steps / record.length
            is_hopeless = factor > FUTILE * room and record.length > 4 * FEWEST_EACH
            if factor == 1 or room < 1.1 or is_hopeless or self._is_full:
                return bool("r_hat" in self.figures or self._judged(worst))
            # The worst of many noisy errors is overstated, and so is the length that it asks for.
            self._extend(int(min(1.1 * factor**0.75, 3, room) * record.length))
        return False

    def _extend(self, length: int) -> None:
        length = self.record.make_room(length)
        while self.record.length < length:
            self.record.add(self.ensemble.move())

    def _screened(self) -> Array:
        """Work out the errors, and return the figures that look worst."""
        record, n_chains, model = self.record, self.plan.n_chains, self.model
        worst = mixing.suspects(record.by_chain(self._reported, self.density.dtype))
        self.figures = {
            "chains": n_chains,
            "draws": n_chains * len(record.values),
            "transitions": n_chains * record.length,
            "divergences": record.divergences,
            **mixing.errors_of(worst, model.lacks_moments),
            **mixing.error_of_probabilities(record.by_chain(self._probabilities, np.float64)),
        }
        worst = mixing.suspects(np.moveaxis(worst, 0, 2), 1)
        if not model.n_hyper:
            return worst
        # A scale need not have an sd, but it must have mixed.
        scores = record.by_chain(lambda h, theta: h, self.density.dtype)
        return np.concatenate([worst, mixing.suspects(scores, 1)])

    def _judged(self, worst: Array | None = None) -> "Chains":
        worst = self._screened() if worst is None else worst
        self.figures |= mixing.convergence_of(worst)
        return self

    def _reported(self, h: Array, theta: Array) -> Array:
        """What is checked of the population, and any levels' effects.

        They are measured from the start, so that single precision holds their variation.
        """
        model, layout, moves = self.model, self.model.layout, theta - self.origin
        hyper = self.density.quantiles.hyper(h) if model.n_variation else h
        figures = [model.leading(layout.columns.to_raw(moves[:, layout.n_effects :]), hyper)]
        figures += [layout.raw_effects(moves)] if layout.factors else []
        return np.hstack(figures, dtype=theta.dtype)

    def _probabilities(self, h: Array, theta: Array) -> Array:
        at_draws = self.watched.predictors(self.model.predictors.function(theta))
        # Of two classes, one says it all.
        return np.hstack(list(self.likelihood.probabilities(at_draws))[len(at_draws) == 1 :])


def _starts(density: Density, centre: Array, sds: Array, rng: np.random.Generator) -> Array:
    """Overdispersed, but not so far up a wall that no step could lead back."""
    offsets = OVERDISPERSION * sds[:, None] * rng.standard_normal((len(centre), mixing.STARTS))
    lowest = density(centre[:, None]).log_density - DEEPEST * len(centre)
    for _ in range(30):
        if (is_fine := density(centre[:, None] + offsets).log_density > lowest).all():
            break
        offsets[:, ~is_fine] /= 2
    return centre[:, None] + offsets
