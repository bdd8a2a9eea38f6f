"""What was missing in the training rows, and what each completed table has in its place."""

from dataclasses import dataclass

from bayes_linclass._checks import counted
from bayes_linclass.numerics.rows import Array


@dataclass(frozen=True)
class GapCounts:
    """`auxiliary` columns helped to impute them. It is None if the tables were made elsewhere."""

    rows: int
    by_column: dict[str, int]
    auxiliary: list[str] | None

    def describe(self) -> str:
        counts = ", ".join(f"{name}: {n:,}" for name, n in self.by_column.items())
        if self.auxiliary is None:
            return f"The completed tables differ in {counted(self.rows, 'row')} ({counts})."
        helped = f", with the help of {', '.join(self.auxiliary)}" if self.auxiliary else ""
        return f"Missing values were imputed in {counted(self.rows, 'row')} ({counts}){helped}."


@dataclass(frozen=True, eq=False)
class Completions:
    """`missing` is (table's rows, predictors). `values` is (tables, gaps), coded."""

    missing: Array
    values: Array
