"""Predictions that are ready to be judged: of rows left out, or of another table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayes_linclass.data.schema import Schema
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.scores import Scores

NOISE = (
    "Leave-one-out is unreliable in most rows, and the model is not shown to predict better than "
    "the classes' overall shares, so its ranking of the rows could be all error. Use "
    "cross_val_score."
)


@dataclass(frozen=True, eq=False)
class Judged:
    """`scheme` says which rows they are, and `parts` has those of known and of new groups.

    A user must be told of any `caution`, and of rows that are `unreliable`.
    """

    schema: Schema
    scores: Scores
    scheme: str
    notes: Sequence[str] = ()
    caution: str | None = None
    unreliable: str | None = None
    ranks_are_noise: bool = False
    parts: tuple[tuple[str, "Judged"], ...] = ()

    @property
    def doubts(self) -> list[str]:
        return [*filter(None, [self.caution, self.unreliable])]

    @property
    def short_scheme(self) -> str:
        """For a figure's legend."""
        if not self.scores.are_left_out:
            return "on another table"
        unit = self.scheme.removeprefix("each ").removesuffix(" left out")
        return "leave-one-out" if unit == "row" else f"leave one {unit} out"

    @property
    def subsets(self) -> tuple[tuple[str, "Judged"], ...]:
        """The parts, where they divide the rows between them."""
        return self.parts if len(self.parts) > 1 else ()

    def roc(self) -> list[tuple[Any, Array, Array, float]]:
        """Each class, with its false and true positive rates and the area."""
        if self.ranks_are_noise:
            raise ValueError(f"There is no ROC curve. {NOISE}")
        classes, rankings = self.schema.class_labels, self.scores.rankings
        return [(classes[k], *each.curve(), each.area) for k, each in rankings.items()]
