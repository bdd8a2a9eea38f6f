"""The ridge, Student-t and horseshoe priors as a user states them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_linclass import _checks
from bayes_linclass.data.design import Design
from bayes_linclass.numerics.rank import spectrum
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.gaussian import DEFAULT_SD
from bayes_linclass.regression.inference.separation import find_separation, margins_for
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.priors.default import DefaultPrior, StatedPrior
from bayes_linclass.regression.priors.independent import with_default_intercept
from bayes_linclass.regression.priors.shrunk_columns import exempt_columns, with_every_level
from bayes_linclass.regression.terms.base import ScaledTerm
from bayes_linclass.regression.terms.horseshoe import Horseshoe
from bayes_linclass.regression.terms.ridge import Ridge
from bayes_linclass.regression.terms.student_t import StudentT

# With fewer degrees of freedom the prior's own draws overflow.
LEAST_DF = 0.5


@dataclass(frozen=True, eq=False)
class ShrinkagePrior(StatedPrior):
    """It puts every slope that is not exempt in one scaled term."""

    exempt: str | Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not (
            isinstance(self.exempt, str | list | tuple)
            and all(isinstance(n, str) for n in self.exempt)
        ):
            raise TypeError(
                f"exempt must list names of terms, such as ['rx'], not {self.exempt!r}."
            )

    def _term(self, design: Design, columns: Array) -> tuple[ScaledTerm, float, str]:
        """With the prior sd of a slope where the term's scale is 1, and its description."""
        raise NotImplementedError

    def _standardises(self, design: Design) -> bool:
        return True

    def _model(self, design: Design) -> tuple[Model, str]:
        names = [self.exempt] if isinstance(self.exempt, str) else list(self.exempt)
        exempt, schema = exempt_columns(names, design.schema), design.schema
        if exempt.all():
            cure = "Exempt fewer terms." if names else "Add a column."
            raise ValueError(
                f"{type(self).__name__} is a prior on slopes, and the model has none"
                f"{' left to shrink' * bool(names)}. {cure}"
            )
        by, units = with_every_level(design, exempt, self._standardises(design))
        term, sd, text = self._term(design, np.delete(np.arange(len(units)), exempt.nonzero()))
        sds = sd * units
        sds[exempt.nonzero()] = DefaultPrior.of(design).slope_sds[exempt]
        if by.n_omitted:
            text += "; every level of a factor, its reference too, has such an effect"
        if names:
            text += f"; the default for {_checks.listing(names)}"
        if schema.intercept:
            what = "each cutpoint" if schema.order else "the linear predictor"
            text += f"; Normal(0, {DEFAULT_SD}²) for {what} at the column means"
        return replace(with_default_intercept(design, sds, by), scaled=(term,)), text

    def _independent(self, design: Design) -> tuple[Model, str] | None:
        return None


@dataclass(frozen=True, eq=False)
class RidgePrior(ShrinkagePrior):
    """Slopes are Normal(0, s²), where s is learned from the data. It is for many columns.

    The prior of s is exponential with mean 2.5, and s is integrated out. The intercept keeps its
    default prior.

    Parameters
    ----------
    standardise : whether s is per sd of each column, or per raw unit. None standardises a dense
        table but not a sparse one, in which scaling would magnify the rarest columns.
    exempt : the names of terms, such as a treatment, that keep the default prior.
    """

    standardise: bool | None = None
    _kind, _pools_levels = "ridge", True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.standardise is None or isinstance(self.standardise, bool | np.bool_)):
            raise TypeError(f"standardise must be True, False or None, not {self.standardise!r}.")

    def _standardises(self, design: Design) -> bool:
        if self.standardise is not None:
            return self.standardise
        # A formula's matrix can be sparse too, but by no choice of the user's.
        return not (design.schema.encoder.kind == "numbers" and design.rows.subsample(1).is_sparse)

    def _term(self, design: Design, columns: Array) -> tuple[ScaledTerm, float, str]:
        unit = "sd" if self._standardises(design) else "unit"
        text = f"ridge, Normal(0, s²) for each slope per {unit} of its column"
        return Ridge(columns), DEFAULT_SD, f"{text}, where s is exponential with mean {DEFAULT_SD}"

    def _independent(self, design: Design) -> tuple[Model, str]:
        return self._model(design)


@dataclass(frozen=True, eq=False)
class StudentTPrior(ShrinkagePrior):
    """Independent Student-t slopes, per sd of each column. It is the usual answer to separation.

    Where the posterior may have no variance, summaries and verdicts use quantiles, and say so.

    Parameters
    ----------
    df : the degrees of freedom. With 1 it is the Cauchy prior.
    scale : its scale.
    exempt : the names of terms, such as a treatment, that keep the default prior.
    """

    df: float = 7
    scale: float = DEFAULT_SD
    _kind = "student_t"

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.positive("The Student-t prior's scale", self.scale)
        if _checks.positive("The Student-t prior's df", self.df) < LEAST_DF:
            raise ValueError(
                f"The Student-t prior's df must be at least {LEAST_DF}, not {self.df}."
            )

    def _term(self, design: Design, columns: Array) -> tuple[ScaledTerm, float, str]:
        term = StudentT(columns, float(self.df), self.df <= 2 and _leaves_a_direction_open(design))
        family = "Cauchy" if self.df == 1 else f"Student-t with {self.df:g} degrees of freedom"
        text = f"{family}, of scale {self.scale:g}, for each slope per sd of its column"
        return term, self.scale, text


@dataclass(frozen=True, eq=False)
class HorseshoePrior(ShrinkagePrior):
    """The regularised horseshoe, for a few large slopes among many near zero. Chains fit it.

    Parameters
    ----------
    expected : a guess at how many slopes are large. It must be below the number of columns.
    exempt : the names of terms, such as a treatment, that keep the default prior.
    """

    expected: float = 5
    _kind, _pools_levels = "horseshoe", True

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.positive("The horseshoe's expected number of large slopes", self.expected)

    def _term(self, design: Design, columns: Array) -> tuple[ScaledTerm, float, str]:
        count = int(np.sum(columns < len(design.mean)))
        if self.expected >= count:
            raise ValueError(
                f"The horseshoe expects {self.expected:g} large slopes, but the model has only "
                f"{_checks.counted(count, 'column')} to shrink. Expect fewer, or use the default "
                "prior."
            )
        width = self.expected / (count - self.expected) * 2 / np.sqrt(design.schema.total_weight)
        text = f"regularised horseshoe, expecting {self.expected:g} of {count:,} slopes to be large"
        return Horseshoe(columns, float(width)), 1.0, text


def _leaves_a_direction_open(design: Design) -> bool:
    """Whether the likelihood fails to fall in some direction, so that the prior's tail stays."""
    schema, by = design.schema, design.standardiser
    (gram,) = design.rows.sum(lambda block: (by.at(block).gram(block.frequencies),))
    if spectrum(gram, schema.total_weight).null.size:
        return True
    margins = margins_for(by, len(schema.classes), schema.order)
    return find_separation(design.rows, margins) is not None
