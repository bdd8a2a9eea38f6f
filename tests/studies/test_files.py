"""Studies in saved files, in reports and on the command line."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests.studies.cases import imputed, imputed_model, people, survey_model, with_gaps

FLAGS = ["--survey-weights", "w", "--strata", "stratum", "--clusters", "psu"]


@pytest.mark.parametrize("fitted", [survey_model, imputed_model])
@pytest.mark.slow
def test_a_loaded_model_answers_alike(fitted, tmp_path):
    model, rows = fitted(), people(12, 1)
    rows = with_gaps(rows, "x", "z", "arm") if fitted is imputed_model else rows
    model.save(tmp_path / "bare.blc")
    model.save(tmp_path / "whole.blc", include_data=True)
    for other in (blc.load(tmp_path / "bare.blc"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(other.predict_table(rows), model.predict_table(rows))
        pd.testing.assert_frame_equal(other.marginal_effects(rows), model.marginal_effects(rows))
        assert other.describe() == model.describe()
    whole = blc.load(tmp_path / "whole.blc")
    assert whole.loo().elpd == pytest.approx(model.loo().elpd)
    pd.testing.assert_frame_equal(*(each.validate("importance").table for each in (whole, model)))


def test_the_file_holds_no_training_value(tmp_path):
    rows = with_gaps(people(200).assign(x=lambda d: np.exp(d["x"])), "x")
    model = imputed("y ~ x + z", rows, auxiliary="w")
    model.save(path := tmp_path / "model.blc")
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    values = rows[["x", "z", "w"]].stack().dropna().tolist()
    forms = [
        (np.float64(v).tobytes(), np.float64(v).tobytes()[::-1], repr(v).encode()) for v in values
    ]
    assert not any(form in content for each in forms for form in each)


def test_a_survey_on_the_command_line_is_the_same_model(tmp_path, capsys):
    people().to_csv(data := tmp_path / "rows.csv", index=False)
    given = ["fit", str(data), "--formula", "y ~ x + z + arm", "-o", str(tmp_path / "m.blc")]
    assert main([*given, *FLAGS]) == 0
    pd.testing.assert_frame_equal(blc.load(tmp_path / "m.blc").summary(), survey_model().summary())
    assert main([*given, "--weights", "w"]) == 2
    assert "use --survey-weights" in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_line_imputes_and_predicts_incomplete_rows(tmp_path, capsys):
    rows = with_gaps(people(300), "x", "arm", share=0.12)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    saved, out = str(tmp_path / "m.blc"), str(tmp_path / "p.csv")
    given = ["fit", str(data), "--formula", "y ~ x + z + arm", "-o", saved]
    assert main(given) == 2 and "--missing impute" in capsys.readouterr().err
    assert main([*given, "--missing", "impute"]) == 0
    assert main(["predict", saved, str(data), "-o", out]) == 0
    assert f"missing predictors in {rows.isna().any(axis=1).sum()} rows" in capsys.readouterr().out
    expected = imputed_model().predict_proba(rows)[:, 1]
    assert pd.read_csv(out)["p_1"].to_numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_a_report_of_both_says_what_was_missing_and_what_its_verdict_covers(tmp_path):
    rows = with_gaps(people(), "x", share=0.1).rename(columns={"x": "<b>x"})
    rows.assign(adult=(rows.index % 7 > 0) * 1).to_csv(data := tmp_path / "rows.csv", index=False)
    page, record = tmp_path / "report.html", tmp_path / "report.json"
    given = [
        "report",
        str(data),
        "--formula",
        "y ~ `<b>x` + arm",
        "-o",
        str(page),
        "--json",
        str(record),
    ]
    assert (
        main([*given, *FLAGS, "--subgroup", "adult", "--missing", "impute", "--auxiliary", "z"])
        == 0
    )
    text, figures = page.read_text(), json.loads(record.read_text())
    for phrase in ("missing at random", "Complete rows", "with the help of z", "86 rows outside"):
        assert phrase in text
    assert "<b>x" not in text and "neither has a Bayes factor" in text
    assert figures["verdict"] == "good" and figures["model"]["survey"]["degrees"] == 18
