"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import unicodedata
import zipfile
from argparse import Namespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from bayes_linclass._warnings import quietly
from bayes_linclass.cli.arguments import parser
from bayes_linclass.cli.files.reading import open_data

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


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


DECOMPOSED = CLEAN.replace("Zürich", unicodedata.normalize("NFD", "Zürich"))
WRITE_TABLE = {"index": True, "index_label": False, "sep": " ", "quoting": csv.QUOTE_NONNUMERIC}
JSON_LINES = CLEAN.to_json(orient="records", lines=True)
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
    "R's write.table with spaces": text(**WRITE_TABLE).encode(),
    "R's write.table with decimal commas": text(**WRITE_TABLE, decimal=",").encode(),
    "R's write.table without row names": text(**WRITE_TABLE | {"index": False}).encode(),
    "spaces, and nothing for missing": text(sep=" ").encode(),
    "thousands": text().replace("1200.75", '"1,200.75"').encode(),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "zstandard": pa.compress(text().encode(), "zstd", asbytes=True),
    "zip": zipped({"a.csv": text()}),
    "zip of a folder on macOS": zipped({"d/": "", "d/a.csv": text(), "__MACOSX/d/._a.csv": "\0"}),
    "zipped excel": zipped({"a.xlsx": binary(CLEAN.to_excel, index=False)}),
    "json lines": JSON_LINES.encode(),
    "json lines from Windows": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "json list": CLEAN.to_json(orient="records", indent=1).encode(),
    "feather": binary(CLEAN.to_feather),
    "parquet": binary(CLEAN.to_parquet),
    "parquet with a named index": binary(CLEAN.set_index("größe").to_parquet),
    "parquet whose index is a column": binary(CLEAN.set_index("n", drop=False).to_parquet),
    "parquet with half its index a column": binary(
        CLEAN.set_index(["größe", CLEAN["n"]]).to_parquet
    ),
    "parquet with decomposed accents": binary(DECOMPOSED.to_parquet),
    "excel with decomposed accents": binary(DECOMPOSED.to_excel, index=False),
    "excel": binary(CLEAN.to_excel, index=False),
    "excel with a margin": binary(CLEAN.to_excel, index=False, startrow=2, startcol=1),
    **{
        f"missing as {m}": text(na_rep=m).encode()
        for m in ("NA", "n/a", "NULL", "#N/A", "?", "-", ".", "None")
    },
}


def read(content, tmp_path, **options):
    (tmp_path / "data").write_bytes(content)
    defaults = parser().parse_args(["predict", "model", str(tmp_path / "data"), "-o", "out.csv"])
    with quietly(), open_data(Namespace(**vars(defaults) | options)) as file:
        columns = {name: file.as_values(cells) for name, cells in file.named(file.columns).items()}
    return pd.DataFrame(columns), file.notes


@pytest.mark.parametrize("kind", SAVED)
def test_every_way_of_saving_gives_the_same_table(kind, tmp_path):
    found = read(SAVED[kind], tmp_path)[0].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, CLEAN, check_dtype=False, check_column_type=False)


@pytest.mark.parametrize("kind", ["clean", "utf-16", "zip", "json lines", "excel", "feather"])
def test_a_clean_file_gets_no_note(kind, tmp_path):
    assert read(SAVED[kind], tmp_path)[1] == []


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(w, e) for w in ("Łódź", "−1°", "$%#") for e in ("utf-8", "utf-16-le", "utf-16-be", "utf-32")]
    + [(word, "cp1252") for word in ("ÄÖÜ", "“q”", "±", "Ñ")],
)
def test_an_encoding_is_found_from_a_few_odd_characters(word, encoding, tmp_path):
    for header in ("x,y", "xx,y"):
        content = f"{header}\n0,{word}\n1,{word}\n".encode(encoding)
        assert read(content, tmp_path)[0]["y"].tolist() == [word, word]


