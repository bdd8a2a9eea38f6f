"""DATA as the table that a command needs."""

from argparse import Namespace
from typing import Any, Literal

import pandas as pd
from pandas.api.types import infer_dtype

from bayes_linclass.cli import column_uses, labelled
from bayes_linclass.cli.files.columns import cell_text
from bayes_linclass.cli.files.data_file import DataFile, Use
from bayes_linclass.cli.files.group_columns import labels_to_fit, labels_to_predict
from bayes_linclass.cli.files.reading import open_data
from bayes_linclass.cli.files.spellings import in_order_of_numbers, level_meant, refuse_lookalikes
from bayes_linclass.data.formulas.formula import parse_formula
from bayes_linclass.data.groups.encoder import GroupedEncoder, absent_grouping
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.tables import frames

# Which of a model's grouping columns are read.
Groups = Literal["all", "none", "if present"]
ROLES = ("event", "reference", "order")


def rows_to_fit(options: Namespace, discrete: bool) -> tuple[str, pd.DataFrame, dict, dict]:
    """The formula, the table, the classes that the options name as the table spells them, and the
    value labels for the model to remember."""
    text = f"{_quoted(options.target)} ~ ." if options.formula is None else options.formula
    text = cell_text(text)
    with open_data(options) as file:

        def meant(*names: str | None) -> dict[str, str]:
            return {level_meant(name, file.columns): name for name in names if name is not None}

        weights = meant(options.weights, options.survey_weights, options.subgroup)
        units = meant(options.strata, options.clusters)
        reserved = weights | units | meant(*options.auxiliary)
        formula = parse_formula(text, file.columns, {}, list(reserved))
        categorical, numeric = (_listed(file, n) for n in (options.categorical, options.numeric))
        for name in categorical & numeric:
            raise ValueError(f"{name!r} is in both --categorical and --numeric. Choose one.")
        used = list(dict.fromkeys([*formula.aliases.values(), *reserved]))
        codes = column_uses.categories(formula, discrete) - {*weights, *numeric}
        groupings = codes.intersection(formula.grouping_only_columns)
        groupings |= units.keys() - formula.aliases.values()
        uses: dict[str, Use] = dict.fromkeys(column_uses.plain_columns(formula), "slope")
        uses |= dict.fromkeys(codes, "codes")
        uses |= dict.fromkeys(numeric, "numbers")

        columns, remembered = {}, {}
        for name, cells in file.named(used).items():
            if name in file.labels:
                category = name in codes or name in categorical
                cells, remembered[name] = labelled.as_used(
                    file, cells, formula, category, name in numeric
                )
            if name in categorical:
                texts = file.as_text(cells)
                columns[name] = in_order_of_numbers(texts, file.notation.decimal or ".")
            elif name in groupings:
                columns[name] = labels_to_fit(file, cells)
            else:
                columns[name] = file.as_values(cells, uses.get(name))
                if name in numeric:
                    frames.as_numbers(columns[name])
                elif infer_dtype(columns[name]) == "string":
                    refuse_lookalikes(columns[name])
    table, label = pd.DataFrame(columns, file.cells.index), column_uses.label_column(formula)
    # Stata and SPSS do not say whether the order of the codes means anything.
    if options.order is not None and label in remembered and table[label].dtype == "category":
        table[label] = table[label].cat.as_ordered()
    roles = {name: getattr(options, name) for name in ROLES if getattr(options, name) is not None}
    if roles and label is not None:
        classes = [each for each in table[label].dropna().unique() if isinstance(each, str)]
        by_code = {cell_text(code): each for code, each in remembered.get(label, {}).items()}
        roles = {name: _spelled_as(given, classes, by_code) for name, given in roles.items()}
    required = formula.columns_in(formula.response) + formula.grouping_columns * (not discrete)
    keeps_gaps = discrete or options.missing == "impute"
    fitted = table.dropna(subset=required if keeps_gaps else list(formula.aliases.values()))
    fitted = fitted[(fitted[list(weights)] != 0).all(axis=1)]
    features = [name for name in formula.feature_columns if name in remembered]
    labels = {name: _labels_in_use(remembered[name], fitted[name]) for name in features}
    # Columns that the formula only subtracts must still be there.
    table = pd.concat([table, file.cells.drop(columns=table.columns)], axis=1)
    table = table.assign(
        **{given: table[name] for name, given in reserved.items() if given != name}
    )
    table = table.drop(
        columns=[
            n for n, given in reserved.items() if n != given and n not in formula.aliases.values()
        ]
    )
    return text, table, roles, labels


def rows_to_predict(options: Namespace, schema: Schema) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The model's columns, and the cells of those to keep."""
    if not schema.encoder.named:
        raise ValueError(
            "This model was fitted to columns without names. Refit it to a data frame."
        )
    with open_data(options) as file:
        # No row's own prediction for a new group depends on its label, so none is read.
        groups: Groups = "none" if options.new_groups else "all"
        return as_fitted(file, schema, options.numeric, groups, {}), file.shown(options.keep)


def as_fitted(
    file: DataFile, schema: Schema, as_numbers: list[str], which: Groups, others: dict[str, Any]
) -> pd.DataFrame:
    """The model's columns, and some `others`, each of which is given with its levels."""
    encoder, remembered, groups = schema.encoder, schema.value_labels or {}, {}
    if isinstance(encoder, GroupedEncoder) and which != "none":
        for name in encoder.formula.grouping_only_columns:
            if cell_text(name) in file.columns:
                groups[name] = encoder.labels_of(name)
            elif which == "all":
                raise absent_grouping(name, file.columns)
    numeric, known, columns = _listed(file, as_numbers), others | encoder.levels | groups, {}
    for name, cells in file.named(
        list(dict.fromkeys([*schema.columns_in_terms, *groups, *others]))
    ).items():
        levels, at_fit = known.get(name, ()), remembered.get(name)
        if at_fit is not None or cell_text(name) in file.labels:
            cells = labelled.as_fitted(file, cells, levels, at_fit, name in numeric)
        if name in groups:
            columns[name] = labels_to_predict(file, cells, levels)
        elif str in map(type, levels):
            columns[name] = file.as_text(cells, levels)
        else:
            columns[name] = file.as_values(cells, "numbers")
    return pd.DataFrame(columns, file.cells.index)


def required_columns(model: Any, table: pd.DataFrame) -> list[str]:
    """Those in which the model can do nothing with a gap."""
    schema = model._schema
    may_lack = model._needs().discrete or schema.imputer is not None
    return [name for name in table if not (may_lack and name in schema.columns_in_terms)]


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


def _labels_in_use(labels: dict[Any, str], column: pd.Series) -> dict[Any, str]:
    """A level that is in none of the rows fitted, such as a person's name, is not remembered."""
    if frames.is_numeric(column):
        return labels
    present = set(column.unique())
    return {code: label for code, label in labels.items() if label in present}


def _quoted(name: str) -> str:
    if name.isidentifier():
        return name
    return f'Q("{name}")' if "`" in name else f"`{name}`"
