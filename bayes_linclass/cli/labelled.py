"""Whether a model gets a labelled column's labels or its codes.

At the fit, its use in the formula decides. At `predict` it is as the model knows it, whichever of
the two files has labels or bare codes.
"""

import ast
from collections.abc import Collection
from typing import Any

import pandas as pd

from bayes_linclass._checks import listing
from bayes_linclass.cli.column_uses import CATEGORY, plain_columns
from bayes_linclass.cli.files import value_labels
from bayes_linclass.cli.files.columns import TEXT, cell_text, looks_numeric, recoded
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.cli.files.value_labels import Labels, codes_in, level_names, with_code
from bayes_linclass.data.formulas.formula import Formula
from bayes_linclass.data.groups.group_labels import likeness
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import as_seen


def as_used(
    file: DataFile, cells: pd.Series, formula: Formula, category: bool, numeric: bool
) -> tuple[pd.Series, dict[Any, str]]:
    """The column, and by code the labels that its model is to remember.

    `category` says that it serves only as categories, and `numeric` that its codes were asked for.
    """
    name = str(cells.name)
    column, labels = file.codes(cells), file.labels[name]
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


def as_fitted(
    file: DataFile, cells: pd.Series, levels: Collection[Any], at_fit: Labels | None, numeric: bool
) -> pd.Series:
    """`levels` are the model's, if it has any there. `at_fit` are the labels that it remembers."""
    column, labels = file.codes(cells), file.labels.get(cell_text(cells.name), {})

    def replaced(meant: dict[Any, Any]) -> pd.Series:
        """As the file's cells, so that those which spell missing are still read as such."""
        values = recoded(column, lambda value: meant.get(value, value))
        return values if file.typed else values.astype(TEXT).fillna(cells)

    if str in map(type, levels):
        known = {as_seen(cell_text(level)): cell_text(level) for level in levels}
        codes = codes_in(column)
        meant = _levels_by_label(codes, labels, known, at_fit or {})
        bare = {code: cell_text(code) for code in codes if code not in labels}
        by_text = _levels_by_code(str(cells.name), set(bare.values()), known, at_fit or {})
        return replaced(meant | {code: by_text.get(text, text) for code, text in bare.items()})
    if not file.typed:
        # A program that exports a scale may write the labels of its ends.
        words = {text: code for code, text in (at_fit or {}).items() if not looks_numeric(text)}
        return replaced({text: cell_text(code) for text, code in words.items()})
    if numeric or not labels or not frames.is_numeric(column):
        return column
    if not levels:
        allowed = value_labels.quantities(labels, codes_in(column))
        value_labels.require_quantities(column, labels, allowed if at_fit is None else at_fit)
        return column
    # Stata's encode gives the text "101" a code of its own, and keeps the text as its label.
    spelled = {likeness(level): level for level in levels}
    if at_fit is None and all(likeness(label) in spelled for label in labels.values()):
        return replaced({code: spelled[likeness(label)] for code, label in labels.items()})
    return column


def _levels_by_label(
    codes: list[Any], labels: Labels, known: dict[str, str], at_fit: Labels
) -> dict[Any, str]:
    """The label decides, since two files can give it different codes."""
    names, meant = level_names(labels, codes), {}
    taken = {*labels.values(), *at_fit.values()}
    for code in filter(labels.__contains__, codes):
        spellings = [names[code], with_code(labels[code], code)]
        # Of two codes with this label, the fit may have met only the other.
        if at_fit.get(code) == labels[code] or not at_fit:
            spellings.append(labels[code])
        if cell_text(code) not in taken:
            spellings.append(cell_text(code))
        meant[code] = next((known[each] for each in spellings if each in known), names[code])
    return meant


def _levels_by_code(
    name: str, texts: set[str], known: dict[str, str], at_fit: Labels
) -> dict[str, str]:
    """The level of each text that is a code from the fit."""
    levels = {_number_or_text(cell_text(code)): level for code, level in at_fit.items()}
    coded = {text: levels[key] for text in texts if (key := _number_or_text(text)) in levels}
    unknown = texts - known.keys() - coded.keys()
    shared = [
        (text, level)
        for code, level in at_fit.items()
        if (text := level.removesuffix(with_code("", code))) in unknown
    ]
    if shared:
        raise ValueError(
            f"In column {name!r}, more than one code had the label {shared[0][0]!r} at the fit. "
            f"Give the code, or the level's full name, such as {shared[0][1]!r}."
        )
    both = sorted(text for text, level in coded.items() if text in known and known[text] != level)
    # The rest of the column can show which of the two it holds.
    some_codes = any(text not in known for text in coded)
    some_labels = any(text in known and text not in coded for text in texts)
    if both and some_codes == some_labels:
        raise ValueError(
            f"In column {name!r}, {listing(both)} was both a code and the label of another code at "
            "the fit. Predict from a Stata or SPSS file that has the labels."
        )
    return {} if both and some_labels else coded


def _number_or_text(text: str) -> str:
    return likeness(text) if looks_numeric(text) else text
