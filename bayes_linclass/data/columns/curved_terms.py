"""A curved term is one thing to a reader: a few contrasts stand in for its many columns."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bayes_linclass._warnings import quietly
from bayes_linclass.data.columns.curves import Curve, curve_of, levels_of
from bayes_linclass.data.formulas.encoder import FormulaEncoder
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.schema import Schema, unique_names

BASES = ("bs(", "cr(", "cs(", "cc(", "poly(")


@dataclass(frozen=True, eq=False)
class Slopes:
    """The slopes as a reader sees them, in order.

    `places` are among the plain columns followed by the points of the `curves`. `like` has, for
    each contrast's name, that of a column which it stands for.
    """

    names: list[str]
    places: list[int]
    curves: list[Curve] = field(default_factory=list)
    like: dict[str, str] = field(default_factory=dict)


_KNOWN = WeakKeyDictionary[Schema, Slopes]()


def curved_columns(schema: Schema) -> list[str]:
    """The raw columns that are in a smooth, a spline or a polynomial."""
    if schema.by_formula is None:
        return []
    formula = schema.by_formula.formula
    curved = formula.columns_in(_curved_factors(formula))
    known = (name for name in formula.feature_columns if name in (schema.percentiles or ()))
    return [name for name in known if name in curved and levels_of(schema, name) is None]


def slopes_for_readers(schema: Schema) -> Slopes:
    if schema not in _KNOWN:
        _KNOWN[schema] = _slopes(schema)
    return _KNOWN[schema]


def _slopes(schema: Schema) -> Slopes:
    columns, encoder = schema.column_names[schema.intercept :], schema.by_formula
    try:
        with quietly():
            curves = [_contrasts(schema, name) for name in curved_columns(schema)]
    except ValueError:
        # As with bs(log(a - b)), where one column cannot be changed alone.
        curves = []
    if not curves or encoder is None:
        return Slopes(columns[: schema.n_plain], list(range(schema.n_plain)))
    covered = _covered(encoder, [curve.column for curve in curves])
    keyed = [((j, j), columns[j]) for j in range(schema.n_plain) if not covered[j]]
    like, place = {}, schema.n_plain
    for curve in curves:
        own = [j for j, names in enumerate(covered) if curve.column in names]
        for label in curve.labels:
            keyed.append(((own[0], place), label))
            like[label], place = columns[own[-1]], place + 1
    keyed.sort()
    return Slopes(unique_names([name for _, name in keyed]), [k[1] for k, _ in keyed], curves, like)


def _contrasts(schema: Schema, column: str) -> Curve:
    values = (schema.percentiles or {})[column]
    others = [value for value in dict.fromkeys(values) if value != values[2]]
    if not others:
        raise ValueError(f"{column!r} does not vary.")
    return curve_of(schema, column, others, values[2])


def _curved_factors(formula: Formula) -> list[str]:
    of_smooths = [factor for smooth in formula.smooths for factor in smooth.inputs]
    return of_smooths + [factor for factor in formula.factors if factor.startswith(BASES)]


def _covered(encoder: FormulaEncoder, curved: list[str]) -> list[set[str]]:
    """For each encoded column, those of the curved ones whose contrasts stand for it."""
    formula, found = encoder.formula, []
    lines = {frozenset(line) for smooth in formula.smooths for line in smooth.lines}
    for factors in encoder.factors_by_column:
        bases = [factor for factor in factors if factor.startswith(BASES)]
        is_a_line = factors in lines or (len(factors) == 1 and factors <= formula.aliases.keys())
        found.append({*formula.columns_in(factors if is_a_line else bases)}.intersection(curved))
    for basis in encoder.smooths:
        found += [{*formula.columns_in(basis.term.inputs)}] * basis.width
    return found
