"""Recognising dates and times, which as categories would each get a coefficient."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayes_linclass._dialect import spelled
from bayes_linclass._warnings import DataWarning, warn

MOST_AS_CATEGORIES = 12
CURE = "Convert it to numbers (such as days since a date), or leave it out."

_KINDS = datetime.date | datetime.time | datetime.timedelta | pd.Period
_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])", r"(?:1[6-9]|2[01])\d\d"
_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = (
    r"(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-][\d:]+))?"
)
_DATES = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\w{{0,2}}[-/ ]?{_NAME}|{_NAME} {_DAY}\w{{0,2}})"
    r",?[-/ ]?\d{2,4}",
    rf"{_YEAR}[-/](?:0\d|1[0-2])|{_MONTH}/{_YEAR}|{_NAME}[- ](?:{_YEAR}|\d\d)|{_YEAR}[- ]?q[1-4]",
)
# 1:10 and 1:20 are more often ratios than times.
_WRITTEN = re.compile(rf"(?:{'|'.join(_DATES)})(?:,?[t ]{_TIME})?|(?!1:\d\d$){_TIME}", re.I)


def are_dates(levels: Sequence[Any]) -> bool:
    """Text counts from three levels on: two are the same as categories and as numbers."""
    some = levels[:: len(levels) // 100 + 1]
    dated = sum(
        isinstance(level, _KINDS)
        or (isinstance(level, str) and len(levels) > 2 and bool(_WRITTEN.fullmatch(level.strip())))
        for level in some
    )
    return dated > 0.7 * len(some)


def point_out_dates(column: pd.Series, levels: Sequence[Any]) -> None:
    """A few may be the waves of a study, and so categories. Many are refused."""
    if isinstance(column.dtype, pd.CategoricalDtype) or not are_dates(levels):
        return
    found = f"Column {column.name!r} holds dates or times."
    declare = spelled("put it in C() in a formula", "name it in --categorical")
    if len(levels) > MOST_AS_CATEGORIES:
        raise ValueError(f"{found} {CURE} For a coefficient for each of them, {declare}.")
    warn(
        f"{found} Each is taken as a category of its own, so no other can be predicted. {CURE} If "
        f"categories are meant, {declare}.",
        DataWarning,
    )
