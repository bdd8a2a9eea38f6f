import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests import tables

PENGUINS = tables.ROOT / "examples" / "penguins.csv"
FORMULA = "sex ~ species + bill_depth_mm + body_mass_g"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables.mixed().to_csv("data.csv", index=False)
    return tmp_path


def run(line, *more):
    return main([*line.split(), *map(str, more)])


def test_a_model_too_large_to_check_still_gets_a_report(folder, capsys, monkeypatch):
    monkeypatch.setattr("bayes_linclass._limits.TWIN_PARAMETERS", 1)
    line = "report data.csv --formula y~x --model gaussian -o r.html --json r.json"
    assert run(line) == 0
    shown = capsys.readouterr()
    assert "Verdict: not shown" in shown.out and "is not checked" in shown.err
    assert "Verdict: not shown" in (folder / "r.html").read_text()
    assert json.loads((folder / "r.json").read_text())["verdict"] == "not shown"
    assert run(f"{line} --against nuts") == 2


def test_the_main_job(folder, capsys):
    assert (
        run(
            "report --missing drop --method laplace -o report.html --json report.json",
            PENGUINS,
            "--formula",
            FORMULA,
        )
        == 0
    )
    record = json.loads((folder / "report.json").read_text())
    assert record["verdict"] == "fair" and "--method ep" in capsys.readouterr().out
    means = [row["mean"] for row in record["coefficients"]]
    assert_allclose(means, tables.reference("penguins")["laplace"]["mean"], rtol=1e-6)
    assert f"{record['loo']['elpd']:.2f}" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", blc.BayesianLogisticRegression()),
        (
            "--method ep --link probit --event no",
            blc.BayesianLogisticRegression(method="ep", link="probit"),
        ),
        ("--method ml", blc.LogisticRegression()),
        ("--method ml --link cloglog", blc.LogisticRegression(link="cloglog")),
        ("--model gaussian --covariance diagonal", blc.GaussianClassifier("diagonal")),
        ("--model fisher", blc.FisherDiscriminant()),
        ("--model least-squares", blc.LeastSquaresClassifier()),
    ],
)
def test_fit_and_predict_match_the_python_interface(flags, model):
    assert run(f"fit data.csv --target y -o model.blc {flags}") == 0
    assert run("predict model.blc data.csv -o out.csv --keep g") == 0
    data, found = tables.mixed(), pd.read_csv("out.csv")
    expected = blc.fit("y ~ .", data, model=model)
    assert (
        found["class"].tolist() == expected.predict(data).tolist()
        and found["g"].tolist() == data["g"].tolist()
    )
    if hasattr(model, "predict_proba"):
        assert_allclose(found[["p_no", "p_yes"]], expected.predict_proba(data), atol=1e-7)


def test_predict_writes_one_row_for_each_row(capsys):
    assert run("fit --missing drop -o model.blc", PENGUINS, "--formula", FORMULA) == 0
    assert run("predict model.blc -o out.csv", PENGUINS) == 2
    assert "see row 5, 273" in capsys.readouterr().err
    assert run("predict model.blc -o out.parquet --missing blank", PENGUINS) == 0
    found = pd.read_parquet("out.parquet")
    assert len(found) == 344 and np.flatnonzero(found["p_male"].isna()).tolist() == [3, 271]


def test_naive_bayes_keeps_rows_with_missing_features_and_levels_named_like_missing(folder):
    (folder / "regions.csv").write_text(
        "region,code,y\nNA,01,None\nEU,,Mild\nNA,02,Mild\nEU,01,None\n"
    )
    assert (
        run(
            "fit regions.csv --target y --model naive-bayes --categorical code -o m.blc",
            "--na-values",
            "",
        )
        == 0
    )
    assert run("predict m.blc regions.csv -o out.csv") == 0
    assert blc.load("m.blc").state_probabilities_.index.tolist() == [
        "region = EU",
        "region = NA",
        "code = 01",
        "code = 02",
    ]
    assert pd.read_csv("out.csv")["p_None"].notna().tolist() == [True] * 4


