"""The prior of the groups' sds and correlations as a user states it, and the model it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linclass import _checks
from bayes_linclass.data.columns.term_names import term_of
from bayes_linclass.data.design import Design
from bayes_linclass.data.groups.factor import GroupFactor
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.layout import Layout, factor_of
from bayes_linclass.regression.terms.groups import Groups

# Outside these the sds, or the correlations, cannot be told from zero or from one in a float.
SD_RANGE, LKJ_RANGE = (1e-4, 1e4), (0.25, 1e6)


@dataclass(frozen=True, eq=False)
class GroupPrior:
    """The prior of the sds and correlations of group-level terms.

    Each parameter is a number, or a mapping from the names of some groupings to numbers.

    Parameters
    ----------
    sd : the mean of each sd's exponential prior. A slope's sd is per sd of its column. A
        grouping's entry may itself map some of its terms to numbers, as in
        ``{"site": {"Intercept": 1.0, "age": 0.3}}``. What is not named keeps 1.
    lkj : the shape of the correlations' LKJ prior. At 1 all correlation matrices are equally
        likely, and larger values favour weak correlations.
    """

    sd: Any = 1.0
    lkj: Any = 1.0

    def __post_init__(self) -> None:
        for name, (low, high), depth in (("sd", SD_RANGE, 2), ("lkj", LKJ_RANGE, 1)):
            for value in _values_in(getattr(self, name), depth):
                if not low <= _checks.positive(f"The group prior's {name}", value) <= high:
                    raise ValueError(
                        f"The group prior's {name} must lie between {low:g} and {high:g}, not "
                        f"{value:g}."
                    )

    def _term(self, design: Design, columns: Columns) -> tuple[Groups, str]:
        layout, groups = layout_of(design, columns), design.schema.groups
        names = [group.name for group in groups]
        stated, shapes = (_by_factor(given, names) for given in (self.sd, self.lkj))
        sds, shown = [], dict[str, float]()
        for group, given in zip(groups, stated, strict=True):
            sds += (own := _by_term(given, group))
            each = [f"{term} | {group.name}" for term in group.terms]
            shown |= (
                {group.name: own[0]} if len(set(own)) == 1 else dict(zip(each, own, strict=True))
            )
        text = f"Each group-level sd is exponential with mean {_shown(shown)}"
        if any(group.terms != ["Intercept"] for group in groups):
            text += " (a slope's, per sd of its column)"
        if any(factor.pairs for factor in layout.factors):
            by_name = dict(zip(names, shapes, strict=True))
            text += f", and correlations are LKJ with shape {_shown(by_name)}"
        return Groups(layout, np.array(sds), np.array(shapes, dtype=np.float64)), text


def layout_of(design: Design, columns: Columns) -> Layout:
    rows, groups = design.rows.in_memory("A group-level term"), design.schema.groups
    assert rows.slopes is not None
    slopes = np.split(rows.slopes, np.cumsum([len(g.terms) for g in groups])[:-1], axis=1)
    factors = [
        factor_of(len(group.levels), group.sizes, group.intercepts, own, rows.frequencies)
        for group, own in zip(groups, slopes, strict=True)
    ]
    return Layout(columns, factors)


def _values_in(given: Any, depth: int) -> list[Any]:
    if depth and isinstance(given, Mapping):
        return [value for each in given.values() for value in _values_in(each, depth - 1)]
    return [given]


def _by_term(given: Any, group: GroupFactor) -> list[float]:
    """A column's own name goes before its term's."""
    if not isinstance(given, Mapping):
        return [float(given)] * len(group.terms)
    by_term = {
        term_of(str(name)): value for name, value in given.items() if name not in group.terms
    }
    for name in given.keys() - set(group.terms):
        if "[" in str(name) or term_of(str(name)) not in map(term_of, group.terms):
            raise ValueError(
                f"The group prior names {name!r}, which does not vary by {group.name}."
                f"{_checks.suggestion(name, group.terms)} Those that do are "
                f"{_checks.listing(group.terms)}."
            )
    return [float(given.get(name, by_term.get(term_of(name), 1.0))) for name in group.terms]


def _by_factor(given: Any, names: list[str]) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given] * len(names)
    for name in given.keys() - set(names):
        raise ValueError(
            f"The group prior names {name!r}, which is no grouping of the formula."
            f"{_checks.suggestion(name, names)} They are {_checks.listing(names)}."
        )
    return [given.get(name, 1.0) for name in names]


def _shown(values: dict[str, float]) -> str:
    if len(set(values.values())) == 1:
        return f"{next(iter(values.values())):g}"
    return " and ".join(f"{value:g} for {name}" for name, value in values.items())
