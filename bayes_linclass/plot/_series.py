"""Several series on one pair of axes, whether they come in one call or in successive ones."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from matplotlib.axes import Axes

from bayes_linclass.plot._style import literal

Record = TypeVar("Record")


def by_name(items: Any) -> dict[Any, Any]:
    """One object or a mapping of them, as a mapping. A lone one has the name None."""
    named = dict(items) if isinstance(items, Mapping) else {None: items}
    if not named:
        raise ValueError("There is nothing to plot: the mapping is empty.")
    return named


def already_on(ax: Axes | None, figure: str) -> list[Any]:
    """The records that this kind of figure has drawn there, unless the axes were cleared since."""
    _, records, artists = getattr(ax, "_blc_drawn", {}).get(figure, ([], [], []))
    return records if any(artist.axes is ax for artist in artists) else []


@contextmanager
def redrawn(ax: Axes, figure: str, new: dict[Any, Record]) -> Iterator[dict[str, Record]]:
    """Gives the earlier models' records and the new, by distinct labels, to be drawn afresh.

    One more series changes the labels, styles and places of those before it. A model with no name
    is numbered, or if it is alone has the empty label.
    """
    earlier, drawn = already_on(ax, figure), vars(ax).setdefault("_blc_drawn", {})
    earlier_names, _, artists = drawn.pop(figure) if earlier else ([], [], [])
    for artist in artists:
        if artist.axes is ax:
            artist.remove()
    others = set(ax.get_children())
    names, records = [*earlier_names, *new], [*earlier, *new.values()]
    texts = [f"model {k}" if name is None else literal(name) for k, name in enumerate(names, 1)]
    yield dict(zip([""] if names == [None] else distinct(texts), records, strict=True))
    ours = (artist for artist in ax.get_children() if artist not in others)
    drawn[figure] = names, records, [artist for artist in ours if artist is not ax.get_legend()]


def distinct(texts: Sequence[str]) -> list[str]:
    labels: dict[str, None] = {}
    for text in texts:
        label, times = text, 1
        while label in labels:
            times += 1
            label = f"{text} ({times})"
        labels[label] = None
    return list(labels)


def numbers_of(keys: Sequence[Hashable]) -> list[int]:
    """Each key's position among the distinct ones."""
    places = {key: k for k, key in enumerate(dict.fromkeys(keys))}
    return [places[key] for key in keys]


def joined(*parts: str, by: str = ": ") -> str:
    return by.join(filter(None, parts))


def dodged(k: int, count: int, room: float = 0.7) -> float:
    """The offset of one of several marks that share a row or a level."""
    return (k - (count - 1) / 2) * room / count
