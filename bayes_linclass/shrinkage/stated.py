"""The ridge, Student-t and horseshoe priors as a user states them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linclass import _checks
from bayes_linclass.data.design import Design
from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.priors.default import DefaultPrior, StatedPrior
from bayes_linclass.regression.priors.gaussian import DEFAULT_SD, Gaussian
from bayes_linclass.regression.priors.independent import n_fixed, with_default_intercept
from bayes_linclass.regression.separation import find_separation, margins_for
from bayes_linclass.shrinkage.priors import Horseshoe, Ridge, StudentT

# With fewer degrees of freedom the prior's own draws overflow.
LEAST_DF = 0.5


class ShrinkagePrior(StatedPrior):
    """Its `_resolved` covers the cutpoints of ordered classes too."""

    def _base(self, design: Design, sds: Array) -> tuple[Gaussian, int]:
        name, schema = type(self).__name__, design.schema
        if schema.groups:
            raise ValueError(
                f"{name} cannot be combined with group-level terms. Use the default prior or a "
                "GaussianPrior, or leave the groups out."
            )
        if not len(sds):
            raise ValueError(f"{name} is a prior on slopes, and the model has none. Add a column.")
        return with_default_intercept(design, sds), n_fixed(schema)


@dataclass(frozen=True, eq=False)
class RidgePrior(ShrinkagePrior):
    """Slopes are Normal(0, s²), where s is learned from the data. It is for many columns.

    The prior of s is exponential with mean 2.5, and s is integrated out. The intercept keeps its
    default prior.

    Parameters
    ----------
    standardise : whether s is per sd of each column, or per raw unit. None standardises a dense
        table but not a sparse one, in which scaling would magnify the rarest columns.
    """

    standardise: bool | None = None
    _kind = "ridge"

    def __post_init__(self) -> None:
        if not (self.standardise is None or isinstance(self.standardise, bool | np.bool_)):
            raise TypeError(f"standardise must be True, False or None, not {self.standardise!r}.")

    def _resolved(self, design: Design) -> tuple[Any, str]:
        scaled = self.standardise
        if scaled is None:
            # A formula's matrix can be sparse too, but by no choice of the user's.
            given = design.schema.encoder.kind == "numbers"
            scaled = not (given and design.rows.subsample(1).is_sparse)
        units = _units(design) if scaled else design.standardiser.scale
        text = (
            f"ridge, Normal(0, s²) for each slope per {'sd' if scaled else 'unit'} of its column, "
            f"where s is exponential with mean {DEFAULT_SD}"
        )
        return Ridge(*self._base(design, DEFAULT_SD * units)), text + _of_the_rest(design)

    def _independent(self, design: Design) -> tuple[Any, str, bool]:
        return *self._resolved(design), True


@dataclass(frozen=True, eq=False)
class StudentTPrior(ShrinkagePrior):
    """Independent Student-t slopes, per sd of each column. It is the usual answer to separation.

    Where the posterior may have no variance, summaries and verdicts use quantiles, and say so.

    Parameters
    ----------
    df : the degrees of freedom. With 1 it is the Cauchy prior.
    scale : its scale.
    """

    df: float = 7
    scale: float = DEFAULT_SD
    _kind = "student_t"

    def __post_init__(self) -> None:
        _checks.positive("The Student-t prior's scale", self.scale)
        if _checks.positive("The Student-t prior's df", self.df) < LEAST_DF:
            raise ValueError(
                f"The Student-t prior's df must be at least {LEAST_DF}, not {self.df}."
            )

    def _resolved(self, design: Design) -> tuple[Any, str]:
        base = self._base(design, self.scale * _units(design))
        prior = StudentT(*base, float(self.df), self.df <= 2 and _leaves_a_direction_open(design))
        family = "Cauchy" if self.df == 1 else f"Student-t with {self.df:g} degrees of freedom"
        text = f"{family}, of scale {self.scale:g}, for each slope per sd of its column"
        return prior, text + _of_the_rest(design)

    def _independent(self, design: Design) -> None:
        return None


@dataclass(frozen=True, eq=False)
class HorseshoePrior(ShrinkagePrior):
    """The regularised horseshoe, for a few large slopes among many near zero. It needs NUTS.

    Parameters
    ----------
    expected : a guess at how many slopes are large. It must be below the number of columns.
    """

    expected: float = 5
    _kind = "horseshoe"

    def __post_init__(self) -> None:
        _checks.positive("The horseshoe's expected number of large slopes", self.expected)

    def _resolved(self, design: Design) -> tuple[Any, str]:
        base, count = self._base(design, _units(design)), len(design.mean)
        if self.expected >= count:
            raise ValueError(
                f"The horseshoe expects {self.expected:g} large slopes, but the model has only "
                f"{_checks.counted(count, 'column')}. Expect fewer, or use the default prior."
            )
        width = self.expected / (count - self.expected) * 2 / np.sqrt(design.schema.total_weight)
        text = f"regularised horseshoe, expecting {self.expected:g} of {count:,} slopes to be large"
        return Horseshoe(*base, float(width)), text + _of_the_rest(design)

    def _independent(self, design: Design) -> None:
        return None


def _units(design: Design) -> Array:
    """One sd of each column in standardised units, with the default's floor for a rare level."""
    return DefaultPrior.of(design).slope_sds / DEFAULT_SD


def _of_the_rest(design: Design) -> str:
    if not design.schema.intercept:
        return ""
    what = "each cutpoint" if design.schema.order else "the linear predictor"
    return f"; Normal(0, {DEFAULT_SD}²) for {what} at the column means"


def _leaves_a_direction_open(design: Design) -> bool:
    """Whether the likelihood fails to fall in some direction, so that the prior's tail stays."""
    schema, by = design.schema, design.standardiser
    (gram,) = design.rows.sum(lambda block: (by.at(block).gram(block.frequencies),))
    if spectrum(gram, schema.total_weight).null.size:
        return True
    margins = margins_for(by, len(schema.classes), schema.order)
    return find_separation(design.rows, margins) is not None
