"""What cannot be done is refused before any fit, and what a fit warns of stays with it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import bayes_linclass as blc
from bayes_linclass.numerics import threads
from bayes_linclass.regression.inference.conditional import Conditional
from tests import tables


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(Conditional, "at", lambda *_: pytest.fail("A fit was started."))


def run(code, **environment):
    command, env = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, cwd=tables.ROOT, env=env, capture_output=True, text=True)


def test_too_many_coefficients_for_nuts(no_fit, rng):
    X = rng.standard_normal((2_600, 2_500))
    with pytest.raises(ValueError, match="parameters for the PyMC twin"):
        blc.BayesianLogisticRegression(method="nuts").fit(X, np.arange(len(X)) % 2)


def test_too_many_levels_for_nuts(no_fit, rng):
    data = pd.DataFrame({"g": np.arange(60_000) // 2, "y": rng.integers(2, size=60_000)})
    with pytest.raises(ValueError, match="level effects to draw: 30,000"):
        blc.fit("y ~ 1 + (1 | g)", data, method="nuts")


def test_a_method_that_does_not_apply(no_fit):
    with pytest.raises(ValueError, match="Only binary classification"):
        blc.fit("y ~ x", tables.mixed(classes=3), method="ep")
    with pytest.raises(ValueError, match="rests on a Gaussian"):
        blc.fit("y ~ x + size", tables.mixed(), method="laplace", prior=blc.HorseshoePrior(1))


def test_too_many_bins_or_tuning_steps():
    model = blc.fit("y ~ x", tables.mixed(), method="laplace")
    with pytest.raises(ValueError, match="Too many bins"):
        model.calibration(bins=10**10)
    with pytest.raises(ValueError, match="Too many numbers in the draws"):
        model.sample(tune=10**10)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a full device.")
def test_a_failed_write_names_its_path_and_python_lives():
    found = run(
        "import gc, numpy as np, bayes_linclass as blc\n"
        "X = np.random.default_rng(0).standard_normal((400, 100))\n"
        "model = blc.GaussianClassifier().fit(X, np.arange(400) % 2)\n"
        "try:\n model.save('/dev/full')\nexcept OSError as error:\n print(error)\n"
        "gc.collect()"
    )
    assert (found.returncode, found.stderr) == (0, "")
    assert "No space left on device: '/dev/full'" in found.stdout


@pytest.mark.slow
def test_without_a_home_folder_a_fit_works_and_nuts_names_the_cure(tmp_path):
    (tmp_path / "file").touch()
    found = run(
        "from tests import tables; import bayes_linclass as blc\n"
        "model = blc.fit('y ~ x', tables.small_binary(), method='importance')\n"
        "print('fitted'); model.sample()",
        HOME=str(tmp_path / "file" / "home"),
        XDG_CACHE_HOME="",
    )
    assert found.stdout == "fitted\n"
    assert "Set the environment variable HOME" in found.stderr.splitlines()[-1]


@pytest.mark.slow
def test_single_precision_in_pytensor_and_a_huge_seed_change_no_verdict():
    found = run(
        "from tests import tables; import bayes_linclass as blc, numpy as np\n"
        "model = blc.fit('y ~ x + g', tables.mixed(), method='ep', random_state=2**64 + 5)\n"
        "twin = model.to_pymc()\n"
        "print(model.validate().verdict, np.isfinite(blc.laplace(twin).mean).all())",
        PYTENSOR_FLAGS="floatX=float32",
    )
    assert found.stdout == "good True\n", found.stderr


def test_a_control_character_in_a_level_reaches_a_workbook(tmp_path):
    data = tables.mixed().replace({"g": {"b": "b\x07", "c": "_x0041_"}})
    table = blc.manuscript_table(blc.fit("y ~ g", data, method="ep"))
    table.to_excel(tmp_path / "table.xlsx")
    rows = CalamineWorkbook.from_path(tmp_path / "table.xlsx").get_sheet_by_index(0).to_python()
    assert [row[0] for row in rows[1:]] == list(table.index)


def test_where_no_blas_is_seen_the_cores_are_still_used(monkeypatch):
    unseen = threads.ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(threads._Blas, "controller", unseen)
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threads.borrowed_threads() as count:
        assert count == 6
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with threads.borrowed_threads() as count:
        assert count == 3


@pytest.mark.parametrize("model", tables.every_estimator()[:6], ids=repr)
def test_what_a_fit_warns_of_stands_in_its_description(model, tmp_path):
    data = tables.mixed()
    with pytest.warns(UserWarning) as caught:
        model.fit(data[["x"]].assign(id=np.arange(len(data))), data["y"])
    model.save(tmp_path / "model.blc")
    said = [str(each.message) for each in caught]
    assert any("looks like an identifier" in text for text in said)
    for each in (model, blc.load(tmp_path / "model.blc")):
        assert all(" ".join(each.describe().split()).count(text) == 1 for text in said)
    if isinstance(model, blc.BayesianLogisticRegression):
        assert set(said) <= set(model.validate("importance").to_dict()["notes"])
