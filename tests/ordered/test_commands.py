"""--order and --reference on the command line, against the Python interface."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests.ordered.cases import CUTPOINTS, ORDER, PLAIN, by_ml, simulated

LISTED = ",".join(ORDER)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated().to_csv("data.csv", index=False)
    return tmp_path


def run(*flags, file="data.csv", formula=PLAIN):
    return main(["fit", file, "--formula", formula, "-o", "model.blc", *flags])


def relabelled(labels):
    data = simulated()
    return data.assign(y=data["y"].map(dict(zip(ORDER, labels, strict=True))))


def assert_is_the_ordered_fit(cutpoints):
    table = blc.load("model.blc").summary()
    assert list(table.index[:3]) == cutpoints
    assert_allclose(table, by_ml().summary(), atol=1e-6)


def test_the_order_is_said_back(capsys):
    assert run("--method", "ml", "--order", LISTED) == 0
    assert "in order, are 'none', 'mild', 'severe', 'fatal'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("labels", "listed", "cutpoints"),
    [
        ([1, 2, 10, 11], None, "1|2 2|10 10|11"),
        ([4, 3, 2, 1], "4, 3, 2, 1", "4|3 3|2 2|1"),
        ([-2, -1, 0, 1], "-2,-1,0,1", "-2|-1 -1|0 0|1"),
        ([4.0, 3.0, 2.0, 1.0], "4.0,3.0,2.0,1.0", "4|3 3|2 2|1"),
        (["01", "02", "03", "10"], "1,2,03,10", "01|02 02|03 03|10"),
        (["01", "02", "03", "10"], None, "01|02 02|03 03|10"),
        (["no,never", "some", "yes,often", "é"], '"no,never", some,"yes,often",e\u0301', None),
    ],
)
def test_the_order_is_matched_to_labels_as_the_file_spells_them(labels, listed, cutpoints):
    relabelled(labels).to_csv("data.csv", index=False)
    assert run("--method", "ml", f"--order={listed}" if listed else "--order") == 0
    quoted = ["no,never|some", "some|yes,often", "yes,often|é"]
    assert_is_the_ordered_fit(cutpoints.split() if cutpoints else quoted)


def test_half_stars_are_classes_if_they_are_named_as_such():
    relabelled([0.5, 2, 9.5, 10]).to_csv("data.csv", index=False)
    assert run("--method", "ml", "--categorical", "y", "--order") == 0
    assert_is_the_ordered_fit(["0.5|2.0", "2.0|9.5", "9.5|10.0"])


def test_truth_values_are_matched_in_any_case():
    relabelled(["TRUE", "TRUE", "FALSE", "FALSE"]).to_csv("data.csv", index=False)
    assert run("--method", "ml", "--order", "TRUE,FALSE") == 0
    assert blc.load("model.blc").summary().index[0] == "True|False"


@pytest.mark.parametrize("kind", ["parquet", "feather", "stata"])
def test_a_typed_file_gives_its_own_order(kind, capsys):
    data = simulated()
    getattr(data.assign(y=pd.Categorical(data["y"], ORDER, True)), f"to_{kind}")("typed")
    assert run("--method", "ml", "--order", file="typed") == 0
    assert_is_the_ordered_fit(CUTPOINTS)
    capsys.readouterr()
    assert run("--method", "ml", file="typed") == 0
    assert len(blc.load("model.blc").summary()) == 9
    # Stata labels codes, and does not say whether their order means anything.
    assert ("Pass --order" in capsys.readouterr().err) == (kind != "stata")


def test_a_scale_with_labels_at_its_ends_alone_keeps_the_order_of_its_codes(capsys):
    data = pd.concat([relabelled([1, 2, 3, 4]), simulated()[:3].assign(y=9)])
    data.to_stata("typed", value_labels={"y": {1: "never", 4: "always", 9: "refused"}})
    flags = "--method ml --order --na-values refused --missing drop"
    assert run(*flags.split(), file="typed") == 0
    assert_is_the_ordered_fit(["never|2", "2|3", "3|always"])
    assert "in none of the rows" not in capsys.readouterr().err


def test_an_unordered_categorical_gives_no_order(capsys):
    simulated().astype({"y": "category"}).to_parquet("typed")
    assert run("--order", file="typed") == 2
    assert "--order A,B,C" in capsys.readouterr().err


@pytest.mark.parametrize(("label", "flag", "reference"), [("y", "none", "none"), ("w", "3", 3)])
def test_reference_chooses_the_baseline(label, flag, reference):
    assert run("--method", "ml", "--reference", flag, formula=f"{label} ~ x") == 0
    expected = by_ml(f"{label} ~ x", order=None, reference=reference).summary()
    pd.testing.assert_frame_equal(blc.load("model.blc").summary(), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--order"], "--order A,B,C"),
        (["--order", "none,mild,severe"], "'fatal', which is not in the order"),
        (["--order", "none mild severe fatal"], "Put commas between them"),
        (["--order", ""], "must list every class"),
        (["--order", f"{LISTED},mild"], "'mild' twice"),
        (["--order", LISTED, "--reference", "mild"], "--reference does not go with --order"),
        (["--order", LISTED, "--model", "gaussian"], "--order does not apply"),
        (["--order", LISTED, "--method", "ep"], "--method importance"),
        (["--reference", "mld"], "is not a class"),
        (["--link", "probit"], "--order"),
    ],
)
def test_flags_that_do_not_apply_are_refused(flags, message, folder, capsys):
    assert run(*flags) == 2
    assert message in capsys.readouterr().err and not (folder / "model.blc").exists()
