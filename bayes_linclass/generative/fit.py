"""What generative models share: class probabilities, and Bayes' theorem (Bishop 4.62)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_linclass import _checks
from bayes_linclass.data.design import Design
from bayes_linclass.data.schema import Schema
from bayes_linclass.fits.bayesian import BayesianFit, Method
from bayes_linclass.generative.counts import without_each_row
from bayes_linclass.generative.dirichlet import Dirichlets, log_dirichlet, log_gamma
from bayes_linclass.numerics.draws import AtDraws, Draws
from bayes_linclass.numerics.evidence import scale_by_evidence
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array, HeldOut, Rows, RowSource
from bayes_linclass.twins.twin import Labels

CHANCE = "class_probability"
# The fields that every generative fit begins with.
Shared = tuple[Schema, int, Method, Array | None, float]


class Exact(Method):
    name, title = "bayes", "the exact posterior"


class MaximumLikelihood(Method):
    name, title, has_posterior = "ml", "maximum likelihood", False


CLOSED_FORMS = {each.name: each for each in (Exact(), MaximumLikelihood())}


@dataclass(frozen=True, eq=False)
class GenerativeFit(BayesianFit):
    """Unless `class_prior` fixes them, class probabilities are learned under a Dirichlet prior
    that adds `concentration` to each count. A subclass puts its density's parameters before them.
    """

    class_prior: Array | None
    concentration: float
    generative = True

    @property
    @abstractmethod
    def class_counts(self) -> Array: ...

    @abstractmethod
    def density_at(self, draws: Draws) -> AtDraws: ...

    @abstractmethod
    def density_predictive(self, block: Rows) -> Array:
        """(K, n) log densities, up to a term that is the same for every class."""

    @abstractmethod
    def density_held_out(self, block: Rows) -> Array: ...

    @abstractmethod
    def density_gain(self, block: Rows, added: Array) -> Array: ...

    @abstractmethod
    def density_estimate(self) -> Draws:
        """The point estimate as a single draw; a ValueError if there is none."""

    @abstractmethod
    def at_scale(self, scale: float) -> Self:
        """Under the default prior with its one setting at this value."""

    @abstractmethod
    def widened(self, factor: float) -> Self:
        """The same data under a prior whose sd is multiplied by about this factor."""

    @property
    def predictive_width(self) -> int:
        """Numbers allocated for one row's predictive, the dense row included."""
        return self.width + len(self.schema.encoder.names)

    @property
    def class_probabilities(self) -> Array:
        counts = self.class_counts + self.concentration
        return counts / counts.sum() if self.class_prior is None else self.class_prior

    def scaled(self, setting: float | str) -> Self:
        """Under a prior with this setting, or with "evidence" the one that the data prefers."""
        if not isinstance(setting, str):
            return self.at_scale(float(setting))
        unit = self.at_scale(1.0)
        if not self.method.has_posterior:
            return unit
        return unit.widened(scale_by_evidence(lambda s: unit.widened(s).log_evidence))

    def review(self) -> tuple[list[str], str | None]:
        if not self.method.has_posterior:
            return [], None
        evidence = f"Log evidence {self.log_evidence:,.2f}, of labels and features together."
        return [f"The posterior is exact; intervals are central 95%. {evidence}"], None

    def describe_prior(self) -> str:
        if self.class_prior is None:
            return "Class probabilities: uniform Dirichlet."
        return f"Class probabilities: fixed at {', '.join(f'{p:.3g}' for p in self.class_prior)}."

    @property
    def log_evidence(self) -> float:
        if self.class_prior is not None:
            return float(self.class_counts @ np.log(self.class_prior))
        return self._chances(False).log_normaliser() - self._chances(True).log_normaliser()

    @property
    def names(self) -> list[str]:
        return [f"{CHANCE}[{label}]" for label in self.schema.class_names] if self._learned else []

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {CHANCE: ("class",)} if self._learned else {}

    def with_class_marginals(self, values: Array, probabilities: tuple[float, ...]) -> Array:
        if not self._learned:
            return values
        return np.hstack([values, self._chances(False).marginals(probabilities)])

    def side_by_side(self, draws: Draws, *parameters: Array) -> Array:
        parts = [*parameters, draws[CHANCE]] if self._learned else parameters
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        return {CHANCE: self._chances(prior).draw(size, rng)} if self._learned else {}

    def log_prior(self, draws: Draws) -> Draws:
        if not self._learned:
            return {}
        return {CHANCE: log_dirichlet(draws[CHANCE], self.concentration)}

    def point_estimates(self) -> Array:
        return self.flatten(self.density_estimate() | {CHANCE: self.class_probabilities[None]})[0]

    def log_predictive(self, rows: RowSource) -> Array:
        with np.errstate(divide="ignore"):
            log_chance = np.log(self.class_probabilities)[:, None]

        def predict(block: Rows) -> Array:
            with np.errstate(invalid="ignore"):
                return log_normalise(self.density_predictive(block) + log_chance)

        return rows.collect(predict, self.predictive_width)

    def intervals(self, rows: RowSource, tails: tuple[float, float]) -> Any:
        return super().intervals(rows, tails) if self.method.has_posterior else None

    def log_joint_at(self, draws: Draws) -> AtDraws:
        chances = draws[CHANCE] if self.class_prior is None else self.class_prior[None]
        density, log_chance = self.density_at(draws), np.log(chances).T[..., None]
        return lambda block: density(block) + log_chance

    def held_out(self, design: Design, factor: int | None = None) -> HeldOut:
        codes = np.arange(len(self.class_counts))[:, None]

        def predict(block: Rows) -> Array:
            if self.class_prior is None:
                removed = block.left_out_share * (block.target == codes)
                chance = self.class_counts[:, None] + self.concentration - removed
            else:
                chance = self.class_prior[:, None]
            return log_normalise(self.density_held_out(block) + np.log(chance))

        logs = design.rows.collect(predict, self.width + len(self.schema.encoder.names))
        return HeldOut(logs, np.zeros(logs.shape[1], dtype=bool), "an exact formula")

    def held_out_counts(self, design: Design, rows: Rows) -> HeldOut:
        return without_each_row(self.log_gain, rows, self.width)

    def log_gain(self, block: Rows, added: Array) -> Array:
        """How the log evidence changes if each row joins two classes (2, n) times, or leaves them.

        A term in their sum alone is left out. It is NaN where the posterior would be improper.
        """
        if self.class_prior is None:
            chance = log_gamma((self.class_counts + self.concentration)[:, None] + added).sum(
                axis=0
            )
        else:
            chance = np.log(self.class_prior) @ added
        with np.errstate(invalid="ignore", divide="ignore"):
            return chance + self.density_gain(block, added)

    @property
    def label_prior(self) -> Labels:
        return self._chances(True).counts, self.class_prior

    @property
    def _learned(self) -> bool:
        return self.class_prior is None

    def _chances(self, prior: bool) -> Dirichlets:
        counts = self.class_counts * (not prior) + self.concentration
        return Dirichlets(counts, np.array([len(counts)]))


def class_prior_of(given: Any, classes: Array) -> Array | None:
    if given is None:
        return None
    if isinstance(given, Mapping | pd.Series):
        given = (
            [given.get(label, np.nan) for label in classes.tolist()]
            if len(given) == len(classes)
            else []
        )
    try:
        values = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != classes.shape or not (values > 0).all() or abs(values.sum() - 1) > 1e-6:
        raise ValueError(
            f"class_prior must give a positive probability for each of {_checks.listing(classes)}, "
            "in that order or by name, and they must sum to 1."
        )
    return values / values.sum()
