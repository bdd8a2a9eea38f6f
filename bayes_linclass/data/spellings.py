"""Our spellings of what a user of R might write in a formula."""

import re

_CALLS = {
    "factor as.factor ordered as.character": "C(g)",
    "relevel": "C(g, contr.treatment('b'))",
    "ns rcs s": "cr(x, df=4, constraints='center')",
    "ifelse if_else": "np.where(condition, a, b)",
    "as.numeric as.integer as.double": "I(1 * x)",
    "interaction": "a:b",
    "pmin min": "np.minimum(a, b)",
    "pmax max": "np.maximum(a, b)",
    "mean sd": "center(x) or scale(x)",
    "cut": "C(np.digitize(x, [10, 20]))",
    "ceiling": "np.ceil(x)",
    "c": "a list, such as [1, 2]",
}
_SYNTAX = {
    r"\b(?:TRUE|FALSE)\b|=\s*[TF]\b": "True or False",
    r"&&|\|\||\b(?:and|or)\b": "& or |, as in I((a > 1) & (b > 1))",
    r"!(?!=)|\bnot\b": "~, as in I(~a)",
    r"%in%(?=\s*(?:c\(|\[))": "g.isin(['a', 'b'])",
    r"%%": "%",
    r"%/%": "//",
    r"\bpi\b": "np.pi",
    r"\blog(?=\([^()]*,)": "log2(x), log10(x) or I(log(x) / log(3))",
}
_PATTERNS = _SYNTAX | {
    rf"(?<![\w.])(?:{'|'.join(map(re.escape, names.split()))})(?=\s*\()": ours
    for names, ours in _CALLS.items()
}


def our_spelling(text: str) -> str:
    """A sentence to end the error of a formula that failed; empty if it holds nothing of R's."""
    found = ((re.search(pattern, text), ours) for pattern, ours in _PATTERNS.items())
    return "".join(
        f" For {match[0].lstrip('= ')!r}, write {ours}." for match, ours in found if match
    )
