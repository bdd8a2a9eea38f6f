"""Which of a model's columns a user means by the name of a term."""

import re
from collections import defaultdict
from typing import Any

from bayes_linclass.data.schema import Schema

# What a column's name adds to its term's: a level or a number in brackets, after each factor.
_LEVEL = re.compile(r"\[.*?\](?=:|$)", re.DOTALL)
_DECLARED = re.compile(r"C\(([^,()]+)(,.*)?\)")


def by_coefficient(given: dict[Any, Any], schema: Schema) -> dict[Any, Any]:
    """With each term's value given to its columns. A column's own name goes before its term's.

    A name that is neither stays as it is.
    """
    exact = {*schema.column_names, *schema.coefficient_names}
    if given.keys() <= exact:
        return given
    columns_of_term, spread = defaultdict(list), dict[Any, Any]()
    for column in schema.column_names:
        columns_of_term[term_of(column)].append(column)
    prefixes = [f"{label}: " for label in schema.contrast_names[1:]] if schema.n_sets > 1 else []
    for name in [name for name in given if name not in exact]:
        prefix = max(filter(str(name).startswith, prefixes), key=len, default="")
        columns = columns_of_term[_factors(str(name).removeprefix(prefix))]
        spread |= dict.fromkeys([prefix + column for column in columns] or [name], given[name])
    return spread | {name: value for name, value in given.items() if name in exact}


def term_of(column: str) -> frozenset[str]:
    """What the names of all of one term's columns have in common."""
    return _factors(term_name(column))


def term_name(column: str) -> str:
    return _LEVEL.sub("", column)


def _factors(term: str) -> frozenset[str]:
    """Whatever their order, spaces and backticks, and whether or not they are in C()."""
    parts = re.sub(r"[\s`]", "", term).split(":")
    return frozenset(found[1] if (found := _DECLARED.fullmatch(each)) else each for each in parts)
