"""What a file holds, how an older one is upgraded, and how a newer one is refused."""

import copy
import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_linclass as blc
from bayes_linclass.generative import wishart
from bayes_linclass.storage import archive, format_1
from tests import tables
from tests.storage.test_edited import Edited, assert_refused
from tests.storage.test_saving import rewritten

HERE = Path(__file__).parent
FIRST, CURRENT = (sorted(HERE.glob(f"format_{n}/*.blc")) for n in (1, archive.FORMAT))


def content_of(path):
    return archive.read(path, lambda version, content: content)


@pytest.mark.parametrize("file", FIRST, ids=lambda file: file.stem)
def test_an_upgraded_model_is_saved_again_whole(file, tmp_path):
    old, rows = blc.load(file), pd.read_csv(file.parent / "rows.csv")
    old.save(tmp_path / "model.blc", include_data=old._design is not None)
    new = blc.load(tmp_path / "model.blc")
    assert np.array_equal(tables.scores(new, rows), tables.scores(old, rows))
    assert new.describe() == old.describe() and repr(new) == repr(old)


@pytest.mark.parametrize("file", FIRST, ids=lambda file: file.stem)
def test_the_upgrade_leaves_its_input_alone_and_holds_nothing_of_the_package(file):
    content = content_of(file)
    before = pickle.dumps(copy.deepcopy(content))
    upgraded = format_1.upgraded(content)
    assert pickle.dumps(copy.deepcopy(content)) == before
    assert b"bayes_linclass" not in pickle.dumps(upgraded)


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_gaussian_model_keeps_its_prior_when_the_default_changes(version, monkeypatch):
    file, data = HERE / f"format_{version}" / "gaussian.blc", tables.mixed(60, classes=3)

    def predictions():
        fresh = blc.fit("y ~ x + size", data, model=blc.GaussianClassifier("per_class"))
        return [model.predict_proba(data) for model in (blc.load(file), fresh)]

    before = predictions()
    monkeypatch.setattr(wishart, "MEAN_STRENGTH", 5.0)
    monkeypatch.setattr(wishart, "VARIANCE_FLOOR", 5.0)
    assert list(map(np.array_equal, predictions(), before)) == [True, False]


@pytest.mark.parametrize(
    ("change", "unknown"),
    [
        (lambda content: content["model"].update(link="cauchit"), "cauchit"),
        (lambda content: content["model"].update(groups=[]), "groups"),
        (lambda content: content["model"]["posterior"].update(kind="flow"), "flow"),
        (lambda content: content["params"]["mapping"].append(["kernel", True]), "kernel"),
        (lambda content: content.update(estimator="Forest"), "Forest"),
        (lambda content: content.update(extras=1), "extras"),
    ],
)
def test_a_newer_file_is_called_newer_even_in_this_format(change, unknown, tmp_path):
    def saved_by(release):
        def changed(manifest):
            change(manifest["content"])
            return manifest | {"written_by": release}

        blc.fit("y ~ x", tables.mixed()).save(tmp_path / "model.blc")
        return rewritten(tmp_path / "model.blc", changed)

    with pytest.raises(ValueError, match=rf"newer release \(0.100.0\).*{unknown}.*Upgrade"):
        blc.load(saved_by("0.100.0"))
    with pytest.raises(ValueError, match=f"damaged.*{unknown}"):
        blc.load(saved_by(blc.__version__))


def test_a_newer_release_may_write_what_this_one_can_read(tmp_path):
    blc.fit("y ~ x", tables.mixed()).save(tmp_path / "model.blc")
    file = rewritten(tmp_path / "model.blc", lambda manifest: manifest | {"written_by": "9.0"})
    assert blc.load(file).describe() == blc.load(tmp_path / "model.blc").describe()


def test_a_newer_format_may_be_laid_out_and_compressed_in_any_way(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.blc", "w") as new:
        new.writestr("model.json", json.dumps({"name": archive.NAME, "format": 99}))
        new.writestr("blob", bytes(80_000_000), zipfile.ZIP_DEFLATED, 1)
    with pytest.raises(ValueError, match="format 99, from a newer release"):
        blc.load(tmp_path / "model.blc")


@pytest.mark.slow
@pytest.mark.parametrize("file", CURRENT, ids=lambda file: file.stem)
def test_every_array_of_the_model_is_checked(file, tmp_path):
    def arrays(section):
        for key, value in section.items():
            if isinstance(value, dict) and list(value) == ["array"]:
                yield section, key
            elif isinstance(value, dict | list):
                # The nodes of a list are alike, so its first stands for all.
                parts = value[:1] if isinstance(value, list) else [value]
                yield from (each for p in parts if isinstance(p, dict) for each in arrays(p))

    edited = Edited(file, tmp_path)
    for section, key in list(arrays(edited.manifest["content"]["model"])):
        kept = section[key]
        values = np.load(io.BytesIO(edited.arrays[kept["array"]])).astype(float)
        changes = [(values[..., None], "does not match"), (values * np.nan, "holds NaN")]
        for wrong, cause in changes[: 1 + bool(values.size)]:
            section[key] = edited.packed(wrong)
            assert_refused(edited.write(), f"'{key}' {cause}")
        section[key] = kept


def test_the_manual_names_every_field_of_the_format():
    def fields(section):
        for key, value in section.items():
            yield key
            if isinstance(value, dict) and key not in users_own:
                yield from fields(value)
            elif key in ("nodes", "scaled", "margins", "regressions") and isinstance(value, list):
                yield from (name for each in value for name in fields(each))

    users_own = (
        "params",
        "aliases",
        "levels",
        "categories",
        "state",
        "quartiles",
        "percentiles",
        "missing",
        "by_column",
        "figures",
    )
    page = (tables.ROOT / "docs" / "saving.md").read_text()
    named = {name for file in CURRENT for name in fields(content_of(file))}
    assert named - set(re.findall(r"`(\w+)`", page)) == set()
