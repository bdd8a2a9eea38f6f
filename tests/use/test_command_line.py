"""report --test-data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests.questions import cases
from tests.questions.cases import DATA

OTHER = cases.trial(200, seed=1).assign(w=np.arange(200) % 3 + 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.assign(w=1 + DATA["site"] % 2).to_csv("data.csv", index=False)


def report(formula, *more):
    return main(
        ["report", "data.csv", "--formula", formula, "-o", "r.html", "--json", "r.json", *more]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "flags", "options", "weights"),
    [
        ("y ~ rx + age", "", {}, None),
        ("I(grade == 'high') ~ age + (1 | site)", "--weights w", {"weights": "w"}, "w"),
        ("y ~ age", "--survey-weights w", {"survey": blc.Survey("w")}, blc.Survey("w")),
    ],
)
def test_the_figures_are_those_of_python(formula, flags, options, weights, tmp_path):
    other = OTHER.assign(age=OTHER["age"].mask(OTHER.index < 5))
    other.to_csv("other.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    assert report(formula, "--test-data", "other.csv", "--missing", "drop", *flags.split()) == 0
    found = json.loads((tmp_path / "r.json").read_text())["other_table"]
    model = blc.fit(formula, pd.read_csv("data.csv"), random_state=0, **options)
    expected = model.performance(data=other.dropna(), weights=weights)
    assert_allclose(pd.DataFrame(found["table"])[list(expected)], expected, rtol=1e-5)
    assert "Left out for missing values: 5 rows." in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (OTHER.drop(columns="y"), "no column 'y'"),
        (OTHER.assign(y=OTHER["y"].shift()), "--missing drop"),
        (OTHER.assign(y=OTHER["y"].replace("yes", "maybe")), "maybe"),
    ],
)
def test_a_fault_names_the_file(other, words, capsys):
    other.to_csv("other.csv", index=False)
    assert report("y ~ age", "--test-data", "other.csv") == 2
    assert "--test-data" in (error := capsys.readouterr().err) and words in error
