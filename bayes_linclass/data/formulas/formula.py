"""Reading a formula: which columns it means, its response and its terms."""

import ast
import builtins
import importlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.data.formulas.expressions import ALIAS, run
from bayes_linclass.data.formulas.functions import FUNCTIONS
from bayes_linclass.data.formulas.group_terms import GroupTerm, read_sides
from bayes_linclass.data.formulas.smooth_terms import SmoothTerm, calls_a_smooth, split_smooths
from bayes_linclass.data.formulas.spellings import asks_for_slopes_by_class, our_spelling
from bayes_linclass.data.formulas.term_reading import TermError
from bayes_linclass.data.tables.frames import unknown_column

_AS_CATEGORY = re.compile(rf"C\(({ALIAS.pattern})(,.*)?\)", re.DOTALL)
_NUMBER = re.compile(r"[\d.]+")
_TOKEN = re.compile(
    r"""Q\(\s*(?P<mark>['"])(?P<quoted>.*?)(?P=mark)\s*\)
      | `(?P<ticked>[^`]*)`
      | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
      | (?<![\w.])(?P<name>[^\W\d][\w.\u0300-\u036f]*)(?P<next>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE | re.DOTALL,
)
INTERCEPT = ["1"]


@dataclass(frozen=True, eq=False)
class Formula:
    """Expressions name columns by alias. A term is the list of the factors that it multiplies.

    `response` is one expression for a label, or two for counts of successes and failures.
    `context` holds the caller's own functions and constants that the terms use.
    `intercept_withheld` says that the text has an intercept and the estimator wanted none.
    `terms` and the factors are the population's alone; `parts` has those of the `groups` too.
    The terms include the straight lines of the `smooths`, and the factors what those are of.
    """

    text: str
    aliases: dict[str, str]
    response: list[str]
    terms: list[list[str]]
    context: dict[str, Any] = field(default_factory=dict)
    uses_every_column: bool = False
    intercept_withheld: bool = False
    groups: tuple[GroupTerm, ...] = ()
    smooths: tuple[SmoothTerm, ...] = ()

    @property
    def parts(self) -> list["Formula"]:
        """Formulas without groups: the population's, then one of each group term's effects."""
        if not self.groups:
            return [self]
        population = replace(self, groups=())
        bare = replace(population, uses_every_column=False, intercept_withheld=False, smooths=())
        return [population, *(replace(bare, terms=group.terms) for group in self.groups)]

    @property
    def every_factor(self) -> list[str]:
        """The population's factors, and those before the bar of a group term."""
        slopes = (factor for group in self.groups for term in group.terms for factor in term)
        return list(dict.fromkeys([*self.factors, *slopes]))

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(factor for term in self.with_smooths for factor in term))

    @property
    def with_smooths(self) -> list[list[str]]:
        """The terms, and then each smooth as if it multiplied its factors."""
        return self.terms + [smooth.factors for smooth in self.smooths]

    @property
    def variable_terms(self) -> list[list[str]]:
        """The terms without their plain numbers, so that the intercept is the empty one."""
        return [[f for f in term if not _NUMBER.fullmatch(f)] for term in self.terms]

    @property
    def variable_factors(self) -> list[str]:
        return [factor for factor in self.factors if not _NUMBER.fullmatch(factor)]

    @property
    def computed_factors(self) -> list[str]:
        return [factor for factor in self.variable_factors if factor not in self.aliases]

    @property
    def declared_columns(self) -> list[str]:
        """The columns that C() declares to be categories."""
        matches = map(_AS_CATEGORY.fullmatch, self.factors)
        return [self.aliases[match[1]] for match in matches if match]

    def column_of(self, factor: str) -> str | None:
        """The raw column that a factor is, bare or in C(). None for any other factor."""
        declared = _AS_CATEGORY.fullmatch(factor)
        return self.aliases.get(declared[1] if declared else factor)

    @property
    def feature_columns(self) -> list[str]:
        groupings = (alias for group in self.groups for alias in group.grouping)
        return self.columns_in([*self.every_factor, *groupings])

    @property
    def grouping_columns(self) -> list[str]:
        return self.columns_in(alias for group in self.groups for alias in group.grouping)

    @property
    def grouping_only_columns(self) -> list[str]:
        in_terms = self.columns_in(self.every_factor) if self.groups else []
        return [name for name in self.grouping_columns if name not in in_terms]

    def columns_in(self, expressions: Iterable[str]) -> list[str]:
        found = (alias for expression in expressions for alias in ALIAS.findall(expression))
        return [self.aliases[alias] for alias in dict.fromkeys(found)]

    def spelled_out(self, text: str) -> str:
        return _spell_out(text, self.aliases)

    def for_a_fit(self, intercept: bool) -> "Formula":
        """The text is not read again: in a loaded model, only the terms have been checked."""
        terms = [INTERCEPT] * self.intercept_withheld + self.terms
        withheld = INTERCEPT in terms and not intercept
        terms = [term for term in terms if intercept or term != INTERCEPT]
        return replace(self, terms=terms, intercept_withheld=withheld)

    def __getstate__(self) -> dict[str, Any]:
        """A module, as in pd.cut(x, ...), can be pickled and copied only by its name."""
        modules = {key: v.__name__ for key, v in self.context.items() if isinstance(v, ModuleType)}
        return vars(self) | {"context": self.context | modules, "modules": list(modules)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for key in state.pop("modules", ()):
            state["context"][key] = importlib.import_module(state["context"][key])
        vars(self).update(state)


def formula_of_columns(columns: Sequence[str], intercept: bool) -> Formula:
    aliases = _aliases_for(columns)
    terms = [INTERCEPT] * intercept + [[alias] for alias in aliases]
    return Formula("", aliases, [], terms, uses_every_column=True)


def parse_formula(
    text: str,
    columns: Sequence[str],
    namespace: Mapping[str, Any],
    reserved: Sequence[str] = (),
    intercept: bool = True,
) -> Formula:
    """`reserved` columns, such as the weights, are left out of `.`."""
    if not isinstance(text, str):
        raise TypeError(f"A formula is text such as 'y ~ x + z', not a {type(text).__name__}.")
    aliases = _aliases_for(columns)
    left, right = _sides(_with_aliases(text, aliases))
    if not (left.strip() and right.strip()):
        raise ValueError(f"The formula {text!r} needs a label, '~' and features: 'y ~ x + z'.")
    side = left
    try:
        response, side = _response(left.strip()), right
        taken = set(ALIAS.findall(left))
        available = [a for a, name in aliases.items() if a not in taken and name not in reserved]
        terms, groups, remarks = read_sides(right, available, columns)
        terms, smooths = split_smooths(terms, partial(_constant, columns, namespace))
        _require_no_smooth_in(groups)
    except TermError as error:
        cause = _spell_out(error.msg, aliases)
        raise ValueError(f"Cannot read the formula {text!r}: {cause}.") from None
    except (FormulaicError, SyntaxError, AttributeError, NotImplementedError) as error:
        cause = _spell_out(str(getattr(error, "msg", error)).split("\n")[0], aliases).rstrip(".")
        hint = "Put a column name that has spaces or symbols in backticks: `body mass`."
        # R's 'or' has another spelling here, but the bars of a group term do not.
        code = re.sub(r"\|\|(?=[\w\s:/]+\))", "|", side)
        hint = our_spelling(code) or ("" if "I(" in cause else f" {hint}")
        raise ValueError(f"Cannot read the formula {text!r}: {cause}.{hint}") from None

    grouped = [f for group in groups for term in [*group.terms, group.grouping] for f in term]
    factors = Formula(text, aliases, response, terms, smooths=smooths).factors + grouped
    outside: dict[str, Any] = {}
    for expression, names in [*((e, {}) for e in response), *((f, namespace) for f in factors)]:
        if asks_for_slopes_by_class(expression):
            raise ValueError(f"Cannot read the formula {text!r}.{our_spelling(expression)}")
        try:
            outside |= _outside_names(expression, columns, names)
        except ValueError as error:
            raise ValueError(f"{error}{our_spelling(expression)}") from None
    for alias in response:
        if alias in ALIAS.findall(" ".join(grouped)):
            raise ValueError(
                f"{aliases[alias]!r} is the label, so it cannot be in a group term too. Remove it."
            )
        if alias in aliases and alias in factors:
            raise ValueError(f"{aliases[alias]!r} is the label, so it cannot be a feature too.")
    for remark in dict.fromkeys(remarks):
        warn(f"In the formula {text!r}, {_spell_out(remark, aliases)}", DataWarning)
    used = set(ALIAS.findall(" ".join([*factors, *response])))
    aliases = {alias: name for alias, name in aliases.items() if alias in used}
    has_dot = re.search(r"(?<![\w.)])\.(?![\w.])", right) is not None
    formula = Formula(text, aliases, response, terms, outside, has_dot, False, groups, smooths)
    return formula.for_a_fit(intercept)


def _constant(columns: Sequence[str], namespace: Mapping[str, Any], expression: str) -> Any:
    """An option of a smooth, which may use the caller's own constants."""
    names = FUNCTIONS | _outside_names(f"[{expression}]", columns, namespace)
    try:
        return run(expression, names, lambda _, function, args, options: function(*args, **options))
    except Exception as error:
        raise TermError(f"{expression} cannot be computed ({error})") from None


def _require_no_smooth_in(groups: Iterable[GroupTerm]) -> None:
    if any(calls_a_smooth(f) for group in groups for term in group.terms for f in term):
        raise TermError(
            "a smooth cannot be in a group term. For a curve for each level, write s(x, by=g)"
        )


def _aliases_for(columns: Sequence[str]) -> dict[str, str]:
    return {f"_column_{j}_": name for j, name in enumerate(dict.fromkeys(columns))}


def _spell_out(text: str, aliases: Mapping[str, str]) -> str:
    return ALIAS.sub(lambda match: aliases.get(match[0], match[0]), text)


def _with_aliases(text: str, aliases: Mapping[str, str]) -> str:
    # An accent may be one character or two, depending on the program that wrote it.
    alias_of = {unicodedata.normalize("NFC", name): alias for alias, name in aliases.items()}

    def aliased(match: re.Match[str]) -> str:
        quoted = match["quoted"] if match["ticked"] is None else match["ticked"]
        if quoted is None and match["name"] is None:
            return match[0]
        name, after = unicodedata.normalize("NFC", quoted or match["name"] or ""), match["next"]
        if after is None and name in alias_of:
            return alias_of[name]
        if quoted is not None:
            raise unknown_column(quoted, aliases.values())
        # A bare "a.b" may be a misspelt column, but "a.iloc[0]" and "a.str.len()" are not.
        if "." in name and (after or text.startswith("[", match.end())):
            for owner in (name.rpartition(".")[0], name.partition(".")[0]):
                if owner in alias_of and owner not in ("np", "contr"):
                    return alias_of[owner] + name.removeprefix(owner) + (after or "")
        return match[0]

    return _TOKEN.sub(aliased, text)


def _sides(text: str) -> tuple[str, str]:
    """The text before and after the '~' that is outside all brackets; inside, '~' means not."""
    depth = 0
    for match in re.finditer(r"""'[^']*'|"[^"]*"|[][(){}~]""", text):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if match[0] == "~" and depth <= 0:
            return text[: match.start()], text[match.end() :]
    left, _, right = text.partition("~")
    return left, right


def _response(text: str) -> list[str]:
    node = ast.parse(text.strip("{}"), mode="eval").body
    if isinstance(node, ast.Call) and len(node.args) == 2:
        name, (first, second) = ast.unparse(node.func), map(ast.unparse, node.args)
        if name == "cbind":
            return [first, second]
        if name in ("p", "prop", "proportion"):
            return [first, f"({second}) - ({first})"]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        trials = node.right
        if isinstance(trials, ast.Call) and ast.unparse(trials.func) == "trials" and trials.args:
            successes = ast.unparse(node.left)
            return [successes, f"({ast.unparse(trials.args[0])}) - ({successes})"]
    if isinstance(node, ast.BinOp):
        raise SyntaxError(
            "the label must be one column, I(...), cbind(successes, failures) or "
            "successes | trials(n)"
        )
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and node.args:
        node = node.args[0]
    return [ast.unparse(node)]


def _outside_names(
    expression: str, columns: Sequence[str], namespace: Mapping[str, Any]
) -> dict[str, Any]:
    """The caller's functions and constants in an expression. Data never comes from there."""
    try:
        tree = ast.parse(expression, mode="eval").body
    except SyntaxError:
        raise unknown_column(expression, columns) from None
    if isinstance(tree, ast.Name | ast.Attribute) and not ALIAS.match(expression):
        raise unknown_column(expression, columns)
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    options = {id(node.value) for node in nodes if isinstance(node, ast.keyword)}
    found = {}
    for node in nodes:
        if not isinstance(node, ast.Name) or ALIAS.fullmatch(node.id):
            continue
        if node.id in ("lag", "hashed"):
            raise ValueError(
                f"{node.id}() is not supported. Add its result to the data as a column."
            )
        if node.id in FUNCTIONS or (id(node) in called and hasattr(builtins, node.id)):
            continue
        value = namespace.get(node.id)
        allowed = (
            id(node) in called | options or isinstance(value, ModuleType) or np.isscalar(value)
        )
        if node.id in namespace and allowed:
            found[node.id] = value
        elif id(node) in called:
            ours = f" Write np.{node.id}()." if isinstance(vars(np).get(node.id), np.ufunc) else ""
            raise ValueError(f"The formula calls {node.id}(), which is not defined.{ours}")
        elif node.id in columns:
            raise ValueError(f"Cannot compute {expression}. Add it to the data as a column.")
        elif not isinstance(getattr(builtins, node.id, None), type):
            raise unknown_column(node.id, columns)
    return found
