"""A frame of text that stays text in Markdown, LaTeX and spreadsheets."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from bayes_linclass._spreadsheet import inert

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "×": r"$\times$",
    "→": r"$\to$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    # At the start of a row, these would be taken for options of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
# The last would make the user's own text look like a code.
_NOT_IN_A_WORKBOOK = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"


class TextTable(pd.DataFrame):
    """pandas' own writers pass on a "%", a "|" or a leading "=" as they are."""

    @property
    def _constructor(self) -> type["TextTable"]:
        return TextTable

    def to_latex(self, *args: Any, **options: Any) -> Any:
        """Giving `escape` leaves the matter to pandas. A caption is LaTeX, but for a bare "%"."""
        if "escape" in options:
            return pd.DataFrame(self).to_latex(*args, **options)
        if isinstance(options.get("caption"), str):
            options["caption"] = re.sub(r"(?<!\\)%", r"\\%", options["caption"])
        escaped = self._escaped(_for_latex, options.pop("columns", None))
        return escaped.to_latex(*args, escape=False, **options)

    def to_markdown(self, *args: Any, **options: Any) -> Any:
        escaped = self._escaped(_for_markdown, None)
        return escaped.to_markdown(*args, **{"disable_numparse": True} | options)

    def to_csv(self, *args: Any, columns: Any = None, **options: Any) -> Any:
        return self._escaped(inert, columns).to_csv(*args, **options)

    def to_excel(self, *args: Any, columns: Any = None, **options: Any) -> Any:
        return self._escaped(_for_a_workbook, columns).to_excel(*args, **options)

    def _escaped(self, change: Callable[[str], str], columns: Any) -> pd.DataFrame:
        """The columns are chosen first, while they still have the names that the user knows."""

        def each(value: Any) -> Any:
            return change(value) if isinstance(value, str) else value

        table = pd.DataFrame(self if columns is None else self[list(columns)]).map(each)
        return table.rename(index=each, columns=each).rename_axis(index=each, columns=each)


def _for_a_workbook(text: str) -> str:
    """Its cells have types, so only a leading "=" makes a formula. Its XML can hold a control
    character only as a code such as _x0007_, which a spreadsheet reads back as that character."""
    coded = re.sub(_NOT_IN_A_WORKBOOK, lambda found: f"_x{ord(found[0]):04X}_", text)
    return "'" * text.startswith("=") + coded


def _for_latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def _for_markdown(text: str) -> str:
    # An underscore inside a word starts no emphasis, and a sign before a number no tag.
    special = r"[\\`*\[\]|$~&]|<(?![\d\s])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))
