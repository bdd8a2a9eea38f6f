"""The terms in which a layout says what a file holds. Each writes a value and checks it on reading.

A field is a Python type, or one of the classes here. `known` holds the lengths of named axes, and
the parts that have been read.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from types import UnionType
from typing import Any, Self, get_args, get_origin

import numpy as np
from scipy import sparse

from bayes_linclass import _checks
from bayes_linclass._checks import listing
from bayes_linclass.storage.values import Section

Known = dict[str, Any]
# The first axes of the matrices that may be sparse.
SPARSE = ("row", "own", "given", "spanning")


class Field:
    """A value of this type; if `finite`, with no NaN or infinity anywhere inside it."""

    optional = False
    omissible = False

    def __init__(self, kind: Any, finite: bool = False) -> None:
        self.kind, self.finite = kind, finite

    def write(self, value: Any) -> Any:
        return value

    def read(self, name: str, value: Any, known: Known) -> Any:
        _typed(name, value, self.kind)
        if self.finite and not _is_finite(value):
            raise ValueError(f"{name!r} holds NaN or infinity")
        return value

    def or_none(self) -> Self:
        other = copy(self)
        other.optional = True
        return other

    def or_absent(self) -> Self:
        """Not written if None or (), so that a model with no use for it has the file it had."""
        other = copy(self)
        other.omissible = True
        return other


class Numbers(Field):
    """An array with these axes, or a single number. The first use of an axis fixes its length."""

    def __init__(self, *axes: str, least: float = -np.inf, finite: bool = True) -> None:
        self.axes, self.least, self.finite = axes, least, finite

    def read(self, name: str, value: Any, known: Known) -> Any:
        array = value if self.axes else np.array(_typed(name, value, float), dtype=np.float64)
        if not (
            isinstance(array, np.ndarray) or (sparse.issparse(array) and self.axes[0] in SPARSE)
        ):
            raise TypeError(f"{name!r} holds the wrong kind of value")
        lengths = tuple(map(known.setdefault, self.axes, array.shape))
        if array.ndim != len(self.axes) or array.shape != lengths or array.dtype.kind == "O":
            raise ValueError(f"{name!r} does not match the model's columns and classes")
        cells: Any = array.data if sparse.issparse(array) else array
        if (~np.isfinite(cells) if self.finite else np.isnan(cells)).any():
            raise ValueError(f"{name!r} holds NaN or infinity")
        if (cells < self.least).any():
            raise ValueError(f"{name!r} holds {cells.min():g}")
        return value


TINY = 5e-324
POSITIVE = Numbers(least=TINY)


class Choice(Field):
    """One of some names. If they are a mapping's keys, a name stands for the object under it."""

    def __init__(self, options: Any) -> None:
        self.options = options

    def write(self, value: Any) -> str:
        return getattr(value, "name", value)

    def read(self, name: str, value: Any, known: Known) -> Any:
        _checks.choice(name, value, list(self.options))
        return self.options[value] if isinstance(self.options, Mapping) else value


class Part(Field):
    """A section that is read into one object, by `build`, which also gets what it `needs`.

    A field comes from the attribute of its name, or is a pair: another attribute, and the field.
    A dict among the fields is a subsection of the same object. What the object `defines` is known
    from then on.
    """

    def __init__(
        self,
        build: Callable,
        fields: dict[str, Any],
        needs: Sequence[str] = (),
        defines: Callable[[Any], Known] = lambda value: {},
    ) -> None:
        self.build, self.needs, self.defines = build, needs, defines
        self.fields = dict[str, tuple[str | None, Field]]()
        for name, entry in fields.items():
            attribute, kind = entry if isinstance(entry, tuple) else (name, entry)
            if isinstance(kind, dict):
                attribute, kind = None, Part(dict, kind)
            self.fields[name] = attribute, kind if isinstance(kind, Field) else Field(kind)

    def write(self, value: Any) -> Section:
        section = Section()
        for name, (attribute, field) in self.fields.items():
            own = value if attribute is None else getattr(value, attribute)
            if field.omissible and (own is None or (isinstance(own, tuple) and not own)):
                continue
            section[name] = None if own is None else field.write(own)
        return section

    def read(self, name: str, value: Any, known: Known) -> Any:
        if unknown := _typed(name, value, dict).keys() - self.fields.keys():
            raise ValueError(f"{name!r} has the unknown field {listing(unknown)}")
        found: dict[str, Any] = {}
        for key, (attribute, field) in self.fields.items():
            if field.omissible and key not in value:
                continue
            absent = field.optional and value.get(key) is None
            own: Any = None if absent else field.read(key, value.get(key), known)
            found |= own if attribute is None else {attribute: own}
        built = self.build(**{need: known[need] for need in self.needs} | found)
        known |= self.defines(built)
        return built


class Several(Field):
    """A list of parts, which is read into a tuple."""

    def __init__(self, part: Field) -> None:
        self.part = part

    def write(self, value: Any) -> list[Section]:
        return [self.part.write(each) for each in value]

    def read(self, name: str, value: Any, known: Known) -> Any:
        return tuple(self.part.read(name, each, known) for each in _typed(name, value, list))


class Kinds(Field):
    """One of several parts, told apart by the field `kind`."""

    def __init__(self, parts: dict[str, Part], by: str = "kind") -> None:
        self.parts, self.by = parts, by

    def write(self, value: Any) -> Section:
        kind = getattr(value, self.by)
        return Section(kind=kind, **self.parts[kind].write(value))

    def read(self, name: str, value: Any, known: Known) -> Any:
        rest = dict(_typed(name, value, dict))
        kind = _checks.choice(f"the kind of {name!r}", rest.pop("kind", None), list(self.parts))
        return self.parts[kind].read(name, rest, known)


def _typed(name: str, value: Any, kind: Any) -> Any:
    if not _conforms(value, kind):
        raise TypeError(f"{name!r} holds the wrong kind of value")
    return value


def _conforms(value: Any, declared: Any) -> bool:
    kind, parts = get_origin(declared) or declared, get_args(declared)
    if isinstance(declared, UnionType):
        return any(_conforms(value, part) for part in parts)
    if kind is not Any and not isinstance(value, int | float if kind is float else kind):
        return False
    if kind is dict and parts:
        return all(_conforms(k, parts[0]) and _conforms(v, parts[1]) for k, v in value.items())
    return not parts or all(_conforms(item, parts[0]) for item in value)


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return all(map(_is_finite, value.items() if isinstance(value, dict) else value))
    floats = isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"
    return not floats or bool(np.isfinite(value).all())
