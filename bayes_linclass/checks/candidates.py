"""What can be judged against a reference: a fit of ours, or anyone's draws."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_linclass.checks.reference import Reference
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.batches import Moments
from bayes_linclass.numerics.rows import Array, Rows

FIGURE_DRAWS = 8_000


class Parameters(NamedTuple):
    """The scalars that are compared. The first `n_leading` are no effects of single levels.

    `fit` is a fit of the model that they belong to, unless that is a PyMC model of the user's.
    """

    names: list[str]
    n_leading: int
    fit: BayesianFit | None = None

    @property
    def by_quantiles(self) -> bool:
        return self.fit is not None and self.fit.by_quantiles

    @property
    def are_coefficients(self) -> bool:
        return self.fit is not None and not self.fit.generative


def parameters_of(fit: BayesianFit) -> Parameters:
    return Parameters(fit.names, fit.n_leading, fit)


class Candidate(ABC):
    """Sentences call it `title`."""

    title: str
    parameters: Parameters

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """Their errors are those by which its figures may differ from its method's."""

    @abstractmethod
    def quantiles(self, levels: tuple[float, ...]) -> Array: ...

    @abstractmethod
    def correlation(self) -> Array:
        """Among the leading parameters."""

    @abstractmethod
    def predictive(self, rows: Rows) -> tuple[Array, Array | float, Array | bool]:
        """(K, n) probabilities, their errors as above, and which rows it can speak for."""

    def without_shortcut(self, rows: Rows) -> Array | None:
        return None

    @abstractmethod
    def values(self) -> Array | None:
        """(S, P) draws for a figure, unless it is a Gaussian."""


class Fitted(Candidate):
    """Any draws that it holds are the posterior that users get, so their noise is an error."""

    def __init__(self, fit: BayesianFit) -> None:
        self.fit, self.title, self.parameters = fit, fit.method_title, parameters_of(fit)

    @cached_property
    def moments(self) -> Moments:
        mean, sd = self.fit.marginals(())
        return Moments(mean, np.zeros_like(mean), sd, np.zeros_like(sd))

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        return self.fit.marginals(levels)[2:]

    def correlation(self) -> Array:
        return self.fit.correlation()

    def predictive(self, rows: Rows) -> tuple[Array, float, bool]:
        return np.exp(self.fit.log_predictive(rows)), 0.0, True

    def without_shortcut(self, rows: Rows) -> Array | None:
        return self.fit.without_shortcut(rows)

    def values(self) -> Array | None:
        fit = self.fit
        return None if fit.is_gaussian else fit.flatten(fit.representatives(FIGURE_DRAWS))


@dataclass(eq=False)
class Sampled(Candidate):
    title: str
    parameters: Parameters
    sample: Reference

    @cached_property
    def moments(self) -> Moments:
        return replace(self.sample, by_quantiles=self.parameters.by_quantiles).moments

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        return np.array([value for value, _ in self.sample.quantiles(levels)])

    def correlation(self) -> Array:
        return self.sample.correlation(self.parameters.n_leading)[0]

    def predictive(self, rows: Rows) -> tuple[Array, Array, Array]:
        assert self.parameters.fit is not None
        return self.sample.predictive(self.parameters.fit, rows)

    def values(self) -> Array:
        return self.sample.values[self.sample.equally_weighted()]
