"""What a formula does with a column, which decides how its cells are read."""

import re

from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.formulas.formula import Formula

# With a number among its options, as in C(code, contr.treatment(310)), C() asks for numbers.
CATEGORY = re.compile(rf"""C\({ALIAS.pattern}(,([^0-9'"]|'[^']*'|"[^"]*")*)?\)""")


def label_column(formula: Formula) -> str | None:
    """None if the label is computed, or is counts."""
    return formula.aliases.get(formula.response[0]) if len(formula.response) == 1 else None


def plain_columns(formula: Formula) -> set[str]:
    return set(formula.columns_in(filter(ALIAS.fullmatch, formula.every_factor)))


def categories(formula: Formula, discrete: bool) -> set[str]:
    """The label, groupings, states and columns in C(), unless they are used as numbers too."""
    numeric = [f for f in formula.every_factor if not (discrete or CATEGORY.fullmatch(f))]
    if label_column(formula) is None:
        numeric += formula.response
    return set(formula.aliases.values()) - set(formula.columns_in(numeric))