def test_spss_without_its_library_names_the_extra(tmp_path, monkeypatch):
    pyreadstat.write_sav(CLEAN[["n"]], tmp_path / "made")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match=r"bayes-linclass\[spss\]"):
        read((tmp_path / "made").read_bytes(), tmp_path)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("x y\n1 1.5 a\n2 2.5 b\n", {"x": [1.5, 2.5], "y": ["a", "b"]}),
        ("  x    y\n1.5    a \n 12   bb\n", {"x": [1.5, 12], "y": ["a", "bb"]}),
        ('"x"\n"7" 1.125\n"9" 2.5\n', {"x": [1.125, 2.5]}),
        ("x\n1 1.5\n2 2.5\n", {"x": [1.5, 2.5]}),
        ('"x" "y"\n1 "a \\"b\\" c"\n2 "d"\n', {"x": [1, 2], "y": ['a "b" c', "d"]}),
        ("home town\nNew York\nSan Jose\n", {"home town": ["New York", "San Jose"]}),
        ("dose\n10 mg\n20 mg\n", {"dose": ["10 mg", "20 mg"]}),
        ("a b,2020\nc d,1\ne f,2\n", {"a b": ["c d", "e f"], "2020": [1, 2]}),
        ("x,y\n1,it\x19s\n2,b\n", {"x": [1, 2], "y": ["it\x19s", "b"]}),
    ],
)
def test_spaces_separate_cells_but_not_the_words_of_one(content, columns, tmp_path):
    assert read(content.encode(), tmp_path)[0].to_dict("list") == columns


def test_an_empty_last_cell_does_not_shift_columns_that_have_row_names(tmp_path):
    table = read(b'"x"\t"g"\n"1"\t5\t""\n"2"\t7\t"b"\n', tmp_path)[0]
    assert table["x"].tolist() == [5, 7]


def test_na_values_apply_to_a_typed_file(tmp_path):
    table = read(SAVED["parquet"], tmp_path, na_values=["3", "Bern"])[0]
    assert table.isna().sum().tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_very_long_cell_is_read(kind, tmp_path):
    frame = CLEAN.replace("a, b", "word, " * 200_000 + "end")
    content = binary(getattr(frame, f"to_{kind}"), index=False)
    assert read(content, tmp_path)[0]["town name"].tolist() == frame["town name"].tolist()


def test_a_quoted_comma_that_could_be_decimal_is_pointed_out(tmp_path):
    content = b'x,g\n"1,125",a\n'
    table, notes = read(content, tmp_path)
    assert table["x"].tolist() == [1125]
    assert "on line 2" in notes[0] and "--decimal" in notes[0] and "125" not in notes[0]
    for settled, decimal, value in [
        (content, ",", 1.125),
        (content, ".", 1125),
        (content + b'"2,5",b\n', None, 1.125),
        (b'x,z\n"1,125",0.5\n', None, 1125),
        (b"x,g\n1.125,a\n", None, 1.125),
    ]:
        table, notes = read(settled, tmp_path, decimal=decimal)
        assert (table["x"].iloc[0], notes) == (value, [])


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
        (SAVED["feather"][:-20], "whole Feather"),
        (SAVED["xz"][:-20], "whole xz"),
        (zipped({"a.csv": text(), "b.csv": text()}), "2 files: 'a.csv', 'b.csv'"),
        (JSON_LINES[:-5].encode(), "Line 6 is not whole JSON"),
        (CLEAN.to_json().encode(), "only lists or further objects"),
        (b'{"x": 1}\n[2]\n', "Row 2 is not a JSON object"),
        (b'x\tg\ty\n1\t"a\tno\n2\tb\tyes"\n3\tc\tno\n4\tc\tno\n', "quotation mark on line 2"),
    ],
)
def test_what_cannot_be_read_names_the_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(content, tmp_path)


@pytest.mark.slow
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


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_at_the_end_of_a_long_file(encoding, tmp_path):
    content = ("x,y\n" + "1,plain\n" * 40_000 + "2,café\n").encode(encoding)
    assert read(content, tmp_path)[0]["y"].iloc[-1] == "café"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_tiny_file_may_end_with_dos_end_of_file_mark(encoding, tmp_path):
    content = "y,x\r\n1,café\r\n0,b\r\n\x1a".encode(encoding)
    assert read(content, tmp_path)[0]["x"].tolist() == ["café", "b"]
