"""The columns of a training table that the model does not use, kept to check it against."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from bayes_linclass.numerics.rows import Array, spread_positions

CHECKED_ROWS = 20_000
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class OtherColumns:
    """`positions` are those in `frame` of the rows that a predictive check looks at."""

    frame: pd.DataFrame
    positions: Array | slice
    # Those of all the training rows, if the frame has them all.
    origins: Array | slice | None

    def checked_rows(self, columns: list[str]) -> pd.DataFrame:
        rows = self.frame[columns].iloc[self.positions]
        # NumPy cannot put Arrow's dates in order.
        return rows.astype({n: "datetime64[s]" for n, t in rows.dtypes.items() if t.type is date})

    def every_row(self, column: str) -> pd.DataFrame:
        if self.origins is None:
            raise ValueError(
                f"Before pandas 3, a model of more than {CHECKED_ROWS:,} rows keeps only a sample "
                f"of {column!r}, which it does not use. Pass the table as X."
            )
        return self.frame[[column]].iloc[self.origins]


def other_columns(frame: pd.DataFrame, origins: Array | None) -> OtherColumns:
    """`origins` has each training row's position in the frame, unless the rows are the frame's."""
    n_rows = len(frame if origins is None else origins)
    checked = spread_positions(n_rows, CHECKED_ROWS)
    positions = checked if origins is None else origins[checked]
    # Either way, what the user later does to the frame does not reach this one.
    if _COPIES_ON_WRITE:
        return OtherColumns(
            frame.copy(deep=False), positions, slice(None) if origins is None else origins
        )
    return OtherColumns(
        frame.take(positions), slice(None), slice(None) if n_rows <= CHECKED_ROWS else None
    )
