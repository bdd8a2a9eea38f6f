"""The bands that turn errors into a verdict, with allowance for Monte Carlo noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bayes_linclass.numerics.batches import BATCHES
from bayes_linclass.numerics.rows import Array

BANDS = ("good", "fair", "poor")
GOOD, FAIR, POOR = range(3)
# The chance that noise alone carries a bound past the truth.
RISK = 0.005

Range = tuple[float, float]


@dataclass(frozen=True)
class Tolerances:
    """What counts as good and as fair, in that order. Anything beyond is poor.

    Parameters
    ----------
    mean : the largest error of a mean, in reference sd.
    sd : the range of the ratio of approximate to reference sd.
    probability : the largest error of a predicted probability.
    """

    mean: Range = (0.1, 0.35)
    sd: tuple[Range, Range] = ((0.9, 1.1), (0.8, 1.25))
    probability: Range = (0.01, 0.03)

    def __post_init__(self) -> None:
        for name in ("mean", "probability"):
            limits = getattr(self, name)
            if np.shape(limits) != (2,) or not 0 < limits[0] <= limits[1]:
                raise ValueError(
                    f"{name} must be (good, fair), with 0 < good <= fair: not {limits}."
                )
        if np.shape(self.sd) != (2, 2) or not (
            self.sd[1][0] <= self.sd[0][0] < 1 < self.sd[0][1] <= self.sd[1][1]
        ):
            raise ValueError(
                "sd must be a good range around 1 inside a fair one, such as "
                f"((0.9, 1.1), (0.8, 1.25)): not {self.sd}."
            )


def tolerances_of(given: object) -> Tolerances:
    if given is None:
        return Tolerances()
    if not isinstance(given, Tolerances):
        raise TypeError(
            "tolerances must be a blc.Tolerances, such as Tolerances(mean=(0.05, 0.2))."
        )
    return given


class Band(NamedTuple):
    """The best and the worst band that the noise leaves possible."""

    best: int
    worst: int

    @property
    def settled(self) -> bool:
        return self.best == self.worst


def worse(*bands: Band) -> Band:
    return Band(max(band.best for band in bands), max(band.worst for band in bands))


class Errors(NamedTuple):
    """Signed errors, and the Monte Carlo error that the reference gives each.

    Where they are errors of draws, `own_noise` is the part that more of those would remove. It can
    save their method from being condemned, but it cannot make the draws themselves good.
    """

    value: Array
    mcse: Array
    own_noise: Array | float = 0.0

    @property
    def largest(self) -> int:
        return int(np.argmax(np.abs(self.value)))

    def within(self, limits: Range) -> Band:
        good, fair = limits
        return self.between((-good, good), (-fair, fair))

    def between(self, good: Range, fair: Range) -> Band:
        def band(errors: Array) -> int:
            # Written so that NaN is outside every band.
            return sum(not np.all((low <= errors) & (errors <= high)) for low, high in (good, fair))

        # Any of many errors may look too large by chance; only the largest can look too small.
        generous = stdtrit(BATCHES - 1, 1 - RISK / (2 * max(self.value.size, 1)))
        generous = generous * np.hypot(self.mcse, self.own_noise)
        strict = stdtrit(BATCHES - 1, 1 - RISK) * self.mcse
        least = np.sign(self.value) * np.maximum(np.abs(self.value) - generous, 0.0)
        return Band(band(least), band(np.stack([self.value - strict, self.value + strict])))
