"""What generative models share: class probabilities, and Bayes' theorem (Bishop 4.62)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import AtDraws, Draws, Inference, number_of
from bayes_linclass.generative.dirichlet import Dirichlets
from bayes_linclass.numerics.logs import log_normalise
from bayes_linclass.numerics.rows import Array, Rows, RowSource
from bayes_linclass.regression.held_out import HeldOut, left_out_share

CHANCE = "class_probability"


@dataclass(frozen=True, eq=False)
class GenerativeInference(Inference):
    """Class probabilities are learned, under a uniform Dirichlet, unless `class_prior` is given.

    A subclass supplies the class-conditional density; its members begin with `density_`.
    """

    class_prior: Array | None

    generative = True

    @property
    @abstractmethod
    def class_counts(self) -> Array: ...

    @abstractmethod
    def describe_density_prior(self) -> str: ...

    @property
    @abstractmethod
    def density_log_evidence(self) -> float: ...

    @property
    @abstractmethod
    def density_names(self) -> list[str]: ...

    @property
    @abstractmethod
    def density_dims(self) -> dict[str, tuple[str, ...]]: ...

    @abstractmethod
    def density_marginals(self, probabilities: tuple[float, ...]) -> Array: ...

    @abstractmethod
    def density_flatten(self, draws: Draws) -> Array: ...

    @abstractmethod
    def density_draw(self, size: int, rng: np.random.Generator, prior: bool) -> Draws: ...

    @abstractmethod
    def density_at(self, draws: Draws) -> AtDraws: ...

    @abstractmethod
    def density_predictive(self, block: Rows) -> Array:
        """(K, n) log densities, up to a term that is the same for every class."""

    @abstractmethod
    def density_held_out(self, block: Rows) -> Array: ...

    @abstractmethod
    def density_estimate(self) -> Draws:
        """The point estimate as a single draw; a ValueError if there is none."""

    @abstractmethod
    def widened(self, factor: float) -> Any:
        """The same data under a prior whose sd is multiplied by about this factor."""

    @property
    def predictive_width(self) -> int:
        """Numbers allocated for one row's predictive, the dense row included."""
        return self.width + len(self.schema.encoder.names)

    @property
    def class_probabilities(self) -> Array:
        if self.class_prior is not None:
            return self.class_prior
        counts = self.class_counts + (self.method == "bayes")
        return counts / counts.sum()

    def describe_prior(self) -> str:
        if self.class_prior is None:
            return f"{self.describe_density_prior()} Class probabilities: uniform Dirichlet."
        fixed = ", ".join(f"{p:.3g}" for p in self.class_prior)
        return f"{self.describe_density_prior()} Class probabilities: fixed at {fixed}."

    @property
    def log_evidence(self) -> float:
        if self.class_prior is not None:
            return self.density_log_evidence + float(self.class_counts @ np.log(self.class_prior))
        labels = self._chances(False).log_normaliser() - self._chances(True).log_normaliser()
        return self.density_log_evidence + labels

    @property
    def names(self) -> list[str]:
        labels = self.schema.class_names if self.class_prior is None else []
        return self.density_names + [f"{CHANCE}[{label}]" for label in labels]

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.density_dims | ({CHANCE: ("class",)} if self.class_prior is None else {})

    def marginals(self, probabilities: tuple[float, ...]) -> Array:
        values = self.density_marginals(probabilities)
        if self.class_prior is not None:
            return values
        return np.hstack([values, self._chances(False).marginals(probabilities)])

    def flatten(self, draws: Draws) -> Array:
        values = self.density_flatten(draws)
        return np.hstack([values, draws[CHANCE]]) if self.class_prior is None else values

    def draw(self, size: int, rng: np.random.Generator, prior: bool = False) -> Draws:
        draws = self.density_draw(size, rng, prior)
        if self.class_prior is None:
            draws[CHANCE] = self._chances(prior).draw(size, rng)
        return draws

    def point_estimates(self) -> Array:
        return self.flatten(self.density_estimate() | {CHANCE: self.class_probabilities[None]})[0]

    def chances_in(self, draws: Draws) -> Array:
        """(S, K) class probabilities."""
        if self.class_prior is None:
            return draws[CHANCE]
        return np.tile(self.class_prior, (number_of(draws), 1))

    def log_predictive(self, rows: RowSource) -> Array:
        with np.errstate(divide="ignore"):
            log_chance = np.log(self.class_probabilities)[:, None]

        def predict(block: Rows) -> Array:
            with np.errstate(invalid="ignore"):
                return log_normalise(self.density_predictive(block) + log_chance)

        return rows.collect(predict, self.predictive_width)

    def log_joint_at(self, draws: Draws) -> AtDraws:
        density, log_chance = self.density_at(draws), np.log(self.chances_in(draws)).T[..., None]
        return lambda block: density(block) + log_chance

    def held_out(self, design: Design) -> HeldOut:
        codes = np.arange(len(self.class_counts))[:, None]

        def predict(block: Rows) -> Array:
            if self.class_prior is None:
                removed = left_out_share(block) * (block.target == codes)
                chance = self.class_counts[:, None] + 1 - removed
            else:
                chance = self.class_prior[:, None]
            return log_normalise(self.density_held_out(block) + np.log(chance))

        logs = design.rows.collect(predict, self.width + len(self.schema.encoder.names))
        return HeldOut(logs, np.zeros(logs.shape[1], dtype=bool), "an exact formula")

    def _chances(self, prior: bool) -> Dirichlets:
        counts = np.ones_like(self.class_counts) if prior else self.class_counts + 1
        return Dirichlets(counts, np.array([len(counts)]))
