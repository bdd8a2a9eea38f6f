"""The command line gives what the Python interface gives."""

import pandas as pd
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.cli import main
from tests.contract.agreement import assert_same_fit
from tests.contract.kinds import over


@over(heavy=True)
def test_a_fit_by_flags_is_the_same_fit(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    kind.data.to_csv("data.csv", index=False)
    keep = ["--include-data"] * kind.wide
    assert main(["fit", "data.csv", "-o", "model.blc", *kind.arguments, *keep]) == 0
    model = blc.load("model.blc")
    assert model.describe().splitlines()[0] in capsys.readouterr().out
    assert_same_fit(kind, model)


@over(heavy=True)
def test_predict_writes_the_models_own_table(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, rows = kind.model, kind.new_rows.copy()
    rows.loc[:2, kind.groups] = "unseen"
    rows.to_csv("new.csv", index=False)
    model.save("model.blc", include_data=kind.wide)
    assert main(["predict", "model.blc", "new.csv", "-o", "out.csv"]) == 0
    found = pd.read_csv("out.csv")
    assert list(found.pop("class")) == list(model.predict(rows))
    if kind.probabilistic:
        expected = model.predict_table(rows).drop(columns="class")
        assert list(found) == list(expected)
        assert_allclose(found.astype(float), expected.astype(float), atol=1e-5)
