"""Writing a table that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

from bayes_linclass._atomic import COMPRESSIONS, atomic_write
from bayes_linclass._spreadsheet import inert
from bayes_linclass.cli.files.columns import looks_numeric

_ARCHIVES = (".7z", ".tar", ".tgz")
_ONLY_READ = (".arrow", ".dta", ".feather", ".json", ".jsonl", ".ods", ".sav", ".xls", ".xlsx")


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    name = Path(Path(path).name.lower())
    suffix = Path(name.stem).suffix if name.suffix in (*COMPRESSIONS, ".zip") else name.suffix
    if suffix in _ARCHIVES + _ONLY_READ:
        raise ValueError(f"Cannot write {path}: choose a name that ends in .csv, .tsv or .parquet.")
    with atomic_write(path) as stream:
        if suffix == ".parquet":
            table.to_parquet(stream, index=False)
            return
        safe = table.apply(lambda c: c if c.dtype.kind in "biuf" else c.astype(object).map(_inert))
        safe.rename(columns=_inert).to_csv(
            stream, index=False, sep="\t" if suffix == ".tsv" else ","
        )


def _inert(value: Any) -> Any:
    return value if isinstance(value, str) and looks_numeric(value) else inert(value)
