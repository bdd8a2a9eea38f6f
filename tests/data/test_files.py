"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest

from bayes_linclass.data.files.reading import ReadOptions, open_data

CLEAN = pd.DataFrame(
    {
        "größe": [1.5, -2.25, np.nan, 1200.75, 3.0, 4.5],
        "n": [1, 2, 3, 4, 5, 6],
        "town name": ["Zürich", "a, b", "Bern", "c; d", "Bern", "Zürich"],
        "y": ["no", "yes", "no", "yes", "yes", "no"],
    }
)


def text(**options):
    return CLEAN.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def binary(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


SAVED = {
    "clean": text().encode(),
    "tabs": text(sep="\t").encode(),
    "semicolons and decimal commas": text(sep=";", decimal=",").encode(),
    "quoted decimal commas": text(decimal=",").encode(),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "utf-16 without a mark": text().encode("utf-16-le"),
    "windows-1252": text().encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", text()).encode(),
    "crlf": text(lineterminator="\r\n").encode(),
    "cr": text(lineterminator="\r").encode(),
    "title": ("Survey of 2024\n\n" + text()).encode(),
    "padded title": ("Survey,,,\n,,,\n" + text()).encode(),
    "separator hint": ("sep=;\n" + text(sep=";")).encode(),
    "empty rows": text(lineterminator="\n\n,,,\n").encode(),
    "padded cells": text(sep="|").replace("|", " | ").encode(),
    "trailing separators": text(lineterminator=",\n").encode(),
    "R's write.csv": text(index=True, na_rep="NA").encode(),
    "R's write.table": text(index=True, index_label=False, sep="\t").encode(),
    "thousands": text().replace("1200.75", '"1,200.75"').encode(),
    "gzip": gzip.compress(text().encode()),
    "parquet": binary(CLEAN.to_parquet),
    "excel": binary(CLEAN.to_excel, index=False),
    "excel with a margin": binary(CLEAN.to_excel, index=False, startrow=2, startcol=1),
    **{
        f"missing as {m}": text(na_rep=m).encode()
        for m in ("NA", "n/a", "NULL", "#N/A", "?", "-", ".", "None")
    },
}


def read(content, tmp_path, **options):
    (tmp_path / "data").write_bytes(content)
    file = open_data(tmp_path / "data", ReadOptions(**options))
    return file.table(file.columns, {}), file.notes


@pytest.mark.parametrize("kind", SAVED)
def test_every_way_of_saving_gives_the_same_table(kind, tmp_path):
    found = read(SAVED[kind], tmp_path)[0].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, CLEAN, check_dtype=False, check_column_type=False)


def test_a_real_category_is_not_lost_as_missing(tmp_path):
    content = b"region,y\nNA,None\nEU,Mild\nNA,Mild\nEU,None\n"
    table, notes = read(content, tmp_path)
    assert table["y"].tolist() == ["None", "Mild", "Mild", "None"]
    assert "'region', 'NA' was read as missing (2 of 4" in notes[0]
    assert read(content, tmp_path, na_values=[""])[0]["region"].tolist() == ["NA", "EU"] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"x,y\n", "no rows"),
        (b"1.5,0\n2.5,1\n", "not column names"),
        (text().replace("-2.25", "oops").encode(), "line 3 has 'oops'"),
        (text().replace("3.0,", "3.0,7,").encode(), "Line 6 has 5 cells"),
        (
            text().replace("Bern", '"Bern', 1).replace('"c; d"', "c").encode(),
            "line 4 is never closed",
        ),
        ((text() + text()).encode(), "Line 8 repeats the header"),
        (b"x;y\n1,234;a\n5,678;b\n", "--decimal"),
        (b"x,y\n10%,a\n20%,b\n", "plain number"),
        (b"x,y\n" + b"".join(b"%d.5 mm,a\n" % n for n in range(12)), "line 2 has '0.5 mm'"),
        (b"x,x\n1,2\n3,4\n", "More than one column"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x01", "neither text"),
        (SAVED["parquet"][:-20], "whole Parquet"),
        (SAVED["excel"][:900], "whole Excel"),
    ],
)
def test_what_cannot_be_read_names_the_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(content, tmp_path)


def test_fuzzed_files_end_in_a_table_or_a_clear_error(tmp_path, rng):
    originals, outcomes = list(SAVED.values()), set()
    for _ in range(500):
        content = bytearray(originals[rng.integers(len(originals))])
        for _ in range(rng.integers(1, 5)):
            at = rng.integers(len(content) + 1)
            insert = (
                rng.bytes(1)
                if rng.random() < 0.3
                else bytes(rng.choice(list(b',;\t"\n\r .-e19'), 2).tolist())
            )
            content[at : at + rng.choice([0, 1, 2, 40])] = insert[: rng.integers(3)]
        try:
            outcomes.add(type(read(bytes(content), tmp_path)[0]))
        except ValueError as error:
            assert str(error).startswith(("Cannot read", "Column", "In column", "More than one"))
            outcomes.add(ValueError)
    assert outcomes == {pd.DataFrame, ValueError}
