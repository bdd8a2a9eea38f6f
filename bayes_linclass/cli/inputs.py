"""DATA as the table that a command needs. What the reader noticed is shown as notes."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import infer_dtype

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.cli import column_uses, labelled
from bayes_linclass.cli.files.columns import cell_text
from bayes_linclass.cli.files.data_file import DataFile
from bayes_linclass.cli.files.group_columns import labels_to_fit, labels_to_predict
from bayes_linclass.cli.files.reading import ReadOptions, open_data
from bayes_linclass.cli.files.spellings import in_order_of_numbers, level_meant, refuse_lookalikes
from bayes_linclass.data.formulas.formula import Formula, parse_formula
from bayes_linclass.data.groups.encoder import GroupedEncoder, absent_grouping
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames

ROLES = ("event", "reference", "order")
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}


class ToFit(NamedTuple):
    """`roles` are the classes that the options name, as the table spells them."""

    formula: str
    table: pd.DataFrame
    roles: dict[str, Any]
    value_labels: dict[str, dict[Any, str]]


def rows_to_fit(options: Namespace, discrete: bool) -> ToFit:
    text = f"{_quoted(options.target)} ~ ." if options.formula is None else options.formula
    text, reserved = cell_text(text), [] if options.weights is None else [options.weights]
    with _opened(options) as file:
        weights = [level_meant(name, file.columns) for name in reserved]
        formula = parse_formula(text, file.columns, {}, weights)
        categorical, numeric = (_listed(file, n) for n in (options.categorical, options.numeric))
        for name in categorical & numeric:
            raise ValueError(f"{name!r} is in both --categorical and --numeric. Choose one.")
        used = list(dict.fromkeys([*formula.aliases.values(), *weights]))
        codes = column_uses.categories(formula, discrete) - {*weights, *numeric}
        label = column_uses.label_column(formula)

        columns, remembered = {}, {}
        for name in filter(file.labels.__contains__, used):
            columns[name], remembered[name] = labelled.as_used(
                file, name, formula, name in codes | categorical, name in numeric
            )
        table = _table(file.with_columns(columns), formula, used, categorical, codes, numeric)
    # Stata and SPSS do not say whether the order of the codes means anything.
    if options.order is not None and label in remembered and table[label].dtype == "category":
        table[label] = table[label].cat.as_ordered()
    roles = {name: getattr(options, name) for name in ROLES if getattr(options, name) is not None}
    if roles and label is not None:
        classes = [each for each in table[label].dropna().unique() if isinstance(each, str)]
        by_code = {cell_text(code): each for code, each in remembered.get(label, {}).items()}
        roles = {name: _spelled_as(given, classes, by_code) for name, given in roles.items()}
    fitted = table.dropna(subset=formula.columns_in(formula.response) if discrete else None)
    fitted = fitted[(fitted[weights] != 0).all(axis=1)]
    features = [name for name in formula.feature_columns if name in remembered]
    labels = {name: _among(remembered[name], fitted[name]) for name in features}
    # Columns that the formula only subtracts must still be there.
    table = pd.concat([table, file.cells.drop(columns=table.columns)], axis=1)
    table = table.rename(columns=dict(zip(weights, reserved, strict=True)))
    return ToFit(text, table, roles, labels)


def rows_to_predict(options: Namespace, schema: Schema) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The model's columns, and the cells of those to keep."""
    encoder, remembered = schema.encoder, schema.value_labels or {}
    if not encoder.named:
        raise ValueError(
            "This model was fitted to columns without names. Refit it to a data frame."
        )
    textual = {name: levels for name, levels in encoder.levels.items() if str in map(type, levels)}
    groups = {}
    # No row's own prediction for a new group depends on its label, so none is read.
    if isinstance(encoder, GroupedEncoder) and not options.new_groups:
        groups = {name: encoder.labels_of(name) for name in encoder.formula.grouping_only_columns}
    with _opened(options) as given:
        for name in groups:
            if cell_text(name) not in given.columns:
                raise absent_grouping(name, given.columns)
        numeric, known, columns = _listed(given, options.numeric), encoder.levels | groups, {}
        for name in [*schema.columns_in_terms, *groups]:
            if name in remembered or cell_text(name) in given.labels:
                columns[name] = labelled.as_fitted(
                    given, name, known.get(name, ()), remembered.get(name), name in numeric
                )
        file = given.with_columns(columns)
        terms = schema.columns_in_terms
        table = file.table(terms, textual, numeric=set(terms) - set(textual))
        for name, labels in groups.items():
            table[name] = labels_to_predict(file, name, labels)
        return table, given.shown(options.keep)


@contextmanager
def _opened(options: Namespace) -> Iterator[DataFile]:
    separator = _SEPARATORS.get(options.separator, options.separator)
    markers = options.na_values and [cell_text(marker) for marker in options.na_values]
    settings = options.decimal, options.encoding, options.header_line, options.sheet, markers
    file = open_data(options.data, ReadOptions(separator, *settings, options.keep_suspect_rows))
    try:
        yield file
    finally:
        # Before an error too, whose cause may be in one of them, such as the wrong sheet.
        for note in file.notes:
            warn(note, DataWarning)


def _table(
    file: DataFile,
    formula: Formula,
    used: list[str],
    categorical: set[str],
    codes: set[str],
    numeric: set[str],
) -> pd.DataFrame:
    slopes = column_uses.plain_columns(formula) - codes - numeric
    grouping = codes.intersection(formula.grouping_only_columns) - categorical
    columns = [name for name in used if name not in grouping]
    table = file.table(columns, dict.fromkeys(categorical, ()), codes, slopes, numeric)
    for name in used:
        if name in grouping:
            table[name] = labels_to_fit(file, name)
        elif name in categorical:
            table[name] = in_order_of_numbers(table[name], file.notation.decimal or ".")
        elif name in numeric:
            frames.as_numbers(table[name])
        elif infer_dtype(table[name]) == "string":
            refuse_lookalikes(table[name])
    return table


def _listed(file: DataFile, names: list[str]) -> set[str]:
    """The columns that an option names, which must exist."""
    return set(map(cell_text, file.named(names).columns))


def _spelled_as(given: Any, classes: list[str], by_code: dict[str, str]) -> Any:
    if isinstance(given, list):
        return [_spelled_as(each, classes, by_code) for each in given]
    if not isinstance(given, str):
        return given
    meant = level_meant(given, classes)
    return by_code[given] if meant not in classes and by_code.get(given) in classes else meant


def _among(labels: dict[Any, str], column: pd.Series) -> dict[Any, str]:
    """A level that is in none of the rows fitted, such as a person's name, is not remembered."""
    if frames.is_numeric(column):
        return labels
    present = set(column.unique())
    return {code: label for code, label in labels.items() if label in present}


def _quoted(name: str) -> str:
    if name.isidentifier():
        return name
    return f'Q("{name}")' if "`" in name else f"`{name}`"
