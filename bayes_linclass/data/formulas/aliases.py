"""Columns' names in a formula's text, to aliases and back."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from bayes_linclass.data.formulas.expressions import ALIAS
from bayes_linclass.data.tables.frames import unknown_column

_TOKEN = re.compile(
    r"""Q\(\s*(?P<mark>['"])(?P<quoted>.*?)(?P=mark)\s*\)
      | `(?P<ticked>[^`]*)`
      | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
      | (?<![\w.])(?P<name>[^\W\d][\w.\u0300-\u036f]*)(?P<next>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE | re.DOTALL,
)


def aliases_for(columns: Sequence[str]) -> dict[str, str]:
    return {f"_column_{j}_": name for j, name in enumerate(dict.fromkeys(columns))}


def spell_out(text: str, aliases: Mapping[str, str]) -> str:
    return ALIAS.sub(lambda match: aliases.get(match[0], match[0]), text)


def with_aliases(text: str, aliases: Mapping[str, str]) -> str:
    # An accent may be one character or two, depending on the program that wrote it.
    alias_of = {unicodedata.normalize("NFC", name): alias for alias, name in aliases.items()}

    def replace(match: re.Match[str]) -> str:
        quoted = match["quoted"] if match["ticked"] is None else match["ticked"]
        if quoted is not None:
            if unicodedata.normalize("NFC", quoted) not in alias_of:
                raise unknown_column(quoted, aliases.values())
            return alias_of[unicodedata.normalize("NFC", quoted)]
        if match["name"] is None:
            return match[0]
        name = unicodedata.normalize("NFC", match["name"])
        if match["next"] is None and name in alias_of:
            return alias_of[name]
        owner, dot, method = name.rpartition(".")
        if match["next"] and owner in alias_of and owner not in ("np", "contr"):
            return alias_of[owner] + dot + method + match["next"]
        owner, dot, member = name.partition(".")
        # A bare "a.b" may be a misspelt column, but "a.iloc[0]" and "a.str.len()" are not.
        follows = match["next"] or match.string[match.end() :].startswith("[")
        if dot and follows and owner in alias_of and owner not in ("np", "contr"):
            return alias_of[owner] + dot + member + (match["next"] or "")
        return match[0]

    return _TOKEN.sub(replace, text)
