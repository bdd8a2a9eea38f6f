"""Totals and second header lines are pointed out, and honest rows that resemble them are not."""

import numpy as np
import pandas as pd
import pytest

from tests import tables
from tests.cli.test_reading import binary, read

DOSES = "A,1,2,18 B,2,6,14 C,3,11,9 D,4,17,3"
GROUPS = "A,1,2,18 A,2,6,14 A,4,11,9 {},,19,41 B,1,4,16 B,2,9,11 B,4,15,5 {},,28,32"


def notes_on(rows, tmp_path, header="site,dose,dead,alive"):
    return read("\n".join([header, *rows.split()]).encode(), tmp_path)[1]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (f"{DOSES} Total,10,36,44", "6"),
        (f"{DOSES} 合計,,36,44", "6"),
        (f"{DOSES} ,2.5,36,44", "6"),
        (f"Insgesamt,10,36,44 {DOSES}", "2"),
        (f"{DOSES} Σ,10,36,44 Mean,2.5,9,11 n,4,4,4", "6"),
        ("A,1,2,18 B,2,6,14 Total,3,8,32", "4"),
        ("A,1,2.3,17.7 B,2,6.3,13.7 C,3,11.3,8.7 D,4,16.3,3.7 Suma,,36.3,43.7", "6"),
        ("A,1,2.3456,17.01 B,2,6.1234,13.37 C,3,11.9876,8.75 Suma,,20.5,39.1", "5"),
        (GROUPS.format("A", "B"), "5, 9"),
        (GROUPS.format("Somme", "Somme") + " Tout,,47,73", "5, 9, 10"),
    ],
)
def test_totals_are_found_by_their_sums(rows, lines, tmp_path):
    (note,) = notes_on(rows, tmp_path)
    assert note.startswith(f"Line {lines} looks like a row of totals") and "'alive'" in note


@pytest.mark.parametrize(
    "rows",
    [
        DOSES,
        "A,1,2,18 B,2,6,14 C,3,8,12",
        "A,5,1,19 B,10,3,17 C,15,8,12 D,30,12,8",
        "A,0,0,20 B,0.693,4,16 C,1.386,9,11 D,2.079,13,7",
        "A,10,1,1 B,20,2,2 C,30,3,3",
        "A,0,0,0 B,1,0,1 C,0,1,0 D,1,1,1",
        " ".join(f"S,{2**k},{k},{12 - k}" for k in range(12)),
        " ".join(f"S,{dose},{n % 7},{n % 5}" for n, dose in enumerate([5, 10, 15, 30] * 6)),
    ],
)
def test_a_sum_by_chance_or_design_gets_no_note(rows, tmp_path):
    assert notes_on(rows, tmp_path) == []


@pytest.mark.parametrize("name", ["penguins", "sonar", "votes", "pima", "wells", "menarche"])
def test_real_tables_get_no_note_until_a_row_is_added(name, tmp_path):
    table = tables.table(name)
    assert read(binary(table.to_csv, index=False), tmp_path)[1] == []
    numbers = table.select_dtypes("number")
    if len(numbers.columns):
        table.loc[len(table)] = numbers.sum()
        (note,) = read(binary(table.to_csv, index=False), tmp_path)[1]
        assert f"Line {len(table) + 1} looks like a row of totals" in note


@pytest.mark.parametrize(
    ("write", "options", "line"),
    [
        ("to_csv", {"index": False, "sep": ";", "decimal": ","}, 12),
        ("to_excel", {"index": False}, 12),
        ("to_json", {"orient": "records", "lines": True}, 11),
        ("to_parquet", {}, 11),
        ("to_stata", {"write_index": False}, 11),
    ],
)
def test_totals_are_found_in_every_kind_of_file(write, options, line, tmp_path):
    table = tables.mixed(10)[["x", "size"]]
    table.loc[10] = table.sum()
    assert f"Line {line} looks" in read(binary(getattr(table, write), **options), tmp_path)[1][0]


def test_subtotals_far_apart_in_a_long_file_are_found(tmp_path, rng):
    values = rng.poisson(3, (60_000, 2))
    values[29_999], values[-1] = values[:29_999].sum(axis=0), values[30_000:-1].sum(axis=0)
    content = binary(pd.DataFrame(values, columns=["a", "b"]).to_csv, index=False)
    assert "Line 30001, 60001 looks" in read(content, tmp_path)[1][0]


def test_few_honest_small_tables_get_a_note(tmp_path, rng):
    def notes(size):
        dead = rng.binomial(20, np.linspace(0.1, 0.9, size))
        rows = zip(np.sort(rng.integers(1, 20, size)), dead, 20 - dead, strict=True)
        return notes_on(" ".join(f"S,{x},{k},{n}" for x, k, n in rows), tmp_path)

    assert [found for size in [3, 4, 5] * 10 if (found := notes(size))] == []


ANSWERS = "a,red,no b,blue,yes c,red,yes d,blue,no e,red,no f,blue,yes"


@pytest.mark.parametrize(
    ("above", "lines"),
    [
        ("Name?,Colour?,Agree?", [2]),
        (",¿Color?,¿Acuerdo?", [2]),
        ("Name?,Colour?,Agree? {QID1},{QID2},{QID3}", [2, 3]),
        ("z,green,no", []),
        ("z,NA,?", []),
    ],
)
def test_a_second_header_line_is_pointed_out(above, lines, tmp_path):
    notes = notes_on(f"{above} {ANSWERS}", tmp_path, "id,q1,q2")
    found = [note.split(" looks")[0] for note in notes if "second header" in note]
    assert found == [f"Line {line}" for line in lines]