def test_text_that_a_spreadsheet_would_run_stays_text(folder):
    tables.mixed().replace({"no": "=1+1", "yes": "@sum"}).assign(note="-x()").to_csv(
        "data.csv", index=False
    )
    assert (
        run("fit data.csv --formula y~x -o model.blc")
        == run("predict model.blc data.csv -o out.csv --keep note")
        == 0
    )
    found = pd.read_csv("out.csv")
    assert set(found["class"]) == {"'=1+1", "'@sum"} and set(found["note"]) == {"'-x()"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --target y -o out", "absent.csv: No such file"),
        ("fit . --target y -o out", "directory"),
        ("fit data.csv --target yy -o out", "Did you mean 'y'"),
        ("fit data.csv --target x -o out", "continuous"),
        ("fit data.csv --formula y~( -o out", "Cannot read the formula"),
        ("fit data.csv --target y -o nowhere/out", "folder does not exist"),
        ("fit data.csv --target y -o data.csv", "overwritten"),
        ("fit data.csv --target y -o out --model fisher --link probit", "--link does not apply"),
        ("fit data.csv --target y -o out --model gaussian --method ep", "method must be"),
        ("fit data.csv --target y -o out --event maybe", "not a class"),
        ("fit data.csv --target y -o out --weights g", "must hold numbers"),
        ("fit data.csv --target y -o out --seed -1", "--seed"),
        ("fit data.csv --target y -o out --encoding klingon", "not an encoding"),
        ("report data.csv --target y -o out --model perceptron", "has none"),
        ("predict data.csv data.csv -o out", "not a saved"),
        (f"report {PENGUINS} --target sex -o out", "--missing drop"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(line, cause, capsys, folder):
    assert run(line) == 2
    errors = [text for text in capsys.readouterr().err.splitlines() if not text.startswith("note:")]
    assert len(errors) == 1 and cause in errors[0] and not (folder / "out").exists()


def test_an_interrupt_leaves_no_partial_file(folder):
    (folder / "report.html").write_text("old")
    tables.table("penguins").to_csv("data.csv", na_rep="NA", index=False)
    command = [sys.executable, "-m", "bayes_linclass", "report", "data.csv", "--target", "sex"]
    command += ["--missing", "drop"]
    process = subprocess.Popen(
        [*command, "-o", "report.html"],
        preexec_fn=tables.heed_interrupts,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert "read as missing" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 130 and "Traceback" not in errors
    assert (folder / "report.html").read_text() == "old" and len(list(folder.iterdir())) == 2


def test_advice_is_in_flags_and_a_users_text_is_left_alone(capsys):
    data = tables.small_binary().replace({"y": {0: "link='a'", 1: "method='b'"}})
    data.to_csv("small.csv", index=False)
    assert run("fit small.csv --formula y~x --method laplace -o model.blc") == 0
    shown = capsys.readouterr()
    assert "Refit with --method auto" in shown.err and "\"method='b'\", against" in shown.out
    assert "Refit with method='auto'" in " ".join(blc.load("model.blc").describe().split())


def test_a_bad_weight_is_named_by_its_line(folder, capsys):
    (folder / "weighted.csv").write_text("x,n,y\n1,2,a\n2,-1,b\n3,1,a\n")
    assert run("fit weighted.csv --formula y~x --weights n -o model.blc") == 2
    assert "row 3 of the file has -1" in capsys.readouterr().err


@pytest.mark.slow
def test_a_report_takes_the_checked_fit_and_the_cheapest_reference(folder):
    line = "report --missing drop -o report.html --json report.json"
    assert run(line, PENGUINS, "--formula", FORMULA) == 0
    record = json.loads((folder / "report.json").read_text())
    assert record["verdict"] == "good" and record["reference"]["name"] != "NUTS"
    assert record["model"]["tried"][0].startswith("laplace: passed over")


@pytest.mark.slow
def test_rows_are_written_only_on_request(folder, capsys, rng):
    wide = pd.DataFrame(rng.standard_normal((20, 301))).add_prefix("x").assign(y=[0, 1] * 10)
    wide.to_csv("wide.csv", index=False)
    line = "fit wide.csv --target y --method ep -o m.blc"
    assert run(line) == 2 and not (folder / "m.blc").exists()
    assert "--include-data" in capsys.readouterr().err
    assert run(f"{line} --include-data") == 0 and len(blc.load("m.blc").predict(wide)) == 20
    assert run("fit data.csv --target y -o m.blc") == 0
    with pytest.raises(ValueError, match="include_data"):
        blc.load("m.blc").loo()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a full device.")
def test_a_failed_write_is_bad_input(capsys):
    assert run("fit data.csv --target y -o /dev/full") == 2
    assert "/dev/full: No space left" in capsys.readouterr().err
