"""The limits on group terms, checked before any row is encoded (see docs/limits.md)."""

from collections.abc import Iterable, Sequence

from bayes_linclass import _limits
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.formulas.transforms import widest_step
from bayes_linclass.data.groups.factor import GroupFactor

# Sds and correlations. Each adds a dimension to the integral.
MOST_VARIATION = 40


def require_narrow_slopes(formula: Formula) -> None:
    """A spline's call says how many columns it has, and each of those has an sd."""
    for term in formula.groups:
        width = max(widest_step(factor) for factors in term.terms for factor in factors)
        if width > MOST_VARIATION:
            _require_few_sds([width] if term.correlated else [1] * width)


def require_few_effects(factors: Sequence[GroupFactor], n_columns: int, n_sets: int) -> None:
    """`n_columns` are the population's. Unordered classes have `n_sets` of everything."""
    _require_few_sds(size for factor in factors for size in factor.sizes)
    effects = sorted(len(factor.levels) * len(factor.terms) for factor in factors)
    cure = "Leave out a grouping or its slopes: only the largest factor may have more levels."
    what = "coefficients and effects outside the largest factor"
    _limits.require((n_columns + sum(effects[:-1])) * n_sets, _limits.COEFFICIENTS, what, cure)


def _require_few_sds(runs: Iterable[int]) -> None:
    """The columns of each run correlate."""
    cure = (
        "Use fewer group-level slopes, or || for slopes that do not correlate. A factor of many "
        "levels belongs after the bar, as in (1 | g) or (1 | a:b)."
    )
    count = sum(size * (size + 1) // 2 for size in runs)
    _limits.require(count, MOST_VARIATION, "group-level sds and correlations", cure)
