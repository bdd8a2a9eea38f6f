"""Whether a fit gets a labelled column's labels or its codes. Its use in the formula decides."""

import ast
from collections.abc import Collection
from typing import Any

import pandas as pd

from bayes_linclass.cli.column_uses import CATEGORY, plain_columns
from bayes_linclass.cli.files import value_labels
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.cli.files.value_labels import Labels, codes_in, level_names
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.tables import frames


def as_used(
    file: DataFile, name: str, formula: Formula, category: bool, numeric: bool
) -> tuple[pd.Series, dict[Any, str]]:
    """The column, and by code the labels that its model is to remember.

    `category` says that it serves only as categories, and `numeric` that its codes were asked for.
    """
    column, labels = file.codes(name), file.labels[name]
    codes = codes_in(column)
    names = level_names(labels, codes)
    occurring = {code: names[code] for code in codes if code in labels}
    category = category or not frames.is_numeric(column)
    if not numeric and (category or _by_label(name, formula, names, codes, labels)):
        return value_labels.as_categories(column, labels), occurring
    quantities = value_labels.quantities(labels, codes)
    if occurring and not numeric and name not in _only_declared(formula):
        value_labels.require_quantities(column, labels, quantities)
        if name in plain_columns(formula) and len(codes) > 2:
            file.notes.append(
                f"Column {name!r} has labels on only some of its codes, and is used as a number. "
                "For categories, name it in --categorical."
            )
    return column, occurring | {code: names[code] for code in sorted(quantities)}


def _by_label(name: str, formula: Formula, names: Labels, codes: list[Any], labels: Labels) -> bool:
    """As a term, it is categories if all its codes have labels. Arithmetic is on the codes."""
    alias = next((alias for alias, own in formula.aliases.items() if own == name), None)
    if alias is None:
        return False
    factors = [f for f in formula.every_factor if f != alias and not CATEGORY.fullmatch(f)]
    computed = [each for each in [*factors, *formula.response] if alias in each]
    on_codes = [each for each in computed if not _meets_a_label(each, alias, names.values())]
    compared, whole = len(on_codes) < len(computed), labels.keys() >= {*codes}
    if not on_codes:
        return compared or whole
    # With two codes, a slope and categories are the same model.
    if compared or (whole and len(codes) > 2 and alias in formula.every_factor):
        raise ValueError(
            f"The formula uses {name!r} by its labels, and in {formula.spelled_out(on_codes[0])} "
            f"by its codes. Use codes throughout, with C({name}) for categories; or if it is a "
            "number, name it in --numeric."
        )
    return False


def _meets_a_label(expression: str, alias: str, labels: Collection[str]) -> bool:
    """As in arm == 'drug', arm.isin(['drug']) or C(arm, contr.treatment('drug'))."""
    for node in ast.walk(ast.parse(expression, mode="eval")):
        if isinstance(node, ast.Compare | ast.Call):
            operands = (ast.unparse(part).partition(".")[0] for part in ast.iter_child_nodes(node))
            constants = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
            if alias in operands and any(value in labels for value in constants):
                return True
    return False


def _only_declared(formula: Formula) -> set[str]:
    """Columns such as that in C(arm, contr.treatment(2)), whose codes are only names."""
    others = [factor for factor in formula.every_factor if not factor.startswith("C(")]
    return set(formula.declared_columns) - set(formula.columns_in(others))
