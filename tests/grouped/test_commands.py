"""Groups on the command line, against the Python interface."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests.grouped import cases
from tests.grouped.cases import SLOPES, simulated

NEW = pd.DataFrame({"x": [0.5, 0.5, -1.0], "g": ["g03", "elsewhere", "g07"]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated().to_csv("data.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    NEW[["x"]].to_csv("bare.csv", index=False)
    return tmp_path


def run(line, formula=None):
    return main(line.split() + (["--formula", formula] if formula else []))


def assert_wrote(expected):
    found = pd.read_csv("out.csv")
    assert found["class"].tolist() == expected["class"].tolist()
    assert_allclose(
        found[expected.columns[1:]].astype(float), expected.iloc[:, 1:].astype(float), atol=1e-5
    )


def test_new_groups_are_counted_and_can_be_asked_for(capsys):
    assert run("fit data.csv --method ep -o model.blc", SLOPES) == 0
    assert "Groups: 12 levels of g." in capsys.readouterr().out
    model = blc.load("model.blc")
    assert run("predict model.blc new.csv -o out.csv") == 0
    assert pd.read_csv("out.csv")["new_g"].tolist() == [False, True, False]
    assert "In a new group of g: 1 row" in capsys.readouterr().out
    for file in ("new.csv", "bare.csv"):
        assert run(f"predict model.blc {file} -o out.csv --new-groups") == 0
        assert_wrote(model.predict_table(NEW, new_groups=True))
    assert run("predict model.blc bare.csv -o out.csv") == 2
    assert "--new-groups" in capsys.readouterr().err


def test_the_flags_set_the_group_prior():
    assert run("fit data.csv --method ep --group-sd 0.2 --group-lkj 4 -o model.blc", SLOPES) == 0
    expected = cases.fit(SLOPES, simulated(), group_prior=blc.GroupPrior(sd=0.2, lkj=4))
    found = blc.load("model.blc").group_summary()
    assert_allclose(found, expected.group_summary(), atol=1e-5)
    assert found["mean"].iloc[0] < 0.8 * cases.shared(SLOPES).group_summary()["mean"].iloc[0]


@pytest.mark.parametrize(
    ("flags", "formula", "message"),
    [
        ("--group-sd 0", SLOPES, "sd must"),
        ("--group-sd nan", SLOPES, "sd must"),
        ("--group-lkj 0.01", SLOPES, "lkj must lie between"),
        ("--group-sd 1", "y ~ x", "no group-level term"),
        ("--group-sd 1 --model gaussian", "y ~ x", "--group-sd needs a Bayesian logistic model"),
        ("--method ml", SLOPES, "group"),
    ],
)
def test_flags_that_do_not_apply_are_refused(flags, formula, message, folder, capsys):
    assert run(f"fit data.csv -o model.blc {flags}", formula) == 2
    assert message in capsys.readouterr().err and not (folder / "model.blc").exists()


def test_new_groups_is_refused_for_a_model_without_groups(capsys):
    assert run("fit data.csv -o model.blc", "y ~ x") == 0
    assert run("predict model.blc new.csv -o out.csv --new-groups") == 2
    assert "has no groups" in capsys.readouterr().err


def test_labels_that_are_equal_as_numbers_stay_apart(capsys):
    data = simulated()
    data.assign(g="1." + data["g"].str[1:].astype(int).add(1).astype(str)).to_csv("classes.csv")
    assert run("fit classes.csv --method ep -o model.blc", "y ~ x + (1 | g)") == 0
    assert "12 levels of g" in capsys.readouterr().out
