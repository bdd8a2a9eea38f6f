"""A result in brief, for a terminal or a notebook."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from bayes_linclass.report.templating import figure_text, template

MOST_ROWS = 80


@dataclass(frozen=True, eq=False)
class Card:
    """`band` colours the card's edge. `figures` are captions with their images, for a notebook."""

    title: str
    lines: Sequence[str]
    table: pd.DataFrame | None
    notes: Sequence[str]
    band: str | None = None
    figures: Sequence[tuple[str, Sequence[str]]] = ()

    def text(self) -> str:
        parts = [_wrapped([self.title, *self.lines])]
        if self.table is not None:
            table = self.table.rename_axis(columns=None)
            parts.append(table.to_string(float_format=figure_text, max_rows=MOST_ROWS))
        return "\n\n".join(filter(None, [*parts, _wrapped(self.notes)]))

    def html(self) -> str:
        return template("card.html").render(card=self, most=MOST_ROWS)


class Displayed(ABC):
    @abstractmethod
    def _card(self) -> Card: ...

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()


def _wrapped(lines: Sequence[str]) -> str:
    wrapper = textwrap.TextWrapper(
        100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, lines))
