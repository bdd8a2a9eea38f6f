"""The rows of a long table of coefficients that are most worth showing."""

import numpy as np
import pandas as pd


def strongest(
    table: pd.DataFrame, count: int, by: pd.Series | None = None
) -> tuple[pd.DataFrame, str]:
    """Those furthest from zero for their intervals' width, or largest in `by`, first; and a
    sentence that counts the others."""
    if by is None:
        centre = table["mean" if "mean" in table else "estimate"]
        by = centre.abs() / (table["upper"] - table["lower"])
    order = np.argsort(-by.to_numpy(), kind="stable")
    rest = table.iloc[order[count:]]
    text = f"There are {len(rest):,} more"
    if "lower" in table:
        clear = ((rest["lower"] > 0) | (rest["upper"] < 0)).sum()
        text += f", of which {clear:,} have an interval that excludes zero"
    return table.iloc[order[:count]], f"{text}."
