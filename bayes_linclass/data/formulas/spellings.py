"""What to do here in place of what a user of R and its packages might write in a formula."""

import re

from bayes_linclass._dialect import spelled

_SPLINE = "cr(x, df=4, constraints='center')"
_CALLS = {
    "factor as.factor ordered as.character": "C(g)",
    "relevel": "C(g, contr.treatment('b'))",
    "ns rcs": (
        "cr(x, knots=[40, 60], constraints='center') with the same inner knots. "
        f"{_SPLINE} is a natural spline too, but puts its knots at quantiles of the distinct "
        "values, so they differ where values repeat"
    ),
    "te ti t2": "s(a, b), whose columns may have different units",
    "gp pspline lo": "s(x), or s(a, b) for a surface",
    "ifelse if_else": "np.where(condition, a, b)",
    "as.numeric as.integer as.double": "I(1 * x)",
    "interaction": "a:b",
    "pmin min": "np.minimum(a, b)",
    "pmax max": "np.maximum(a, b)",
    "mean sd": "center(x) or scale(x)",
    "cut": "C(np.digitize(x, [10, 20]))",
    "ceiling": "np.ceil(x)",
    "c": "a list, such as [1, 2]",
    "dummy": "I(g == 'a')",
    "trials resp_trials": "successes | trials(n) ~ x, with nothing else before the ~",
    "cbind": "cbind(successes, failures) ~ x, with two counts and nothing else before the ~",
    "us": "(1 + x | g)",
    "diag": "(1 + x || g)",
    "bf brmsformula as.formula": "the formula alone",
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
# What each of these calls asks for, and the nearest thing here.
_NOT_OFFERED = {
    "strata": (
        "conditional logistic regression or a stratified survival model",
        "With a few large strata, write C(g). That is biased for small matched sets, which need "
        "a conditional fit, such as statsmodels' ConditionalLogit",
    ),
    "Surv cens trunc": (
        "a model of censored times",
        "For survival in discrete time, give each subject a row for each period at risk, and fit "
        "event ~ C(period) + x with the cloglog link",
    ),
    "cluster frailty Error": (
        "clustered errors or a frailty",
        "For an effect of each cluster, write (1 | g)",
    ),
    "mi me": (
        "a model of missing or mismeasured values",
        "Name the column alone, and fill in or leave out the rows that lack a value",
    ),
    "mo": ("a monotonic effect", "Write C(g) for a coefficient for each level, or use a score"),
    "ar ma arma ar1 cosy unstr car sar": (
        "a correlation in time or space",
        "For rows that belong together, write (1 | g) or (1 + time | g)",
    ),
    "mvbind": ("several labels at once", "Fit a model for each"),
    "thres": ("a chosen set of cutpoints", "Ordered classes get one between each two that occur"),
    "weights": ("weights inside the formula", "Name their column with {weights}"),
}
# With a size, as in cs(x, df=4), this is formulaic's other name for cr().
_CATEGORY_SPECIFIC = r"(?<![\w.])cs(?=\s*\((?:[^(),]|\([^()]*\))*\))"


def _call(names: str) -> str:
    return rf"(?<![\w.])(?:{'|'.join(map(re.escape, names.split()))})(?=\s*\()"


_SPELLED = _SYNTAX | {_call(names): ours for names, ours in _CALLS.items()}
_REFUSED = {_call(names): advice for names, advice in _NOT_OFFERED.items()} | {
    _CATEGORY_SPECIFIC: (
        "a slope that differs between the cutpoints of ordered classes",
        "Fit the classes as unordered, or test the shared slope with proportional_odds(). For a "
        f"spline, write {_SPLINE}",
    )
}


def our_spelling(text: str) -> str:
    """Sentences to end the error of a formula that failed; empty if it holds nothing of R's."""
    advice = ""
    for pattern, (what, nearest) in _REFUSED.items():
        if match := re.search(pattern, text):
            nearest = nearest.format(weights=spelled("weights= in blc.fit", "--weights"))
            advice += f" In R, {match[0]}() asks for {what}, which is not offered. {nearest}."
    for pattern, ours in _SPELLED.items():
        if match := re.search(pattern, text):
            advice += f" For {match[0].lstrip('= ')!r}, write {ours}."
    return advice


def asks_for_slopes_by_class(expression: str) -> bool:
    return re.search(_CATEGORY_SPECIFIC, expression) is not None
