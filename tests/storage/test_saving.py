import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linclass as blc
from bayes_linclass.storage import archive
from tests import tables

pytestmark = pytest.mark.filterwarnings("ignore:The perceptron")
FIXTURES = sorted(Path(__file__).parent.glob("format_*/*.blc"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.blc"


def rewritten(path, change):
    """The file with its content changed and its checksum made right again."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    manifest = change(json.loads(members.pop("model.json")))
    digest = archive._digest_of(manifest["content"])
    for raw in members.values():
        digest.update(raw)
    with zipfile.ZipFile(path.with_name("changed.blc"), "w") as new:
        for name, raw in members.items():
            new.writestr(name, raw)
        new.writestr("model.json", json.dumps(manifest | {"sha256": digest.hexdigest()}))
    return path.with_name("changed.blc")


def test_a_spline_keeps_its_knots(path):
    data = tables.mixed()
    model = blc.fit("y ~ bs(x, df=4) + scale(size) + g", data, method="laplace")
    model.save(path)
    for copy in (blc.load(path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(data[:9]), model.predict_proba(data[:9]))
        assert copy.get_params() == model.get_params()


@pytest.mark.parametrize("file", FIXTURES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_files_of_every_released_format_still_open(file):
    expected = json.loads((file.parent / "expected.json").read_text())[file.stem]
    model = blc.load(file)
    assert_allclose(
        tables.scores(model, pd.read_csv(file.parent / "rows.csv").head(5)), expected, rtol=1e-9
    )
    assert "rows used" in model.describe()


def test_the_current_format_has_sample_files():
    assert {file.parent.name for file in FIXTURES} == {
        f"format_{n + 1}" for n in range(archive.FORMAT)
    }


def test_training_rows_are_saved_only_on_request(path):
    data = tables.mixed().set_axis([f"row {n}" for n in range(150)])
    model = blc.fit("y ~ .", data, method="laplace")
    model.save(path)
    assert data["x"].iloc[3].tobytes() not in path.read_bytes()
    with pytest.raises(ValueError, match="include_data"):
        blc.load(path).loo()
    model.save(path, include_data=True)
    pd.testing.assert_frame_equal(blc.load(path).marginal_effects(), model.marginal_effects())
    assert blc.load(path).loo().index.tolist() == data.index.tolist()
    X, y = tables.simulated()
    model = blc.BayesianLogisticRegression(method="laplace").fit(sparse.csr_array(X), y)
    model.save(path, include_data=True)
    assert blc.load(path).loo().elpd == model.loo().elpd


@pytest.mark.parametrize("term", ["own(x)", "x.abs()", "np.arctan(x)", "I(x * limit)"])
def test_an_unlisted_transform_is_refused_at_save(term, path):
    own, limit = np.tanh, 3  # noqa: F841
    with pytest.raises(ValueError, match="listed transforms"):
        blc.fit(f"y ~ {term}", tables.mixed()).save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    "code",
    [
        "open('MARK', 'w')",
        "np.save('MARK', 1)",
        "__import__('os').mkdir('MARK')",
        "_column_0_.to_csv('MARK')",
        "scale(_column_0_, ddof='\\\")')",
        "I(9**9**9)",
    ],
)
def test_no_code_from_a_file_is_run(code, path, tmp_path):
    blc.fit("y ~ np.tanh(x)", tables.mixed()).save(path)
    inserted = json.dumps(code.replace("MARK", str(tmp_path / "mark")))
    changed = rewritten(
        path, lambda m: json.loads(json.dumps(m).replace('"np.tanh(_column_0_)"', inserted))
    )
    with pytest.raises(ValueError, match="listed transforms"):
        blc.load(changed)
    assert not list(tmp_path.glob("mark*"))


def test_truncated_foreign_and_newer_files(path):
    model = blc.fit("y ~ x", tables.mixed())
    model.save(path)
    whole = path.read_bytes()
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        blc.load(rewritten(path, lambda manifest: manifest | {"format": 99}))
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="truncated"):
        blc.load(path)
    for content in (b"", pickle.dumps(model), b"x,y\n1,2\n", b"PK\x05\x06" + bytes(18)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved bayes_linclass model"):
            blc.load(path)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(failure, path, monkeypatch):
    path.write_bytes(b"old")

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        blc.fit("y ~ x", tables.mixed()).save(path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_fuzzed_bytes_give_the_same_model_or_a_clear_error(path, rng):
    data = tables.mixed()
    model = blc.fit("y ~ x + g", data)
    model.save(path)
    whole, expected, refused = path.read_bytes(), model.predict_proba(data.head()), 0
    for _ in range(400):
        content, at = bytearray(whole), rng.integers(len(whole))
        content[at : at + rng.choice([1, 1, 4])] = rng.bytes(rng.choice([0, 1, 1, 4]))
        path.write_bytes(content)
        try:
            loaded = blc.load(path)
        except archive.UnreadableModel:
            refused += 1
        else:
            assert np.array_equal(loaded.predict_proba(data.head()), expected)
    assert 200 < refused < 400


@pytest.mark.slow
def test_fuzzed_content_gives_a_model_or_a_clear_error(path, rng):
    def mutated(value):
        if isinstance(value, dict | list) and value and rng.random() < 0.93:
            key = (
                list(value)[rng.integers(len(value))]
                if isinstance(value, dict)
                else rng.integers(len(value))
            )
            value[key] = mutated(value[key])
            return value
        return [None, -1, "text", [], {"array": 0}, {"array": 99}, {"other": 1}, 1e300][
            rng.integers(8)
        ]

    outcomes = set()
    for file in FIXTURES * 20:
        path.write_bytes(file.read_bytes())
        try:
            outcomes.add(
                hasattr(
                    blc.load(rewritten(path, lambda m: m | {"content": mutated(m["content"])})),
                    "predict",
                )
            )
        except archive.UnreadableModel as error:
            outcomes.add(str(error).split(" is ")[1][:9])
    assert outcomes == {True, "truncated"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", [(20, 50), (12, 11), (40, 3)])
def test_a_fit_that_is_separated_and_aliased_comes_back(shape, classes, path, rng):
    X = rng.normal(size=shape)
    X[:, 1] = 2 * X[:, 0]
    model = blc.LogisticRegression().fit(X, X[:, 0].argsort().argsort() * classes // len(X))
    model.save(path)
    assert blc.load(path).describe() == model.describe() and "aliased" in model.describe()


def test_a_setting_that_the_fit_did_not_use_cannot_stop_it_opening(path):
    data = tables.mixed()
    for model in (
        blc.fit("y ~ g", data, model=blc.NaiveBayes(method="ml", alpha=-1)),
        blc.fit("y ~ g", data).set_params(prior=3),
    ):
        model.save(path)
        assert blc.load(path).get_params() == model.get_params()


def test_a_pickle_holds_nothing_that_can_be_worked_out_again():
    model = blc.BayesianLogisticRegression().fit(*tables.simulated(5_000))
    size, _ = len(pickle.dumps(model)), model.loo()
    assert len(pickle.dumps(model)) < 1.05 * size < 5_000
