"""Group labels of any type: finding them, coding unseen ones, and what makes two alike."""

import datetime
import hashlib
import numbers
import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayes_linclass._checks import all_as_written, plain
from bayes_linclass.data.tables import frames
from bayes_linclass.data.tables.lookalikes import as_seen
from bayes_linclass.numerics.rows import Array

# Codes of unseen labels lie below minus this. Those above are for rows that have no label.
_HASHED = 2**61
# Word processors and phones put in curled quotes and long dashes.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:\.0+)?")


def is_blank(label: Any) -> bool:
    return isinstance(label, str) and not as_seen(label)


def blanks_as_missing(
    frame: pd.DataFrame, columns: Sequence[str], known: Collection[str] = ()
) -> pd.DataFrame:
    """Or else all the rows whose label was left empty would make one group."""
    for name in columns:
        if frame[name].dtype.kind in "OU":
            codes, labels = _distinct(frame[name])
            blank = [is_blank(label) and label not in known for label in labels]
            if any(blank):
                frame = frame.copy(deep=False)
                frame[name] = frame[name].mask(np.append(blank, False)[codes])
    return frame


def missing_labels_error(frame: pd.DataFrame, columns: Sequence[str], cure: str) -> ValueError:
    """The usual error for missing values, which explains itself if a label may have been blank."""
    textual = [name for name in columns if frame[name].dtype.kind in "OU"]
    if textual and frame[textual].isna().to_numpy().any():
        cure = f"A blank group label counts as missing. {cure}"
    return frames.missing_values_error(frame, cure)


def labels_in(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[Array, list[Any]]:
    """Each row's position among the distinct labels, or -1. Several columns give tuples."""
    parts = [_distinct(frame[name]) for name in columns]
    if len(parts) == 1:
        return parts[0]
    complete = np.flatnonzero(np.all([own >= 0 for own, _ in parts], axis=0))
    joint = np.zeros(len(complete), dtype=np.int64)
    for own, labels in parts:
        joint, combinations = pd.factorize(joint * len(labels) + own[complete])
    codes, examples = np.full(len(frame), -1), np.empty(len(combinations), dtype=np.intp)
    codes[complete], examples[joint] = joint, complete
    members = ([labels[j] for j in own[examples].tolist()] for own, labels in parts)
    return codes, list(zip(*members, strict=True))


def sorted_levels(frame: pd.DataFrame, columns: Sequence[str]) -> list[Any]:
    """The labels that occur, in a categorical's own order, or else sorted."""
    orders = [_in_order(frame[name]) for name in columns]
    if len(orders) == 1:
        return all_as_written(orders[0])
    ranks = [{label: j for j, label in enumerate(order)} for order in orders]
    levels = list(dict.fromkeys(labels_in(frame, columns)[1]))
    keys = [[rank[level[j]] for level in levels] for j, rank in enumerate(ranks)]
    return [levels[j] for j in np.lexsort(keys[::-1]).tolist()]


def _distinct(column: pd.Series) -> tuple[Array, list[Any]]:
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {column.name!r} cannot label groups ({error}). Convert it to text or numbers."
        ) from None
    if distinct.dtype.kind == "f":
        return codes, _float_labels(np.asarray(distinct), column.name)
    labels = distinct.tolist()
    return codes, list(map(_plain_label, labels)) if distinct.dtype.kind == "O" else labels


def _float_labels(values: Array, name: Any) -> list[float]:
    """As they print, so that 0.1 is the same label at any precision."""
    if (np.spacing(np.abs(values[np.isfinite(values)])) > 1).any():
        raise ValueError(
            f"Column {name!r} holds labels as floats, and they are too large for a float to keep "
            "them apart. Read the column as text or as whole numbers."
        )
    return (values if values.dtype == np.float64 else values.astype(str).astype(float)).tolist()


def _plain_label(label: Any) -> Any:
    return pd.Timestamp(label) if isinstance(label, np.datetime64) else plain(label)


def _in_order(column: pd.Series) -> list[Any]:
    labels = dict.fromkeys(_distinct(column)[1])
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = map(_plain_label, column.cat.categories.tolist())
        return [label for label in declared if label in labels]
    for key in (None, lambda label: (kind_of(label), label)):
        try:
            return sorted(labels, key=key)
        except TypeError:
            continue
    return sorted(labels, key=_identity)


def unseen_codes(labels: Sequence[Any]) -> Array:
    """Negative codes that depend on the label alone, unlike Python's own hash of a text."""
    texts = (_identity(label).encode(errors="surrogatepass") for label in labels)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return -1 - _HASHED - np.frombuffer(digests, dtype="<i8") % _HASHED


def own_codes(n_rows: int, partition: int) -> Array:
    """A code for each row that no other row has, in this partition or another."""
    return -1 - (partition << 36) - np.arange(n_rows, dtype=np.int64)


def kind_of(label: Any) -> str:
    if isinstance(label, str):
        return "text"
    if isinstance(label, int | float | numbers.Real | Decimal):
        return "number"
    if isinstance(label, datetime.datetime):
        return "timestamp with a zone" if label.tzinfo else "timestamp"
    return type(label).__name__


def _identity(label: Any) -> str:
    """A text that equal labels share, such as 12 and 12.0, and that no others have."""
    if isinstance(label, tuple):
        return repr([_identity(part) for part in label])
    return f"{kind_of(label)} {_text(label)}"


def _text(label: Any) -> str:
    if isinstance(label, str):
        return label
    if isinstance(label, datetime.datetime):
        return str(pd.Timestamp(label).tz_convert("UTC") if label.tzinfo else label)
    if kind_of(label) != "number":
        return str(label)
    if abs(label) != float("inf") and label == int(label):
        return str(int(label))
    return str(float(label) if float(label) == label else label)


def likeness(label: Any) -> Any:
    """What labels share that print alike but for type, case, leading zeros or typography."""
    if isinstance(label, tuple):
        return tuple(map(likeness, label))
    text = str(label) if isinstance(label, bool) else _text(label)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = as_seen(text).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text.removesuffix("+00:00").removesuffix(" 00:00:00")


def of_one_type(first: Any, second: Any) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return all(map(of_one_type, first, second))
    return kind_of(first) == kind_of(second)


def has_text(label: Any) -> bool:
    return any(map(has_text, label)) if isinstance(label, tuple) else isinstance(label, str)
