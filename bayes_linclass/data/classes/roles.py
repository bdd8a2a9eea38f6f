"""What the classes are to one another: an event, a baseline, or an order."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linclass._checks import listing, plain, suggestion
from bayes_linclass._dialect import spelled
from bayes_linclass._warnings import DataWarning, warn


class Asked(NamedTuple):
    """The estimator's arguments of the first three names. One that takes no order has False.

    `declared` stands in where the labels declare no order of their own. If the labels are
    scikit-learn's codes, `decoded` has the classes that they stand for.
    """

    event: Any = None
    reference: Any = None
    order: Any = False
    declared: pd.CategoricalDtype | None = None
    decoded: np.ndarray | None = None

    @property
    def named(self) -> list[Any]:
        """The classes that the arguments name."""
        if _is_list(self.order):
            return [plain(each) for each in self.order]
        return [each for each in (self.event, self.reference) if each is not None]

    @property
    def ordered(self) -> bool:
        return not (self.order is None or (_is_switch(self.order) and not self.order))

    def check(self) -> None:
        """All that can be said without the data."""
        if not self.ordered:
            return
        for name in ("event", "reference"):
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{_named(name)} does not go with {_named('order')}: with ordered classes a "
                    "positive slope favours the later ones. Leave it out, or reverse the order."
                )
        if _is_switch(self.order):
            return
        if not _is_list(self.order):
            raise TypeError(
                "order must be True, or a list of the classes from lowest to highest, such as "
                f"['Low', 'Medium', 'High'], not {self.order!r}."
            )
        names = [str(plain(label)) for label in self.order]
        if len(names) < 2:
            raise ValueError(
                f"The order must list every class, from lowest to highest, and it has "
                f"{listing(names) or 'none'}.{spelled('', ' Put commas between them.')}"
            )
        if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
            raise ValueError(f"The order has {listing(twice)} twice. List each class once.")


class Roles(NamedTuple):
    """Positions among the sorted classes, as `Schema` holds them."""

    event: int | None = None
    reference: int | None = None
    order: tuple[int, ...] = ()


def roles_of(
    asked: Asked, classes: np.ndarray, label: str, declared: pd.CategoricalDtype | None
) -> Roles:
    """`declared` is the label's type, if it is a categorical."""
    if asked.decoded is not None:
        classes = asked.decoded[classes]
    if declared is None and _lists_all(asked.declared, classes):
        declared = asked.declared
    listed = [] if declared is None else declared.categories.tolist()
    ranked = listed if declared is not None and declared.ordered else None
    if asked.ordered:
        order = _order(asked.order, classes, label, ranked)
        return Roles(order[1] if len(order) == 2 else None, None, order)
    if asked.event is not None and len(classes) > 2:
        raise ValueError(f"event applies to two classes, and there are {len(classes)}.")
    event = _position("event", asked.event, classes)
    base = _position("reference", asked.reference, classes)
    if event is not None and event == base:
        raise ValueError(
            f"{asked.event!r} cannot be both the event and the reference. Give one of the two."
        )
    if base is None:
        # A Dask partition's categories can lack a class, and are then no order.
        whole = _lists_all(declared, classes)
        base = int(np.argmin([listed.index(each) for each in classes])) if whole else 0
    if len(classes) == 2:
        return Roles(1 - base if event is None else event)
    if ranked and asked.order is None and asked.reference is None:
        how = spelled("order=True to use its order, or order=False", "--order to use its order")
        warn(
            f"{label!r} is an ordered categorical, but its classes are fitted as unordered. Pass "
            f"{how}{spelled(' to keep this model without the warning', '')}.",
            DataWarning,
        )
    return Roles(reference=base or None)


def are_classes(named: Iterable[Any], known: Sequence[Any]) -> bool:
    return all(_place(each, known) is not None for each in named)


def _lists_all(declared: pd.CategoricalDtype | None, classes: np.ndarray) -> bool:
    return declared is not None and set(classes.tolist()) <= set(declared.categories.tolist())


def _order(
    given: Any, classes: np.ndarray, label: str, declared: list[Any] | None
) -> tuple[int, ...]:
    known = classes.tolist()
    if _is_switch(given):
        if declared is None and classes.dtype.kind not in "biuf" and not _spell_numbers(known):
            how = spelled("order=[...]", "--order A,B,C")
            raise ValueError(
                f"The classes of {label!r} are text with no order of their own: {listing(known)}. "
                f"List them from lowest to highest, as {how}."
            )
        given = declared or (sorted(known, key=_as_read) if _spell_numbers(known) else known)
    wanted = [plain(each) for each in given]
    places = [_place(each, known) for each in wanted]
    absent = [each for each, place in zip(wanted, places, strict=True) if place is None]
    if outside := [each for k, each in enumerate(known) if k not in places]:
        raise ValueError(
            f"{label!r} has the class {listing(outside)}, which is not in the order "
            f"{listing(wanted, 12)}.{suggestion(outside[0], absent)} Add it to the order, or "
            "correct or remove its rows."
        )
    order = tuple(place for place in places if place is not None)
    if len(order) > len(known):
        raise ValueError(f"The order {listing(wanted, 12)} has a class twice. List each once.")
    if absent:
        warn(
            f"The class {listing(absent)} is in the order of {label!r}, but in none of the rows "
            "used. It is left out: it has no cutpoint, and is never predicted. If that is right, "
            "remove it from the order.",
            DataWarning,
        )
    return order


def _position(name: str, given: Any, classes: np.ndarray) -> int | None:
    if given is None:
        return None
    place = _place(given, classes.tolist())
    if place is None:
        raise ValueError(f"{name}={given!r} is not a class. Choose one of {listing(classes)}.")
    return place


def _place(given: Any, known: Sequence[Any]) -> int | None:
    """By value, or else by spelling, which is all that a command line has."""
    if np.ndim(given):
        return None
    for spelling in (lambda label: label, str, _as_read):
        for place, label in enumerate(known):
            if spelling(label) == spelling(given):
                return place
    return None


def _as_read(label: Any) -> Any:
    """A file's "+2.00" and "TRUE" are read as a number and a truth value."""
    text = str(label)
    if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", text):
        return Decimal(text)
    return text.lower() if text.lower() in ("true", "false") else text


def _spell_numbers(labels: list[Any]) -> bool:
    """Such as the codes "01" and "02", or half stars, which must be text to be classes."""
    numbers = set(map(_as_read, labels))
    return len(numbers) == len(labels) and all(isinstance(each, Decimal) for each in numbers)


def _is_list(order: Any) -> bool:
    if isinstance(order, str | bytes | Mapping | Set) or getattr(order, "ndim", 1) != 1:
        return False
    return isinstance(order, Iterable) and hasattr(order, "__len__")


def _is_switch(order: Any) -> bool:
    return isinstance(order, bool | np.bool_)


def _named(name: str) -> str:
    return spelled(name, f"--{name}")
